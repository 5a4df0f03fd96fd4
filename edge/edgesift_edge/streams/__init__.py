"""Live input, cut into events. One module for each kind that comes as a stream."""

from collections.abc import Callable
from typing import Any

from edgesift_edge.streams.audio import AudioStream
from edgesift_edge.streams.base import Gate, Stream
from edgesift_edge.streams.video import VideoStream
from edgesift_proto.errors import EdgesiftError

_STREAMS: dict[str, Callable[..., Stream]] = {"audio": AudioStream, "image": VideoStream}


def open_stream(gate: Gate, **options: Any) -> Stream:
    kind = gate.manifest.input.kind
    if kind not in _STREAMS:
        raise EdgesiftError(f"streams are for audio and pictures, and this bundle takes {kind}")
    try:
        return _STREAMS[kind](gate, **options)
    except TypeError as error:
        raise EdgesiftError(f"these are not the options of a stream for {kind}: {error}") from error
