"""The gate: a challenger against the champion, each with its threshold set for one recall on the same rows."""

import msgspec

from edgesift_proto.manifests import Certificate
from edgesift_tools.open_filter import OpenFilter
from edgesift_tools.task import Task


class Standing(msgspec.Struct, frozen=True):
    certificate: Certificate
    false_forward_rate: float


def standing(opened: OpenFilter, task: Task) -> Standing:
    val = task.data.part("val")
    point = opened.operating_point(val, task.recall, task.against, must_certify=False)
    background = opened.scores(val.where(~val.rows.target), "Counting false forwards")
    return Standing(point.certificate, float((background >= point.threshold).mean()))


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
        f"at {recall}, the challenger forwards {challenger.false_forward_rate:.2%} of the background, "
        f"and the champion would forward {champion.false_forward_rate:.2%}"
    )
