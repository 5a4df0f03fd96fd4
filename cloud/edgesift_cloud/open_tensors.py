"""Between the Open Inference Protocol's tensors and samples. The first axis always counts the samples."""

import math
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from grpc import StatusCode

from edgesift_cloud.calls import CallError
from edgesift_cloud.service import check_sample_count
from edgesift_proto.errors import listing
from edgesift_proto.v1 import inference_pb2 as pb
from edgesift_proto.v1 import open_inference_pb2 as oip

# Each datatype's raw form, and its field of `contents`.
_NUMBERS = {
    "BOOL": ("?", "bool_contents"),
    "UINT8": ("u1", "uint_contents"),
    "INT32": ("<i4", "int_contents"),
    "INT64": ("<i8", "int64_contents"),
    "FP32": ("<f4", "fp32_contents"),
    "FP64": ("<f8", "fp64_contents"),
}


class Port(NamedTuple):
    """An input or an output, with the shape of one sample's part."""

    name: str
    datatype: str
    shape: tuple[int, ...] = ()


def invalid(message: str) -> CallError:
    return CallError(StatusCode.INVALID_ARGUMENT, message)


def inputs_of(spec: Any) -> list[Port]:
    return _FORMS[spec.wire_field][0](spec)


def add_samples(spec: Any, source: oip.ModelInferRequest, request: pb.ClassifyRequest) -> None:
    ports, raw = inputs_of(spec), source.raw_input_contents
    if len(source.inputs) != len(ports) or len(raw) not in (0, len(ports)):
        raise invalid(f"the model takes the input{'s' * (len(ports) > 1)} {listing((p.name for p in ports), 50)}")
    counts = {tensor.shape[0] if tensor.shape else -1 for tensor in source.inputs}
    if len(counts) > 1 or (count := counts.pop()) < 0:
        raise invalid("the first axis counts the samples, and must be the same in every input")
    check_sample_count(count)
    places = {tensor.name: place for place, tensor in enumerate(source.inputs)}
    columns = []
    for port in ports:
        place = places.get(port.name) if len(ports) > 1 else 0  # a sole input may have any name
        if place is None:
            raise invalid(f"the input {port.name!r} is missing")
        columns.append(_values(port, source.inputs[place], raw[place] if raw else None, count))
    try:
        _FORMS[spec.wire_field][1](request.samples.add, ports, columns)
    except UnicodeDecodeError as error:
        raise invalid("text must be UTF-8") from error


def add_output(response: oip.ModelInferResponse, port: Port, values: Sequence[Any], raw: bool) -> None:
    tensor = response.outputs.add(name=port.name, datatype=port.datatype, shape=[len(values)])
    if port.datatype == "BYTES":
        values = [value.encode() for value in values]
        if raw:
            response.raw_output_contents.append(b"".join([len(each).to_bytes(4, "little") + each for each in values]))
        else:
            tensor.contents.bytes_contents.extend(values)
    elif raw:
        response.raw_output_contents.append(np.array(values, _NUMBERS[port.datatype][0]).tobytes())
    else:
        getattr(tensor.contents, _NUMBERS[port.datatype][1]).extend(values)


def _values(port: Port, tensor: Any, raw: bytes | None, count: int) -> Any:
    """A list of bytes, or an array with a row for each sample."""
    shape = tuple(tensor.shape[1:33])
    if shape != port.shape and (port.shape or shape != (1,)):
        raise invalid(f"{port.name!r} has the shape {[-1, *port.shape]}, not {[count, *shape]}")
    if tensor.datatype not in (("BYTES",) if port.datatype == "BYTES" else _NUMBERS):
        raise invalid(f"{port.name!r} is {port.datatype}, not {tensor.datatype[:20]!r}")
    try:
        if tensor.datatype == "BYTES":
            items = tensor.contents.bytes_contents[: count + 1] if raw is None else list(_items(raw, count))
            if len(items) != count:
                raise ValueError
            return items
        dtype, field = _NUMBERS[tensor.datatype]
        values = np.array(getattr(tensor.contents, field), dtype) if raw is None else np.frombuffer(raw, dtype)
        return values.reshape(count, math.prod(shape))
    except (ValueError, OverflowError, struct.error) as error:
        raise invalid(f"the contents of {port.name!r} do not fit its shape and datatype") from error


def _items(raw: bytes, count: int) -> Iterator[bytes]:
    at = 0
    for _ in range(count):
        (size,) = struct.unpack_from("<I", raw, at)
        at += 4 + size
        yield raw[at - size : at]
    if at != len(raw):
        raise ValueError


def _media(add: Callable[..., pb.Sample], _ports: list[Port], columns: list[Any]) -> None:
    for item in columns[0]:
        add(media=item)


def _texts(add: Callable[..., pb.Sample], _ports: list[Port], columns: list[Any]) -> None:
    for item in columns[0]:
        add(text=item.decode())


def _tensors(add: Callable[..., pb.Sample], ports: list[Port], columns: list[Any]) -> None:
    for row in columns[0].astype("<f4", copy=False):
        add(tensor=pb.Tensor(shape=ports[0].shape, data=row.tobytes()))


def _rows(add: Callable[..., pb.Sample], ports: list[Port], columns: list[Any]) -> None:
    for values in zip(*columns, strict=True):
        cells = add().row.cells
        for port, value in zip(ports, values, strict=True):
            if isinstance(value, bytes):
                cells[port.name].text = value.decode()
            else:
                cells[port.name].number = float(value[0])


# By the field that a kind's samples travel in: its inputs, and how their values become samples.
_FORMS: dict[str, tuple[Callable[[Any], list[Port]], Callable[..., None]]] = {
    "media": (lambda spec: [Port("media", "BYTES")], _media),
    "text": (lambda spec: [Port("text", "BYTES")], _texts),
    "tensor": (lambda spec: [Port("tensor", "FP32", spec.shape)], _tensors),
    "row": (lambda spec: [Port(c.name, "FP64" if c.categories is None else "BYTES") for c in spec.columns], _rows),
}
