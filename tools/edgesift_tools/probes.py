"""The synthetic inputs with which a device checks its runtime."""

from collections.abc import Mapping

import numpy as np

from edgesift_edge.filter import probe_input
from edgesift_edge.runtimes import Runtime
from edgesift_proto.arrays import Array
from edgesift_proto.manifests import Probe

_CANDIDATES = 32
_PROBES = 4
_PATTERN_LENGTH = 31
_SPARE_STEPS = 2


def choose_probes(examples: Array, runtimes: Mapping[str, Runtime], step: float) -> tuple[tuple[Probe, ...], int]:
    """Probes whose scores lie far apart, and how many steps a sound runtime may be off them.

    Patterns are drawn from the pooled values of `examples`, so they are in range and yet hold no sample.
    """
    random = np.random.default_rng(0)
    distinct, usual = np.unique(examples), np.median(examples)
    found: dict[float, tuple[tuple[float, ...], float]] = {}
    for _ in range(_CANDIDATES):
        values = random.choice(distinct, _PATTERN_LENGTH)
        calmer = usual + (values - usual) * 10 ** random.uniform(-2, 0)
        pattern = tuple(float(f"{value:.3g}") for value in calmer)
        scores = [run(probe_input(pattern, examples.shape[1:])) for run in runtimes.values()]
        found[scores[0]] = pattern, max(scores) - min(scores)
    ordered = sorted(found)
    chosen = sorted({ordered[round(at)] for at in np.linspace(0, len(ordered) - 1, _PROBES)})
    widest_gap = max(gap for _, gap in found.values())
    return tuple(Probe(found[score][0], score) for score in chosen), round(widest_gap / step) + _SPARE_STEPS
