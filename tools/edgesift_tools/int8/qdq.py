"""Writes a float ONNX model again in QDQ form: INT8 weights for each channel, and 8-bit activations."""

from collections.abc import Collection, Mapping

import numpy as np
import onnx
from onnx import helper, numpy_helper

from edgesift_proto.arrays import Array
from edgesift_tools.int8 import graphs
from edgesift_tools.int8.scales import Grid, weight_scales

WEIGHTED = ("Conv", "Gemm", "MatMul")
# These only move or select values, so their output keeps their input's grid.
GRID_KEEPING = (
    "MaxPool",
    "GlobalMaxPool",
    "ReduceMax",
    "Identity",
    "Reshape",
    "Flatten",
    "Transpose",
    "Squeeze",
    "Unsqueeze",
)


def quantized(model: onnx.ModelProto, grids: Mapping[str, Grid], keep_float: Collection[str] = ()) -> onnx.ModelProto:
    """Every tensor named in `grids` is rounded to its grid, and a layer between two such tensors gets INT8 weights.

    A ReLU or clip whose grid already does its work is left out. `keep_float` names, by their first output,
    layers whose weights stay as they are.
    """
    return _Writer(model, grids, keep_float).model


def clamp_range(node: onnx.NodeProto, constants: Mapping[str, Array]) -> tuple[float, float] | None:
    """The bounds of a ReLU, or of a clip with constant ones."""
    if node.op_type == "Relu":
        return 0.0, np.inf
    bounds = [*node.input[1:], "", ""][:2]
    if node.op_type != "Clip" or not all(name in constants for name in bounds if name):
        return None
    low, high = (constants[name].item() if name else sign * np.inf for name, sign in zip(bounds, (-1, 1), strict=True))
    return low, high


def channel_axis(node: onnx.NodeProto) -> int:
    """The axis of a layer's weights along which its outputs lie."""
    return 0 if node.op_type == "Conv" or graphs.attributes(node).get("transB") else 1


def rounded_weights(weights: Array, bias: Array, source: Grid, result: Grid) -> tuple[Array, Array]:
    """The INT8 weights and their scales, for weights whose outputs lie along the first axis."""
    scales = weight_scales(np.abs(weights).reshape(len(weights), -1).max(1), bias, source, result)
    return np.rint(weights.T / scales).T.astype(np.int8), scales


class _Writer:
    def __init__(self, source: onnx.ModelProto, grids: Mapping[str, Grid], keep_float: Collection[str]) -> None:
        self._grids = dict(grids)
        self._constants = graphs.constants(source.graph)
        self._readers = graphs.readers(source.graph)
        self._outputs = {output.name for output in source.graph.output}
        self._taken = {*self._constants, *self._readers, *(name for node in source.graph.node for name in node.output)}
        self._nodes: list[onnx.NodeProto] = []
        self._added: list[onnx.TensorProto] = []
        self._renamed: dict[str, str] = {}
        self._absorbed: set[str] = set()

        for value in source.graph.input:
            if value.name in self._grids:
                self._renamed[value.name] = self._round(value.name, self._fresh(), self._grids[value.name])
        for node in source.graph.node:
            if node.output[0] not in self._absorbed:
                self._write(node, node.output[0] in keep_float)

        read = {name for node in self._nodes for name in node.input}
        kept = [
            tensor for tensor in source.graph.initializer if tensor.name in read or tensor.name not in self._readers
        ]
        graph = helper.make_graph(
            self._nodes, source.graph.name, source.graph.input, source.graph.output, [*kept, *self._added]
        )
        self.model = helper.make_model(graph, opset_imports=source.opset_import, ir_version=source.ir_version)

    def _write(self, original: onnx.NodeProto, keep_float: bool) -> None:
        node = onnx.NodeProto(op_type=original.op_type, domain=original.domain, attribute=original.attribute)
        node.input.extend(self._renamed.get(name, name) for name in original.input)
        node.output.extend(original.output)
        result = node.output[0] = self._after_clamp(original.output[0])
        source = self._grids.get(original.input[0]) if original.input else None
        if source and node.op_type in GRID_KEEPING:
            self._grids[result] = source
        grid = self._grids.get(result)
        if source and grid and node.op_type in WEIGHTED and not keep_float and self._has_plain_weights(node):
            self._quantize_weights(node, source, grid)
        self._nodes.append(node)
        if grid:
            node.output[0] = self._fresh()
            self._round(node.output[0], result, grid)

    def _after_clamp(self, name: str) -> str:
        """The output of the clamp that alone reads `name`, if rounding to that output's grid clamps as well."""
        if name in self._grids or name in self._outputs or len(self._readers[name]) != 1:
            return name
        (reader,) = self._readers[name]
        bounds, grid = clamp_range(reader, self._constants), self._grids.get(reader.output[0])
        if not bounds or not grid or grid.low < bounds[0] - grid.scale / 2 or grid.high > bounds[1] + grid.scale / 2:
            return name
        self._absorbed.add(reader.output[0])
        return str(reader.output[0])

    def _has_plain_weights(self, node: onnx.NodeProto) -> bool:
        settings = graphs.attributes(node)
        if not all(name in self._constants for name in node.input[1:]) or settings.get("transA"):
            return False
        weights, *bias = (self._constants[name] for name in node.input[1:])
        if node.op_type != "Conv" and weights.ndim != 2:
            return False
        one_each = all(values.size == weights.shape[channel_axis(node)] for values in bias)
        return one_each and settings.get("alpha", 1) == 1 == settings.get("beta", 1)

    def _quantize_weights(self, node: onnx.NodeProto, source: Grid, result: Grid) -> None:
        axis = channel_axis(node)
        weights = np.moveaxis(self._constants[node.input[1]], axis, 0)
        has_bias = len(node.input) > 2
        bias = self._constants[node.input[2]].reshape(-1) if has_bias else np.zeros(len(weights), np.float32)
        levels, scales = rounded_weights(weights, bias, source, result)
        node.input[1] = self._stored(axis, np.moveaxis(levels, 0, axis), scales, np.zeros(len(scales), np.int8))
        if has_bias:
            bias_scales = scales * np.float32(source.scale)
            node.input[2] = self._stored(0, np.rint(bias.astype(float) / bias_scales).astype(np.int32), bias_scales)

    def _stored(self, axis: int, *arrays: Array) -> str:
        inputs = [self._constant(array) for array in arrays]
        self._nodes.append(helper.make_node("DequantizeLinear", inputs, [self._fresh()], axis=axis))
        return str(self._nodes[-1].output[0])

    def _round(self, source: str, result: str, grid: Grid) -> str:
        parameters = [self._constant(np.array(grid.scale, np.float32)), self._constant(np.array(grid.zero_point, "u1"))]
        levels = self._fresh()
        self._nodes.append(helper.make_node("QuantizeLinear", [source, *parameters], [levels]))
        self._nodes.append(helper.make_node("DequantizeLinear", [levels, *parameters], [result]))
        return result

    def _constant(self, array: Array) -> str:
        self._added.append(numpy_helper.from_array(array, self._fresh()))
        return str(self._added[-1].name)

    def _fresh(self) -> str:
        """A short unused name: in a 20 KB file, names count."""
        number = len(self._taken)
        while (name := np.base_repr(number, 36)) in self._taken:
            number += 1
        self._taken.add(name)
        return name
