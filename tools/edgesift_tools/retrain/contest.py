"""The gate: a challenger against the champion, at one recall on the same rows."""

import msgspec
import numpy as np

from edgesift_proto.manifests import Certificate
from edgesift_tools.metrics import false_forward_rates
from edgesift_tools.open_filter import OpenFilter
from edgesift_tools.task import Task


class Standing(msgspec.Struct, frozen=True):
    """Shares of the background: where the filter keeps just the wanted share of the targets, and at its certified
    threshold. The first decides, because with few targets the second rests on the one or two that score lowest.
    """

    certificate: Certificate
    false_forward_rate: float
    certified_false_forward_rate: float


def standing(opened: OpenFilter, task: Task) -> Standing:
    val = task.data.part("val")
    point = opened.operating_point(val, task.recall, task.against, must_certify=False)
    scores, is_target = opened.scores(val, "Counting false forwards"), val.rows.target.to_numpy()
    certified = float((scores[~is_target] >= point.threshold).mean())
    (at_recall,) = false_forward_rates(scores, is_target, np.array([task.recall]))
    return Standing(point.certificate, float(at_recall), certified)


def verdict(challenger: Standing, champion: Standing) -> tuple[bool, str]:
    """Whether the challenger wins, and why."""
    certificate = challenger.certificate
    recall = f"{certificate.recall * 100:g}% recall"
    if not certificate.certified:
        return False, (
            f"the challenger does not certify {recall}: the {certificate.targets} targets that judge are worth "
            f"{certificate.effective_targets:.0f} independent ones, and show {certificate.lower_bound:.1%}"
        )
    return challenger.false_forward_rate <= champion.false_forward_rate, (
        f"at {recall}, the challenger forwards {challenger.false_forward_rate:.2%} of the background, and the champion "
        f"would forward {champion.false_forward_rate:.2%}; to certify it on {certificate.targets} targets, they need "
        f"{challenger.certified_false_forward_rate:.2%} and {champion.certified_false_forward_rate:.2%}"
    )
