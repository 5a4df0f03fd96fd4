"""From a model's logits to calibrated answers."""

from collections.abc import Collection, Sequence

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
        """For one sample's windows."""
        prediction = pb.Prediction()
        self.fill([prediction], probabilities, [len(probabilities)])
        return prediction

    def fill(self, predictions: Sequence[pb.Prediction], probabilities: Floats, windows: Sequence[int]) -> None:
        """For several samples, with that many windows each.

        A target in any window decides, so that the rest of a long clip cannot outvote it.
        """
        overall = probabilities
        # One window's best label is its answer, except that a multi-label model's targets go first.
        if self._spec.multilabel or len(probabilities) > len(windows):
            counts = np.array(windows)
            starts = counts.cumsum() - counts
            enough = 0.5 if self._spec.multilabel else probabilities.max(1, keepdims=True)
            hits = np.maximum.reduceat(probabilities * ((probabilities >= enough) & self._is_target), starts)
            means = np.add.reduceat(probabilities, starts) / counts[:, None]
            overall = np.where(hits.any(1, keepdims=True), hits, means)
        labels, unsure_below = self._spec.labels, self._spec.unsure_below
        for each, best, confidence in zip(
            predictions, overall.argmax(1).tolist(), overall.max(1).tolist(), strict=True
        ):
            each.label, each.confidence = labels[best], confidence
            if confidence < unsure_below:
                each.unsure = True
