"""A clip's features: log-mel frames, each computed once however many windows share it."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edgesift_proto.arrays import Floats
from edgesift_proto.kinds.audio import AudioInput, LogMel

POWER_FLOOR = 1e-6
_WINDOWS_PER_PASS = 100


class LogMelFeaturizer:
    def __init__(self, spec: AudioInput, features: LogMel) -> None:
        self._spec, self._features = spec, features
        self.shape = ((spec.window_samples - features.frame_samples) // features.hop_samples + 1, features.bands, 1)
        self._taper = np.hanning(features.frame_samples + 1)[:-1].astype(np.float32)
        self._fft_size = 1 << (features.frame_samples - 1).bit_length()
        self._bank = _mel_bank(features, np.fft.rfftfreq(self._fft_size, 1 / spec.sample_rate))

    def __call__(self, clip: Floats) -> Iterator[Floats]:
        step = self._features.frames_per_decision
        hop = step * self._features.hop_samples
        clip = self._spec.padded(clip, hop)
        for start in range(0, len(clip) - self._spec.window_samples + 1, _WINDOWS_PER_PASS * hop):
            frames = self.frames(clip[start : start + (_WINDOWS_PER_PASS - 1) * hop + self._spec.window_samples])
            for first in range(0, len(frames) - self.shape[0] + 1, step):
                yield frames[first : first + self.shape[0]]

    def frames(self, samples: Floats) -> Floats:
        """`[frames, bands, 1]` for every whole frame in `samples`."""
        return np.asarray(np.log(self.power(samples) + np.float32(POWER_FLOOR))[..., None])

    def power(self, samples: Floats) -> Floats:
        framed = sliding_window_view(samples, self._features.frame_samples)[:: self._features.hop_samples]
        spectrum = np.fft.rfft(framed * self._taper, self._fft_size)
        return np.asarray(np.square(np.abs(spectrum)) @ self._bank, np.float32)


def _mel_bank(features: LogMel, bin_hz: np.typing.NDArray[np.floating]) -> Floats:
    """Triangles of height one, evenly spaced on the HTK mel scale."""
    mels = np.linspace(np.log1p(features.low_hz / 700), np.log1p(features.high_hz / 700), features.bands + 2)
    corners = 700 * np.expm1(mels)
    triangles = [np.interp(bin_hz, corners[band : band + 3], (0, 1, 0)) for band in range(features.bands)]
    return np.array(triangles, np.float32).T.copy()
