"""What stands in front of the network in a mobile file, one module for each kind."""

from collections.abc import Callable
from typing import Any

from edgesift_proto.kinds.audio import LogMel
from edgesift_proto.kinds.base import Features, Input
from edgesift_proto.kinds.image import Thumbnail
from edgesift_proto.kinds.table import Bins
from edgesift_proto.kinds.tensor import Verbatim
from edgesift_proto.kinds.text import HashedText
from edgesift_tools.export.fronts.audio import AudioFront
from edgesift_tools.export.fronts.base import Front
from edgesift_tools.export.fronts.image import ImageFront
from edgesift_tools.export.fronts.plain import TableFront, TensorFront, TextFront

__all__ = ["Front", "front_for"]

_FRONTS: dict[type[Features], Callable[[Any, Any], Front]] = {
    LogMel: AudioFront,
    Thumbnail: ImageFront,
    HashedText: TextFront,
    Bins: TableFront,
    Verbatim: TensorFront,
}


def front_for(spec: Input, features: Features) -> Front:
    return _FRONTS[type(features)](spec, features)
