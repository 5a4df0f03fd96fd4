"""Ready arrays, for users who do their own preprocessing."""

import functools
import math
from typing import ClassVar

import numpy as np

from edgesift_proto.arrays import Array, Floats
from edgesift_proto.errors import SampleError
from edgesift_proto.kinds.base import Features, Input
from edgesift_proto.v1 import inference_pb2 as pb

NOT_FINITE = "the tensor holds NaN or infinite values"
_WIRE = np.dtype("<f4")


class Verbatim(Features, frozen=True, tag="verbatim"):
    """The array's own values, in this shape."""

    shape: tuple[int, ...]


class TensorInput(Input, frozen=True, tag="tensor"):
    shape: tuple[int, ...]

    wire_field: ClassVar[str] = "tensor"

    def decode(self, sample: object) -> Floats:
        try:
            values = np.asarray(sample)
        except (TypeError, ValueError) as error:
            raise SampleError(f"the sample is not an array: {error}") from error
        if values.dtype.kind not in "fiub":
            raise SampleError(
                f"a tensor model takes an array of numbers, not {type(sample).__name__} of {values.dtype}"
            )
        self._check_shape(values.shape)
        return _finite(values.astype(np.float32, order="C").reshape(self.shape))

    def windows(self, clean: Floats) -> Array:
        return clean[None]

    def pack(self, clean: Floats) -> pb.Sample:
        return pb.Sample.FromString(_head(self.shape) + clean.astype(_WIRE, copy=False).tobytes())

    def as_given(self, message: pb.Sample) -> Array:
        return np.asarray(self._unpack(message)[0])

    def _unpack(self, message: pb.Sample) -> Array:
        tensor = message.tensor
        self._check_shape(tuple(tensor.shape[:32]))
        data = tensor.data
        if len(data) != 4 * math.prod(self.shape):
            raise SampleError(f"{len(data)} bytes are not {math.prod(self.shape)} float32 values")
        return _finite(np.ndarray((1, *self.shape), _WIRE, data))

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        if shape != self.shape and shape != (1, *self.shape):
            raise SampleError(f"the model takes the shape {list(self.shape)}, not {list(shape)}")


@functools.cache
def _head(shape: tuple[int, ...]) -> bytes:
    """A sample's encoding up to its values, which come last. Parsing it is quicker than setting the fields."""
    size = _WIRE.itemsize * math.prod(shape)
    return bytes(pb.Sample(tensor={"shape": shape, "data": bytes(size)}).SerializeToString().removesuffix(bytes(size)))


def _finite(floats: Floats) -> Floats:
    if 0 in np.isfinite(floats).tobytes():  # on a small tensor, several times quicker than `all`
        raise SampleError(NOT_FINITE)
    return floats
