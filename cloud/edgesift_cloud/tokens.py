"""Devices' tokens, in an SQLite file that holds only their hashes. A running server sees each change at once."""

import hashlib
import os
import re
import secrets
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from edgesift_proto.bundle import PathLike
from edgesift_proto.errors import EdgesiftError, listing

_SCHEMA = """
CREATE TABLE IF NOT EXISTS tokens (digest BLOB PRIMARY KEY, device TEXT NOT NULL) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS tokens_by_device ON tokens (device);
"""
# How long the network thread waits for a writer's commit.
_READER_SECONDS = 0.25


def add_tokens(file: PathLike, devices: Iterable[str]) -> dict[str, str]:
    """A new token for each device, which cannot be read again. Its earlier ones stay valid. Makes `file` if needed."""
    tokens = {device: f"es_{secrets.token_urlsafe(32)}" for device in checked_names(devices)}
    with _opened(file, "rwc") as database:
        database.executescript(_SCHEMA)
        database.executemany("INSERT INTO tokens VALUES (?, ?)", sorted((_digest(t), d) for d, t in tokens.items()))
    return tokens


def revoke_tokens(file: PathLike, devices: Iterable[str]) -> None:
    """Ends every token of these devices. If one of them has none, nothing is changed."""
    with _opened(file, "rw") as database:
        delete = "DELETE FROM tokens WHERE device = ?"
        if unknown := [device for device in checked_names(devices) if not database.execute(delete, [device]).rowcount]:
            raise EdgesiftError(f"{file} has no token for {listing(unknown)}, so none was revoked")


def list_devices(file: PathLike) -> list[str]:
    with _opened(file, "ro") as database:
        return [device for (device,) in database.execute("SELECT DISTINCT device FROM tokens ORDER BY device")]


def checked_names(devices: Iterable[str]) -> list[str]:
    names = list(dict.fromkeys([devices] if isinstance(devices, str) else devices))
    for name in names:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.:@-]{0,63}", name):
            raise EdgesiftError(f"a device's name is 1 to 64 letters, digits and _.:@- signs, not {name[:80]!r}")
    return names


class Tokens:
    """A server's view of the file, which follows it when it is replaced."""

    def __init__(self, file: PathLike) -> None:
        self._file = Path(file).absolute()
        with _opened(file, "ro") as database:
            database.execute("SELECT device FROM tokens LIMIT 1")
        self._seen: object = None
        self._database: sqlite3.Connection | None = None

    def device(self, token: str) -> str | None:
        """Raises `OSError` or `sqlite3.Error` while the file cannot be read."""
        status = os.stat(self._file)  # noqa: PTH116  (on every call, and a third of the time)
        if self._database is None or self._seen != (status.st_ino, status.st_mtime_ns):
            self.close()
            self._database, self._seen = (
                _connect(self._file, "ro", _READER_SECONDS),
                (status.st_ino, status.st_mtime_ns),
            )
        rows = self._database.execute("SELECT device FROM tokens WHERE digest = ?", [_digest(token)]).fetchall()
        return rows[0][0] if rows else None

    def close(self) -> None:
        if self._database:
            self._database.close()
            self._database = None


def _digest(token: str) -> bytes:
    # Tokens are 256 random bits, so a slow or salted hash would add nothing.
    return hashlib.sha256(token.encode(errors="replace")).digest()


def _connect(file: PathLike, mode: str, timeout: float) -> sqlite3.Connection:
    address = f"{Path(file).absolute().as_uri()}?mode={mode}"
    return sqlite3.connect(address, timeout, uri=True, check_same_thread=False)


@contextmanager
def _opened(file: PathLike, mode: str) -> Iterator[sqlite3.Connection]:
    try:
        with closing(_connect(file, mode, 30)) as database, database:
            database.execute("PRAGMA cache_spill = off")  # or a large change would lock servers out until it ends
            yield database
    except sqlite3.Error as error:
        raise EdgesiftError(
            f"cannot use {file} as a file of tokens ({error}); `edgesift tokens add` makes one"
        ) from error
