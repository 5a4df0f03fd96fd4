"""One module for each kind of sample. The unions tell manifests which kinds exist."""

from edgesift_proto.kinds.audio import AudioInput, LogMel
from edgesift_proto.kinds.image import ImageInput, Thumbnail

AnyInput = AudioInput | ImageInput
AnyFeatures = LogMel | Thumbnail
