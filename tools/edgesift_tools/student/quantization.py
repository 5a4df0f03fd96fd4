"""Readies a float network for quantization-aware training: folds its norms, evens out its channels, sets its grids."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor

from edgesift_tools.int8.observing import check_calibration
from edgesift_tools.int8.scales import SCORE_GRID, Grid, addable, fitted_grid, odd_multiple
from edgesift_tools.student.layers import Block, Conv, Point
from edgesift_tools.student.network import Network

_VALUES_PER_BATCH = 20_000
# A channel that calibration hardly woke may still wake in the field, so its gain is bounded.
_LARGEST_GAIN = 16


@torch.no_grad()
def prepare(network: Network, batches: Sequence[Tensor], input_grid: Grid | None = None) -> None:
    """Afterwards the network computes what its INT8 files will, and can still be trained."""
    check_calibration([batch.cpu().numpy() for batch in batches])
    network.eval()
    network.fold_norms()
    _centre_logits(network, batches)
    ranges = _Ranges(network, batches)
    _lift_depthwise(network, ranges)
    _equalise_streams(network, ranges)
    _equalise(network, _Ranges(network, batches))
    _set_grids(network, _Ranges(network, batches), input_grid)


class _Ranges:
    """Each point's extremes and mean for each channel, and a sample of its values."""

    @torch.no_grad()
    def __init__(self, network: Network, batches: Sequence[Tensor]) -> None:
        self._seen: dict[Point, list[tuple[Tensor, ...]]] = defaultdict(list)
        self.positions: dict[Point, int] = {}
        self._picks = torch.Generator().manual_seed(0)
        hooks = [point.register_forward_hook(self._record) for point in network.modules() if isinstance(point, Point)]
        for batch in batches:
            network(batch)
        for hook in hooks:
            hook.remove()

    def _record(self, point: Point, _: object, values: Tensor) -> None:
        flat = values.permute(0, 2, 3, 1).reshape(-1, values.shape[1])
        picks = torch.randint(flat.numel(), (_VALUES_PER_BATCH,), generator=self._picks)
        self._seen[point].append((flat.amin(0), flat.amax(0), flat.mean(0), flat.reshape(-1)[picks]))
        self.positions[point] = len(flat) // len(values)

    def _all(self, point: Point, which: int) -> Tensor:
        return torch.stack([record[which] for record in self._seen[point]])

    def lows(self, point: Point) -> Tensor:
        return self._all(point, 0).amin(0)

    def peaks(self, point: Point) -> Tensor:
        return torch.maximum(-self.lows(point), self._all(point, 1).amax(0)).clamp_min(1e-12)

    def means(self, point: Point) -> Tensor:
        return self._all(point, 2).mean(0)

    def grid(self, point: Point) -> Grid:
        low, high = float(self.lows(point).min()), float(self._all(point, 1).max())
        return fitted_grid(self._all(point, 3).cpu().numpy(), low, high)


def _centre_logits(network: Network, batches: Sequence[Tensor]) -> None:
    """Takes away what all classes share, which changes no score, so that the two best fit the score's grid."""
    network.head.weight.sub_(network.head.weight.mean(0))
    network.head.bias.sub_(torch.cat([network(batch).topk(2).values for batch in batches]).mean())


def _neighbours(network: Network) -> list[tuple[Conv, Conv]]:
    """Each convolution whose output the next one alone reads, with that one."""
    in_streams = {block.convs[-1] for stream in _streams(network) for block in stream}
    return [(conv, reader) for conv, reader in pairwise(network.convs) if conv not in in_streams]


def _streams(network: Network) -> list[list[Block]]:
    """Each run of residual blocks, led by the block before it."""
    streams: list[list[Block]] = []
    for before, block in pairwise(network.blocks):
        if block.residual:
            if not before.residual:
                streams.append([before])
            streams[-1].append(block)
    return streams


def _stream_points(stream: list[Block]) -> list[Point]:
    return [block.convs[-1].output for block in stream] + [block.sum for block in stream[1:]]


def _lift_depthwise(network: Network, ranges: _Ranges) -> None:
    """Shifts signed depthwise outputs above zero, and the next layer back. TFLite's kernels round alike only there."""
    for conv, reader in _neighbours(network):
        if conv.depthwise and not conv.relu and not reader.depthwise and not any(reader.padding):
            lift = -1.1 * ranges.lows(conv.output).clamp_max(0)
            conv.bias.add_(lift)
            reader.bias.sub_(reader.weight.sum((2, 3)) @ lift)
            conv.relu = True


def _equalise(network: Network, ranges: _Ranges) -> None:
    """Moves each channel's gain between neighbouring layers, so that weak channels get more of the 256 levels.

    A depthwise reader has a weight scale for each channel and takes any gain for free. A dense one pays in
    weight precision, so the two split the difference.
    """
    for conv, reader in _neighbours(network):
        peaks = ranges.peaks(conv.output)
        if not reader.depthwise:
            peaks = (peaks / reader.weight.abs().amax((0, 2, 3)).clamp_min(1e-12)).sqrt()
        gain = (peaks.quantile(0.9) / peaks).clamp(1 / _LARGEST_GAIN, _LARGEST_GAIN)
        conv.scale_outputs(gain)
        reader.scale_inputs(1 / gain)


def _equalise_streams(network: Network, ranges: _Ranges) -> None:
    """Turns down a residual stream's loudest channels. One gain must suit every block, so it goes part of the way."""
    following = dict(pairwise(network.convs))
    for stream in _streams(network):
        peaks = torch.stack([ranges.peaks(point) for point in _stream_points(stream)])
        excess = (peaks / peaks.quantile(0.5, 1, keepdim=True)).amax(0)
        gain = (excess**-0.75).clamp(1 / _LARGEST_GAIN, 1)
        for writer in (block.convs[-1] for block in stream):
            writer.scale_outputs(gain)
            following[writer].scale_inputs(1 / gain)


def _set_grids(network: Network, ranges: _Ranges, input_grid: Grid | None) -> None:
    grids = {network.input: input_grid or ranges.grid(network.input)}
    grids[network.head.output] = grids[network.score] = SCORE_GRID
    for points in map(_stream_points, _streams(network)):
        grids.update(zip(points, addable([ranges.grid(point) for point in points]), strict=True))

    def follow(source: Point, convs: Sequence[Conv]) -> Point:
        for conv in convs:
            conv.input_grid, conv.input_mean, source = grids[source], ranges.means(source), conv.output
            grids.setdefault(source, ranges.grid(source))
        return source

    last = network.input
    for block in network.blocks:
        last = follow(last, block.convs)
        last = block.sum if block.residual else last
    grids[network.pooled] = grids[last]
    if network.pool == "mean" and ranges.positions[last] > 1:
        grids[network.pooled] = odd_multiple(ranges.grid(network.pooled), grids[last].scale / ranges.positions[last])
    follow(network.pooled, [*network.neck.convs, network.head])
    for point, grid in grids.items():
        point.grid = grid
