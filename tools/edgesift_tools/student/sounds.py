"""Filters for audio: two small convolutions over time and frequency, then residual blocks over time."""

import math

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor
from torch.nn import functional

from edgesift_edge.features.audio import POWER_FLOOR, LogMelFeaturizer
from edgesift_proto.kinds.audio import AudioInput, LogMel
from edgesift_proto.limits import KB
from edgesift_tools.int8.scales import Grid
from edgesift_tools.student.distillation import distil, widest
from edgesift_tools.student.layers import Block, Conv
from edgesift_tools.student.lessons import Batch, Lessons, Recipe, Student
from edgesift_tools.student.network import Network
from edgesift_tools.student.training import Trainer

_MOST_STEPS = 8000
_MOST_EPOCHS = 200
# From digital silence to a full-scale tone.
_INPUT_GRID = Grid.covering(math.log(POWER_FLOOR), 11)


def log_mel(spec: AudioInput, bands: int) -> LogMel:
    """30 ms frames every 20 ms, and longer ones for long windows, which keeps a window to about 100 frames."""
    hop_seconds = max(0.02, math.ceil(spec.window_samples / spec.sample_rate) / 100)
    hop = round(hop_seconds * spec.sample_rate)
    return LogMel(
        hop * 3 // 2, hop, bands, 40.0, min(7600.0, 0.475 * spec.sample_rate), max(1, round(0.1 / hop_seconds))
    )


def default_recipe(lessons: Lessons, max_size: int) -> Recipe:
    frames = LogMelFeaturizer(lessons.spec, log_mel(lessons.spec, 40)).shape[0]
    steps = int(min(_MOST_STEPS * min(1, 50 / frames), max(500, _MOST_EPOCHS * len(lessons.windows) // 64)))
    small = max_size < 32 * KB
    shape = {"bands": 40, "stem": 8 if small else 16, "blocks": 3 if small else 5, "kernel": 9}
    recipe = Recipe(
        max_size=max_size, steps=steps, int8_steps=steps // 20, rate=0.01, decay=0.15, margin=3.0, shape=shape
    )
    # A small network underfits, and its steps are cheap.
    return replace(recipe, steps=steps * 3 // 2, margin=1.0, augment=0.8) if small else recipe


def train(lessons: Lessons, recipe: Recipe, trainer: Trainer) -> Student:
    bands, stem, blocks, kernel = (recipe.shape[name] for name in ("bands", "stem", "blocks", "kernel"))
    features = log_mel(lessons.spec, bands)
    featurizer = LogMelFeaturizer(lessons.spec, features)

    def make(width: int) -> Network:
        front = Block(
            Conv(1, stem, (3, 5), (1, 2)),
            Conv(stem, stem * 3 // 2, 3, 2),
            Conv(stem * 3 // 2, width, (1, bands // 4), pad=False),
        )
        over_time = [
            Block(Conv(width, width, (kernel, 1), depthwise=True, relu=False), Conv(width, width), residual=True)
            for _ in range(blocks)
        ]
        return Network(featurizer.shape, [front, *over_time], "max", [], lessons.classes, lessons.targets)

    network = widest(make, range(8, 129, 2), recipe.max_size)
    views = SoundViews(lessons, featurizer, recipe.augment)
    distil(network, lessons, views, recipe, trainer)
    return Student(features, network, views, _INPUT_GRID)


class SoundViews:
    """Other voices, moments, microphones and surroundings, made on the mel frames, where they cost little."""

    def __init__(self, lessons: Lessons, featurizer: LogMelFeaturizer, strength: float) -> None:
        self._lessons, self._strength = lessons, strength
        frames, bands, _ = featurizer.shape
        self._logs = torch.from_numpy(np.stack([np.log(featurizer.power(each) + 1e-9) for each in lessons.windows]))
        self._hints = torch.from_numpy(np.stack(list(lessons.hints))) if lessons.hints else None
        self._time, self._band = torch.linspace(-1, 1, frames), torch.linspace(-1, 1, bands)
        self._ripples = torch.cos(torch.arange(1, 5)[:, None] * (self._band + 1) * math.pi / 2)
        self._backdrops = torch.tensor(lessons.backdrops)
        self._is_background = lessons.wanted[:, : lessons.targets].sum(1) < 0.1
        self._grain = torch.randn(1024, frames, bands).mul_(0.5).exp_()

    def __call__(self, rows: Tensor) -> Batch:
        count = len(rows)

        def spread(size: float, *shape: int) -> Tensor:
            return (2 * torch.rand(count, *(shape or (1,))) - 1) * size * self._strength

        def equaliser(size: float) -> Tensor:
            return (spread(size, 4) @ self._ripples)[:, None]

        time = self._time * spread(0.2).exp() + spread(0.2) + spread(0.05) * torch.sin(5 * self._time + spread(3))
        # A stream shows the filter every sound half in and half out of the window, where background is still that.
        time += spread(1.4) * (torch.rand(count, 1) < 0.4 * self._is_background[rows, None])
        band = self._band + spread(0.1) * (1 - self._band**2) + spread(0.04) * torch.sin(math.pi * self._band)
        places = torch.stack(torch.broadcast_tensors((band + spread(0.03))[:, None], time[:, :, None]), -1)
        logs = functional.grid_sample(self._logs[rows, None], places, padding_mode="border", align_corners=True)[:, 0]

        power = (logs + equaliser(0.8) + spread(2.5, 1, 1) - 0.5).exp()
        level = power.mean((1, 2), keepdim=True)
        hum = (equaliser(1.5) - 2 * self._band - 3 - 10 * torch.rand(count, 1, 1)).exp()
        neighbour = (power / level).roll(1, 0) * (-4 - 12 * torch.rand(count, 1, 1)).exp()
        power += level * (hum * self._grain[torch.randint(len(self._grain), (count,))] + neighbour)
        backdrop = (self._logs[self._backdrops[torch.randint(len(self._backdrops), (count,))]]).exp()
        backdrop *= (-2.3 - 10 * torch.rand(count, 1, 1)).exp() / backdrop.mean((1, 2), keepdim=True)
        power += level * self._strength * backdrop
        logs = (power + POWER_FLOOR).log()

        def stripe(axis: Tensor, width: float) -> Tensor:
            return (axis - 2 * torch.rand(count, 1) + 1).abs() < spread(width).abs()

        hidden = stripe(self._time, 0.15)[:, :, None] | stripe(self._band, 0.22)[:, None]
        logs = torch.where(hidden, logs.mean((1, 2), keepdim=True), logs)

        hints = None
        if self._hints is not None:  # the network halves the frame rate
            last = self._hints.shape[1] - 1
            hints = self._hints[rows[:, None], ((time[:, ::2] + 1) / 2 * last).round().clamp(0, last).long()]
            hints = hints.float()[:, :, None]
        return Batch(logs[..., None], self._lessons.wanted[rows], hints)
