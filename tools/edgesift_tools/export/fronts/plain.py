"""Text, tables and tensors: the graph takes the features themselves, which the app computes."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from edgesift_edge.features import featurizer
from edgesift_proto.arrays import Array
from edgesift_proto.kinds.base import Features, Input
from edgesift_proto.kinds.table import Bins, TableInput
from edgesift_tools.export.chain import Chain
from edgesift_tools.export.fronts.base import Front
from edgesift_tools.export.vectors import Example, spread_out

# Each tries a step of `docs/text.md` at which ports go wrong.
_TEXTS = (
    "",
    "a",
    "Please move $1,250.75 to Account #42 -- it's URGENT!",
    " \ttabs\r\nand   spaces\x0b\x0c\u00a0\u2028 between\x1f words ",
    "\uff26\uff55\uff4c\uff4c \uff17 \ufb01ne cafe\u0301 Stra\u00dfe \u0130stanbul \u039f\u0394\u039f\u03a3",
    "\u94f6\u884c\u4f59\u989d \u0663 \u0431\u0430\u043d\u043a \U0001f642",
)
_ROWS = 8
_PATTERN_LENGTH = 31


class _FeaturesFront(Front):
    def __init__(self, spec: Input, features: Features) -> None:
        self._spec, self._compute = spec, featurizer(spec, features)
        self._shape = (1, *self._compute.shape)

    def chain(self) -> Chain:
        return Chain("features", "float32", self._shape)

    def inputs(self, clean: Any, *, fixed_size: bool) -> Iterable[Array]:
        return (each[None] for each in self._compute(clean))

    def _example(self, sample: object) -> Example:
        clean = self._spec.decode(sample)
        (features,) = self._compute(clean)
        return Example(clean, features.astype("<f4"), self._shape, sample)


class TextFront(_FeaturesFront):
    def examples(self, steps_over: Callable[[Any], float]) -> list[Example]:
        return [self._example(text) for text in _TEXTS]


class TableFront(_FeaturesFront):
    def __init__(self, spec: TableInput, features: Bins) -> None:
        super().__init__(spec, features)
        self._columns, self._tests = spec.columns, features.tests

    def examples(self, steps_over: Callable[[Any], float]) -> list[Example]:
        """Numbers on and just under the tests' bounds, empty cells, and categories that any table may have."""
        random = np.random.default_rng(0)
        choices: list[list[Any]] = [
            [None, 0.0] if column.categories is None else [None, "unlisted", " T ", "F", "Yes", "no", "M", 1, "0.0"]
            for column in self._columns
        ]
        for at, *bounds in self._tests:
            if self._columns[at].categories is None:
                edges = np.array([bound for bound in bounds if bound is not None], np.float32)
                choices[at] += [*edges.tolist(), *np.nextafter(edges, np.float32(-np.inf)).tolist()]
        names = [column.name for column in self._columns]
        rows = [[each[random.integers(len(each))] for each in choices] for _ in range(_ROWS)]
        return [self._example(dict(zip(names, row, strict=True))) for row in [[None] * len(names), *rows]]


class TensorFront(_FeaturesFront):
    def examples(self, steps_over: Callable[[Any], float]) -> list[Example]:
        return spread_out(self._repeating, steps_over)

    def _repeating(self, knobs: Array) -> Example:
        pattern = ((2 * knobs[:_PATTERN_LENGTH] - 1) * 10 ** (3 * knobs[-1] - 2)).astype("<f4")
        return Example(np.resize(pattern, self._shape[1:]), pattern, self._shape)
