"""Live audio: chunks of any size in, one event for each utterance out."""

import math
from functools import partial
from typing import Any

import numpy as np

from edgesift_edge.features.audio import LogMelFeaturizer
from edgesift_edge.streams.base import Event, Gate, Stream, check_range
from edgesift_edge.streams.peaks import Peak, Peaks
from edgesift_proto import limits
from edgesift_proto.arrays import Floats
from edgesift_proto.errors import SampleError
from edgesift_proto.kinds.audio import Audio, AudioInput, LogMel, Resampler, to_mono

_MOST_CONTEXT_SECONDS = 30


class AudioStream(Stream):
    """`before` and `after` are the seconds that an event keeps around its window; by default a quarter of that.

    Positions count samples at the model's rate, from the start of the half window of silence that leads the input.
    Frames are computed decision by decision, so that no rounding depends on how the input was cut.
    """

    def __init__(
        self,
        gate: Gate,
        *,
        sample_rate: int,
        channels: int = 1,
        before: float | None = None,
        after: float | None = None,
    ) -> None:
        check_range("channels", channels, 1, limits.CHANNELS)
        for name, seconds in (("before", before), ("after", after)):
            check_range(name, seconds or 0, 0, _MOST_CONTEXT_SECONDS)
        self._input_rate, self._channels, self._context = sample_rate, channels, (before, after)
        self._resample: Resampler
        self._decision: int
        self._use(gate)
        self._open_input()
        self._restart(0.0)

    def feed(self, chunk: Any, /) -> list[Event]:
        """`chunk` is an array as for `Audio`, or bytes of little-endian 16-bit PCM with `channels` interleaved."""
        if isinstance(chunk, Audio):
            if chunk.sample_rate != self._input_rate:
                raise SampleError(f"the stream was opened at {self._input_rate} Hz, not {chunk.sample_rate}")
            chunk = chunk.samples
        elif isinstance(chunk, bytes | bytearray | memoryview):
            chunk = self._whole_frames(chunk)
        return self._advance(self._resample(to_mono(chunk, self._channels)))

    def flush(self) -> list[Event]:
        if peak := self._peaks.finish():
            self._pending.append(peak)
        return self._completed(everything=True)

    def reset(self) -> list[Event]:
        events = self._advance(self._resample.finish())
        self._input_end = self._position
        if self._input_end > self._lead:
            events += self._advance(np.zeros(self._window - self._lead + self._step, np.float32))
        events += self.flush()
        self._open_input()
        self._restart(self._seconds(self._input_end))
        return events

    def adopt(self, gate: Gate) -> bool:
        if self._pending or not self._peaks.is_idle(self._decision - 1):
            return False
        start = max(self._position - self._window, self._lead)
        seconds, latest = self._seconds(start), self._audio(start, self._position)
        self._use(gate)
        if self._rate != latest.sample_rate:
            self._resample = Resampler(self._input_rate, self._rate)
        self._restart(seconds)
        if np.size(latest.samples):  # the old filter had only begun to hear this
            self._advance(np.asarray(gate.manifest.input.decode(latest)), hold_events=True)
        return True

    def _use(self, gate: Gate) -> None:
        spec, features = gate.manifest.input, gate.manifest.features
        assert isinstance(spec, AudioInput)
        assert isinstance(features, LogMel)
        self._gate, self._rate, self._window = gate, spec.sample_rate, spec.window_samples
        self._before, self._after = (
            self._window // 4 if each is None else round(each * self._rate) for each in self._context
        )
        self._featurizer = LogMelFeaturizer(spec, features)
        self._frames_per_step = features.frames_per_decision
        self._step = features.frames_per_decision * features.hop_samples
        self._first_new_frame = (self._featurizer.shape[0] - self._frames_per_step) * features.hop_samples
        self._lead = self._window // 2 // self._step * self._step
        self._event_length = self._before + self._window + self._after
        self._kept = self._event_length + self._window + 2 * self._step

    def _open_input(self) -> None:
        self._resample, self._odd_bytes = Resampler(self._input_rate, self._rate), b""

    def _restart(self, seconds: float) -> None:
        self._peaks = Peaks(self._gate.manifest.threshold, self._window / self._step)
        self._pending: list[Peak] = []
        self._buffer = np.zeros(4 * self._kept, np.float32)
        self._buffer_start, self._position, self._input_end = 0, self._lead, 1 << 62
        self._decision, self._due, self._origin = 0, self._window, seconds
        self._quiet_from, self._quiet_best = self._lead, -math.inf

    def _whole_frames(self, chunk: bytes | bytearray | memoryview) -> np.typing.NDArray[np.int16]:
        data = self._odd_bytes + chunk
        whole = len(data) - len(data) % (2 * self._channels)
        self._odd_bytes = data[whole:]
        return np.frombuffer(data, "<i2", whole // 2)

    def _advance(self, samples: Floats, *, hold_events: bool = False) -> list[Event]:
        events: list[Event] = []
        while len(samples) >= (missing := self._due - self._position):
            self._append(samples[:missing])
            samples = samples[missing:]
            score = self._score()
            if peak := self._peaks.add(self._decision, score):
                self._pending.append(peak)
            self._note_quiet(score)
            self._decision += 1
            self._due += self._step
            if self._pending and not hold_events:
                events += self._completed(everything=False)
        self._append(samples)
        return events

    def _append(self, samples: Floats) -> None:
        end = self._position - self._buffer_start
        if end + len(samples) > len(self._buffer):
            self._buffer[: self._kept] = self._buffer[end - self._kept : end]
            self._buffer_start, end = self._position - self._kept, self._kept
        self._buffer[end : end + len(samples)] = samples
        self._position += len(samples)

    def _score(self) -> float:
        end = self._position - self._buffer_start
        if self._decision:
            fresh = self._featurizer.frames(self._buffer[end - self._window + self._first_new_frame : end])
            self._frames: Floats = np.concatenate((self._frames[self._frames_per_step :], fresh))
        else:
            self._frames = self._featurizer.frames(self._buffer[:end])
        return self._gate.score_features(self._frames)

    def _note_quiet(self, score: float) -> None:
        """Rejected stretches are as long as events, and do not overlap, so that a missed sound is in one."""
        if score >= self._gate.manifest.threshold:
            self._quiet_from, self._quiet_best = self._position, -math.inf
            return
        if score > self._quiet_best:
            self._quiet_best = score
        end = self._quiet_from + self._event_length
        if self._position >= end + self._window:  # no later window overlaps it
            if self.on_rejected:
                self.on_rejected(self._quiet_best, partial(self._audio, self._quiet_from, end))
            self._quiet_from, self._quiet_best = end, -math.inf

    def _audio(self, start: int, end: int) -> Audio:
        return Audio(self._buffer[start - self._buffer_start : end - self._buffer_start].copy(), self._rate)

    def _completed(self, *, everything: bool) -> list[Event]:
        events = []
        while self._pending:
            first = self._pending[0].decision * self._step
            start, end = max(first - self._before, self._lead), first + self._window + self._after
            if end > self._position and not everything:
                break
            end = min(end, self._position, self._input_end)
            start = min(start, end - 1)
            sample, score = self._audio(start, end), self._pending.pop(0).score
            events.append(Event(start=self._seconds(start), end=self._seconds(end), score=score, sample=sample))
        return events

    def _seconds(self, position: int) -> float:
        return self._origin + (position - self._lead) / self._rate
