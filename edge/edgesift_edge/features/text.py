"""A text's features: hashed words and runs of bytes, with no tokenizer. `docs/text.md` specifies them."""

import math
import unicodedata
import zlib

import numpy as np

from edgesift_proto.arrays import Floats
from edgesift_proto.kinds.text import HashedText, TextInput

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_SIGNS = np.array([1.0, -1.0])
_ZERO_DIGITS = bytes.maketrans(b"123456789", b"000000000")
_ZEROS = bytes(8)
_PUNCTUATION = bytes(code for code in range(33, 127) if not chr(code).isalnum())
_SPACE_PUNCTUATION = bytes.maketrans(_PUNCTUATION, b" " * len(_PUNCTUATION))


class HashedTextFeaturizer:
    def __init__(self, _: TextInput, features: HashedText) -> None:
        self.shape = (1, 1, features.buckets)
        self._masks = np.array([(1 << 8 * size) - 1 for size in features.gram_bytes], np.uint64)[:, None]
        self._buckets, self._word_weight = np.uint64(features.buckets), features.word_weight

    def __call__(self, text: str) -> list[Floats]:
        plain = unicodedata.normalize("NFKC", text).lower().encode().translate(_ZERO_DIGITS)
        padded = b" %b " % b" ".join(plain.split())
        # Eight bytes from each place on, as one number, of which a mask keeps the first few.
        runs = np.ndarray(len(padded) - 1, "<u8", padded + _ZEROS, strides=(1,)) & self._masks
        words = np.array([zlib.crc32(word) for word in plain.translate(_SPACE_PUNCTUATION).split()], np.uint64)
        hashes = np.concatenate((words, runs.ravel())) * _MULTIPLIER >> np.uint64(32)
        weights = _SIGNS[hashes & np.uint64(1)]
        weights[: len(words)] *= self._word_weight
        weights /= math.sqrt(runs.size + len(words) * self._word_weight**2 or 1)
        places = (hashes * self._buckets >> np.uint64(32)).view(np.int64)
        return [np.bincount(places, weights, self.shape[2]).astype(np.float32).reshape(self.shape)]
