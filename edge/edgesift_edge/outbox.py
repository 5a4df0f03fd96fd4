"""Candidates on disk, from the moment they are accepted until the application has their answer."""

import ctypes
import os
import sqlite3
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from edgesift_proto.errors import OutboxError

FORMAT = 1
_FILE = "outbox.sqlite"
_SCHEMA = f"""
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA secure_delete = FAST;
    BEGIN EXCLUSIVE;
    CREATE TABLE IF NOT EXISTS events (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        score REAL NOT NULL,
        answered INTEGER NOT NULL DEFAULT 0,
        message BLOB NOT NULL
    );
    CREATE INDEX IF NOT EXISTS by_state ON events (answered, number);
    PRAGMA user_version = {FORMAT};
    COMMIT;
"""


@dataclass(frozen=True)
class Entry:
    """`message` is a serialized `Sample` while it waits, and a `ClassifyResponse` with one answer afterwards."""

    number: int
    score: float
    message: bytes


class Outbox:
    """A private SQLite file that one process holds at a time. Any thread may call."""

    def __init__(self, folder: Path, max_bytes: int) -> None:
        self._folder, self._max_bytes = folder, max_bytes
        self._lock = threading.Lock()
        try:
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            if not (folder / _FILE).exists():  # closing a second handle would drop this process's lock on it
                os.close(os.open(folder / _FILE, os.O_CREAT, 0o600))
            self._db = sqlite3.connect(folder / _FILE, timeout=0, check_same_thread=False)
        except (OSError, sqlite3.Error) as error:
            raise OutboxError(f"cannot open the outbox in {folder}: {error}") from error
        try:
            with self._transaction() as db:
                if db.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
                    raise OutboxError(f"the outbox in {folder} is from a newer release; upgrade edgesift")
                db.executescript(_SCHEMA)
                totals = "SELECT total(length(message)), total(NOT answered), total(answered) FROM events"
                self._bytes, self.waiting, self.answered = map(int, db.execute(totals).fetchone())
        except OutboxError:
            self._db.close()
            raise
        _OPEN.add(self)

    def add(self, score: float, message: bytes) -> None:
        """On disk when this returns. A full outbox refuses the new candidate and keeps the old ones."""
        with self._transaction() as db:
            if self._bytes + len(message) > self._max_bytes:
                raise OutboxError(f"the outbox is full ({self._max_bytes} bytes)")
            db.execute("INSERT INTO events (score, message) VALUES (?, ?)", (score, message))
            db.commit()
            self._bytes += len(message)
            self.waiting += 1

    def oldest(self, *, answered: bool, count: int, max_bytes: int) -> list[Entry]:
        """At least one entry, if there is any, and then as many as fit."""
        entries: list[Entry] = []
        query = "SELECT number, score, message FROM events WHERE answered = ? ORDER BY number LIMIT ?"
        with self._transaction() as db:
            for row in db.execute(query, (answered, count)):
                max_bytes -= len(row[2])
                if entries and max_bytes < 0:
                    break
                entries.append(Entry(*row))
        return entries

    def settle(self, sent: Iterable[tuple[Entry, bytes | None]]) -> None:
        """Replaces each waiting entry with its answer, or removes it where the application has that already."""
        with self._transaction() as db:
            changes = list(sent)
            for entry, answer in changes:
                if answer is None:
                    db.execute("DELETE FROM events WHERE number = ?", (entry.number,))
                else:
                    db.execute("UPDATE events SET answered = 1, message = ? WHERE number = ?", (answer, entry.number))
            db.commit()
            self._bytes += sum(len(answer or b"") - len(entry.message) for entry, answer in changes)
            self.answered += sum(answer is not None for _, answer in changes)
            self.waiting -= len(changes)

    def remove(self, answers: list[Entry]) -> None:
        with self._transaction() as db:
            db.executemany("DELETE FROM events WHERE number = ?", [(entry.number,) for entry in answers])
            db.commit()
            self._bytes -= sum(len(entry.message) for entry in answers)
            self.answered -= len(answers)

    def close(self) -> None:
        with self._lock:
            self._db.close()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, self._db:
                yield self._db
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise OutboxError(
                    f"the outbox in {self._folder} is in use by another Cascade; close that, or pass another `outbox`"
                ) from error
            raise OutboxError(f"cannot use the outbox in {self._folder}: {error}") from error


_OPEN: weakref.WeakSet[Outbox] = weakref.WeakSet()


def _never_close_inherited() -> None:
    """A forked child that closed its copy of a connection would delete the log that the parent still writes to."""
    for outbox in _OPEN:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(outbox._db))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_never_close_inherited)
