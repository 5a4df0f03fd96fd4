"""Conformance vectors: synthetic inputs with which an app checks its runtime, and its own code."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from edgesift_proto.arrays import Array

_CANDIDATES = 24
_CLIMBING_STEPS = 200
_KNOBS = 48
_SPREAD = 4
_SPARE_STEPS = 2
# A vector's decision must not depend on the runtime.
_CLEAR_STEPS = 8


@dataclass(frozen=True)
class Example:
    """`pattern`, repeated until `shape` is full, is the graph's input for the decoded sample `clean`."""

    clean: Any
    pattern: Array
    shape: tuple[int, ...]
    sample: Any = None


def spread_out(make: Callable[[Array], Example], steps_over: Callable[[Any], float]) -> list[Example]:
    """Examples whose scores lie far apart, on both sides of the threshold if a short search finds such.

    `make` turns numbers from 0 to 1 into an example, and `steps_over` says how far a sample is above the threshold.
    """
    random = np.random.default_rng(0)
    found = {steps_over(make(knobs).clean): knobs for knobs in random.random((_CANDIDATES, _KNOBS))}
    for _ in range(_CLIMBING_STEPS):
        if max(found) > _CLEAR_STEPS:
            break
        knobs = np.where(random.random(_KNOBS) < 0.12, random.random(_KNOBS), found[max(found)])
        found[steps_over(make(knobs).clean)] = knobs
    ordered = sorted(steps for steps in found if abs(steps) > _CLEAR_STEPS) or sorted(found)
    chosen = sorted({ordered[round(at)] for at in np.linspace(0, len(ordered) - 1, _SPREAD)})
    return [make(found[steps]) for steps in chosen]


def tolerance(scores: Sequence[Sequence[float]], step: float) -> int:
    """How many steps a sound runtime may be off, given each vector's scores in the runtimes at hand."""
    return round(max(max(each) - min(each) for each in scores) / step) + _SPARE_STEPS
