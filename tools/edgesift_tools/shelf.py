"""Arrays kept in a temporary file, so that a data set's size does not decide the build's memory."""

import hashlib
import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator

import numpy as np

from edgesift_proto.arrays import Array


class Shelf:
    """A growing list of arrays. The file is private to this object, and vanishes with it."""

    def __init__(self, items: Iterable[Array] = ()) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._ends = [0]
        self.digests: list[bytes] = []
        self.extend(items)

    def __len__(self) -> int:
        return len(self.digests)

    def extend(self, items: Iterable[Array]) -> None:
        for item in items:
            self.append(item)

    def append(self, item: Array) -> None:
        item = np.asarray(item, object if isinstance(item, str) else None, order="C")
        self._file.seek(self._ends[-1])
        self._ends.append(self._ends[-1] + self._file.write(pickle.dumps(item, protocol=5)))
        content = str(item.tolist()).encode(errors="replace") if item.dtype == object else item.tobytes()
        self.digests.append(hashlib.sha256(repr(item.shape).encode() + content).digest()[:16])

    def size_of(self, position: int) -> int:
        return self._ends[position + 1] - self._ends[position]

    def take(self, positions: Iterable[int]) -> Array:
        return np.stack([self._read(int(position)) for position in positions])

    def __iter__(self) -> Iterator[Array]:
        return map(self._read, range(len(self)))

    def _read(self, position: int) -> Array:
        self._file.seek(self._ends[position])
        item: Array = pickle.loads(self._file.read(self.size_of(position)))
        return item
