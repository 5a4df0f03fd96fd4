"""What a filter learns from, and the settings that it learns with."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import msgspec
import numpy as np
import torch
from torch import Tensor, nn

from edgesift_proto.arrays import Array
from edgesift_proto.bundle import digest_of
from edgesift_proto.kinds.base import Features
from edgesift_tools.int8.scales import Grid
from edgesift_tools.shelf import Shelf
from edgesift_tools.student.network import Network

_LEAST_TARGET_SHARE = 0.25
_HARD_SHARE = 0.5


class Recipe(msgspec.Struct, frozen=True, kw_only=True):
    """Saved in the manifest. `shape` holds the sizes that are particular to a kind's network."""

    seed: int = 0
    max_size: int
    steps: int
    int8_steps: int
    int8_rate: float = 3e-4
    batch: int = 64
    rate: float = 0.01
    decay: float = 0.1
    augment: float = 1.0
    mix: float = 0.5
    # How much lower than other background a window must score in which nothing happens. A stream is made of those.
    margin: float = 0.0
    shape: dict[str, int] = {}


@dataclass(frozen=True)
class Lessons:
    """Windows, each with the wanted distribution over classes, of which the first `targets` are targets."""

    spec: Any
    windows: Shelf
    wanted: Tensor
    targets: int
    # The teacher's inner features for each window, where it has any to give.
    hints: Shelf | None = None
    # The windows in which nothing happens, and which may therefore be laid under any other.
    backdrops: Sequence[int] = ()
    # How many samples each window stands for, where that is not one.
    weights: Tensor | None = None

    @property
    def classes(self) -> int:
        return self.wanted.shape[1]

    def digest(self) -> str:
        hints = self.hints.digests if self.hints else []
        numbers = b"".join(each.numpy().tobytes() for each in (self.wanted, self.weights) if each is not None)
        return digest_of([self.spec, b"".join(self.windows.digests + hints), numbers, self.targets])

    def sampler(self) -> "Sampler":
        best = self.wanted.argmax(1)
        return Sampler(best, best < self.targets, self.weights)


class Sampler(nn.Module):
    """Draws rare classes more often than they occur, and targets a quarter of the time at least.

    Once it is told of errors, it also favours the rows that the filter gets wrong. That state is checkpointed.
    """

    errors: Tensor

    def __init__(self, classes: Tensor, is_target: Tensor | None = None, weights: Tensor | None = None) -> None:
        super().__init__()
        self._weights = classes.bincount(weights)[classes].double() ** -0.5 * (1 if weights is None else weights)
        share = 0 if is_target is None else float(self._weights[is_target].sum() / self._weights.sum())
        if 0 < share < _LEAST_TARGET_SHARE:
            self._weights[is_target] *= _LEAST_TARGET_SHARE / (1 - _LEAST_TARGET_SHARE) * (1 - share) / share
        self.register_buffer("errors", torch.ones(len(classes), dtype=torch.float64))

    def forward(self, count: int) -> Tensor:
        ends = (self._weights * (1 + _HARD_SHARE * self.errors / self.errors.mean().clamp_min(1e-9))).cumsum(0)
        return torch.searchsorted(ends[:-1] / ends[-1], torch.rand(count, dtype=torch.float64))

    def note(self, rows: Tensor, errors: Tensor) -> None:
        updated = self.errors[rows].lerp(errors.detach().cpu().double(), 0.2)
        self.errors.scatter_reduce_(0, rows, updated, "amax", include_self=False)


@dataclass(frozen=True)
class Batch:
    inputs: Tensor
    wanted: Tensor
    hints: Tensor | None = None

    def to(self, device: torch.device) -> "Batch":
        return Batch(
            self.inputs.to(device), self.wanted.to(device), None if self.hints is None else self.hints.to(device)
        )

    def mixed(self, share: float, spared: Tensor | None = None) -> "Batch":
        """Blends that share of the samples with a neighbour, and what is wanted of them alike."""
        count = len(self.inputs)
        amount = torch.rand(count) ** 2 / 2 * (torch.rand(count) < share)
        if spared is not None:
            amount *= ~(spared | spared.roll(2))

        def blend(values: Tensor) -> Tensor:
            return values.lerp(values.roll(2, 0), amount.reshape(-1, *[1] * (values.ndim - 1)))

        return Batch(blend(self.inputs), blend(self.wanted), None if self.hints is None else blend(self.hints))


class Views(Protocol):
    def __call__(self, rows: Tensor, /) -> Batch:
        """Those lessons, randomly altered, as the filter's inputs. Uses torch's random state."""


@dataclass(frozen=True)
class Student:
    """A trained float network, and what quantization-aware training needs to go on with it."""

    features: Features
    network: Network
    views: Views
    input_grid: Grid | None = None
    # What training found out that the report should show. Saved with the recipe.
    notes: dict[str, Any] = field(default_factory=dict)


def as_tensor(array: Array) -> Tensor:
    return torch.from_numpy(np.array(array, np.float32))
