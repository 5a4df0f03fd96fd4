"""A filter's exported files, opened in every runtime that a certificate covers."""

from pathlib import Path
from typing import Any

import numpy as np

from edgesift_edge.features import featurizer
from edgesift_edge.runtimes import TfliteRuntime
from edgesift_proto.arrays import Array
from edgesift_proto.kinds import AnyInput
from edgesift_tools.data.dataset import Dataset
from edgesift_tools.export.runtimes import draft_runtimes
from edgesift_tools.scoring import all_runtimes, filter_scores
from edgesift_tools.threshold import OperatingPoint, Truth, operating_point


class OpenFilter:
    def __init__(self, folder: Path, spec: AnyInput, features: Any) -> None:
        self._spec, self.compute, self.runtimes = spec, featurizer(spec, features), all_runtimes(folder)
        self._mobile = draft_runtimes(folder, spec, features)
        default = self.runtimes["litert"]
        assert isinstance(default, TfliteRuntime)
        self._default, self.score_step = default, default.score_step

    def scores(self, data: Dataset, title: str) -> Array:
        """In the runtime that devices use by default."""
        return np.asarray(filter_scores(data, self._spec, self.compute, {"score": self._default}, title).score)

    def operating_point(self, data: Dataset, recall: float, against: Truth, *, must_certify: bool) -> OperatingPoint:
        """On the targets among these rows."""
        targets = data.where(data.rows.target)
        scores = filter_scores(targets, self._spec, self.compute, self.runtimes, "Setting the threshold", self._mobile)
        return operating_point(scores, targets.groups, self.score_step, recall, against, must_certify=must_certify)
