"""What the two manifests of a bundle say. `docs/bundle.md` describes each field.

Released bundles must keep opening: a new field needs a default that gives the old behaviour.
"""

from typing import Any, ClassVar, Literal

import msgspec

from edgesift_proto.kinds import AnyFeatures, AnyInput

FORMAT = 1
SCORE_BINS = 32
NAME_CHARACTERS = 128


def score_bin(score: float) -> int:
    """Where a score counts in a histogram: bins have width 1, and the outer two take all that lies beyond."""
    return int(min(max(score + SCORE_BINS / 2, 0), SCORE_BINS - 1))


class Certificate(msgspec.Struct, frozen=True, kw_only=True):
    """Recall is at least `recall` with `confidence`, provided that `certified` is true."""

    certified: bool
    recall: float
    confidence: float
    lower_bound: float
    against: Literal["labels", "teacher"]
    targets: int
    misses: int
    groups: int | None
    effective_targets: float
    margin_steps: int
    runtimes: tuple[str, ...]

    def sentence(self) -> str:
        truth = "the labels" if self.against == "labels" else "the cloud model's answers"
        if not self.certified:
            return (
                f"UNCERTIFIED: {self.targets} target samples do not show {self.recall * 100:g}% recall; "
                f"they show {self.lower_bound:.1%} against {truth}."
            )
        basis = (
            "taken to be independent"
            if self.groups is None
            else f"in {self.groups} groups, worth {self.effective_targets:.0f} independent ones, so approximate"
        )
        return (
            f"Recall is at least {self.recall * 100:g}% with {self.confidence:.0%} confidence, "
            f"against {truth} ({self.targets} target samples, {basis})."
        )


class Probe(msgspec.Struct, frozen=True):
    """A synthetic input, made by repeating `pattern` until the filter's input is full, and its score."""

    pattern: tuple[float, ...]
    score: float


class Calibration(msgspec.Struct, frozen=True):
    """The probability of a target is sigmoid(slope * score + intercept) where targets occur at `event_rate`."""

    slope: float
    intercept: float
    event_rate: float


class Baseline(msgspec.Struct, frozen=True):
    """The shares of held-out background and targets in each `score_bin`. Drift is measured against them."""

    background: tuple[float, ...] = ()
    targets: tuple[float, ...] = ()


class PixelFeed(msgspec.Struct, frozen=True, tag="pixels", tag_field="type"):
    """Turns RGB bytes into what a user's own model takes: `(value / 255 - mean) / std`, in its channel order."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
    layout: Literal["nchw", "nhwc"]
    order: Literal["rgb", "bgr", "gray"]


class TokenFeed(msgspec.Struct, frozen=True, tag="tokens", tag_field="type"):
    """Turns text into token numbers with the `tokenizer.json` beside the model, and keeps the first `max_tokens`."""

    max_tokens: int
    pad_token_id: int = 0


AnyFeed = PixelFeed | TokenFeed | None


class CloudSpec(msgspec.Struct, frozen=True, kw_only=True):
    """How to run `model.onnx` and read its output."""

    input: AnyInput
    labels: tuple[str, ...]
    feed: AnyFeed = None
    output: Literal["logits", "probabilities"] = "logits"
    multilabel: bool = False
    temperature: float = 1.0
    unsure_below: float = 0.5


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    half: ClassVar[str]

    format: int = FORMAT
    name: str
    id: str = ""
    files: dict[str, str] = {}
    targets: tuple[str, ...]


class CloudManifest(Manifest, frozen=True, kw_only=True):
    half: ClassVar[str] = "cloud"

    model: CloudSpec
    # The digest of the model's files and its input. Filters name the one that they were distilled from.
    fingerprint: str
    origin: str


class DeviceManifest(Manifest, frozen=True, kw_only=True):
    half: ClassVar[str] = "device"

    input: AnyInput
    features: AnyFeatures
    threshold: float
    score_step: float
    certificate: Certificate
    calibration: Calibration
    probes: tuple[Probe, ...]
    tolerance_steps: int
    cloud_fingerprint: str
    recipe: dict[str, Any]
    baseline: Baseline = Baseline()
