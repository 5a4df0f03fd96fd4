"""Lowers a QDQ ONNX model to a fully INT8 TFLite file with the same integers and the same input layout."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema

from edgesift_proto.arrays import Array
from edgesift_proto.errors import EdgesiftError
from edgesift_tools.int8 import graphs
from edgesift_tools.int8.flatbuffer import TfliteFile
from edgesift_tools.int8.qdq import channel_axis
from edgesift_tools.int8.scales import Grid

_TO_NHWC = (0, 2, 3, 1)
_TO_NCHW = (0, 3, 1, 2)


class LoweringError(EdgesiftError):
    """The model has an operator that has no INT8 TFLite form here."""


@dataclass(frozen=True)
class _Value:
    """A TFLite tensor that holds an ONNX tensor of `shape`, with its channels moved last if `nhwc`."""

    index: int
    shape: tuple[int, ...]
    grid: Grid
    nhwc: bool


def to_tflite(model: onnx.ModelProto) -> bytes:
    """The model's first output of floats, for a batch of one."""
    file = TfliteFile()
    return file.finish(*lower_into(file, model))


def lower_into(
    file: TfliteFile, model: onnx.ModelProto, floats: int | None = None
) -> tuple[dict[str, int], dict[str, int]]:
    """Appends the model, and gives its inputs and outputs. It reads the tensor `floats`, if that is given."""
    single = onnx.ModelProto()
    single.CopyFrom(model)
    graph = single.graph
    output = next(each.name for each in graph.output if each.type.tensor_type.elem_type == onnx.TensorProto.FLOAT)
    del graph.output[:]
    graph.output.add(name=output)
    for value in graph.input:
        value.type.tensor_type.shape.dim[0].dim_value = 1
    lowering = _Lowering(file, single, floats)
    return lowering.inputs, lowering.outputs


