"""The layers that filters are made of. Each can compute as its INT8 form will."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from edgesift_tools.int8.scales import Grid, weight_scales

Pair = int | tuple[int, int]


class Point(nn.Module):
    """A place where the INT8 graph holds a tensor. Once it has a grid, values that pass are rounded to it."""

    grid: Grid | None = None

    def forward(self, values: Tensor) -> Tensor:
        if (grid := self.grid) is not None:
            # In place and unseen by autograd: the gradient passes straight through, and nothing is copied.
            values.data.div_(grid.scale).round_().clamp_(-grid.zero_point, 255 - grid.zero_point).mul_(grid.scale)
        return values


class Conv(nn.Module):
    """A convolution, with batch norm until that is folded in, and a ReLU."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: Pair = 1,
        stride: Pair = 1,
        *,
        depthwise: bool = False,
        relu: bool = True,
        norm: bool = True,
        pad: bool = True,
    ) -> None:
        super().__init__()
        height, width = _pair(kernel)
        self.stride, self.depthwise, self.relu = _pair(stride), depthwise, relu
        self.padding = (height // 2, width // 2) if pad else (0, 0)
        weight = torch.empty(outputs, 1 if depthwise else inputs, height, width)
        self.weight = nn.Parameter(nn.init.kaiming_uniform_(weight, a=5**0.5))
        self.bias = nn.Parameter(torch.zeros(outputs), requires_grad=not norm)
        self.norm = nn.BatchNorm2d(outputs) if norm else None
        self.output = Point()
        self.input_grid: Grid | None = None
        self.input_mean = torch.zeros(inputs)

    @property
    def width(self) -> int:
        return len(self.weight)

    def forward(self, values: Tensor) -> Tensor:
        weight, bias = self.rounded()
        if weight.shape[2:] == (1, values.shape[3]) and not (self.depthwise or any(self.padding)):
            # The same sums as a 1x1 convolution over the folded axis, whose gradient is several times quicker.
            values, weight = _fold_width(values), _fold_width(weight)
        groups = self.width if self.depthwise else 1
        values = functional.conv2d(
            values, weight, None if self.norm else bias, self.stride, self.padding, groups=groups
        )
        if self.norm:
            values = self.norm(values)
        result: Tensor = self.output(values.relu_() if self.relu else values)
        return result

    def rounded(self) -> tuple[Tensor, Tensor]:
        """The weights on their INT8 grid, once there is one, and a bias that cancels the mean error of that."""
        if self.input_grid is None or self.output.grid is None:
            return self.weight, self.bias
        with torch.no_grad():
            peaks, bias = self.weight.abs().amax((1, 2, 3)).cpu().numpy(), self.bias.cpu().numpy()
            scales = self.weight.new_tensor(weight_scales(peaks, bias, self.input_grid, self.output.grid))
            error = (self.weight / scales[:, None, None, None]).round_().mul_(scales[:, None, None, None]) - self.weight
            by_input = error.sum((2, 3))
            shift = by_input[:, 0] * self.input_mean if self.depthwise else by_input @ self.input_mean
        return self.weight + error, self.bias - shift

    @torch.no_grad()
    def fold_norm(self) -> None:
        if (norm := self.norm) and norm.running_var is not None and norm.running_mean is not None:
            gain = norm.weight * (norm.running_var + norm.eps).rsqrt()
            self.weight.mul_(gain[:, None, None, None])
            self.bias, self.norm = nn.Parameter(norm.bias - gain * norm.running_mean), None

    @torch.no_grad()
    def scale_outputs(self, gain: Tensor) -> None:
        self.weight.mul_(gain[:, None, None, None])
        self.bias.mul_(gain)

    @torch.no_grad()
    def scale_inputs(self, gain: Tensor) -> None:
        self.weight.mul_(gain[:, None, None, None] if self.depthwise else gain[:, None, None])


class Block(nn.Module):
    """Convolutions in a row. A residual block adds their result to its input."""

    def __init__(self, *convs: Conv, residual: bool = False) -> None:
        super().__init__()
        self.chain = nn.Sequential(*convs)
        self.residual = residual
        self.sum = Point()

    @property
    def convs(self) -> list[Conv]:
        return [layer for layer in self.chain if isinstance(layer, Conv)]

    def forward(self, values: Tensor) -> Tensor:
        result: Tensor = self.chain(values)
        return self.sum(values + result) if self.residual else result


def _pair(value: Pair) -> tuple[int, int]:
    return (value, value) if isinstance(value, int) else value


def _fold_width(values: Tensor) -> Tensor:
    return values.permute(0, 2, 3, 1).reshape(len(values), values.shape[2], 1, -1).permute(0, 3, 1, 2)
