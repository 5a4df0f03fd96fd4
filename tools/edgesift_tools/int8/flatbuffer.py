"""Assembles a TFLite file from tensors and operators, in as few bytes as the format allows."""

from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edgesift_proto.arrays import Array

# The first version of each operator that takes INT8 or, for those that only exports use, floats.
_VERSIONS = {"CONV_2D": 3, "DEPTHWISE_CONV_2D": 3, "FULLY_CONNECTED": 4} | dict.fromkeys(
    ("RESHAPE", "HARD_SWISH", "QUANTIZE", "BATCH_MATMUL", "CAST", "GATHER", "GREATER_EQUAL", "LOG", "SQUARE"), 1
)


class _AlignedBuffer(schema.BufferT):  # type: ignore[misc]
    """Kernels read weights in place, and expect them on a 16-byte border."""

    def Pack(self, builder: Any) -> Any:
        builder.Prep(16, self.data.size)
        return super().Pack(builder)


class _Quantization:
    """Packs as `QuantizationParameters`. Zero points take 8 bytes a channel, so equal vectors are stored once."""

    def __init__(self, scales: Array, zero_points: Array, axis: int, vectors: dict[bytes, int]) -> None:
        self._scales, self._zero_points, self._axis, self._vectors = scales, zero_points, axis, vectors

    def Pack(self, builder: Any) -> Any:
        key = self._zero_points.tobytes()
        if len(self._zero_points) == 1 or key not in self._vectors:
            self._vectors[key] = builder.CreateNumpyVector(self._zero_points)
        scales = builder.CreateNumpyVector(self._scales)
        schema.QuantizationParametersStart(builder)
        schema.QuantizationParametersAddScale(builder, scales)
        schema.QuantizationParametersAddZeroPoint(builder, self._vectors[key])
        schema.QuantizationParametersAddQuantizedDimension(builder, self._axis)
        return schema.QuantizationParametersEnd(builder)


class TfliteFile:
    def __init__(self) -> None:
        self._graph = schema.SubGraphT(tensors=[], operators=[])
        self._buffers = [schema.BufferT()]
        self._codes: list[str] = []
        self._vectors: dict[bytes, int] = {}

    def activation(self, shape: tuple[int, ...], scale: float, zero_point: int) -> int:
        quantization = _Quantization(np.array([scale], "<f4"), np.array([zero_point], "<i8"), 0, self._vectors)
        return self._tensor(schema.TensorT(shape=list(shape), type=_type("int8"), quantization=quantization))

    def unquantized(self, shape: tuple[int, ...], dtype: str = "float32") -> int:
        return self._tensor(schema.TensorT(shape=list(shape), type=_type(dtype)))

    def constant(self, values: Array, scales: Array | None = None, axis: int = 0, zero_point: int = 0) -> int:
        self._buffers.append(_AlignedBuffer(data=np.frombuffer(values.tobytes(), np.uint8)))
        tensor = schema.TensorT(shape=list(values.shape), type=_type(values.dtype.name), buffer=len(self._buffers) - 1)
        if scales is not None:
            zero_points = np.full(scales.size, zero_point, "<i8")
            tensor.quantization = _Quantization(scales.astype("<f4").reshape(-1), zero_points, axis, self._vectors)
        return self._tensor(tensor)

    def integers(self, values: object) -> int:
        return self.constant(np.array(values, np.int32))

    def operator(self, name: str, inputs: list[int], output: int, options: str = "", **settings: object) -> None:
        """`name` and `options` are as the schema spells them, such as "CONV_2D" and "Conv2DOptions"."""
        if name not in self._codes:
            self._codes.append(name)
        operator = schema.OperatorT(opcodeIndex=self._codes.index(name), inputs=inputs, outputs=[output])
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, options)
            operator.builtinOptions = getattr(schema, options + "T")(**settings)
        self._graph.operators.append(operator)

    def finish(self, inputs: dict[str, int], outputs: dict[str, int], *, signature: bool = False) -> bytes:
        """A `signature` lets the mobile APIs address the tensors by name."""
        self._graph.inputs, self._graph.outputs = list(inputs.values()), list(outputs.values())
        for name, index in (inputs | outputs).items():
            self._graph.tensors[index].name = name
        codes = []
        for name in self._codes:
            code = getattr(schema.BuiltinOperator, name)
            version = _VERSIONS.get(name, 2)
            codes.append(schema.OperatorCodeT(deprecatedBuiltinCode=min(code, 127), builtinCode=code, version=version))
        model = schema.ModelT(version=3, operatorCodes=codes, subgraphs=[self._graph], buffers=self._buffers)
        if signature:
            takes, gives = ([schema.TensorMapT(*each) for each in side.items()] for side in (inputs, outputs))
            model.signatureDefs = [schema.SignatureDefT(inputs=takes, outputs=gives, signatureKey="serving_default")]
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def _tensor(self, tensor: Any) -> int:
        self._graph.tensors.append(tensor)
        return len(self._graph.tensors) - 1


def _type(dtype: str) -> int:
    return int(getattr(schema.TensorType, dtype.upper()))
