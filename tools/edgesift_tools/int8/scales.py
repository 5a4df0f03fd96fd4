"""How real numbers map to 8-bit integers. Training and export both take their scales from here."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgesift_proto.arrays import Array, Floats

_WEIGHT_LEVELS = 127
# Half of int32 is left for the sum of products that the bias is added to.
_BIAS_LEVELS = 2**30
_SMALLEST_SPAN = 1e-6
# XNNPACK refuses a layer whose input scale times weight scale over output scale is below 2**-32.
_SMALLEST_MULTIPLIER = 2.0**-30
# More than float32's rounding errors add up to.
_HAIR = 4e-7


@dataclass(frozen=True)
class Grid:
    """An activation's 256 values: `scale * (level - zero_point)` for levels 0 to 255."""

    scale: float
    zero_point: int

    @classmethod
    def covering(cls, low: float, high: float) -> "Grid":
        low, high = min(low, 0.0), max(high, 0.0)
        scale = float(np.float32(max(high - low, _SMALLEST_SPAN) / 255))
        return cls(scale, min(255, round(-low / scale)))

    @property
    def low(self) -> float:
        return -self.scale * self.zero_point

    @property
    def high(self) -> float:
        return self.scale * (255 - self.zero_point)

    def rounded(self, values: Array) -> Array:
        return np.asarray(np.clip(np.rint(values / self.scale) * self.scale, self.low, self.high))


# TFLite allows no other.
LOG_SOFTMAX_GRID = Grid(1 / 16, 255)
# Scores run from about -14 to 14; a range taken from the data would collapse around the common class. The step is
# 9/5 of a log softmax's, so that the difference of the two is never a tie.
SCORE_GRID = Grid(float(np.float32(9 / 80)), 128)
# Holds the device's centred pixels exactly.
PIXEL_GRID = Grid(1 / 64, 128)


def fitted_grid(values: Array, low: float, high: float) -> Grid:
    """The grid with the least squared error on `values`, a sample of a tensor whose extremes are given."""
    candidates = [Grid.covering(low * keep, high * keep) for keep in (1, 0.85, 0.7, 0.58, 0.48, 0.4, 0.32, 0.25)]
    return min(candidates, key=lambda grid: float(np.square(grid.rounded(values) - values).mean()))


def weight_scales(peaks: Floats, bias: Floats, source: Grid, result: Grid) -> Floats:
    """A scale for each output channel, from its largest weight. It is raised where the bias would overflow."""
    sum_scale = np.maximum(peaks.astype(float) / _WEIGHT_LEVELS * source.scale, np.abs(bias) / _BIAS_LEVELS)
    multiplier = _unambiguous(np.maximum(sum_scale / result.scale, _SMALLEST_MULTIPLIER))
    return np.asarray(multiplier * result.scale / source.scale, np.float32)


def odd_multiple(wanted: Grid, unit: float) -> Grid:
    """A grid near `wanted` on which no whole number of units is a tie, so that every runtime rounds it alike."""
    return Grid(float(np.float32(unit * (wanted.scale / unit // 2 * 2 + 1))), wanted.zero_point)


def addable(grids: Sequence[Grid]) -> list[Grid]:
    """Grids near the given ones on which no sum is a tie."""
    unit = max(min(grid.scale for grid in grids) / 9, max(grid.scale for grid in grids) / 500)
    return [odd_multiple(grid, unit) for grid in grids]


def _unambiguous(multiplier: Array) -> Array:
    """The next multiplier up with which every kernel rounds an integer sum to the same level.

    Kernels rescale in float, in fixed point, or in fixed point with two roundings, and they disagree on results at
    or just under a half. A deep network blows those single steps up. A hair over 1/k, for an even k that is
    neither at nor just under a power of two, puts every result either clearly under a half or just over it.
    """
    fraction, exponent = np.frexp(1 / multiplier // 2 * 2 - 1)
    divisor = (np.ldexp(np.minimum(fraction, 0.9), exponent) + 1) // 2 * 2
    divisor -= 2 * (divisor == 8)
    return np.where(divisor >= 6, (1 + _HAIR) / np.maximum(divisor, 1), multiplier)
