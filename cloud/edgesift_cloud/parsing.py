"""From a request's bytes to its message. Parts are counted first, since two bytes can parse into a hundred."""

from google.protobuf import json_format
from google.protobuf.message import DecodeError, Message
from grpc import StatusCode

from edgesift_cloud.calls import CallError
from edgesift_cloud.service import check_sample_count
from edgesift_proto import limits
from edgesift_proto.v1 import inference_pb2 as pb

_HARMLESS_BYTES = 256 * limits.KB
_OTHER_FIELDS = 32


def from_protobuf(kind: type[Message], data: bytes) -> Message:
    try:
        if kind is pb.ClassifyRequest and len(data) > _HARMLESS_BYTES:
            _count_fields(data)
        return kind.FromString(data)
    except (DecodeError, IndexError) as error:
        raise CallError(StatusCode.INVALID_ARGUMENT, f"the request is not a {kind.DESCRIPTOR.name}") from error


def from_json(kind: type[Message], data: bytes) -> Message:
    if sum(map(data.count, (b",", b"{", b"["))) > limits.JSON_MARKS:
        raise CallError(
            StatusCode.INVALID_ARGUMENT,
            f"a JSON request holds {limits.JSON_MARKS:,} commas and opening brackets at most; send less, or protobuf",
        )
    try:
        return json_format.Parse(data.decode("utf-8-sig"), kind(), ignore_unknown_fields=True)
    except (json_format.ParseError, ValueError, RecursionError) as error:
        raise CallError(
            StatusCode.INVALID_ARGUMENT, f"the request is not a {kind.DESCRIPTOR.name} in JSON: {str(error)[:200]}"
        ) from error


def _count_fields(data: bytes) -> None:
    at = fields = 0
    while at < len(data):
        tag, at = _varint(data, at)
        if tag & 7 in (0, 2):
            value, at = _varint(data, at)
            at += value if tag & 7 else 0
        else:
            at += {1: 8, 5: 4}.get(tag & 7, 0)
        fields += 1
        check_sample_count(fields - _OTHER_FIELDS)


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for place in range(10):
        value |= (data[at + place] & 127) << 7 * place
        if data[at + place] < 128:
            return value, at + place + 1
    raise DecodeError("a number is too long")
