"""The filter: is this sample worth a cloud call?"""

import math
from typing import Any

import numpy as np

from edgesift_edge.features import featurizer
from edgesift_edge.runtimes import fastest_installed, open_runtime
from edgesift_edge.streams import open_stream
from edgesift_edge.streams.base import Stream
from edgesift_proto.arrays import Floats
from edgesift_proto.bundle import PathLike, read_manifest, verify
from edgesift_proto.errors import RuntimeUnusableError
from edgesift_proto.manifests import Certificate, DeviceManifest


class Filter:
    """A bundle's INT8 filter. One instance serves any number of threads.

    `bundle` is a bundle's folder, or its `device/` folder. `runtime` is "litert", "onnx" or "tflite-runtime";
    the default is the fastest one installed. Construction checks the files' digests, and that the runtime
    gives the scores that the build recorded.
    """

    def __init__(self, bundle: PathLike, runtime: str | None = None) -> None:
        folder, self.manifest = read_manifest(bundle, DeviceManifest)
        verify(folder, self.manifest)
        self.runtime = runtime or fastest_installed()
        self.score_features = open_runtime(self.runtime, folder)
        self._features = featurizer(self.manifest.input, self.manifest.features)
        self._check_probes()

    @property
    def threshold(self) -> float:
        """A score at or above this means forward."""
        return self.manifest.threshold

    @property
    def certificate(self) -> Certificate:
        return self.manifest.certificate

    def score(self, sample: object) -> float:
        """The sample's logit. A clip longer than the filter's window gets the score of its best window."""
        return self.score_decoded(self.manifest.input.decode(sample))

    def score_decoded(self, clean: Any) -> float:
        """The score of what `manifest.input.decode` gave."""
        return max(map(self.score_features, self._features(clean)))

    def stream(self, **options: Any) -> Stream:
        """Cuts live audio (give its `sample_rate`) or video into events. `docs/streams.md` lists the options."""
        return open_stream(self, **options)

    def probability(self, score: float) -> float:
        """The probability that a sample with this score is a target, at the bundle's event rate."""
        calibration = self.manifest.calibration
        return 0.5 + 0.5 * math.tanh((calibration.slope * score + calibration.intercept) / 2)

    def _check_probes(self) -> None:
        for probe in self.manifest.probes:
            score = self.score_features(probe_input(probe.pattern, self._features.shape))
            steps = abs(score - probe.score) / self.manifest.score_step
            if not steps < self.manifest.tolerance_steps + 0.5:
                raise RuntimeUnusableError(
                    f"the {self.runtime} runtime is {steps:.0f} steps off a score that the build recorded, and "
                    f"{self.manifest.tolerance_steps} are allowed; the certificate does not hold here, so try another"
                )


def probe_input(pattern: tuple[float, ...], shape: tuple[int, ...]) -> Floats:
    return np.resize(np.array(pattern, np.float32), shape)
