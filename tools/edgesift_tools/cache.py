"""Results that took long to compute, kept under the digest of everything that they depend on.

The folder can be deleted at any time.
"""

import io
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path

import numpy as np
import platformdirs

from edgesift_proto.arrays import Array
from edgesift_proto.bundle import digest_of
from edgesift_tools.cluster import Spark, connected, spread
from edgesift_tools.progress import track
from edgesift_tools.shelf import Shelf

# Raise this when the meaning of a cached value changes.
_GENERATION = 1
_mapper: ContextVar[Callable[[Callable[[Array], Array], Iterable[Array]], Iterator[Array]]] = ContextVar(
    "mapper", default=map
)


def cache_path(area: str, *dependencies: object) -> Path:
    """Where the thing that these determine is, or is to be, kept."""
    root = Path(os.environ.get("EDGESIFT_CACHE") or platformdirs.user_cache_path("edgesift"))
    root.mkdir(parents=True, exist_ok=True, mode=0o700)
    (root / area).mkdir(exist_ok=True)
    return root / area / digest_of([_GENERATION, *dependencies])[:32]


@contextmanager
def computed_on(spark: "Spark | None") -> Iterator[None]:
    """Inside, `cached_outputs` sends the model and the windows to this cluster, if there is one."""
    with ExitStack() as stack:
        if spark is not None:
            stack.callback(_mapper.reset, _mapper.set(partial(spread, stack.enter_context(connected(spark)))))
        yield


def cached_outputs(model: object, windows: Shelf, run: Callable[[Array], Array], title: str, batch: int = 32) -> Shelf:
    """`run`'s output for each window. `model` identifies `run`; only windows that it has not seen are computed."""
    with closing(sqlite3.connect(cache_path("outputs", model), timeout=600)) as store:
        store.execute("PRAGMA journal_mode = WAL")
        store.execute("PRAGMA synchronous = NORMAL")
        store.execute("CREATE TABLE IF NOT EXISTS outputs (window BLOB PRIMARY KEY, output BLOB)")
        known = {window for (window,) in store.execute("SELECT window FROM outputs")}
        missing = list({digest: at for at, digest in enumerate(windows.digests) if digest not in known}.values())
        missing.sort(key=windows.size_of)  # texts are padded to the longest in their batch
        batches = [missing[start : start + batch] for start in range(0, len(missing), batch)]
        computed = (_mapper.get() if len(batches) > 1 else map)(run, map(windows.take, batches))
        for positions, outputs in zip(track(batches, title) if batches else (), computed, strict=True):
            rows = [(windows.digests[at], _to_bytes(output)) for at, output in zip(positions, outputs, strict=True)]
            with store:
                store.executemany("INSERT OR IGNORE INTO outputs VALUES (?, ?)", rows)
        query = "SELECT output FROM outputs WHERE window = ?"
        return Shelf(np.load(io.BytesIO(store.execute(query, (each,)).fetchone()[0])) for each in windows.digests)


def _to_bytes(array: Array) -> bytes:
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()
