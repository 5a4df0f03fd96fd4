"""Compares the arms of a rollout. Devices are what was drawn at random, so they are the unit."""

import numpy as np

from edgesift_tools.monitor.estimates import Estimate, difference, live_recall, over_devices
from edgesift_tools.monitor.findings import Comparison
from edgesift_tools.monitor.reading import Sums

_LEVEL = 0.99


def recall_of(sums: Sums, level: float = 0.95) -> Estimate:
    return live_recall(sums.found.total(), sum(sums.missed.values()), sums.variance, sums.heaviest, level)


def compare(model: str, newer_id: str, newer: Sums, older_id: str, older: Sums) -> Comparison:
    recall, forward_rate = (
        difference(first, second) if (first := measure(newer)) and (second := measure(older)) else None
        for measure in (_recall, _forward_rate)
    )
    found = [
        f"{name} is {abs(each.value) * 100:.1f} points {'higher' if each.value > 0 else 'lower'}"
        for name, each in (("recall", recall), ("the forward rate", forward_rate))
        if each and not each.low <= 0 <= each.high
    ]
    verdict = " and ".join(found) or "no difference shows"
    return Comparison(
        model=model,
        newer=newer_id,
        older=older_id,
        recall=recall,
        forward_rate=forward_rate,
        differs=bool(found),
        verdict=verdict,
    )


def _recall(sums: Sums) -> Estimate | None:
    if not (devices := [*{*sums.found, *sums.missed}]):
        return None
    found, missed = np.array([(sums.found[each], sums.missed.get(each, 0)) for each in devices]).T
    return over_devices(found, found + missed, recall_of(sums, _LEVEL), _LEVEL)


def _forward_rate(sums: Sums) -> Estimate | None:
    if not sums.decisions.total():
        return None
    forwarded, decisions = np.array([(sums.forwarded[each], count) for each, count in sums.decisions.items()], float).T
    rejected = float((decisions - forwarded).sum())
    return over_devices(
        forwarded, decisions, live_recall(float(forwarded.sum()), rejected, rejected, 1, _LEVEL), _LEVEL
    )
