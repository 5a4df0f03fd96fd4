"""A cloud model as the build uses it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from edgesift_cloud.model import CloudModel
from edgesift_proto.arrays import Floats
from edgesift_proto.bundle import PathLike, digest_of, file_digests, read_manifest, verify
from edgesift_proto.errors import DataError
from edgesift_proto.manifests import CloudManifest, CloudSpec
from edgesift_tools.cache import cached_outputs
from edgesift_tools.portable import Portable
from edgesift_tools.shelf import Shelf


@dataclass(frozen=True)
class Teacher:
    """`folder` holds `model.onnx`, and whatever else belongs in a bundle's `cloud/`."""

    folder: Path
    spec: CloudSpec
    origin: str
    # A quicker way than the exported file to logits for training, which may also give hints for the filter.
    shortcut: Callable[[Shelf], tuple[Floats, Shelf | None]] | None = None

    @classmethod
    def of_bundle(cls, bundle: PathLike) -> "Teacher":
        folder, manifest = read_manifest(bundle, CloudManifest)
        verify(folder, manifest)
        return cls(folder, manifest.model, manifest.origin)

    @cached_property
    def fingerprint(self) -> str:
        spec = self.spec
        parts = [
            file_digests(self.folder),
            spec.input.without_payload(),
            spec.feed,
            spec.labels,
            spec.output,
            spec.multilabel,
        ]
        return digest_of(parts)[:16]

    @property
    def model(self) -> CloudModel:
        return self._portable.model

    @cached_property
    def _portable(self) -> Portable[CloudModel]:
        return Portable(self.folder, partial(CloudModel, spec=self.spec))

    def logits(self, windows: Shelf, title: str = "Running the cloud model") -> Floats:
        """Of the very file that is served."""
        portable = self._portable  # all that travels to a cluster
        outputs = cached_outputs(self.fingerprint, windows, lambda batch: portable.model.logits(batch), title)
        logits = np.array(list(outputs), np.float32).reshape(len(windows), len(self.spec.labels))
        if not np.isfinite(logits).all():
            raise DataError("the cloud model's output is NaN or infinite for some samples; check its preprocessing")
        return logits

    def teach(self, windows: Shelf) -> tuple[Floats, Shelf | None]:
        return self.shortcut(windows) if self.shortcut else (self.logits(windows), None)
