"""DATA, in any of its forms, as a `Dataset`."""

import re
import unicodedata
from collections.abc import Sequence
from functools import partial
from pathlib import Path, PurePosixPath

import pandas as pd

from edgesift_proto.bundle import PathLike
from edgesift_proto.errors import DataError, listing
from edgesift_tools.data.arrays import read_arrays
from edgesift_tools.data.cells import Cells
from edgesift_tools.data.dataset import ROLES, Dataset, new_rows
from edgesift_tools.data.folders import main_kind, read_folder
from edgesift_tools.data.splits import SPLIT_NAMES
from edgesift_tools.data.tables import column_named, read_table, time_order
from edgesift_tools.data.videos import with_frames
from edgesift_tools.media import is_video, kind_of
from edgesift_tools.options import Columns
from edgesift_tools.progress import say


def read_data(source: PathLike, columns: Columns | None = None, kind: str | None = None) -> Dataset:
    """The data must be of `kind`, if that is given."""
    path, columns = Path(source), columns or Columns()
    if not path.exists():
        raise DataError(f"there is no file or folder at {path}")
    data = _read(path, columns)
    if kind not in (None, data.kind):
        raise DataError(f"{source} holds {data.kind} samples, where {kind} samples are needed")
    if columns.group_pattern:
        data = data.with_columns(group=_groups_in_names(data.rows.key.tolist(), columns.group_pattern))
    if data.kind == "image":
        data = with_frames(data)
    if columns.ignore_labels:
        data = data.with_columns(label="")
    splits = data.rows.split.str.casefold().map(SPLIT_NAMES | {"": ""})
    if splits.isna().any():
        raise DataError(f"a split must be train, val, test or empty, not {data.rows.split[splits.isna()].iloc[0]!r}")
    return data.with_columns(split=splits, label=_one_spelling(data.rows.label), group=data.rows.group.str.casefold())


def _read(path: Path, columns: Columns) -> Dataset:
    if path.is_dir():
        return read_folder(path)
    if is_video(path):
        return Dataset("image", new_rows(1, key=path.name), [path])
    return read_arrays(path) if path.suffix.lower() in (".npy", ".npz") else _read_listing(path, columns)


def _read_listing(path: Path, columns: Columns) -> Dataset:
    table = read_table(path)
    spelled = {name.casefold(): name for name in table}
    named = partial(column_named, names=spelled.values(), source=path)
    table = table.drop(columns=[named(name) for name in columns.drop])
    chosen = {role: named(asked) for role in ("path", "text", *ROLES) if (asked := getattr(columns, role))}
    usual = {
        role: spelled[role]
        for role in ("path", "text", *ROLES)
        if role in spelled and spelled[role] not in chosen.values()
    }
    names = {role: name for role, name in (usual | chosen).items() if name in table}
    found = {role: table[name] for role, name in names.items()}
    if "time" in found:
        found["time"] = time_order(found["time"])

    if "path" in found and "text" not in chosen:
        files = found["path"].str.replace("\\", "/")
        paths = [path.parent / name for name in files]
        return Dataset(main_kind(paths, path), new_rows(len(paths), **{"key": files} | found), paths)
    rows = new_rows(len(table), **{"key": "row " + pd.Series(range(1, len(table) + 1)).astype(str)} | found)
    if "text" in found:
        return Dataset("text", rows, found["text"].tolist())
    features = table.drop(columns=list(names.values()))
    if not features.shape[1]:
        raise DataError(f"{path} has no `path` column, no `text` column and no features; it has: {listing(table)}")
    for name in features:
        first = features[name].head(100)
        if all(kind_of(Path(cell)) for cell in first):
            raise DataError(f"the column {name!r} holds file names; pass --path-column {name!r}, or --drop-column")
        if first.str.count(" ").median() >= 3 and first.nunique() > 0.9 * len(first):
            raise DataError(f"the column {name!r} holds free text; pass --text-column {name!r}, or --drop-column")
    return Dataset(
        "table", rows, Cells(features), kept_columns=frozenset(named(name).casefold() for name in columns.keep)
    )


def _groups_in_names(keys: Sequence[str], pattern: str) -> list[str]:
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise DataError(f"the group pattern {pattern!r} is not a regular expression: {error}") from error
    matches = [compiled.search(PurePosixPath(key).name) for key in keys]
    if not any(matches):
        raise DataError(f"the group pattern {pattern!r} matches no file name, such as {PurePosixPath(keys[0]).name}")
    return [match[min(1, compiled.groups)] or "" if match else "" for match in matches]


def _one_spelling(labels: pd.Series) -> pd.Series:
    """Labels that differ only in letter case, or in how accents are stored, take their commonest spelling."""
    commonest: dict[str, str] = {}
    spelling = {label: commonest.setdefault(_folded(label), label) for label in labels.value_counts().index}
    if changed := [f"{label!r} as {usual!r}" for label, usual in spelling.items() if label != usual]:
        say(f"Reading the label {listing(changed)}.")
    return labels.map(spelling)


def _folded(label: str) -> str:
    """Single letters keep their case."""
    composed = unicodedata.normalize("NFC", label)
    return composed.casefold() if len(composed) > 1 else composed
