"""A photo's features: its pixels, at the filter's size."""

import numpy as np

from edgesift_proto.arrays import Array, Floats
from edgesift_proto.kinds.image import ImageInput, Picture, Thumbnail


class ThumbnailFeaturizer:
    def __init__(self, spec: ImageInput, features: Thumbnail) -> None:
        self._spec = spec
        self.shape = (features.height, features.width, 3)

    def __call__(self, picture: Picture) -> list[Floats]:
        return [centred(np.asarray(self._spec.view(picture, self.shape[1], self.shape[0])))]


def centred(pixels: Array) -> Floats:
    """Bytes as values from -2 to 2, in steps of 1/64."""
    values = np.subtract(pixels, 128, dtype=np.float32)
    values *= np.float32(1 / 64)
    return values
