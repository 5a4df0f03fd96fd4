"""A chain of float operators in front of the INT8 network, written to ONNX and to TFLite at once."""

import math
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from edgesift_proto.arrays import Array
from edgesift_tools.int8.flatbuffer import TfliteFile


class OnnxNodes:
    """A graph under construction. Its names start with a dot, so that they cannot clash with the network's."""

    def __init__(self) -> None:
        self.graph = onnx.GraphProto(name="filter")

    def takes(self, name: str, dtype: str, shape: tuple[int | str, ...]) -> str:
        self.graph.input.append(_declared(name, dtype, shape))
        return name

    def gives(self, name: str, dtype: str, shape: tuple[int, ...]) -> None:
        """Makes the last node's result an output."""
        self.graph.node[-1].output[0] = name
        self.graph.output.append(_declared(name, dtype, shape))

    def add(self, operator: str, *inputs: Any, **settings: Any) -> str:
        """An input is a tensor's name, or a constant."""
        names = [each if isinstance(each, str) else self._constant(np.asarray(each)) for each in inputs]
        self.graph.node.append(helper.make_node(operator, names, [f".n{len(self.graph.node)}"], **settings))
        return str(self.graph.node[-1].output[0])

    def _constant(self, values: Array) -> str:
        self.graph.initializer.append(numpy_helper.from_array(values, f".c{len(self.graph.initializer)}"))
        return str(self.graph.initializer[-1].name)


def _declared(name: str, dtype: str, shape: tuple[int | str, ...]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


class Chain:
    """Each method adds an operator, which reads the result of the one before."""

    def __init__(self, name: str, dtype: str, shape: tuple[int, ...]) -> None:
        self.nodes, self.file, self.shape = OnnxNodes(), TfliteFile(), shape
        self.name, self.index = self.nodes.takes(name, dtype, shape), self.file.unquantized(shape, dtype)
        self.inputs = {name: self.index}

    def to_float(self) -> None:
        self.name = self.nodes.add("Cast", self.name, to=onnx.TensorProto.FLOAT)
        self._tflite("CAST", [self.index], self.shape)

    def reshape(self, *shape: int) -> None:
        self.name = self.nodes.add("Reshape", self.name, shape)
        self._tflite("RESHAPE", [self.index, self.file.integers(shape)], shape)

    def transpose(self) -> None:
        """Of a matrix."""
        self.name = self.nodes.add("Transpose", self.name, perm=[1, 0])
        self._tflite("TRANSPOSE", [self.index, self.file.integers([1, 0])], self.shape[::-1], "TransposeOptions")

    def set_columns(self, count: int) -> None:
        """Cuts a matrix's rows to that length, or fills them up with zeros."""
        rows, columns = self.shape
        if count > columns:
            self.name = self.nodes.add("Pad", self.name, [0, 0, 0, count - columns])
            amounts = self.file.integers([[0, 0], [0, count - columns]])
            self._tflite("PAD", [self.index, amounts], (rows, count), "PadOptions")
        elif count < columns:
            self.name = self.nodes.add("Slice", self.name, [0, 0], [rows, count])
            bounds = [self.file.integers(each) for each in ([0, 0], [rows, count])]
            self._tflite("SLICE", [self.index, *bounds], (rows, count), "SliceOptions")

    def gather(self, rows: Array) -> None:
        self.name = self.nodes.add("Gather", self.name, rows.astype(np.int32))
        self._tflite("GATHER", [self.index, self.file.integers(rows)], rows.shape + self.shape[1:], "GatherOptions")

    def add(self, values: Array | float) -> None:
        self._elementwise("Add", np.array(values, np.float32, ndmin=1))

    def multiply(self, values: Array | float) -> None:
        self._elementwise("Mul", np.array(values, np.float32, ndmin=1))

    def left_multiply(self, matrices: Array) -> None:
        matrices = np.ascontiguousarray(matrices, np.float32)
        self.name = self.nodes.add("MatMul", matrices, self.name)
        shape = (*matrices.shape[:-1], self.shape[-1])
        self._tflite("BATCH_MATMUL", [self.file.constant(matrices), self.index], shape, "BatchMatMulOptions")

    def square(self) -> None:
        self.name = self.nodes.add("Mul", self.name, self.name)
        self._tflite("SQUARE", [self.index], self.shape)

    def add_halves(self) -> None:
        """Each item along the first axis becomes the sum of its two halves."""
        shape = (self.shape[0], math.prod(self.shape[1:]) // 2)
        self.reshape(shape[0], 2, shape[1])
        self.name = self.nodes.add("ReduceSum", self.name, [1], keepdims=0)
        self._tflite("SUM", [self.index, self.file.integers([1])], shape, "ReducerOptions")

    def log(self) -> None:
        self.name = self.nodes.add("Log", self.name)
        self._tflite("LOG", [self.index], self.shape)

    def _elementwise(self, operator: str, values: Array) -> None:
        self.name = self.nodes.add(operator, self.name, values)
        self._tflite(operator.upper(), [self.index, self.file.constant(values)], self.shape, f"{operator}Options")

    def _tflite(self, operator: str, inputs: list[int], shape: tuple[int, ...], options: str = "") -> None:
        self.index, self.shape = self.file.unquantized(shape), shape
        self.file.operator(operator, inputs, self.index, options)
