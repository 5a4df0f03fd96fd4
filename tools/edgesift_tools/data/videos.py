"""Replaces each video file in a data set with its frames."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from edgesift_proto.kinds.image import Pixels
from edgesift_tools.data.dataset import Dataset
from edgesift_tools.media import is_video
from edgesift_tools.progress import track
from edgesift_tools.shelf import Shelf
from edgesift_tools.video import frames

_FRAMES_PER_SECOND = 5
_GROUP_SECONDS = 3


class _Mixed(Sequence[Any]):
    """Paths of photos, and the places of frames on a shelf."""

    def __init__(self, entries: list[Path | int], frames: Shelf) -> None:
        self._entries, self._frames = entries, frames

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, at: Any) -> Any:
        entry = self._entries[at]
        return Pixels(self._frames.take([entry])[0]) if isinstance(entry, int) else entry


def with_frames(data: Dataset) -> Dataset:
    """A frame has its video's label and split. Where the video has no group, each few seconds of it are one."""
    if not any(map(is_video, data)):
        return data
    shelf = Shelf()
    entries: list[Path | int] = []
    origins, keys, groups = [], [], []
    for row, path in zip(data.rows.itertuples(), track(data, "Reading the videos"), strict=True):
        for seconds, frame in frames(path, _FRAMES_PER_SECOND) if is_video(path) else [(0.0, None)]:
            origins.append(row.Index)
            entries.append(path if frame is None else len(shelf))
            keys.append(row.key if frame is None else f"{row.key}#t={seconds:.2f}")
            groups.append(row.group or ("" if frame is None else f"{row.key}#{int(seconds // _GROUP_SECONDS)}"))
            if frame is not None:
                shelf.append(frame)
    rows = data.rows.loc[origins].reset_index(drop=True).assign(key=keys, group=groups)
    return replace(data, rows=rows, samples=_Mixed(entries, shelf))
