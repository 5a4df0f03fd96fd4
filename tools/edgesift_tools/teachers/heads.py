"""The trained part of a cloud model, on top of a frozen encoder."""

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn
from torch.nn import functional

from edgesift_proto.arrays import Array
from edgesift_tools import hardware
from edgesift_tools.shelf import Shelf
from edgesift_tools.student.lessons import Sampler, as_tensor
from edgesift_tools.student.optimizer import MuonAdam
from edgesift_tools.student.training import Trainer

_FRAME_WIDTH = 128
_HINT_WIDTH = 64
_STATISTICS_ROWS = 1000


class Head(nn.Module):
    def fit(self, features: Shelf, truth: Array) -> None:
        """`truth` holds class numbers, and every class occurs."""
        raise NotImplementedError

    def hints(self, features: Tensor) -> Tensor | None:
        return None


def head_for(feature_shape: tuple[int, ...], classes: int) -> Head:
    *frames, width = feature_shape
    return FrameHead(frames[0], width, classes) if frames else LinearHead(width, classes)


class LinearHead(Head):
    """Logistic regression on one vector for each sample."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.layer = nn.Linear(width, classes)

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.layer(features)
        return logits

    @torch.no_grad()
    def fit(self, features: Shelf, truth: Array) -> None:
        values: Array = np.fromiter(features, np.dtype((np.float32, self.layer.in_features)), len(features))
        mean = values.mean(0)
        values -= mean
        # One scale for all: scaling each feature would blow up those that hardly vary.
        spread = max(float(np.sqrt(np.einsum("ij,ij->", values, values) / values.size)), 1e-6)
        values /= spread
        weights = np.bincount(truth)[truth] ** -0.5
        model = LogisticRegression(C=20 / values.shape[1], max_iter=300).fit(values, truth, weights / weights.mean())
        slopes, offsets = model.coef_ / spread, model.intercept_ - model.coef_ @ mean / spread
        if len(slopes) == 1:
            slopes, offsets = np.concatenate([-slopes, slopes]) / 2, np.concatenate([-offsets, offsets]) / 2
        self.layer.weight.copy_(as_tensor(slopes))
        self.layer.bias.copy_(as_tensor(offsets))


class FrameHead(Head):
    """A layer on each frame, then the mean and the peak over time. Its hints are the frames' main components."""

    mean: Tensor
    spread: Tensor
    usual_frames: Tensor
    components: Tensor

    def __init__(self, frames: int, width: int, classes: int) -> None:
        super().__init__()
        self.frame = nn.Linear(width, _FRAME_WIDTH)
        self.clip = nn.Linear(2 * _FRAME_WIDTH, classes)
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.register_buffer("usual_frames", torch.zeros(frames, width))
        self.register_buffer("components", torch.zeros(width, min(width, _HINT_WIDTH)))

    def forward(self, features: Tensor) -> Tensor:
        frames = self.frame((features - self.mean) / self.spread).relu()
        logits: Tensor = self.clip(
            functional.dropout(torch.cat([frames.mean(1), frames.amax(1)], 1), 0.3, self.training)
        )
        return logits

    def hints(self, features: Tensor) -> Tensor:
        return (features - self.usual_frames) @ self.components

    def fit(self, features: Shelf, truth: Array) -> None:
        self._measure(as_tensor(features.take(torch.randperm(len(features))[:_STATISTICS_ROWS])))
        classes = torch.from_numpy(truth)
        draw = Sampler(classes)
        self.to(hardware.device()).train()

        def loss() -> Tensor:
            rows = draw(64)
            with hardware.fast_math():
                logits = self(torch.from_numpy(features.take(rows)).to(hardware.device()).float())
            return functional.cross_entropy(logits.float(), classes[rows].to(hardware.device()), label_smoothing=0.02)

        optimizer = MuonAdam([{"params": list(self.parameters()), "rate": 2e-3, "decay": 0.1}])
        steps = int(np.clip(len(features) // 4, 200, 4000))
        Trainer(seed=0).run("Training the cloud model", self, optimizer, steps, loss)
        self.cpu().eval()

    def _measure(self, sample: Tensor) -> None:
        self.mean, self.spread = sample.mean((0, 1)), sample.std((0, 1)).clamp_min(1e-4)
        # What a frame has only because of its place in the clip is no use to a convolutional filter.
        self.usual_frames = sample.mean(0)
        frames = ((sample - self.usual_frames) / self.spread).flatten(0, 1)
        variances, directions = torch.linalg.eigh(frames.T @ frames / len(frames))
        kept = self.components.shape[1]
        half_whitened = directions[:, -kept:] / variances[-kept:].clamp_min(1e-6) ** 0.25
        self.components = half_whitened / (frames @ half_whitened).std().clamp_min(1e-6) / self.spread[:, None]
