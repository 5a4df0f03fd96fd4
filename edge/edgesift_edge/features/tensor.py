"""A tensor's features: the tensor."""

from edgesift_proto.arrays import Floats
from edgesift_proto.kinds.tensor import TensorInput, Verbatim


class VerbatimFeaturizer:
    def __init__(self, _: TensorInput, features: Verbatim) -> None:
        self.shape = features.shape

    def __call__(self, tensor: Floats) -> list[Floats]:
        return [tensor.reshape(self.shape)]
