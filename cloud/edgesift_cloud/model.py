"""The cloud model in ONNX Runtime: windows in, calibrated answers out."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from edgesift_cloud.feeds import feeder
from edgesift_cloud.reading import Reading
from edgesift_proto.arrays import Array, Floats
from edgesift_proto.bundle import MODEL_ONNX
from edgesift_proto.errors import BundleError, SampleError
from edgesift_proto.manifests import CloudSpec
from edgesift_proto.onnx_session import open_session
from edgesift_proto.v1 import inference_pb2 as pb

# Bounds the memory of one run, and keeps a photo model's activations in cache.
_VALUES_PER_RUN = 1 << 19
_WINDOWS_PER_RUN = 128
_VALUES_PER_TEXT = 1 << 14


class CloudModel:
    def __init__(
        self,
        folder: Path,
        spec: CloudSpec,
        targets: Collection[str] = (),
        replacement: bytes | None = None,
        threads: int = 0,
    ) -> None:
        """`replacement` is a model to run in the place of the folder's own."""
        self.spec = spec
        self._session = open_session(replacement or folder / MODEL_ONNX, threads=threads, gpu=True)
        inputs = self._session.get_inputs()
        self._feed = feeder(spec.feed, folder, inputs)
        self.fixed_batch = inputs[0].shape[0] if inputs[0].shape and isinstance(inputs[0].shape[0], int) else None
        floats = [each.name for each in self._session.get_outputs() if each.type.startswith(("tensor(fl", "tensor(do"))]
        if not floats:
            raise BundleError("the model has no output of floats; export a scikit-learn model with zipmap=False")
        self._output = floats[0]
        self._reading = Reading(spec, targets)

    def raw_outputs(self, windows: Array) -> Floats:
        """The model's first output of floats, `[windows, values]`."""
        parts = []
        for start in range(0, len(windows), step := self._step(windows)):
            part = windows[start : start + step]
            (output,) = self._session.run([self._output], self.feeds(part))
            parts.append(np.asarray(output, np.float32).reshape(self.fixed_batch or len(part), -1)[: len(part)])
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def feeds(self, windows: Array) -> dict[str, Array]:
        """The model's inputs for one run. A fixed batch is filled up with repeats, or cut."""
        return self._feed(windows[np.arange(self.fixed_batch) % len(windows)] if self.fixed_batch else windows)

    def _step(self, windows: Array) -> int:
        values = _VALUES_PER_TEXT if windows.dtype == object else windows[0].size
        return self.fixed_batch or min(max(_VALUES_PER_RUN // values, 1), _WINDOWS_PER_RUN)

    def logits(self, windows: Array) -> Floats:
        """Uncalibrated, `[windows, labels]`."""
        values = self.raw_outputs(windows)
        if values.shape[1] != len(self.spec.labels):
            raise BundleError(f"the model gives {values.shape[1]} values, but has {len(self.spec.labels)} labels")
        if self.spec.output == "logits":
            return values
        values = np.clip(values, 1e-9, 1 - 1e-7)
        return np.log(values / (1 - values) if self.spec.multilabel else values)

    def probabilities(self, windows: Array) -> Floats:
        """Calibrated, `[windows, labels]`."""
        logits = self.logits(windows)
        if not np.isfinite(logits).all():
            raise SampleError("its output is not finite")
        return self._reading.probabilities(logits)

    def predict(self, samples: Sequence[Array] | Array, predictions: Sequence[pb.Prediction]) -> None:
        """Fills in one prediction for each sample's windows. Samples with equally many may come as one array."""
        if isinstance(samples, np.ndarray):
            windows, counts = samples.reshape(-1, *samples.shape[2:]), [samples.shape[1]] * len(samples)
        else:
            windows, counts = samples[0] if len(samples) == 1 else np.concatenate(samples), list(map(len, samples))
        self._reading.fill(predictions, self.probabilities(windows), counts)
