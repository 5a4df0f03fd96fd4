"""The optimizer: Muon for dense convolutions, and Adam for the rest.

torch's own Muon takes matrices alone, not convolution kernels.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

# The quintic Newton-Schulz step of Jordan et al. (2024).
_A, _B, _C = 3.4445, -4.775, 2.0315
_ITERATIONS = 4


class MuonAdam(torch.optim.Optimizer):
    """Each group sets `rate`, and may set `decay` and `orthogonal`. `pace` scales every rate, for schedules."""

    def __init__(self, groups: Iterable[dict[str, Any]]) -> None:
        super().__init__(groups, {"decay": 0.0, "orthogonal": False})

    @torch.no_grad()
    def advance(self, pace: float) -> None:
        for group in self.param_groups:
            rate = group["rate"] * pace
            for tensor in group["params"]:
                if tensor.grad is None:
                    continue
                state = self.state[tensor]
                if not state:
                    state.update(steps=0, mean=torch.zeros_like(tensor), square=torch.zeros_like(tensor))
                state["steps"] += 1
                mean = state["mean"].lerp_(tensor.grad, 0.1)
                if group["decay"]:
                    tensor.mul_(1 - rate * group["decay"])
                if group["orthogonal"]:
                    tensor.sub_(_orthogonalised(tensor.grad.lerp(mean, 0.9)), alpha=rate)
                else:
                    square = state["square"].mul_(0.99).addcmul_(tensor.grad, tensor.grad, value=0.01)
                    unbias = (1 - 0.99 ** state["steps"]) ** 0.5 / (1 - 0.9 ** state["steps"])
                    tensor.addcdiv_(mean, square.sqrt().add_(1e-9), value=-rate * unbias)


def _orthogonalised(update: Tensor) -> Tensor:
    """The update with its singular values near one, scaled to the size of an Adam step."""
    matrix = update.flatten(1)
    tall = matrix.shape[0] > matrix.shape[1]
    matrix = (matrix.T if tall else matrix) / (matrix.norm() + 1e-12)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=_B, alpha=_C), matrix, beta=_A)
    return (matrix.T if tall else matrix).reshape(update.shape).mul(0.2 * max(matrix.shape) ** 0.5)
