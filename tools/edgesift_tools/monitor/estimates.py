"""Intervals from audits and counts. `docs/fleet.md` gives the reasoning."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from edgesift_proto.arrays import Array


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def live_recall(found: float, missed: float, variance: float, heaviest: float, level: float = 0.95) -> Estimate:
    """`found` targets were forwarded. Each audited target stands for 1/p missed ones: `missed` sums those weights,
    `variance` their squares, and `heaviest` is the largest that one more could have had.

    Both counts get gamma distributions, as in Fay and Feuer's interval for weighted rates, and each bound allows for
    one more event against it. With equal weights this is Clopper and Pearson's interval.
    """

    def bound(share: float, found: float, missed: float, variance: float) -> float:
        beta = special.betaincinv(found, missed**2 / variance, share)
        return float(beta / (beta + (1 - beta) * variance / missed))

    tail = (1 - level) / 2
    return Estimate(
        found / (found + missed) if found + missed else math.nan,
        bound(tail, found, missed + heaviest, variance + heaviest**2) if found else 0.0,
        bound(1 - tail, found + 1, missed, variance) if missed else 1.0,
    )


def over_devices(parts: Array, wholes: Array, estimate: Estimate, level: float) -> Estimate:
    """Widens the interval of sum(parts) / sum(wholes) to what other devices like these might give, by the jackknife.

    Where a few busy devices make most of the sums, they count as few.
    """
    parts, wholes = parts[wholes > 0], wholes[wholes > 0]
    if len(wholes) < 2:
        return Estimate(estimate.value, 0.0, 1.0)
    error = math.sqrt((len(wholes) - 1) * np.var((parts.sum() - parts) / (wholes.sum() - wholes)))
    freedom = max(1.0, wholes.sum() ** 2 / np.square(wholes).sum() - 1)
    reach = float(special.stdtrit(freedom, (1 + level) / 2) * error)
    low, high = min(estimate.low, estimate.value - reach), max(estimate.high, estimate.value + reach)
    return Estimate(estimate.value, max(low, 0.0), min(high, 1.0))


def difference(first: Estimate, second: Estimate) -> Estimate:
    """The first less the second, by Newcombe's method."""
    value = first.value - second.value
    return Estimate(
        value,
        value - math.hypot(first.value - first.low, second.high - second.value),
        value + math.hypot(first.high - first.value, second.value - second.low),
    )


def drift(counts: Array, background: Array, targets: Array) -> float:
    """The greatest gap between the scores' cumulative shares and the build's, at the event rate that fits best.

    So a fleet that only sees more or fewer events than the build did has none.
    """
    rates = np.linspace(0, 1, 201)[:, None]
    gaps = np.cumsum(counts / counts.sum() - rates * targets - (1 - rates) * background, axis=1)
    return float(np.abs(gaps).max(axis=1).min())
