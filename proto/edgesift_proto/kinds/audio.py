"""Audio: any rate, channel count and sample format becomes mono float32 at the model's rate."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import soundfile
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from edgesift_proto import limits
from edgesift_proto.arrays import Array, Floats
from edgesift_proto.errors import SampleError
from edgesift_proto.kinds.base import Features, Input, Payload, open_media
from edgesift_proto.v1 import inference_pb2 as pb

# Decoders and mixers overshoot 1.0 a little; integers that were only cast to float are far above this.
_LOUDEST_FLOAT = 8.0
_PCM_SCALES = {"u1": np.float32(2**-7), "i2": np.float32(2**-15), "i4": np.float32(2**-31)}
_VALUES_PER_READ = 1 << 20
_CLOUD_WINDOWS_PER_WINDOW = 4
_OPUS_RATES = (8_000, 12_000, 16_000, 24_000, 48_000)
# libsndfile maps its compression level, from 1 to 0, linearly onto these bit rates.
_OPUS_KBITS = (6, 256)


@dataclass(frozen=True)
class Audio:
    """Samples in memory, as `[frames]` or `[frames, channels]`: floats from -1 to 1, or uint8, int16 or int32 PCM."""

    samples: ArrayLike
    sample_rate: int


class LogMel(Features, frozen=True, tag="log-mel"):
    """Log power in mel bands, for each frame of a window."""

    frame_samples: int
    hop_samples: int
    bands: int
    low_hz: float
    high_hz: float
    frames_per_decision: int


class AudioInput(Input, frozen=True, tag="audio"):
    sample_rate: int
    window_samples: int
    payload: Payload = Payload("flac")

    wire_field: ClassVar[str] = "media"

    def decode(self, sample: object, max_seconds: float = limits.CLIP_SECONDS) -> Floats:
        if isinstance(sample, Audio):
            _check_rate(sample.sample_rate)
            clip = to_mono(sample.samples)
            _check_duration(len(clip) / sample.sample_rate, max_seconds)
            if len(clip) and sample.sample_rate != self.sample_rate:
                clip = soxr.resample(clip, sample.sample_rate, self.sample_rate)
        else:
            with open_recording(sample) as recording:
                _check_duration(recording.frames / recording.samplerate, max_seconds)
                resample = Resampler(recording.samplerate, self.sample_rate)
                parts = [resample(block) for block in blocks(recording)]
            clip = np.concatenate([*parts, resample.finish()])
        if not len(clip):
            raise SampleError("the clip is empty")
        return clip

    def padded(self, clip: Floats, hop_samples: int) -> Floats:
        """The clip with the zeros that let windows, `hop_samples` apart, reach its end."""
        missing = self.window_samples - len(clip)
        return np.pad(clip, (0, missing if missing > 0 else missing % hop_samples)) if missing else clip

    def windows(self, clean: Floats) -> Array:
        hop = self.window_samples // _CLOUD_WINDOWS_PER_WINDOW
        return sliding_window_view(self.padded(clean, hop), self.window_samples)[::hop]

    def payloads(self) -> list[Payload]:
        lossy = (64, 48, 32, 24, 16) if self.sample_rate in _OPUS_RATES else ()
        return [Payload("flac"), *(Payload("opus", kbits) for kbits in lossy)]

    def pack(self, clean: Floats) -> pb.Sample:
        _check_duration(len(clean) / self.sample_rate, limits.SENT_CLIP_SECONDS)
        encoded = io.BytesIO()
        pcm = np.clip(np.rint(clean * 32768), -32768, 32767).astype(np.int16)
        if self.payload.format == "opus":
            level = np.interp(self.payload.quality or _OPUS_KBITS[1], _OPUS_KBITS, (1, 0))
            soundfile.write(encoded, pcm, self.sample_rate, "OPUS", format="OGG", compression_level=level)
        else:
            soundfile.write(encoded, pcm, self.sample_rate, format="FLAC")
        return pb.Sample(media=encoded.getvalue())

    def _unpack(self, message: pb.Sample) -> Array:
        return self.windows(self.decode(message.media, limits.SENT_CLIP_SECONDS))


class Resampler:
    """Changes the rate of mono audio that comes in pieces. How it is cut does not change the result."""

    def __init__(self, from_rate: int, to_rate: int) -> None:
        _check_rate(from_rate)
        self._stream = None if from_rate == to_rate else soxr.ResampleStream(from_rate, to_rate, 1)

    def __call__(self, samples: Floats, last: bool = False) -> Floats:
        return samples if self._stream is None else self._stream.resample_chunk(samples, last)

    def finish(self) -> Floats:
        """What the filter still holds."""
        return self(np.empty(0, np.float32), last=True)


@contextmanager
def open_recording(sample: object) -> Iterator[soundfile.SoundFile]:
    """Opens an audio file. A fault met while reading it becomes a `SampleError` too."""
    file, name = open_media(sample, "Audio(samples, sample_rate)")
    try:
        with file, soundfile.SoundFile(file) as recording:
            yield recording
    except (soundfile.SoundFileError, TypeError) as error:
        cause = getattr(error, "error_string", error)
        raise SampleError(f"cannot read {name} as WAV, FLAC, Ogg or MP3 audio: {cause}") from error


def blocks(recording: soundfile.SoundFile) -> Iterator[Floats]:
    """A recording as mono pieces at its own rate, in bounded memory."""
    while len(block := recording.read(_VALUES_PER_READ // recording.channels, dtype="float32")):
        yield to_mono(block)


def to_mono(samples: ArrayLike, channels: int = 1) -> Floats:
    """A checked mono copy, from -1 to 1. A flat array holds that many `channels`, interleaved."""
    try:
        values = np.asarray(samples)
    except (TypeError, ValueError) as error:
        raise SampleError(f"the audio samples are not an array: {error}") from error
    if values.ndim == 1 and channels > 1:
        if len(values) % channels:
            raise SampleError(f"{len(values)} values are not whole frames of {channels} channels")
        values = values.reshape(-1, channels)
    if values.ndim == 2 and 0 < values.shape[0] <= limits.CHANNELS < values.shape[1]:
        values = values.T  # channels first, as torchaudio and librosa have it
    if values.ndim not in (1, 2) or (values.ndim == 2 and not 0 < values.shape[1] <= limits.CHANNELS):
        raise SampleError(f"audio must be [frames] or [frames, channels], not {list(values.shape)}")

    if scale := _PCM_SCALES.get(values.dtype.str[1:]):
        floats: Floats = values.astype(np.float32)
        floats *= scale
        if values.dtype.kind == "u":
            floats -= 1
    elif values.dtype.kind == "f":
        floats = values.astype(np.float32)
        if not (peak := np.abs(floats).max(initial=0)) <= _LOUDEST_FLOAT:
            if not np.isfinite(peak):
                raise SampleError("the audio holds NaN or infinite values")
            raise SampleError(f"float audio must lie from -1 to 1 but reaches {peak:g}; pass PCM as int16, or scale it")
    else:
        raise SampleError(f"audio must be floats, or uint8, int16 or int32 PCM, not {values.dtype}")
    if floats.ndim == 1:
        return floats
    return floats @ np.full(floats.shape[1], 1 / floats.shape[1], np.float32)


def _check_rate(rate: object) -> None:
    rates = limits.SAMPLE_RATES
    if not isinstance(rate, int | float | np.integer) or not rates[0] <= rate <= rates[-1]:
        raise SampleError(f"the sample rate must be from {rates[0]} to {rates[-1]} Hz, not {rate!r}")


def _check_duration(seconds: float, max_seconds: float) -> None:
    if seconds > max_seconds:
        raise SampleError(f"the clip lasts {seconds:.0f} s, and the limit is {max_seconds:.0f} s")
