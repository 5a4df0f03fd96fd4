"""Live video: frames in, and the best frame of each run of candidates out."""

import copy
import math
from dataclasses import replace
from typing import Any

import numpy as np

from edgesift_edge.streams.base import Event, Gate, Stream, check_range
from edgesift_proto.arrays import Array
from edgesift_proto.kinds.image import Picture, Pixels

# Change is judged on a grid of this many cells a side, each the mean of a few pixels, which evens out grain.
_CELLS = 48
_PIXELS_PER_CELL = 4
_MOST_SKIPPED = 50
_SECONDS_PER_REJECTION = 1
_DAY = 86_400


class VideoStream(Stream):
    """A run ends after `gap` seconds with no candidate. One that goes on gives an event every `longest` seconds, for
    as long as the picture keeps changing. A frame is skipped unless a cell is more than `min_change` (of 255) off
    the last frame that was scored, so that slow change adds up until it is noticed.
    """

    def __init__(
        self, gate: Gate, *, frame_rate: float = 10, gap: float = 0.5, longest: float = 10, min_change: float = 6
    ) -> None:
        check_range("frame_rate", frame_rate, 1 / _DAY, 10_000)
        check_range("gap", gap, 0, _DAY)
        check_range("longest", longest, 0, _DAY)
        check_range("min_change", min_change, 0, 255)
        self._gate = gate
        self._interval, self._gap, self._longest, self._min_change = 1 / frame_rate, gap, longest, min_change
        self._now = -self._interval
        self._reference: Array | None = None
        self._score, self._unscored, self._last_candidate = -math.inf, 0, -math.inf
        self._last_rejected = -math.inf
        self._open: Event | None = None

    def feed(self, frame: object, /, seconds: float | None = None) -> list[Event]:
        """`seconds` is the frame's time, for sources with no steady `frame_rate`."""
        picture: Any = self._gate.manifest.input.decode(frame)
        before, self._now = self._now, self._now + self._interval if seconds is None else float(seconds)
        events = self.reset() if self._now < before else []
        if self._open and self._now - self._open.start >= self._longest - 1e-6:
            events += self.flush()

        cells = self._cells(picture)
        changed = self._reference is None or np.abs(cells - self._reference).max() > self._min_change
        was_candidate = self._score >= self._gate.manifest.threshold
        if changed or self._unscored >= _MOST_SKIPPED:
            self._reference, self._score, self._unscored = cells, self._gate.score_decoded(picture), 0
        else:
            self._unscored += 1
            self.skipped += 1

        if self._score >= self._gate.manifest.threshold:
            self._last_candidate = self._now
            if self._open or changed or not was_candidate:
                self._extend(picture)
        elif self._now - self._last_candidate >= self._gap - 1e-6:
            events += self.flush()
            if changed and self.on_rejected and abs(self._now - self._last_rejected) >= _SECONDS_PER_REJECTION:
                self._last_rejected = self._now
                self.on_rejected(self._score, lambda: picture)
        return events

    def adopt(self, gate: Gate) -> bool:
        if not self._open:
            self._gate, self._unscored = gate, _MOST_SKIPPED
        return not self._open

    def flush(self) -> list[Event]:
        event, self._open = self._open, None
        return [event] if event else []

    def reset(self) -> list[Event]:
        self._reference, self._score = None, -math.inf
        return self.flush()

    def _extend(self, picture: Picture) -> None:
        if self._open and self._open.score >= self._score:
            self._open = replace(self._open, end=self._now)
        else:
            start = self._open.start if self._open else self._now
            kept = copy.deepcopy(picture) if isinstance(picture, Pixels) else picture.copy()
            self._open = Event(start=start, end=self._now, score=self._score, sample=kept)

    def _cells(self, picture: Picture) -> Array:
        side = _CELLS * _PIXELS_PER_CELL
        if isinstance(picture, Pixels):
            values = np.asarray(picture.array)
            rows, columns = (np.arange(side) * length // side for length in values.shape[:2])
            points = values[rows].take(columns, 1)
        else:
            points = np.asarray(picture.resize((side, side), 0))
        sums = points.reshape(_CELLS, _PIXELS_PER_CELL, -1).sum(1, np.uint16).reshape(-1, _PIXELS_PER_CELL, 3)
        return np.asarray(sum(sums[:, at] for at in range(_PIXELS_PER_CELL)) / np.float32(_PIXELS_PER_CELL**2))
