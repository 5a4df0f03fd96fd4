"""Sets a filter's threshold on its own files' scores, and says what that certifies."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from edgesift_proto.errors import DataError
from edgesift_proto.manifests import Certificate
from edgesift_tools.certificate import CONFIDENCE, best_recall, recall_bound, targets_needed
from edgesift_tools.data.dataset import Dataset

Truth = Literal["labels", "teacher"]

# The margin covers the gap between runtimes on this share of the targets, on top of each one's lowest score.
_MARGIN_QUANTILE = 0.9


@dataclass(frozen=True)
class OperatingPoint:
    threshold: float
    certificate: Certificate


def check_enough(val: Dataset, recall: float) -> None:
    """Stops where no filter, however good, could be certified on these rows."""
    targets = val.where(val.rows.target)
    needed = targets_needed(recall)
    if len(targets) < needed:
        can = (
            f"can certify {_floor_percent(best_recall(len(targets)))} at most"
            if len(targets)
            else "can certify nothing"
        )
        raise DataError(
            f"certifying {recall * 100:g}% recall needs {needed} target samples in val, and there are {len(targets)}, "
            f"which {can}; add targets, lower --recall, or pass --uncertified"
        )
    if targets.groups is not None and targets.groups.nunique() < 2:
        raise DataError(
            "val's targets are all of one group, which says nothing of others; add groups, or pass --uncertified"
        )


def operating_point(
    scores: pd.DataFrame, groups: pd.Series | None, step: float, recall: float, against: Truth, *, must_certify: bool
) -> OperatingPoint:
    """`scores` are the targets', with a column for each runtime. A target counts with its lowest."""
    levels = (scores / step).round()
    lowest = levels.min(axis=1)
    margin = int(np.quantile(levels.max(axis=1) - lowest, _MARGIN_QUANTILE, method="higher")) if len(lowest) else 0
    bound = recall_bound(lowest.to_numpy(), recall, groups)
    certified = bound.lower_bound >= recall
    if must_certify and not certified:
        raise DataError(
            f"samples of one group score alike, so the {len(scores)} targets in val are worth "
            f"{bound.effective_size:.0f} independent ones and certify {_floor_percent(bound.lower_bound)}, where "
            f"{recall * 100:g}% needs {targets_needed(recall)}; add groups, lower --recall, or pass --uncertified"
        )
    level = bound.threshold - margin
    certificate = Certificate(
        certified=certified,
        recall=recall,
        confidence=CONFIDENCE,
        lower_bound=round(bound.lower_bound, 6),
        against=against,
        targets=len(scores),
        misses=int((lowest < level).sum()),
        groups=None if groups is None or groups.is_unique else int(groups.nunique()),
        effective_targets=round(bound.effective_size, 1),
        margin_steps=margin,
        runtimes=tuple(scores.columns),
    )
    # Halfway between two scores, so that no rounding of the number itself can change a decision.
    return OperatingPoint((level - 0.5) * step, certificate)


def _floor_percent(share: float) -> str:
    return f"{np.floor(share * 1000) / 10:g}%"
