"""A clip's features: log-mel frames, each computed once however many windows share it."""

from collections.abc import Iterator

import numpy as np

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
        # NumPy transforms float32 in float32 only where it also scales, so the bank undoes a scaling.
        self._bank = _mel_bank(features, np.fft.rfftfreq(self._fft_size, 1 / spec.sample_rate)) * self._fft_size**2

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
        power = self.power(samples)
        power += POWER_FLOOR
        return np.log(power, power)[..., None]

    def power(self, samples: Floats) -> Floats:
        size, hop = self._features.frame_samples, self._features.hop_samples
        count = (len(samples) - size) // hop + 1
        framed = np.ndarray((count, size), np.float32, np.ascontiguousarray(samples, np.float32), 0, (4 * hop, 4))
        padded = np.zeros((count, self._fft_size), np.float32)  # rows of the full length are transformed side by side
        np.multiply(framed, self._taper, padded[:, :size])
        magnitudes = np.abs(np.fft.rfft(padded, norm="forward"))
        magnitudes *= magnitudes
        return np.asarray(magnitudes.dot(self._bank), np.float32)


def _mel_bank(features: LogMel, bin_hz: np.typing.NDArray[np.floating]) -> Floats:
    """Triangles of height one, evenly spaced on the HTK mel scale."""
    mels = np.linspace(np.log1p(features.low_hz / 700), np.log1p(features.high_hz / 700), features.bands + 2)
    corners = 700 * np.expm1(mels)
    triangles = [np.interp(bin_hz, corners[band : band + 3], (0, 1, 0)) for band in range(features.bands)]
    return np.array(triangles, np.float32).T.copy()
