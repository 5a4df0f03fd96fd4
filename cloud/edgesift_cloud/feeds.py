"""From windows to a model's named inputs. Models that edgesift makes take windows as they are; users' own may not."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from edgesift_proto.arrays import Array
from edgesift_proto.bundle import TOKENIZER
from edgesift_proto.manifests import PixelFeed, TokenFeed

Feeder = Callable[[Array], dict[str, Array]]

TOKEN_INPUTS = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
_TYPES = {
    "tensor(float)": "f4",
    "tensor(float16)": "f2",
    "tensor(double)": "f8",
    "tensor(uint8)": "u1",
    "tensor(int32)": "i4",
    "tensor(int64)": "i8",
}
LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)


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
        pixels = windows @ LUMA if feed.order == "gray" else windows[..., :: -1 if feed.order == "bgr" else 1]
        if inputs[0].type != "tensor(uint8)":
            pixels = pixels * gain - offset
        return finish(pixels.transpose(0, 3, 1, 2) if feed.layout == "nchw" else pixels)

    return prepare


def _tokens(feed: TokenFeed, folder: Path, inputs: list[Any]) -> Feeder:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
    tokenizer.enable_truncation(feed.max_tokens)
    fixed_length = inputs[0].shape[1] if isinstance(inputs[0].shape[1], int) else None
    tokenizer.enable_padding(pad_id=feed.pad_token_id, length=fixed_length)

    def prepare(windows: Array) -> dict[str, Array]:
        texts = tokenizer.encode_batch_fast(windows.tolist())
        return {
            each.name: np.array([getattr(text, TOKEN_INPUTS[each.name]) for text in texts], _TYPES[each.type])
            for each in inputs
        }

    return prepare


_FEEDERS: dict[type, Callable[[Any, Path, list[Any]], Feeder]] = {
    type(None): _as_they_are,
    PixelFeed: _pixels,
    TokenFeed: _tokens,
}
