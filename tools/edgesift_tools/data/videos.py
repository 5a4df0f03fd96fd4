"""Replaces each video file in a data set with its frames."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import av
import numpy as np

from edgesift_proto.arrays import Array
from edgesift_proto.errors import DataError
from edgesift_proto.kinds.image import Pixels
from edgesift_tools.data.dataset import Dataset
from edgesift_tools.media import is_video
from edgesift_tools.progress import track
from edgesift_tools.shelf import Shelf

_FRAMES_PER_SECOND = 5
_GROUP_SECONDS = 3
_LONGEST_SIDE = 640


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
        for seconds, frame in _frames(path) if is_video(path) else [(0.0, None)]:
            origins.append(row.Index)
            entries.append(path if frame is None else len(shelf))
            keys.append(row.key if frame is None else f"{row.key}#t={seconds:.2f}")
            groups.append(row.group or ("" if frame is None else f"{row.key}#{int(seconds // _GROUP_SECONDS)}"))
            if frame is not None:
                shelf.append(frame)
    rows = data.rows.loc[origins].reset_index(drop=True).assign(key=keys, group=groups)
    return replace(data, rows=rows, samples=_Mixed(entries, shelf))


def _frames(path: Path) -> Iterator[tuple[float, Array]]:
    try:
        # A file object and no protocols: a playlist posing as a video cannot make FFmpeg open anything else.
        with path.open("rb") as file, av.open(file, "r", options={"protocol_whitelist": ""}) as video:
            last = -1
            for number, frame in enumerate(video.decode(video=0)):
                seconds = number / 25 if frame.time is None else frame.time
                if (tick := int(seconds * _FRAMES_PER_SECOND)) != last:
                    last, scale = tick, min(1, _LONGEST_SIDE / max(frame.width, frame.height))
                    width, height = round(frame.width * scale), round(frame.height * scale)
                    pixels = frame.reformat(width, height, "rgb24", interpolation="AREA").to_ndarray()
                    yield seconds, np.rot90(pixels, frame.rotation // 90)
    except (av.FFmpegError, OSError, IndexError) as error:
        raise DataError(f"cannot read {path} as a video: {error}") from error
