"""The training loop, which can be interrupted and goes on to the very same result."""

import os
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from edgesift_proto.errors import EdgesiftError
from edgesift_tools.progress import say, track
from edgesift_tools.student.layers import Conv
from edgesift_tools.student.optimizer import MuonAdam

_SECONDS_BETWEEN_CHECKPOINTS = 10


@dataclass(frozen=True)
class Trainer:
    """`checkpoints` is a folder that belongs to one set of lessons and one recipe."""

    seed: int
    checkpoints: Path | None = None

    def run(self, title: str, model: nn.Module, optimizer: MuonAdam, steps: int, loss: Callable[[], Tensor]) -> None:
        """Each step has a random state of its own, so a resumed run needs none saved."""
        stage = zlib.crc32(f"{self.seed} {title}".encode())
        path = self.checkpoints and self.checkpoints / f"{stage}.pt"
        start = _resume(path, model, optimizer, title, steps) if path and path.exists() else 0
        saved = time.monotonic()
        for step in track(range(start, steps), title, steps, start) if start < steps else ():
            torch.manual_seed(stage + step)
            model.zero_grad()
            value = loss()
            if not value.isfinite():
                raise EdgesiftError(f"training diverged at step {step} of '{title}'; try another --seed")
            value.backward()
            done = step + 1
            optimizer.advance(min(1, done / min(50, steps / 4), 1.5 * (1 - step / steps)))
            if path and (done == steps or time.monotonic() - saved > _SECONDS_BETWEEN_CHECKPOINTS):
                _save(path, {"done": done, "model": model.state_dict(), "moments": optimizer.state_dict()["state"]})
                saved = time.monotonic()
        torch.manual_seed(stage - 1)


def usual_optimizer(model: nn.Module, rate: float, decay: float) -> MuonAdam:
    """Muon for the dense convolutions that a norm follows."""
    convs = [module for module in model.modules() if isinstance(module, Conv)]
    dense = {conv.weight: None for conv in convs if conv.norm and not conv.depthwise and conv.weight.shape[1] > 3}
    rest = [tensor for tensor in model.parameters() if tensor not in dense]
    return MuonAdam(
        [
            {"params": list(dense), "rate": rate, "decay": decay, "orthogonal": True},
            {"params": rest, "rate": rate, "decay": decay / 10},
        ]
    )


def gentle_optimizer(model: nn.Module, rate: float) -> MuonAdam:
    """For trained weights, whose sizes differ widely between layers: each moves by a share of its own size."""
    sizes = {tensor: float(tensor.detach().square().mean().sqrt()) for tensor in model.parameters()}
    return MuonAdam({"params": [tensor], "rate": rate * max(size, 1e-3)} for tensor, size in sizes.items())


def _save(path: Path, state: dict[str, object]) -> None:
    path.parent.mkdir(exist_ok=True)
    partial = path.with_suffix(f".{os.getpid()}")
    with partial.open("wb") as file:
        torch.save(state, file)
        os.fsync(file.fileno())
    partial.replace(path)


def _resume(path: Path, model: nn.Module, optimizer: MuonAdam, title: str, steps: int) -> int:
    state = torch.load(path, map_location="cpu", weights_only=True)
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state["moments"]})
    say(f"{title}: going on from the checkpoint at step {state['done']} of {steps}")
    return int(state["done"])
