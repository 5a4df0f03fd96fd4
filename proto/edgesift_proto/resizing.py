"""Resizing as Pillow does it with `reducing_gap=2`: first by whole factors, then by the filter.

Most of a camera frame's cost is in the first step and in copying the frame into Pillow, so arrays take that step
in NumPy, with Pillow's own rounding.
"""

import math
from itertools import product

import numpy as np
from PIL import Image

from edgesift_proto.arrays import Array

Box = tuple[float, float, float, float]

# Large pictures are first shrunk to no less than this many times the final size.
_GAP = 2
# How far each filter reaches past a pixel's border.
_REACH = {"bilinear": 0.5, "bicubic": 1.5, "lanczos": 2.5}
# More bytes than this could overflow a 16-bit sum.
_LARGEST_BLOCK = 256
# The sums of a strip of this many pixels stay in the processor's cache.
_STRIP_PIXELS = 1 << 17


def resize_image(picture: Image.Image, size: tuple[int, int], resample: str, box: Box) -> Image.Image:
    return picture.resize(size, Image.Resampling[resample.upper()], box, _GAP)


def resize_array(values: Array, order: str, size: tuple[int, int], resample: str, box: Box) -> Image.Image:
    """`resize_image` for contiguous bytes, `[height, width, 3]`, whose channel `order` is "RGB" or "BGR"."""
    height, width, _ = values.shape
    scale_x, scale_y = (box[2] - box[0]) / size[0], (box[3] - box[1]) / size[1]
    across, down = int(scale_x / _GAP) or 1, int(scale_y / _GAP) or 1
    if resample not in _REACH or not 1 < across * down <= _LARGEST_BLOCK:
        return resize_image(Image.frombytes("RGB", (width, height), values.data, "raw", order), size, resample, box)

    reach_x, reach_y = _REACH[resample] * scale_x, _REACH[resample] * scale_y
    left, top = max(0, int(box[0] - reach_x)), max(0, int(box[1] - reach_y))
    needed = values[top : math.ceil(box[3] + reach_y), left : math.ceil(box[2] + reach_x)]
    means = np.empty((-(-needed.shape[0] // down), -(-needed.shape[1] // across), 4), np.uint8)
    strips = _parts(needed.shape[0], down, 1 + _STRIP_PIXELS // (down * width))
    for (rows, tall, to_rows), (columns, wide, to_columns) in product(strips, _parts(needed.shape[1], across, width)):
        means[to_rows, to_columns] = _block_means(needed[rows, columns], tall, wide)
    small = Image.frombytes("RGB", means.shape[1::-1], means.data, "raw", f"{order}X")
    box = ((box[0] - left) / across, (box[1] - top) / down, (box[2] - left) / across, (box[3] - top) / down)
    return small.resize(size, Image.Resampling[resample.upper()], box)


def _parts(length: int, block: int, most: int) -> list[tuple[slice, int, slice]]:
    """Runs of whole blocks along an axis, and the shorter one at its end: their pixels, block size and places."""
    count, rest = divmod(length, block)
    runs = [(first, min(first + most, count)) for first in range(0, count, most)]
    whole = [(slice(first * block, last * block), block, slice(first, last)) for first, last in runs]
    return [*whole, (slice(length - rest, None), rest, slice(count, None))] if rest else whole


def _block_means(values: Array, tall: int, wide: int) -> Array:
    """Three means and one spare value for each block."""
    rows, columns, count = values.shape[0] // tall, values.shape[1] // wide, tall * wide
    lines = values.reshape(rows, tall, -1)
    store = np.empty(lines[:, 0].size + 1, np.uint16)
    store[-1] = 0
    down = store[:-1].reshape(rows, -1)
    np.add(lines[:, 0], lines[:, 1] if tall > 1 else 0, down, dtype=np.uint16)
    for line in range(2, tall):
        down += lines[:, line]
    # A pixel's three sums, and the one after them, are added as one 64-bit number.
    pixels = np.ndarray((wide, rows * columns), np.uint64, store, strides=(6, 6 * wide))
    totals = pixels[0] + (pixels[1] if wide > 1 else np.uint64(0))
    for each in pixels[2:]:
        totals += each
    sums: Array = totals.view(np.uint16).reshape(rows, columns, 4)
    sums += count // 2
    if count & (count - 1):  # Pillow multiplies by a reciprocal that it has rounded down
        return np.asarray(sums * np.uint32(np.float32(1 << 24) / np.float32(count)) >> 24)
    sums >>= count.bit_length() - 1
    return sums
