"""Run a tiny filter on the device, and send only its candidates to the full model in the cloud."""

from edgesift._cascade import Cascade
from edgesift._client import Client
from edgesift._result import Result, Stats, Status
from edgesift._stream import CascadeStream
from edgesift_edge.filter import Filter
from edgesift_edge.streams.base import Event, Stream
from edgesift_proto.errors import (
    BundleError,
    CloudError,
    EdgesiftError,
    OutboxError,
    RuntimeUnusableError,
    SampleError,
)
from edgesift_proto.kinds.audio import Audio
from edgesift_proto.kinds.image import Pixels

__all__ = [
    "Audio",
    "BundleError",
    "Cascade",
    "CascadeStream",
    "Client",
    "CloudError",
    "EdgesiftError",
    "Event",
    "Filter",
    "OutboxError",
    "Pixels",
    "Result",
    "RuntimeUnusableError",
    "SampleError",
    "Stats",
    "Status",
    "Stream",
]
