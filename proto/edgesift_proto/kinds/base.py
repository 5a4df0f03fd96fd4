"""What every kind of sample must be able to do."""

import io
import os
from pathlib import Path
from typing import IO, Any, ClassVar, Literal

import msgspec

from edgesift_proto.arrays import Array
from edgesift_proto.errors import SampleError
from edgesift_proto.v1 import inference_pb2 as pb


class Payload(msgspec.Struct, frozen=True):
    """How media is encoded for sending. `quality` is kbit/s for Opus, 1 to 100 for pictures, and None for lossless."""

    format: Literal["flac", "opus", "jpeg", "webp"]
    quality: int | None = None

    def __str__(self) -> str:
        return f"{self.format} {self.quality or 'lossless'}"


class Input(msgspec.Struct, frozen=True, tag_field="kind"):
    """What a cloud model takes, and the one way from a user's sample to it.

    `decode` gives a clean sample, whose type is the kind's own business; the other methods take that.
    """

    wire_field: ClassVar[str]

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    def decode(self, sample: object) -> Any:
        """Reads and checks a sample in any of the forms that users pass."""
        raise NotImplementedError

    def windows(self, clean: Any) -> Array:
        """The cloud model's inputs for one sample, along the first axis. Only a long clip has more than one."""
        raise NotImplementedError

    def payloads(self) -> list[Payload]:
        """What a build may choose from, the lossless one first. A kind that has any has a `payload` field."""
        return []

    def without_payload(self) -> dict[str, Any]:
        """The fields that make it the input that it is. How samples travel does not."""
        return {name: value for name, value in msgspec.to_builtins(self).items() if name != "payload"}

    def pack(self, clean: Any) -> pb.Sample:
        """The sample as it is sent."""
        raise NotImplementedError

    def pack_window(self, window: Array) -> pb.Sample:
        """One of `windows`, as it would be sent. Only a kind that has `payloads` needs this."""
        return self.pack(window)

    def unpack(self, message: pb.Sample) -> Array:
        """The windows of a sample that was received."""
        found = message.WhichOneof("content")
        if found != self.wire_field:
            raise SampleError(f"this {self.kind} model takes `{self.wire_field}`, not {found or 'an empty sample'}")
        return self._unpack(message)

    def as_given(self, message: pb.Sample) -> object:
        """A sample that was received, in a form that `decode` takes."""
        return getattr(message, self.wire_field)

    def _unpack(self, message: pb.Sample) -> Array:
        return self.windows(self.decode(self.as_given(message)))


class Features(msgspec.Struct, frozen=True, tag_field="type"):
    """The settings of a filter's features. `edgesift_edge.features` computes them."""


def open_media(sample: object, accepted: str) -> tuple[IO[bytes], str]:
    """Opens a path or encoded bytes, and gives the name to use in messages."""
    if isinstance(sample, bytes | bytearray | memoryview):
        return io.BytesIO(sample), "the sample"
    if not isinstance(sample, str | os.PathLike):
        raise SampleError(f"expected a path, encoded bytes or {accepted}, not {type(sample).__name__}")
    try:
        return Path(sample).open("rb"), str(sample)
    except (OSError, ValueError) as error:
        raise SampleError(f"cannot open {sample}: {getattr(error, 'strerror', error)}") from error
