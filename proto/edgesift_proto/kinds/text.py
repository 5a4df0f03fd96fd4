"""Text: a `str` is always the text itself, never a path."""

from typing import ClassVar

import numpy as np

from edgesift_proto import limits
from edgesift_proto.arrays import Array
from edgesift_proto.errors import SampleError
from edgesift_proto.kinds.base import Features, Input
from edgesift_proto.v1 import inference_pb2 as pb


class HashedText(Features, frozen=True, tag="hashed-text"):
    """Words, and runs of `gram_bytes` UTF-8 bytes, hashed into `buckets` signed counts."""

    buckets: int
    gram_bytes: tuple[int, ...]
    word_weight: float


class TextInput(Input, frozen=True, tag="text"):
    wire_field: ClassVar[str] = "text"

    def decode(self, sample: object) -> str:
        if not isinstance(sample, str):
            raise SampleError(f"a text model takes a str, not {type(sample).__name__}")
        if len(sample) > limits.TEXT_CHARACTERS:
            raise SampleError(f"the text has {len(sample):,} characters, and the limit is {limits.TEXT_CHARACTERS:,}")
        try:
            sample.encode()
        except UnicodeEncodeError as error:
            raise SampleError(f"the text is not valid Unicode at character {error.start}") from error
        return str(sample)

    def windows(self, clean: str) -> Array:
        return np.array([clean], object)

    def pack(self, clean: str) -> pb.Sample:
        return pb.Sample(text=clean)
