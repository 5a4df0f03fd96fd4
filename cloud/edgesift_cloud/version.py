"""One version of a model, which has passed its self-check."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from edgesift_cloud.model import CloudModel
from edgesift_proto.arrays import Array
from edgesift_proto.bundle import PathLike, read_manifest, verify
from edgesift_proto.errors import BundleError
from edgesift_proto.kinds.audio import AudioInput
from edgesift_proto.kinds.image import ImageInput
from edgesift_proto.kinds.table import TableInput
from edgesift_proto.kinds.tensor import TensorInput
from edgesift_proto.kinds.text import TextInput
from edgesift_proto.manifests import CloudManifest


def _filled(shape: tuple[int, ...], level: float, dtype: str = "f4") -> Array:
    return np.resize(np.array([level, level / 2, level / 4]).astype(dtype), (1, *shape))


# A made-up window of each kind, at a level from 0 to 1.
_PROBES: dict[type, Callable[[Any, float], Array]] = {
    AudioInput: lambda spec, level: _filled((spec.window_samples,), level),
    ImageInput: lambda spec, level: _filled((spec.height, spec.width, 3), 255 * level, "u1"),
    TableInput: lambda spec, level: _filled((len(spec.columns),), level),
    TensorInput: lambda spec, level: _filled(spec.shape, level),
    TextInput: lambda spec, level: spec.windows(f"level {level}"),
}
# A sound model may be undefined at one of these, as a logarithm is at 0.
_LEVELS = (1.0, 0.5, 0.0)
_DRIFT = 0.05


class Version:
    """Checks the bundle's digests, and that the model gives a finite value for each label, alone and in a batch."""

    def __init__(self, bundle: PathLike, threads: int) -> None:
        folder, self.manifest = read_manifest(bundle, CloudManifest)
        verify(folder, self.manifest)
        self.name, self.fingerprint = self.manifest.name, self.manifest.fingerprint
        self.input = self.manifest.model.input
        self.model = CloudModel(folder, self.manifest.model, self.manifest.targets, threads=threads)
        self.broken = False
        for level in _LEVELS:
            self._probe = _PROBES[type(self.input)](self.input, level)
            try:
                self._expected = self.model.probabilities(np.concatenate([self._probe] * 2))
                start = time.perf_counter()
                self.model.probabilities(self._probe)
                # The batcher keeps this up to date.
                self.seconds_per_sample = time.perf_counter() - start
                return
            except Exception as error:  # the runtime's exceptions share no base class
                fault = error
        raise BundleError(f"{bundle} fails its self-check on made-up samples: {fault}") from fault

    def check(self) -> bool:
        """Whether the runtime still answers as it did at first, which tells a bad sample from a broken runtime."""
        try:
            self.broken = bool(np.abs(self.model.probabilities(self._probe) - self._expected).max() > _DRIFT)
        except Exception:
            self.broken = True
        return not self.broken
