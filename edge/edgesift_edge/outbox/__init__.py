"""Candidates on disk, from the moment they are accepted until the application has their answer."""

import json
import sqlite3
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from edgesift_edge.outbox.file import FILE, Connection, connect, is_damage, repair
from edgesift_proto.errors import OutboxError

T = TypeVar("T")


@dataclass(frozen=True)
class Entry:
    """`message` is a serialized `Sample` while it waits, and a `ClassifyResponse` with one answer afterwards."""

    score: float
    message: bytes
    probability: float | None = None
    start: float | None = None
    end: float | None = None
    answered: bool = False
    number: int = 0


class Outbox:
    """A private SQLite file that one process holds at a time. Any thread may call.

    `lost` counts the events that damage to the file has cost since it was opened.
    """

    def __init__(self, folder: Path, max_bytes: int, *, durable: bool = True) -> None:
        self._folder, self.max_bytes, self._durable = folder, max_bytes, durable
        self._lock = threading.RLock()
        self._db: Connection | None = None
        self._closed = False
        # What a full disk kept from being written: an answer to keep, or None for an entry to delete.
        self._unwritten: dict[int, Entry | None] = {}
        self.bytes = self.waiting = self.answered = self.lost = self._last_number = 0
        try:
            self._transact(self._count)
        except OutboxError:
            self.close()
            raise

    def add(self, entry: Entry) -> None:
        """On disk when this returns. A full outbox refuses the new entry and keeps the old ones."""
        with self._lock:
            self._catch_up()
            if self.bytes + len(entry.message) > self.max_bytes:
                raise OutboxError(f"the outbox is full ({self.max_bytes} bytes)")
            self._last_number += 1
            row = (
                self._last_number,
                entry.score,
                entry.answered,
                entry.message,
                entry.probability,
                entry.start,
                entry.end,
            )
            self._transact(lambda db: db.execute("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?)", row))
            self._tally(entry, 1)

    def unsent(self, count: int, max_bytes: int, *, best_first: bool = False, longest: int = 1 << 62) -> list[Entry]:
        """The oldest that wait, or those with the highest scores: one if there is any, and then as many as fit."""
        order = "score DESC, number" if best_first else "number"
        return self._select(f"answered = 0 AND length(message) <= {longest:d}", order, count, max_bytes)

    def answers(self, count: int, after: int = 0) -> list[Entry]:
        """The oldest answers whose number is above `after`."""
        with self._lock:
            stored = self._select(f"answered = 1 AND number > {after:d}", "number", count, self.max_bytes)
            held = [entry for entry in self._unwritten.values() if entry and entry.number > after]
            return sorted(stored + held, key=lambda entry: entry.number)[:count]

    def settle(self, changes: Iterable[tuple[Entry, bytes | None]]) -> None:
        """Replaces each entry's message with its answer or, given None, removes it. A full disk cannot stop this."""
        with self._lock:
            for entry, answer in changes:
                kept = None if answer is None else replace(entry, message=answer, answered=True)
                self._unwritten[entry.number] = kept
                self._tally(entry, -1)
                if kept:
                    self._tally(kept, 1)
            self._catch_up()

    def note(self, name: str) -> bytes | None:
        """What the sender left here under that name."""
        row = self._transact(lambda db: db.execute("SELECT value FROM notes WHERE name = ?", (name,)).fetchone())
        return None if row is None else bytes(row[0])

    def keep_note(self, name: str, value: bytes) -> None:
        """Notes are not worth an error, so one that cannot be written is dropped."""
        with suppress(OutboxError):
            self._transact(lambda db: db.execute("REPLACE INTO notes VALUES (?, ?)", (name, value)))

    def close(self) -> None:
        with self._lock:
            self._catch_up()
            self._closed = True
            if self._db:
                self._db.close()

    def _tally(self, entry: Entry, sign: int) -> None:
        self.bytes += sign * len(entry.message)
        self.answered += sign * entry.answered
        self.waiting += sign * (not entry.answered)

    def _count(self, db: Connection) -> None:
        totals = "total(length(message)), total(NOT answered), total(answered), ifnull(max(number), 0)"
        row = db.execute(f"SELECT {totals} FROM events WHERE {_IS_WRITTEN}", self._unwritten_numbers()).fetchone()
        self.bytes, self.waiting, self.answered, highest = map(int, row)
        self._last_number = max(self._last_number, highest)
        for held in filter(None, self._unwritten.values()):
            self._tally(held, 1)

    def _unwritten_numbers(self) -> tuple[str]:
        return (json.dumps(list(self._unwritten)),)

    def _select(self, where: str, order: str, count: int, max_bytes: int) -> list[Entry]:
        query = f"""
            SELECT score, CAST(message AS BLOB), probability, start, end, answered, number FROM events
            WHERE {where} AND {_IS_WRITTEN} ORDER BY {order} LIMIT {count:d}
        """

        def read(db: Connection) -> list[Entry]:
            entries: list[Entry] = []
            room = max_bytes
            for row in db.execute(query, self._unwritten_numbers()):
                room -= len(row[1])
                if entries and room < 0:
                    break
                entries.append(Entry(*row))
            return entries

        return self._transact(read)

    def _catch_up(self) -> None:
        def write(db: Connection) -> None:
            for number, entry in self._unwritten.items():
                if entry:
                    db.execute("UPDATE events SET answered = 1, message = ? WHERE number = ?", (entry.message, number))
                else:
                    db.execute("DELETE FROM events WHERE number = ?", (number,))

        if self._unwritten:
            with suppress(OutboxError):
                self._transact(write)
                self._unwritten.clear()

    def _transact(self, work: Callable[[Connection], T]) -> T:
        with self._lock:
            try:
                try:
                    return self._commit(work)
                except sqlite3.Error as error:
                    if not is_damage(error):
                        raise
                if self._db:
                    self._db.close()
                self._db = None
                self.lost += repair(self._folder / FILE)
                self._commit(self._count)
                return self._commit(work)
            except (OSError, sqlite3.Error) as error:
                if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                    advice = "close that, or pass another `outbox`"
                    raise OutboxError(f"the outbox in {self._folder} is in use by another Cascade; {advice}") from error
                raise OutboxError(f"cannot use the outbox in {self._folder}: {error}") from error

    def _commit(self, work: Callable[[Connection], T]) -> T:
        if self._closed:
            raise OutboxError("the outbox is closed")
        if self._db is None:
            self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._db = connect(self._folder / FILE)
            if not self._durable:  # commits do not wait for the disk; the file still cannot be torn
                self._db.execute("PRAGMA synchronous = NORMAL")
        with self._db:
            return work(self._db)


_IS_WRITTEN = "number NOT IN (SELECT value FROM json_each(?))"
