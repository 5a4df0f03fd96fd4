"""Made-up sounds of rooms, streets and machines: what a microphone hears for most of the day."""

from typing import Any

import numpy as np
import scipy

from edgesift_proto.arrays import Array, Floats


def noise(size: int, random: np.random.Generator) -> Array:
    """Of unit power, from white to brown."""
    spectrum = np.fft.rfft(random.standard_normal(size))
    shaped = np.fft.irfft(spectrum * np.maximum(np.arange(len(spectrum)), 20) ** -random.uniform(0, 1), size)
    return np.asarray(shaped / shaped.std())


def soundscape(size: int, rate: int, random: np.random.Generator) -> Floats:
    """One to three sources, each a noise or a pitch with its own colour and rhythm."""
    total = np.zeros(size)
    for _ in range(random.integers(1, 4)):
        source = noise(size, random) if random.random() < 0.6 else _pitch(size, rate, random)
        layer = _coloured(source, random) * _rhythm(size, rate, random)
        total += layer / (layer.std() + 1e-9) * 10 ** random.uniform(-1.2, 0)
    return np.asarray(np.clip(total / (total.std() + 1e-9) * 10 ** random.uniform(-3.5, -1), -1, 1), np.float32)


def _wander(size: int, turns: Any, random: np.random.Generator) -> Array:
    return np.asarray(np.interp(np.linspace(0, turns, size), np.arange(turns + 1), random.standard_normal(turns + 1)))


def _pitch(size: int, rate: int, random: np.random.Generator) -> Array:
    """A hum, an engine, a whistle or a cry."""
    hertz = 10 ** random.uniform(1.6, 3.4) * np.exp(
        _wander(size, random.integers(1, 8), random) * random.uniform() ** 2 / 4
    )
    phase = 2 * np.pi * np.cumsum(hertz) / rate
    partials = np.arange(1, 2 + min(random.choice([0, 5, 40]), int(rate / 2 / hertz.max())))
    tone = partials ** -random.uniform(0, 1.5) @ np.sin(np.outer(partials, phase).astype(np.float32))
    return np.asarray(tone + noise(size, random) * 10 ** random.uniform(-3, -0.3))


def _coloured(source: Array, random: np.random.Generator) -> Array:
    spectrum = np.fft.rfft(source)
    gains = _wander(1000, random.integers(2, 14), random) * random.uniform(0.2, 1.6)
    return np.fft.irfft(
        spectrum * np.exp(gains[(np.linspace(0, 1, len(spectrum)) ** 0.5 * 999).astype(int)]), len(source)
    )


def _rhythm(size: int, rate: int, random: np.random.Generator) -> Array:
    """Steady, swelling, or struck: knocks, ticks and crackles."""
    if random.random() < 0.55:
        return np.asarray(np.exp(_wander(size, int(2 ** random.uniform(0, 5)), random) * 2 * random.uniform() ** 2))
    strikes = np.zeros(size)
    count = int(2 ** random.uniform(0, 5))
    strikes[random.integers(size, size=count)] = random.lognormal(0, 1, count)
    decay = np.exp(-1 / (rate * 10 ** random.uniform(-2.7, -0.5)))
    return np.asarray(scipy.signal.lfilter([1], [1, -decay], strikes))
