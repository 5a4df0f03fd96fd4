"""Ready arrays, for users who do their own preprocessing."""

import math
from typing import ClassVar

import numpy as np

from edgesift_proto.arrays import Array, Floats
from edgesift_proto.errors import SampleError
from edgesift_proto.kinds.base import Features, Input
from edgesift_proto.v1 import inference_pb2 as pb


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
        floats = values.astype(np.float32, order="C").reshape(self.shape)
        if not np.isfinite(floats).all():
            raise SampleError("the tensor holds NaN or infinite values")
        return floats

    def windows(self, clean: Floats) -> Array:
        return clean[None]

    def pack(self, clean: Floats) -> pb.Sample:
        return pb.Sample(tensor=pb.Tensor(shape=self.shape, data=clean.astype("<f4", copy=False).tobytes()))

    def _unpack(self, message: pb.Sample) -> Array:
        self._check_shape(tuple(message.tensor.shape[:32]))
        data = message.tensor.data
        if len(data) != 4 * math.prod(self.shape):
            raise SampleError(f"{len(data)} bytes are not {math.prod(self.shape)} float32 values")
        return self.windows(self.decode(np.frombuffer(data, "<f4").reshape(self.shape)))

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        if shape not in (self.shape, (1, *self.shape)):
            raise SampleError(f"the model takes the shape {list(self.shape)}, not {list(shape)}")
