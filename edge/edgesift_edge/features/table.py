"""A row's features: which of the bins' tests it passes."""

import numpy as np

from edgesift_proto.arrays import Floats
from edgesift_proto.kinds.table import Bins, Cell, TableInput


class BinsFeaturizer:
    def __init__(self, spec: TableInput, features: Bins) -> None:
        self._spec = spec
        self.shape = (1, 1, len(features.tests))
        self._columns = np.array([column for column, _, _ in features.tests])
        self._lows = np.array([-np.inf if low is None else low for _, low, _ in features.tests], np.float32)
        self._highs = np.array([np.inf if high is None else high for _, _, high in features.tests], np.float32)
        self._asks_empty = np.array([low is None and high is None for _, low, high in features.tests])

    def __call__(self, row: list[Cell]) -> Floats:
        return self.of_windows(self._spec.windows(row))

    def of_windows(self, windows: Floats) -> Floats:
        values = windows[:, self._columns]
        # NaN alone fails the open test that stands for "is it empty", so that answer is turned round.
        passed = ((values >= self._lows) & (values <= self._highs)) != self._asks_empty
        return np.asarray(passed, np.float32).reshape(-1, *self.shape)
