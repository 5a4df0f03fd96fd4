"""Audio clips."""

from __future__ import annotations

import base64
import io
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy
import soundfile
import soxr

from edgesift_edge.features.audio import LogMelFeaturizer
from edgesift_proto import limits
from edgesift_proto.arrays import Array, Floats
from edgesift_proto.errors import EdgesiftError
from edgesift_proto.kinds.audio import AudioInput
from edgesift_tools.data.dataset import Dataset
from edgesift_tools.kinds.base import Kind, ModelInput, Preview
from edgesift_tools.kinds.soundscapes import noise, soundscape
from edgesift_tools.options import TeacherOptions
from edgesift_tools.teachers.teacher import Teacher

if TYPE_CHECKING:
    from optuna import Trial

    from edgesift_tools.student.lessons import Lessons, Recipe, Student
    from edgesift_tools.student.training import Trainer

_ENCODER = "openai/whisper-base"
_RATE = 16_000
_ANY_LENGTH = AudioInput(_RATE, _RATE)
_WINDOW_SECONDS = (0.5, 5.0)
_MOST_EXCERPTS = 200
_MOST_ALTERED_SECONDS = 4000
_MOST_SOUNDSCAPE_SECONDS = 2000


class AudioKind(Kind):
    default_max_size = 64 * limits.KB
    most_rows = 20_000
    plain_features_name = "the mean and peak loudness of each band"

    def content(self, sample: Any) -> bytes:
        return _ANY_LENGTH.decode(sample).tobytes()

    def make_teacher(self, train: Dataset, encoder: str | None) -> Teacher:
        from edgesift_tools.teachers.encoders import SpeechEncoder
        from edgesift_tools.teachers.transfer import transfer

        name, spec = encoder or _ENCODER, window_for(train, _RATE)
        model = SpeechEncoder(name, spec)
        windows = self.first_windows(spec, train)
        labels = train.rows.label.tolist()
        # Each alteration follows from the clip's content, so the cache still has it when other clips change.
        by_digest = sorted(range(len(windows)), key=windows.digests.__getitem__)
        for position in by_digest[: _MOST_ALTERED_SECONDS * _RATE // spec.window_samples]:
            random = np.random.default_rng(list(windows.digests[position]))
            windows.append(_altered(windows.take([position])[0], random))
            labels.append(labels[position])
        return transfer(model, name, windows, labels)

    def own_input(self, declared: ModelInput, options: TeacherOptions, data: Dataset) -> tuple[AudioInput, None]:
        *others, length = declared.single_shape() or (0,)
        if length == 0 or set(others) - {1}:
            raise EdgesiftError(
                f"an audio teacher must take a mono waveform, not {list(declared.shape)}; bind its features in"
            )
        if options.sample_rate not in limits.SAMPLE_RATES:
            raise EdgesiftError("the teacher's file does not say its sample rate; pass --sample-rate, such as 16000")
        assert options.sample_rate
        return AudioInput(options.sample_rate, length) if length else window_for(data, options.sample_rate), None

    def module_input(self, options: TeacherOptions, data: Dataset) -> tuple[int, ...]:
        return (self.own_input(ModelInput((None,)), options, data)[0].window_samples,)

    def excerpts(self, spec: AudioInput, sample: Any) -> Array:
        """The loudest window, centred on its sound, and then the windows that tile the rest of a long clip."""
        size = spec.window_samples
        clip = spec.decode(sample)
        if len(clip) <= size:
            return spec.windows(clip)
        hop = size // 20
        energy = np.add.reduceat(np.square(clip), range(0, len(clip), hop))
        middle = int(scipy.signal.convolve(energy, np.hanning(22), "same").argmax()) * hop + hop // 2
        loudest = int(np.clip(middle - size // 2, 0, len(clip) - size))
        others = [start for start in range(0, len(clip) - size + 1, size) if abs(start - loudest) >= size]
        starts = [loudest, *others[:: 1 + len(others) // _MOST_EXCERPTS]]
        return np.stack([clip[start : start + size] for start in starts])

    def blanks(self, spec: AudioInput, count: int, random: np.random.Generator) -> Iterator[Floats]:
        for number in range(count):
            level = 10 ** random.uniform(-4.5, -0.4) if number % 8 else 0
            yield np.clip(level * noise(spec.window_samples, random), -1, 1).astype(np.float32)

    def surroundings(self, spec: AudioInput, real: int, random: np.random.Generator) -> Iterator[Floats]:
        for _ in range(min(real // 3, _MOST_SOUNDSCAPE_SECONDS * spec.sample_rate // spec.window_samples)):
            yield soundscape(spec.window_samples, spec.sample_rate, random)

    def recipe(self, lessons: Lessons, max_size: int) -> Recipe:
        from edgesift_tools.student import sounds

        return sounds.default_recipe(lessons, max_size)

    def vary(self, recipe: Recipe, trial: Trial) -> dict[str, int]:
        return {
            "bands": trial.suggest_int("bands", 24, 48, step=8),
            "stem": trial.suggest_int("stem", 8, 24, step=4),
            "blocks": trial.suggest_int("blocks", 2, 7),
            "kernel": trial.suggest_int("kernel", 5, 13, step=2),
        }

    def train(self, lessons: Lessons, recipe: Recipe, trainer: Trainer) -> Student:
        from edgesift_tools.student import sounds

        return sounds.train(lessons, recipe, trainer)

    def plain_features(self, spec: AudioInput, window: Array) -> Array:
        from edgesift_tools.student import sounds

        frames = LogMelFeaturizer(spec, sounds.log_mel(spec, bands=16)).frames(window)[..., 0]
        return np.concatenate([frames.mean(0), frames.max(0)])

    def preview(self, spec: AudioInput, sample: Any) -> Preview:
        encoded = io.BytesIO()
        soundfile.write(encoded, self.excerpts(spec, sample)[0].clip(-1, 1), spec.sample_rate, format="FLAC")
        return Preview("audio", "data:audio/flac;base64," + base64.b64encode(encoded.getvalue()).decode())


def window_for(data: Dataset, sample_rate: int) -> AudioInput:
    """Long enough for nine clips in ten."""
    lengths = [len(_ANY_LENGTH.decode(sample)) / _RATE for sample in data.at_most(300)]
    seconds = np.clip(np.ceil(np.quantile(lengths, 0.9) * 10 - 0.05) / 10, *_WINDOW_SECONDS)
    return AudioInput(sample_rate, round(float(seconds) * sample_rate))


def _altered(window: Floats, random: np.random.Generator) -> Floats:
    """The same event from another voice, moment, room and microphone."""
    size = len(window)
    changed = np.pad(soxr.resample(window, _RATE, _RATE * np.exp(random.uniform(-0.15, 0.15)), "LQ"), size)
    start = (len(changed) - size) // 2 + int(random.integers(-size // 8, size // 8))
    changed = changed[start : start + size]
    if random.random() < 0.3:
        echo = random.standard_normal(length := int(random.uniform(0.05, 0.4) * _RATE)) * np.geomspace(1, 2e-3, length)
        changed = (
            changed + scipy.signal.fftconvolve(changed, echo * random.uniform(0.1, 1) / np.linalg.norm(echo))[:size]
        )
    changed = changed + noise(size, random) * changed.std() * 10 ** (-random.uniform(8, 40) / 20)
    return np.asarray(np.clip(changed * 10 ** (random.uniform(-15, 6) / 20), -1, 1), np.float32)
