"""The inputs of `edgesift run` that are cut into events: recordings, raw PCM and videos."""

import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgesift import EdgesiftError, Pixels, SampleError
from edgesift_proto.errors import DataError
from edgesift_proto.kinds.audio import AudioInput, blocks, open_recording
from edgesift_proto.kinds.base import Input
from edgesift_tools.media import is_video
from edgesift_tools.run.inputs import STANDARD_INPUT

_CLIP_WINDOWS = 3
_READ_BYTES = 1 << 16
_CONTAINERS = (b"RIFF", b"fLaC", b"OggS")


@dataclass
class Recording:
    """The options for a stream, and the arguments of each call of its `feed`."""

    options: dict[str, Any]
    feeds: Iterable[tuple[Any, ...]]
    fault: EdgesiftError | None = None

    def played(self, stream: Any) -> Iterator[list[Any]]:
        """What each call on the stream returns. Input that breaks off ends there, and leaves its `fault`."""
        try:
            for arguments in self.feeds:
                yield stream.feed(*arguments)
        except (SampleError, DataError) as error:
            self.fault = error
        yield stream.reset()


def as_recording(
    sample: object, spec: Input, events: bool | None, sample_rate: int | None, channels: int
) -> Recording | None:
    """None for what is one sample. `events` overrules what an audio file's length suggests."""
    if not isinstance(spec, AudioInput):
        return Recording({}, _frames(sample)) if isinstance(sample, Path) and is_video(sample) else None
    if sample == STANDARD_INPUT:
        if sample_rate is None:
            raise EdgesiftError("raw PCM does not say its rate; pass --sample-rate, such as 16000")
        return Recording({"sample_rate": sample_rate, "channels": channels}, _piped())
    with open_recording(sample) as file:
        is_long = file.frames / file.samplerate > _CLIP_WINDOWS * spec.window_samples / spec.sample_rate
        rate = file.samplerate
    return Recording({"sample_rate": rate}, _blocks(sample)) if (is_long if events is None else events) else None


def _frames(path: Path) -> Iterator[tuple[Pixels, float]]:
    from edgesift_tools.video import frames

    return ((Pixels(frame), seconds) for seconds, frame in frames(path))


def _blocks(sample: object) -> Iterator[tuple[Any]]:
    with open_recording(sample) as file:
        yield from zip(blocks(file))


def _piped() -> Iterator[tuple[bytes]]:
    """Whatever has arrived, so that a live source is not kept waiting for a buffer to fill."""
    chunk = os.read(sys.stdin.fileno(), _READ_BYTES)
    if chunk.startswith(_CONTAINERS):
        raise DataError("standard input holds an audio file; name the file, or pipe raw 16-bit PCM (arecord -t raw)")
    while chunk:
        yield (chunk,)
        chunk = os.read(sys.stdin.fileno(), _READ_BYTES)
