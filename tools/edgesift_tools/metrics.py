"""The figures by which filters are judged."""

import numpy as np
from scipy import special

from edgesift_proto.arrays import Array

LEAK_RECALLS = np.arange(90, 100) / 100


def false_forward_rates(scores: Array, is_target: Array, recalls: Array) -> Array:
    """The share of background forwarded by the highest threshold that keeps each recall."""
    thresholds = np.quantile(scores[is_target], 1 - recalls, method="lower")
    background = np.sort(scores[~is_target])
    return np.asarray(1 - np.searchsorted(background, thresholds, side="left") / len(background))


def leak(scores: Array, is_target: Array) -> float:
    """The mean false-forward rate over recalls of 90%, 91% ... 99%."""
    return float(false_forward_rates(scores, is_target, LEAK_RECALLS).mean())


def interval(hits: int, count: int) -> tuple[float, float]:
    """The two-sided 95% Clopper-Pearson interval of a share."""
    low = special.betaincinv(hits, count - hits + 1, 0.025) if hits else 0
    high = special.betaincinv(hits + 1, count - hits, 0.975) if hits < count else 1
    return float(low), float(high)


def calls_saved(recall: float, false_forward_rate: float, event_rate: float) -> float:
    return 1 - event_rate * recall - (1 - event_rate) * false_forward_rate
