"""From one window of PCM to log-mel frames, with nothing but matrix products."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edgesift_edge.features.audio import POWER_FLOOR, LogMelFeaturizer, _mel_bank
from edgesift_proto.arrays import Array, Floats
from edgesift_proto.kinds.audio import AudioInput, LogMel
from edgesift_tools.export.chain import Chain
from edgesift_tools.export.fronts.base import Front
from edgesift_tools.export.vectors import Example, spread_out


def mel_tables(spec: AudioInput, features: LogMel) -> tuple[Array, Array]:
    """The Hann window, and the mel weights as `[bins, bands]`."""
    size = 1 << (features.frame_samples - 1).bit_length()
    return np.hanning(features.frame_samples + 1)[:-1], _mel_bank(features, np.fft.rfftfreq(size, 1 / spec.sample_rate))


class AudioFront(Front):
    def __init__(self, spec: AudioInput, features: LogMel) -> None:
        self._spec, self._features = spec, features

    def chain(self) -> Chain:
        """The Fourier transform is split in two products, after Cooley and Tukey.

        One product would take 1 MB of weights, and the runtimes' own transforms are slower than this.
        With n = inner * a + b and k = c + outer * d, the first sums over a for each c, and the second over b.
        """
        (taper, weights), hop = mel_tables(self._spec, self._features), self._features.hop_samples
        frames, bands, _ = LogMelFeaturizer(self._spec, self._features).shape
        size = 2 * (len(weights) - 1)
        inner = 1 << (size.bit_length() - 3) // 2
        outer, length = size // inner, -(-len(taper) // inner) * inner
        hops = -(-length // hop)

        a, b, c = np.arange(length // inner), np.arange(inner), np.arange(outer // 2 + 1)
        first = np.exp(-2j * np.pi * np.outer(c, a) / outer)
        bins = c[:, None] + outer * b
        second = np.exp(-2j * np.pi * bins[..., None] * b / size)
        # A real signal's upper bins mirror the lower ones, so half of the values of c reach every bin.
        _, once = np.unique(np.minimum(bins, size - bins), return_index=True)
        bank = np.zeros((bands, bins.size))
        bank[:, once] = weights.T

        chain = Chain("audio", "float32", (1, self._spec.window_samples))
        chain.set_columns((frames - 1 + hops) * hop)
        chain.reshape(frames - 1 + hops, hop)
        chain.gather(np.arange(frames)[:, None] + np.arange(hops))
        chain.reshape(frames, hops * hop)
        chain.set_columns(length)
        chain.multiply(np.pad(taper, (0, length - len(taper))))
        chain.transpose()
        chain.reshape(len(a), inner * frames)
        chain.left_multiply(np.stack([first.real, first.imag], 1).reshape(-1, len(a)))
        chain.reshape(len(c), 2 * inner, frames)
        chain.left_multiply(np.block([[second.real, -second.imag], [second.imag, second.real]]))
        chain.square()
        chain.add_halves()
        chain.reshape(bins.size, frames)
        chain.left_multiply(bank)
        chain.add(POWER_FLOOR)
        chain.log()
        chain.transpose()
        chain.reshape(1, frames, bands, 1)
        return chain

    def inputs(self, clean: Floats, *, fixed_size: bool) -> Iterable[Array]:
        hop = self._features.frames_per_decision * self._features.hop_samples
        return sliding_window_view(self._spec.padded(clean, hop), self._spec.window_samples)[::hop, None]

    def examples(self, steps_over: Callable[[Any], float]) -> list[Example]:
        silence = Example(np.zeros(self._spec.window_samples, np.float32), np.zeros(1, "<i2"), self._shape)
        return [silence, *spread_out(self._bursts, steps_over)]

    @property
    def _shape(self) -> tuple[int, int]:
        return 1, self._spec.window_samples

    def _bursts(self, knobs: Array) -> Example:
        """Four bursts, each a gliding buzz or a hiss with two resonances, over faint noise."""
        count, rate = self._spec.window_samples, self._spec.sample_rate
        time, hz = np.arange(count) / count, np.fft.rfftfreq(count, 1 / rate)
        noise = np.random.default_rng(0).standard_normal(count)
        clip = noise * 10 ** (-4 + 2 * knobs[-1])
        for middle, width, gain, pitch, glide, hiss, low, high in knobs[:32].reshape(4, 8):
            buzz = np.diff(np.floor(np.cumsum((90 + 400 * pitch**2) * 2 ** ((4 * glide - 2) * (time - middle))) / rate))
            source = noise if hiss > 0.6 else np.append(buzz, 0)
            shaping = sum(1 / (1 + ((hz - peak) / (0.15 * peak)) ** 2) for peak in (200 * 30**low, 200 * 30**high))
            sound = np.fft.irfft(np.fft.rfft(source - source.mean()) * shaping, count)
            envelope = np.exp(-(((time - middle) / (0.03 + 0.25 * width)) ** 2))
            clip += sound / (np.abs(sound).max() or 1) * envelope * 0.24 * 10 ** (-1.5 * gain)
        pcm = np.rint(clip * 32767).astype("<i2")
        return Example(pcm / np.float32(32768), pcm, self._shape)
