"""From windows to a model's named inputs. Models that edgesift makes take windows as they are; users' own may not."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from edgesift_proto.arrays import Array
from edgesift_proto.manifests import PixelFeed

Feeder = Callable[[Array], dict[str, Array]]

_TYPES = {"tensor(float)": "f4", "tensor(float16)": "f2", "tensor(double)": "f8", "tensor(uint8)": "u1"}
_LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)


def feeder(feed: Any, folder: Path, inputs: list[Any]) -> Feeder:
    """`inputs` are the ONNX Runtime session's."""
    return _FEEDERS[type(feed)](feed, folder, inputs)


def _as_they_are(_feed: None, _folder: Path, inputs: list[Any]) -> Feeder:
    name, dtype = inputs[0].name, _TYPES.get(inputs[0].type)
    rank = len(inputs[0].shape)
    # A model may want axes of length one, such as a waveform's one channel.
    return lambda windows: {name: np.ascontiguousarray(windows, dtype)[:, *[None] * (rank - windows.ndim)]}


def _pixels(feed: PixelFeed, folder: Path, inputs: list[Any]) -> Feeder:
    gain = 1 / (255 * np.array(feed.std, np.float32))
    offset = np.array(feed.mean, np.float32) / np.array(feed.std, np.float32)
    finish = _as_they_are(None, folder, inputs)

    def prepare(windows: Array) -> dict[str, Array]:
        pixels = windows @ _LUMA if feed.order == "gray" else windows[..., :: -1 if feed.order == "bgr" else 1]
        if inputs[0].type != "tensor(uint8)":
            pixels = pixels * gain - offset
        return finish(pixels.transpose(0, 3, 1, 2) if feed.layout == "nchw" else pixels)

    return prepare


_FEEDERS: dict[type, Callable[[Any, Path, list[Any]], Feeder]] = {type(None): _as_they_are, PixelFeed: _pixels}
