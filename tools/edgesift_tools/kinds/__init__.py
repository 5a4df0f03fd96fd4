"""One module for each kind of sample."""

from edgesift_tools.kinds.audio import AudioKind
from edgesift_tools.kinds.base import Kind
from edgesift_tools.kinds.image import ImageKind

KINDS: dict[str, Kind] = {"audio": AudioKind(), "image": ImageKind()}
