"""From a model's logits to calibrated answers."""

from collections.abc import Collection

import numpy as np

from edgesift_proto.arrays import Floats
from edgesift_proto.manifests import CloudSpec
from edgesift_proto.v1 import inference_pb2 as pb


class Reading:
    def __init__(self, spec: CloudSpec, targets: Collection[str]) -> None:
        self._spec = spec
        self._is_target = np.array([label in targets for label in spec.labels])

    def probabilities(self, logits: Floats) -> Floats:
        scaled = logits / np.float32(self._spec.temperature)
        if self._spec.multilabel:
            return np.asarray(0.5 + 0.5 * np.tanh(scaled / 2), np.float32)
        odds = np.exp(scaled - scaled.max(1, keepdims=True))
        return np.asarray(odds / odds.sum(1, keepdims=True), np.float32)

    def answer(self, probabilities: Floats) -> pb.Prediction:
        """A target in any window decides, so that the rest of a long clip cannot outvote it."""
        enough = 0.5 if self._spec.multilabel else probabilities.max(1, keepdims=True)
        hits = (probabilities >= enough) & self._is_target
        overall = (probabilities * hits).max(0) if hits.any() else probabilities.mean(0)
        best = int(overall.argmax())
        confidence = float(overall[best])
        return pb.Prediction(
            label=self._spec.labels[best], confidence=confidence, unsure=confidence < self._spec.unsure_below
        )
