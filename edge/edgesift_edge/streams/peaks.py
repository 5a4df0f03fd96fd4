"""Finds the one window, among the many that overlap a sound, that has the sound in its middle."""

import math
from dataclasses import dataclass

# A sound raises the score for about half a window on either side of its middle.
_HOLD_WINDOWS = 0.6
_HEAVIEST = 30.0


@dataclass(frozen=True)
class Peak:
    decision: int
    score: float


class Peaks:
    """A filter's score is flat while a sound is anywhere in the window, so the highest is often at the edge. The
    peak is therefore the mean of a run's candidates, each weighted by its odds. `docs/streams.md` has the rule.
    """

    def __init__(self, threshold: float, decisions_per_window: float) -> None:
        self._threshold, self._window = threshold, decisions_per_window
        self.hold = math.ceil(_HOLD_WINDOWS * decisions_per_window - 1e-9)
        self._last = Peak(0, -math.inf)
        self._weight, self._moment, self._best = 0.0, 0.0, -math.inf

    def add(self, decision: int, score: float) -> Peak | None:
        """Takes the next decision, and gives the peak of the run that has ended before it."""
        peak = self.finish() if self._weight and decision >= self._middle() + self.hold else None
        is_echo = decision < self._last.decision + self._window and score <= self._last.score
        if score >= self._threshold and not is_echo:
            weight = math.exp(min(score - self._threshold, _HEAVIEST))
            self._weight += weight
            self._moment += weight * decision
            self._best = max(self._best, score)
        return peak

    def is_idle(self, decision: int) -> bool:
        """No run is open, and no window from this decision's on overlaps an event's."""
        return not self._weight and (self._last.score == -math.inf or decision >= self._last.decision + self._window)

    def finish(self) -> Peak | None:
        if not self._weight:
            return None
        self._last = Peak(self._middle(), self._best)
        self._weight, self._moment, self._best = 0.0, 0.0, -math.inf
        return self._last

    def _middle(self) -> int:
        return math.floor(self._moment / self._weight + 0.5 + 1e-6)
