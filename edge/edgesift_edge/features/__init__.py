"""The filter's features, one module for each kind. Training calls the same code."""

from collections.abc import Callable
from typing import Any

from edgesift_edge.features.audio import LogMelFeaturizer
from edgesift_edge.features.base import Featurizer
from edgesift_edge.features.image import ThumbnailFeaturizer
from edgesift_edge.features.table import BinsFeaturizer
from edgesift_edge.features.tensor import VerbatimFeaturizer
from edgesift_edge.features.text import HashedTextFeaturizer
from edgesift_proto.kinds.audio import LogMel
from edgesift_proto.kinds.base import Features, Input
from edgesift_proto.kinds.image import Thumbnail
from edgesift_proto.kinds.table import Bins
from edgesift_proto.kinds.tensor import Verbatim
from edgesift_proto.kinds.text import HashedText

_FEATURIZERS: dict[type[Features], Callable[[Any, Any], Featurizer]] = {
    LogMel: LogMelFeaturizer,
    Thumbnail: ThumbnailFeaturizer,
    HashedText: HashedTextFeaturizer,
    Bins: BinsFeaturizer,
    Verbatim: VerbatimFeaturizer,
}


def featurizer(spec: Input, features: Features) -> Featurizer:
    return _FEATURIZERS[type(features)](spec, features)
