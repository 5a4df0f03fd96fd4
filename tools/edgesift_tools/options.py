"""The settings of a build. This module stays light: the CLI reads its defaults."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from edgesift_proto.errors import EdgesiftError

RECALL = 0.95
EVENT_RATE = 0.01
MAX_DROP = 1.0
REGISTRY = "registry"
MONITORED = "7d"
SILENT_AFTER = "1h"
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


@dataclass(frozen=True, kw_only=True)
class Columns:
    """The names of DATA's columns where they differ from the usual ones, and a pattern for groups in file names."""

    path: str | None = None
    text: str | None = None
    label: str | None = None
    key: str | None = None
    group: str | None = None
    time: str | None = None
    split: str | None = None
    group_pattern: str | None = None
    ignore_labels: bool = False
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class TeacherOptions:
    """What cannot be read from a user's own model. `size` is a width and a height; `mean` and `std` are for 0 to 1."""

    labels: str | Sequence[str] | None = None
    multilabel: bool = False
    size: tuple[int, int] | None = None
    crop: float | None = None
    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    layout: Literal["nchw", "nhwc"] | None = None
    channel_order: Literal["rgb", "bgr", "gray"] | None = None
    sample_rate: int | None = None


def parse_size(size: int | str) -> int:
    """Bytes from a number, or from text such as "64KB" or "2.5 MB". A KB is 1,024 bytes."""
    found = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(?:([km])i?)?b?", str(size).strip().lower())
    if not found:
        raise EdgesiftError(f"cannot read the size {size!r}; write it as 64KB or 3MB")
    return int(float(found[1]) * {"k": 1024, "m": 1024**2, None: 1}[found[2]])


def parse_duration(duration: float | str) -> float:
    """Seconds from a number of them, or from text such as "90m", "12 hours" or "7d"."""
    if not isinstance(duration, str):
        return duration
    units = "s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?"
    found = re.fullmatch(rf"(\d+(?:\.\d+)?)\s*({units})", duration.strip().lower())
    if not found:
        raise EdgesiftError(f"cannot read the time {duration!r}; write it as 90m, 12h or 7d")
    return float(found[1]) * _SECONDS[found[2][0]]


def check_share(name: str, value: float) -> None:
    if not 0 < value < 1:
        raise EdgesiftError(f"{name} must be between 0 and 1, such as 0.95 for 95%, not {value:g}")
