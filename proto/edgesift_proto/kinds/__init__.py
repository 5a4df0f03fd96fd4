"""One module for each kind of sample. The unions tell manifests which kinds exist."""

from edgesift_proto.kinds.audio import AudioInput, LogMel
from edgesift_proto.kinds.image import ImageInput, Thumbnail
from edgesift_proto.kinds.table import Bins, TableInput
from edgesift_proto.kinds.tensor import TensorInput, Verbatim
from edgesift_proto.kinds.text import HashedText, TextInput

AnyInput = AudioInput | ImageInput | TextInput | TableInput | TensorInput
AnyFeatures = LogMel | Thumbnail | HashedText | Bins | Verbatim
