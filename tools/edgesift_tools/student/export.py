"""Writes a network as one quantized ONNX graph, and lowers that to TFLite."""

import copy
from dataclasses import dataclass
from pathlib import Path

import onnx
import torch
from onnx import helper, numpy_helper

from edgesift_proto.bundle import FILTER_ONNX, FILTER_TFLITE
from edgesift_tools.int8.collapsing import score_nodes
from edgesift_tools.int8.lowering import to_tflite
from edgesift_tools.int8.qdq import quantized
from edgesift_tools.int8.scales import Grid
from edgesift_tools.student.layers import Conv, Point
from edgesift_tools.student.network import Network

_OPSET = 17
_IR_VERSION = 8
_SPARE_BYTES = 16


@dataclass(frozen=True)
class FilterFiles:
    onnx: bytes
    tflite: bytes

    @property
    def size(self) -> int:
        return max(len(self.onnx), len(self.tflite))

    def save(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        (folder / FILTER_ONNX).write_bytes(self.onnx)
        (folder / FILTER_TFLITE).write_bytes(self.tflite)


def export(network: Network) -> FilterFiles:
    """The files of a network whose norms are folded and whose grids are set."""
    graph = _FloatGraph(network)
    model = quantized(graph.model, graph.grids)
    return FilterFiles(model.SerializeToString(), to_tflite(model))


def file_size(network: Network) -> int:
    """The size that the larger file will have, at most: training changes no shape, but a few names may grow."""
    draft = copy.deepcopy(network)
    draft.fold_norms()
    for module in draft.modules():
        if isinstance(module, Point):
            module.grid = Grid(1.0, 0)
    return export(draft).size + _SPARE_BYTES


class _FloatGraph:
    def __init__(self, network: Network) -> None:
        self.grids: dict[str, Grid] = {}
        self._nodes: list[onnx.NodeProto] = []
        self._weights: list[onnx.TensorProto] = []

        value = self._node("Transpose", [self._mark("features", network.input)], perm=[0, 3, 1, 2])
        for block in network.blocks:
            entry = value
            for conv in block.convs:
                value = self._conv(value, conv)
            if block.residual:
                value = self._mark(self._node("Add", [entry, value]), block.sum)
        value = self._pool(value, network)
        for conv in network.neck.convs:
            value = self._conv(value, conv)
        sides = (slice(network.targets), slice(network.targets, None))
        targets, others = (self._node("Flatten", [self._conv(value, network.head, side)]) for side in sides)
        nodes, _, grids = score_nodes(targets, others, _OPSET)
        self._nodes += nodes
        self.grids |= grids

        inputs = [helper.make_tensor_value_info("features", onnx.TensorProto.FLOAT, ["n", *network.input_shape])]
        outputs = [helper.make_tensor_value_info("score", onnx.TensorProto.FLOAT, ["n", 1])]
        graph = helper.make_graph(self._nodes, "filter", inputs, outputs, self._weights)
        self.model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION)

    def _pool(self, value: str, network: Network) -> str:
        if network.pooled_size() == (1, 1):
            return value
        if network.pool == "max":
            return self._node("MaxPool", [value], kernel_shape=network.pooled_size())
        return self._mark(self._node("GlobalAveragePool", [value]), network.pooled)

    def _conv(self, value: str, conv: Conv, outputs: slice = slice(None)) -> str:
        bias = conv.rounded()[1]
        settings = {
            "strides": conv.stride if conv.stride != (1, 1) else None,
            "pads": conv.padding * 2 if any(conv.padding) else None,
            "group": conv.width if conv.depthwise else None,
        }
        inputs = [value, self._constant(conv.weight[outputs]), self._constant(bias[outputs])]
        value = self._node("Conv", inputs, **settings)
        return self._mark(self._node("Relu", [value]) if conv.relu else value, conv.output)

    def _node(self, operator: str, inputs: list[str], **settings: object) -> str:
        name = f"t{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [name], **settings))  # type: ignore[arg-type]
        return name

    def _constant(self, tensor: torch.Tensor) -> str:
        self._weights.append(numpy_helper.from_array(tensor.detach().cpu().numpy(), f"w{len(self._weights)}"))
        return str(self._weights[-1].name)

    def _mark(self, name: str, point: Point) -> str:
        assert point.grid is not None, "the network must be calibrated first"
        self.grids[name] = point.grid
        return name
