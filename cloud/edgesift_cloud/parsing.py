"""From a request's bytes to its message. Parts are counted first, since two bytes can parse into a hundred."""

import functools
from typing import Any

from google.protobuf import json_format
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import DecodeError, Message
from grpc import StatusCode

from edgesift_cloud.calls import CallError
from edgesift_proto import limits

# A field takes two bytes at least.
_HARMLESS_BYTES = 2 * limits.MESSAGE_FIELDS
# In a packed list, whose whole numbers grow from one byte to eight.
_BYTES_FOR_A_FIELD = 8
_WHOLE = (
    FieldDescriptor.CPPTYPE_INT32,
    FieldDescriptor.CPPTYPE_INT64,
    FieldDescriptor.CPPTYPE_UINT32,
    FieldDescriptor.CPPTYPE_UINT64,
)


def from_protobuf(kind: type[Message], data: bytes) -> Message:
    try:
        if len(data) > _HARMLESS_BYTES:
            _count_fields(kind.DESCRIPTOR, data, 0, len(data), limits.MESSAGE_FIELDS)
        return kind.FromString(data)
    except (DecodeError, IndexError, RecursionError) as error:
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


def _count_fields(kind: Any, data: bytes, at: int, end: int, left: int) -> int:
    """Gives how many more fields are allowed after those of the message that lies from `at` to `end`."""
    growing = _growing(kind)
    while at < end:
        tag, at = _varint(data, at)
        left -= 1
        if tag & 7 == 2:
            size, at = _varint(data, at)
            if tag >> 3 in growing:
                inner = growing[tag >> 3]
                left = _count_fields(inner, data, at, at + size, left) if inner else left - size // _BYTES_FOR_A_FIELD
            at += size
        elif tag & 7 == 0:
            _, at = _varint(data, at)
        else:
            at += {1: 8, 5: 4}.get(tag & 7, 0)
        if left < 0:
            raise CallError(
                StatusCode.INVALID_ARGUMENT, f"a request holds {limits.MESSAGE_FIELDS:,} fields at most; send less"
            )
    return left


@functools.cache
def _growing(kind: Descriptor) -> dict[int, Descriptor | None]:
    """By number, the fields that can parse into much more than their bytes, each with its type if it is a message."""
    return {
        field.number: field.message_type
        for field in kind.fields
        # A map's entries are many and, in these protocols, flat.
        if (field.message_type and not field.message_type.GetOptions().map_entry) or field.cpp_type in _WHOLE
    }


def _varint(data: bytes, at: int) -> tuple[int, int]:
    if data[at] < 128:
        return data[at], at + 1
    value = 0
    for place in range(10):
        value |= (data[at + place] & 127) << 7 * place
        if data[at + place] < 128:
            return value, at + place + 1
    raise DecodeError("a number is too long")
