"""Media files in folders: `class/file`, `class/group/file`, either under `train/`, `val/` and `test/`, or flat."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from edgesift_proto.errors import DataError
from edgesift_tools.data.dataset import Dataset, new_rows
from edgesift_tools.data.splits import SPLIT_NAMES
from edgesift_tools.media import kind_of, media_files
from edgesift_tools.progress import say


def main_kind(paths: Sequence[Path], source: Path) -> str:
    kinds = Counter(filter(None, map(kind_of, paths)))
    if not kinds:
        raise DataError(f"{source} has no audio files or photos")
    return kinds.most_common(1)[0][0]


def read_folder(folder: Path) -> Dataset:
    found = list(media_files(folder))
    kind = main_kind(found, folder)
    paths = [path for path in found if kind_of(path) == kind]
    if len(paths) < len(found):
        say(f"{folder} is mostly {kind} files; the {len(found) - len(paths)} of another kind are passed over.")
    keys = [path.relative_to(folder) for path in paths]
    has_splits = all(len(key.parts) > 1 and key.parts[0].casefold() in SPLIT_NAMES for key in keys)
    places = [(*[""] * (not has_splits), *key.parts[:-1], "", "") for key in keys]
    split, label, group = zip(*(place[:3] for place in places), strict=True)
    rows = new_rows(len(paths), key=[key.as_posix() for key in keys], split=split, label=label, group=group)
    return Dataset(kind, rows, paths)
