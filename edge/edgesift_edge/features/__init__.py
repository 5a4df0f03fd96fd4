"""The filter's features, one module for each kind. Training calls the same code."""

from collections.abc import Callable
from typing import Any

from edgesift_edge.features.audio import LogMelFeaturizer
from edgesift_edge.features.base import Featurizer
from edgesift_edge.features.image import ThumbnailFeaturizer
from edgesift_proto.kinds.audio import LogMel
from edgesift_proto.kinds.base import Features, Input
from edgesift_proto.kinds.image import Thumbnail

_FEATURIZERS: dict[type[Features], Callable[[Any, Any], Featurizer]] = {
    LogMel: LogMelFeaturizer,
    Thumbnail: ThumbnailFeaturizer,
}


def featurizer(spec: Input, features: Features) -> Featurizer:
    return _FEATURIZERS[type(features)](spec, features)
