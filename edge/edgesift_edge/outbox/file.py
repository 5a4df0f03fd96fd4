"""The outbox's SQLite file: its formats, its lock, and its repair."""

import ctypes
import os
import sqlite3
import weakref
from contextlib import closing, suppress
from pathlib import Path

from edgesift_proto.errors import OutboxError

FILE = "outbox.sqlite"
_SETTINGS = """
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA secure_delete = FAST;
    BEGIN EXCLUSIVE;
    COMMIT;
"""
# Each takes a file from the format of its index to the next.
_MIGRATIONS = (
    """
    CREATE TABLE events (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        score REAL NOT NULL,
        answered INTEGER NOT NULL DEFAULT 0,
        message BLOB NOT NULL
    );
    CREATE INDEX by_state ON events (answered, number);
    """,
    """
    ALTER TABLE events ADD COLUMN probability REAL;
    ALTER TABLE events ADD COLUMN start REAL;
    ALTER TABLE events ADD COLUMN end REAL;
    CREATE INDEX by_score ON events (answered, score DESC, number);
    CREATE TABLE notes (name TEXT PRIMARY KEY, value BLOB NOT NULL);
    """,
)


class Connection(sqlite3.Connection):
    """Unlike its base, it can be referred to weakly."""


def connect(path: Path) -> Connection:
    """Opens the private file in the latest format, and holds it against everybody else."""
    if not path.exists():  # closing a second handle would drop this process's lock on it
        os.close(os.open(path, os.O_CREAT, 0o600))
    db = sqlite3.connect(path, timeout=0, check_same_thread=False, factory=Connection)
    try:
        db.executescript(_SETTINGS)
        (found,) = db.execute("PRAGMA user_version").fetchone()
        if found > len(_MIGRATIONS):
            raise OutboxError(f"the outbox in {path.parent} is from a newer release; upgrade edgesift")
        for number, changes in enumerate(_MIGRATIONS[found:], found + 1):
            db.executescript(f"BEGIN; {changes} PRAGMA user_version = {number}; COMMIT;")
    except BaseException:
        db.close()
        raise
    _OPEN.add(db)
    return db


def is_damage(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def repair(path: Path) -> int:
    """Puts what can still be read into a new file in the old one's place, and says how many events were lost."""
    draft = path.with_suffix(".draft")
    for stale in path.parent.glob(f"{draft.name}*"):
        stale.unlink()
    with closing(sqlite3.connect(path, timeout=0)) as old, closing(connect(draft)) as new, new:
        with suppress(sqlite3.DatabaseError):  # the second lets a file be read that was cut short
            old.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA writable_schema = ON;")
        numbers, listed_all = _numbers(old)
        lost = sum(not _copy(old, new, "events", "WHERE number = ?", number) for number in sorted(numbers))
        _copy(old, new, "notes", "")
    for log in path.parent.glob(f"{path.name}-*"):
        log.unlink()
    draft.replace(path)
    return lost if listed_all else max(lost, 1)


def _numbers(db: sqlite3.Connection) -> tuple[set[int], bool]:
    """Damage ends a scan, so the table and an index are each read from both ends."""
    numbers: set[int] = set()
    listed_all = False
    for source, order in (("NOT INDEXED", "number {0}"), ("INDEXED BY by_state", "answered {0}, number {0}")):
        for direction in ("ASC", "DESC"):
            with suppress(sqlite3.DatabaseError):
                for (number,) in db.execute(f"SELECT number FROM events {source} ORDER BY {order.format(direction)}"):
                    numbers.add(number)
                listed_all = True
    return numbers, listed_all


def _copy(old: sqlite3.Connection, new: sqlite3.Connection, table: str, where: str, *values: int) -> bool:
    try:
        found = old.execute(f"SELECT * FROM {table} {where}", values)
        rows = found.fetchall()
    except sqlite3.DatabaseError:
        return False
    names = [column[0] for column in found.description]
    insert = f"INSERT OR IGNORE INTO {table} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))})"
    return new.executemany(insert, rows).rowcount > 0


_OPEN: weakref.WeakSet[Connection] = weakref.WeakSet()


def _never_close_inherited() -> None:
    """A forked child that closed its copy of a connection would delete the log that the parent still writes to."""
    for db in _OPEN:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(db))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_never_close_inherited)
