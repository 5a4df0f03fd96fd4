"""The finished chunks of a run, kept beside its output until that is written."""

import hashlib
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import pyarrow as pa

from edgesift_proto.errors import EdgesiftError
from edgesift_tools.data.chunks import Chunk


class Journal:
    """A chunk's results count only for the very same rows, files and `recipe`, so what has changed is done again."""

    def __init__(self, store: sqlite3.Connection, recipe: object) -> None:
        self._store, self._recipe = store, recipe

    def digest(self, chunk: Chunk) -> bytes:
        digest = hashlib.sha256(repr((self._recipe, chunk.versions)).encode())
        digest.update(_to_bytes(chunk.samples))
        digest.update(_to_bytes(chunk.kept))
        return digest.digest()

    def has(self, number: int, digest: bytes) -> bool:
        query = "SELECT 1 FROM chunks WHERE number = ? AND digest = ?"
        return self._store.execute(query, (number, digest)).fetchone() is not None

    def add(self, number: int, digest: bytes, results: pa.RecordBatch) -> None:
        self._store.execute("REPLACE INTO chunks VALUES (?, ?, ?)", (number, digest, _to_bytes(results, "zstd")))

    def results(self, chunks: int) -> Iterator[pa.RecordBatch]:
        """Of that many chunks, in order. They are numbered from 1."""
        for (stored,) in self._store.execute("SELECT results FROM chunks WHERE number <= ? ORDER BY number", (chunks,)):
            yield from pa.ipc.open_stream(stored)


@contextmanager
def journal_for(out: Path, recipe: object) -> Iterator[Journal]:
    """One process has it at a time. It is removed if the block succeeds."""
    path = out.with_name(f".{out.name}.journal")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as store:
            store.execute("PRAGMA locking_mode = EXCLUSIVE")
            store.execute("PRAGMA journal_mode = WAL")
            store.execute("PRAGMA synchronous = NORMAL")
            store.execute("CREATE TABLE IF NOT EXISTS chunks (number INTEGER PRIMARY KEY, digest BLOB, results BLOB)")
            yield Journal(store, recipe)
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise EdgesiftError(f"another run is writing {out}") from error
        advice = "" if isinstance(error, sqlite3.OperationalError) else "; remove it to start again"
        raise EdgesiftError(f"cannot keep the run's progress in {path}: {error}{advice}") from error
    path.unlink()


def _to_bytes(rows: pa.RecordBatch, compression: str | None = None) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as stream:
        stream.write(rows)
    return sink.getvalue()