class _Lowering:
    def __init__(self, file: TfliteFile, model: onnx.ModelProto, floats: int | None) -> None:
        graph = model.graph
        self._file = file
        self._constants = graphs.constants(graph)
        self._readers = graphs.readers(graph)
        self._types = graphs.inferred(model)
        self._values: dict[str, _Value] = {}
        self._stored: dict[str, tuple[Array, Array]] = {}

        self.inputs = {value.name: self._new(value.name, nhwc=False).index for value in graph.input}
        if floats is not None:
            file.operator("QUANTIZE", [floats], self.inputs[graph.input[0].name])
        for node in _needed(graph):
            if node.op_type == "DequantizeLinear" and node.input[0] in self._constants:
                self._stored[node.output[0]] = self._constants[node.input[0]], self._constants[node.input[1]]
            elif node.op_type in ("QuantizeLinear", "DequantizeLinear"):
                self._values[node.output[0]] = self._values[node.input[0]]
            elif node.op_type in _OPERATORS:
                _OPERATORS[node.op_type](self, node)
            else:
                raise LoweringError(f"the operator {node.op_type} has no INT8 TFLite form here")
        self.outputs = {value.name: self._input(value.name, nhwc=False).index for value in graph.output}

    def _new(self, name: str, nhwc: bool) -> _Value:
        """The tensor for an ONNX tensor that is about to be quantized."""
        rounding = next((node for node in self._readers[name] if node.op_type == "QuantizeLinear"), None)
        if rounding is None:
            raise LoweringError(f"the tensor {name} stays in float, and the TFLite file must be all INT8")
        grid = Grid(*(self._constants[parameter].item() for parameter in rounding.input[1:]))
        self._values[name] = self._tensor(self._shape(name), grid, nhwc)
        return self._values[name]

    def _shape(self, name: str) -> tuple[int, ...]:
        shape = tuple(axis.dim_value for axis in self._types[name].shape.dim) if name in self._types else ()
        if not shape or not all(shape):
            raise LoweringError(f"the shape of the tensor {name} is not fixed")
        return shape

    def _tensor(self, shape: tuple[int, ...], grid: Grid, nhwc: bool) -> _Value:
        index = self._file.activation(_held(shape, nhwc), grid.scale, grid.zero_point - 128)
        return _Value(index, shape, grid, nhwc)

    def _input(self, name: str, nhwc: bool | None = None) -> _Value:
        """An activation, turned into the layout asked for."""
        if name not in self._values:
            raise LoweringError(f"an operator reads the constant {name} where only an activation is supported")
        value = self._values[name]
        if nhwc is None or value.nhwc == nhwc:
            return value
        if len(value.shape) != 4:
            raise LoweringError("only two-dimensional convolution and pooling are supported")
        turned = self._tensor(value.shape, value.grid, nhwc)
        if _same_order(value.shape):
            self._reshape_into(value, turned)
        else:
            order = self._file.integers(_TO_NHWC if nhwc else _TO_NCHW)
            self._file.operator("TRANSPOSE", [value.index, order], turned.index, "TransposeOptions")
        return turned

    def _reshape_into(self, source: _Value, result: _Value) -> None:
        shape = self._file.integers(_held(result.shape, result.nhwc))
        self._file.operator("RESHAPE", [source.index, shape], result.index)

    def _padded(self, node: onnx.NodeProto, kernel: tuple[int, ...]) -> tuple[int, dict[str, int]]:
        """The input of a sliding operator, and its strides and padding mode."""
        source, settings = self._input(node.input[0], nhwc=True), graphs.attributes(node)
        if settings.get("auto_pad", b"NOTSET") not in (b"NOTSET", b"VALID") or settings.get("ceil_mode"):
            raise LoweringError(f"{node.op_type} with auto_pad or ceil_mode is not supported")
        if set(settings.get("dilations", [1])) != {1}:
            raise LoweringError(f"dilated {node.op_type} is not supported")
        strides, pads = settings.get("strides", [1, 1]), settings.get("pads", [0] * 4)
        sizes = zip(source.shape[2:], kernel, strides, strict=True)
        totals = [max(0, (size - 1) // stride * stride + span - size) for size, span, stride in sizes]
        same = [total // 2 for total in totals] + [total - total // 2 for total in totals]
        options = {"strideH": strides[0], "strideW": strides[1], "padding": schema.Padding.VALID}
        if not any(pads):
            return source.index, options
        # TFLite's pools ignore padding. A convolution or a counting average takes it as zeros.
        counts_zeros = node.op_type == "AveragePool" and settings.get("count_include_pad")
        if pads == same and not counts_zeros:
            return source.index, options | {"padding": schema.Padding.SAME}
        if not (node.op_type == "Conv" or counts_zeros or (node.op_type == "MaxPool" and source.grid.low == 0)):
            raise LoweringError(f"{node.op_type} with pads {pads} is not supported")
        batch, channels, height, width = source.shape
        padded = self._tensor(
            (batch, channels, height + pads[0] + pads[2], width + pads[1] + pads[3]), source.grid, True
        )
        amounts = self._file.integers([[0, 0], pads[0::2], pads[1::2], [0, 0]])
        self._file.operator("PAD", [source.index, amounts], padded.index, "PadOptions")
        return padded.index, options

    def _weights(self, node: onnx.NodeProto) -> tuple[Array, Array, int]:
        """A layer's integer weights, their scales, and the index of its bias."""
        if node.input[1] not in self._stored:
            raise LoweringError(f"a {node.op_type} has weights that are not constant INT8")
        weights, scales = self._stored[node.input[1]]
        if len(node.input) > 2:
            return weights, scales, self._file.constant(*self._stored[node.input[2]])
        bias_scales = scales * np.float32(self._input(node.input[0]).grid.scale)
        return weights, scales, self._file.constant(np.zeros(len(scales), np.int32), bias_scales)

    def convolution(self, node: onnx.NodeProto) -> None:
        weights, scales, bias = self._weights(node)
        source, options = self._padded(node, weights.shape[2:])
        result = self._new(node.output[0], nhwc=True).index
        groups = graphs.attributes(node).get("group", 1)
        if groups == 1:
            kernel = self._file.constant(weights.transpose(_TO_NHWC), scales)
            self._file.operator("CONV_2D", [source, kernel, bias], result, "Conv2DOptions", **options)
        elif weights.shape[1] == 1:
            kernel = self._file.constant(weights.transpose(1, 2, 3, 0), scales, axis=3)
            options["depthMultiplier"] = len(weights) // groups
            self._file.operator(
                "DEPTHWISE_CONV_2D", [source, kernel, bias], result, "DepthwiseConv2DOptions", **options
            )
        else:
            raise LoweringError("a grouped Conv that is not depthwise is not supported")

    def dense(self, node: onnx.NodeProto) -> None:
        """As a 1x1 convolution: tflite-runtime's FULLY_CONNECTED has no scale for each channel."""
        weights, scales, bias = self._weights(node)
        source, result = self._input(node.input[0], nhwc=False), self._new(node.output[0], nhwc=False)
        before, after = (
            self._tensor((1, 1, int(np.prod(value.shape[:-1])), value.shape[-1]), value.grid, nhwc=False)
            for value in (source, result)
        )
        kernel = self._file.constant(np.moveaxis(weights, channel_axis(node), 0)[:, None, None], scales)
        options = {"strideH": 1, "strideW": 1, "padding": schema.Padding.VALID}
        self._reshape_into(source, before)
        self._file.operator("CONV_2D", [before.index, kernel, bias], after.index, "Conv2DOptions", **options)
        self._reshape_into(after, result)

    def pool(self, node: onnx.NodeProto) -> None:
        kernel = graphs.attributes(node)["kernel_shape"]
        source, options = self._padded(node, kernel)
        result = self._new(node.output[0], nhwc=True)
        # TFLite's pools cannot change the grid.
        grid = self._input(node.input[0]).grid
        pooled = result if grid == result.grid else self._tensor(result.shape, grid, nhwc=True)
        name = "MAX_POOL_2D" if node.op_type == "MaxPool" else "AVERAGE_POOL_2D"
        options |= {"filterHeight": kernel[0], "filterWidth": kernel[1]}
        self._file.operator(name, [source], pooled.index, "Pool2DOptions", **options)
        if pooled is not result:
            self._file.operator("QUANTIZE", [pooled.index], result.index)

    def reduction(self, node: onnx.NodeProto) -> None:
        settings = graphs.attributes(node)
        source = self._input(node.input[0], nhwc=True if node.op_type.startswith("Global") else None)
        listed = self._constants[node.input[1]] if len(node.input) > 1 else settings.get("axes", [2, 3])
        axes = sorted(int(axis) % len(source.shape) for axis in listed)
        keep = bool(settings.get("keepdims", 1))
        if source.nhwc and not keep and 1 not in axes and len(axes) < 2:
            source = self._input(node.input[0], nhwc=False)  # what is left would be in the wrong order
        held_axes = self._file.integers(sorted(_TO_NHWC.index(axis) for axis in axes) if source.nhwc else axes)
        result = self._new(node.output[0], nhwc=source.nhwc and keep)
        name = "REDUCE_MAX" if "Max" in node.op_type else "MEAN"
        self._file.operator(name, [source.index, held_axes], result.index, "ReducerOptions", keepDims=keep)

    def arithmetic(self, node: onnx.NodeProto) -> None:
        operands = [self._input(name) for name in node.input]
        nhwc = any(value.nhwc for value in operands)
        indices = [self._input(name, nhwc).index for name in node.input]
        result = self._new(node.output[0], nhwc).index
        self._file.operator(node.op_type.upper(), indices, result, f"{node.op_type}Options")

    def activation(self, node: onnx.NodeProto) -> None:
        source = self._input(node.input[0])
        name = {"Relu": "RELU", "Sigmoid": "LOGISTIC", "HardSwish": "HARD_SWISH"}[node.op_type]
        self._file.operator(name, [source.index], self._new(node.output[0], source.nhwc).index)

    def hard_sigmoid(self, node: onnx.NodeProto) -> None:
        """TFLite has none. An add does the clamping by saturating, and a multiplication only relabels its levels."""
        settings = graphs.attributes(node)
        slope, offset = settings.get("alpha", 0.2), settings.get("beta", 0.5)
        source = self._input(node.input[0])
        result = self._new(node.output[0], source.nhwc)
        clamped = self._tensor(source.shape, Grid(result.grid.scale / slope, result.grid.zero_point), source.nhwc)
        shift, gain = (
            self._file.constant(np.array([127], np.int8), np.array([each / 127])) for each in (offset / slope, slope)
        )
        self._file.operator("ADD", [source.index, shift], clamped.index, "AddOptions")
        self._file.operator("MUL", [clamped.index, gain], result.index, "MulOptions")

    def softmax(self, node: onnx.NodeProto) -> None:
        source = self._input(node.input[0], nhwc=False)
        if graphs.attributes(node).get("axis", -1) not in (-1, len(source.shape) - 1):
            raise LoweringError(f"{node.op_type} is supported along the last axis alone")
        result = self._new(node.output[0], nhwc=False).index
        if node.op_type == "Softmax":
            self._file.operator("SOFTMAX", [source.index], result, "SoftmaxOptions", beta=1.0)
        else:
            self._file.operator("LOG_SOFTMAX", [source.index], result)

    def reshape(self, node: onnx.NodeProto) -> None:
        source = self._input(node.input[0])
        if source.nhwc and not _same_order(source.shape):
            source = self._input(node.input[0], nhwc=False)
        self._reshape_into(source, self._new(node.output[0], nhwc=False))

    def transpose(self, node: onnx.NodeProto) -> None:
        source = self._input(node.input[0])
        order = tuple(graphs.attributes(node).get("perm", range(len(source.shape))[::-1]))
        if order == (_TO_NHWC if source.nhwc else _TO_NCHW):  # the values already lie that way
            self._values[node.output[0]] = replace(source, shape=self._shape(node.output[0]), nhwc=not source.nhwc)
        else:
            indices = [self._input(node.input[0], nhwc=False).index, self._file.integers(order)]
            self._file.operator("TRANSPOSE", indices, self._new(node.output[0], nhwc=False).index, "TransposeOptions")


def _needed(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """The nodes that the output's values come from. Those that only work out a shape are not among them."""
    wanted, nodes = {graph.output[0].name}, []
    for node in reversed(graph.node):
        if wanted & set(node.output):
            nodes.append(node)
            wanted.update(node.input[:1] if node.op_type == "Reshape" else node.input)
    return nodes[::-1]


def _held(shape: tuple[int, ...], nhwc: bool) -> tuple[int, ...]:
    return tuple(shape[axis] for axis in _TO_NHWC) if nhwc else shape


def _same_order(shape: tuple[int, ...]) -> bool:
    """Whether channels first and channels last put the values in the same order."""
    return shape[1] == 1 or shape[2:] == (1, 1)


_OPERATORS: dict[str, Callable[[_Lowering, onnx.NodeProto], None]] = {
    "Conv": _Lowering.convolution,
    **dict.fromkeys(("Softmax", "LogSoftmax"), _Lowering.softmax),
    "HardSigmoid": _Lowering.hard_sigmoid,
    "Transpose": _Lowering.transpose,
    **dict.fromkeys(("Gemm", "MatMul"), _Lowering.dense),
    **dict.fromkeys(("MaxPool", "AveragePool"), _Lowering.pool),
    **dict.fromkeys(("GlobalAveragePool", "GlobalMaxPool", "ReduceMean", "ReduceMax"), _Lowering.reduction),
    **dict.fromkeys(("Add", "Sub", "Mul"), _Lowering.arithmetic),
    **dict.fromkeys(("Relu", "Sigmoid", "HardSwish"), _Lowering.activation),
    **dict.fromkeys(("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze"), _Lowering.reshape),
}
