"""The threshold, and the bound on recall that goes with it. `docs/certificate.md` gives the reasoning."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from edgesift_proto.arrays import Array

CONFIDENCE = 0.95
# The correlation within groups is estimated from few groups, so a value on the high side of the estimate is used.
_CORRELATION_QUANTILE = 0.7


@dataclass(frozen=True)
class Bound:
    """Forwarding every score from `threshold` up keeps `lower_bound` of all targets, with 95% confidence."""

    threshold: float
    lower_bound: float
    effective_size: float


def recall_bound(scores: Array, recall: float, groups: ArrayLike | None = None) -> Bound:
    """The highest of the targets' scores that certifies `recall` or, if none does, the lowest.

    The bound goes by a score's rank, so ties can only add to recall.
    """
    count = len(scores)
    if not count:
        return Bound(math.inf, 0.0, 0.0)
    size = count if groups is None else effective_size(groups, _correlation(scores, groups), recall)
    misses = np.arange(count) * size / count
    bounds = special.betaincinv(size - misses, misses + 1, 1 - CONFIDENCE)
    rank = max(0, int((bounds >= recall).sum()) - 1)
    return Bound(float(np.sort(scores)[rank]), float(bounds[rank]), float(size))


def targets_needed(recall: float, misses: int = 0) -> int:
    """The fewest independent targets that certify `recall` with that many missed."""
    return math.ceil(float(special.bdtrin(misses, 1 - CONFIDENCE, 1 - recall)) - 1e-6)


def best_recall(count: float) -> float:
    """The most that so many independent targets can certify."""
    return float((1 - CONFIDENCE) ** (1 / count)) if count else 0.0


def effective_size(groups: ArrayLike, correlation: float, recall: float) -> float:
    """How many independent samples these are worth (Kish), given how their scores correlate within a group."""
    sizes = np.bincount(pd.factorize(np.asarray(groups))[0])
    if not sizes.sum():
        return 0.0
    # What counts is how misses correlate. For normal scores, the chance of two misses follows from Owen's T.
    miss = 1 - recall
    both = miss - 2 * special.owens_t(special.ndtri(miss), math.sqrt((1 - correlation) / (1 + correlation)))
    of_misses = max(0.0, (both - miss**2) / (miss * recall))
    return float(sizes.sum() / (1 + (np.square(sizes).sum() / sizes.sum() - 1) * of_misses))


def _correlation(scores: Array, groups: ArrayLike) -> float:
    """The intraclass correlation of the scores' normal ranks, by one-way analysis of variance."""
    codes = pd.factorize(np.asarray(groups))[0]
    sizes = np.bincount(codes)
    count, between_df, within_df = len(scores), len(sizes) - 1, len(scores) - len(sizes)
    if not within_df:
        return 0.0
    ranks = special.ndtri(pd.Series(scores).rank().to_numpy() / (count + 1))
    means = np.bincount(codes, ranks) / sizes
    within = np.square(ranks - means[codes]).sum() / within_df
    if not between_df:
        return 1.0
    between = (sizes * np.square(means - ranks.mean())).sum() / between_df
    if between + within < 1e-12:  # every score is the same
        return 0.0
    between /= special.fdtri(between_df, within_df, 1 - _CORRELATION_QUANTILE)
    typical_size = (count - np.square(sizes).sum() / count) / between_df
    return float(np.clip((between - within) / (between + (typical_size - 1) * within), 0, 1))
