"""Reads the frames of a video file."""

from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np

from edgesift_proto.arrays import Array
from edgesift_proto.errors import DataError

_LONGEST_SIDE = 640


def frames(path: Path, per_second: int = 1000) -> Iterator[tuple[float, Array]]:
    """Upright RGB frames with their times in seconds, no more than `per_second`."""
    try:
        # A file object and no protocols: a playlist posing as a video cannot make FFmpeg open anything else.
        with path.open("rb") as file, av.open(file, "r", options={"protocol_whitelist": ""}) as video:
            last = -1
            for number, frame in enumerate(video.decode(video=0)):
                seconds = number / 25 if frame.time is None else frame.time
                if (tick := int(seconds * per_second)) != last:
                    last, scale = tick, min(1, _LONGEST_SIDE / max(frame.width, frame.height))
                    width, height = round(frame.width * scale), round(frame.height * scale)
                    pixels = frame.reformat(width, height, "rgb24", interpolation="AREA").to_ndarray()
                    yield seconds, np.rot90(pixels, frame.rotation // 90)
    except (av.FFmpegError, OSError, IndexError) as error:
        raise DataError(f"cannot read {path} as a video: {error}") from error
