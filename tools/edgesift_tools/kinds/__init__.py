"""One module for each kind of sample."""

from edgesift_tools.kinds.audio import AudioKind
from edgesift_tools.kinds.base import Kind
from edgesift_tools.kinds.image import ImageKind
from edgesift_tools.kinds.table import TableKind
from edgesift_tools.kinds.tensor import TensorKind
from edgesift_tools.kinds.text import TextKind

KINDS: dict[str, Kind] = {
    "audio": AudioKind(),
    "image": ImageKind(),
    "text": TextKind(),
    "table": TableKind(),
    "tensor": TensorKind(),
}
