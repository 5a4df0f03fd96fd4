"""Makes a cloud model from labelled windows: a frozen pretrained encoder, and a trained head."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from edgesift_proto.arrays import Array, Floats
from edgesift_proto.bundle import MODEL_ONNX
from edgesift_proto.manifests import CloudSpec
from edgesift_tools import hardware
from edgesift_tools.cache import cache_path, cached_outputs
from edgesift_tools.progress import say
from edgesift_tools.shelf import Shelf
from edgesift_tools.staging import staged
from edgesift_tools.student.lessons import as_tensor
from edgesift_tools.teachers.encoders import Encoder, weights_digest
from edgesift_tools.teachers.export import export_module
from edgesift_tools.teachers.heads import Head, head_for
from edgesift_tools.teachers.teacher import Teacher


class _Classifier(nn.Module):
    def __init__(self, encoder: Encoder, head: Head) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head

    def forward(self, first: Tensor, second: Tensor | None = None) -> Tensor:
        logits: Tensor = self.head(self.encoder(first) if second is None else self.encoder(first, second))
        return logits


def transfer(encoder: Encoder, name: str, windows: Shelf, labels: Sequence[str]) -> Teacher:
    """The result depends on the encoder and the data alone, not on the seed or the targets, and is cached."""
    identity = [weights_digest(encoder), encoder.spec, hardware.device().type, hardware.has_fast_halves()]
    encoder.eval()

    def encode(batch: Array) -> Array:
        arguments = [values.to(hardware.device()) for values in encoder.arguments(batch).values()]
        with torch.no_grad(), hardware.fast_math():
            features: Array = encoder.to(hardware.device())(*arguments).half().cpu().numpy()
        return features

    def features_of(some: Shelf) -> Shelf:
        return cached_outputs(identity, some, encode, "Running the encoder")

    classes = tuple(sorted(set(labels)))
    features = features_of(windows)
    folder = cache_path("teachers", identity, b"".join(windows.digests), list(labels))
    with hardware.seeded(0):
        head = head_for(next(iter(features)).shape, len(classes)).eval()
        if not folder.exists():
            head.fit(features, np.searchsorted(classes, labels))
            with staged(folder, shared=True) as draft:
                _save(draft, encoder, head, windows.take(np.linspace(0, len(windows) - 1, 5)))
    head.load_state_dict(torch.load(folder / "head.pt", weights_only=True))

    @torch.no_grad()
    def shortcut(some: Shelf) -> tuple[Floats, Shelf | None]:
        features = features_of(some)
        logits, hints = [], Shelf()
        for start in range(0, len(features), 256):
            batch = as_tensor(features.take(range(start, min(start + 256, len(features)))))
            logits.append(head(batch).numpy())
            if (found := head.hints(batch)) is not None:
                hints.extend(found.half().numpy())
        return np.concatenate(logits), hints or None

    spec = CloudSpec(input=encoder.spec, feed=encoder.feed, labels=classes)
    return Teacher(folder / "cloud", spec, f"{public_name(name)} with a trained head", shortcut)


def public_name(name: str) -> str:
    """A hub name as it is, and a local path without its folders: bundles hold no local path."""
    return Path(name).resolve().name if Path(name).exists() else name


def _save(folder: Path, encoder: Encoder, head: Head, examples: Array) -> None:
    say("Exporting the cloud model to ONNX")
    (folder / "cloud").mkdir()
    torch.save(head.state_dict(), folder / "head.pt")
    encoder.save_companions(folder / "cloud")
    path = folder / "cloud" / MODEL_ONNX
    export_module(_Classifier(encoder, head), encoder.arguments(examples), path, encoder.free_axes)
