"""The event store: an SQLite file, or PostgreSQL for several replicas."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from edgesift_cloud.fleet import tables
from edgesift_proto.bundle import PathLike
from edgesift_proto.errors import EdgesiftError, StoreError

Rows = dict[sa.Table, list[dict[str, Any]]]

_SQLITE_SETTINGS = "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON; PRAGMA cache_size = -32768;"
_WAIT_SECONDS = 30
_ROWS_PER_DELETE = 5000


class Store:
    """`location` is a file's path or a `postgresql://` URL. Only a server passes `create`."""

    def __init__(self, location: PathLike, *, create: bool = False) -> None:
        self._is_file = "://" not in str(location)
        self._engine = _sqlite(Path(location), create) if self._is_file else _postgres(str(location))
        self._name = str(location) if self._is_file else self._engine.url.set(query={}).render_as_string()
        try:
            with self.transaction() as db:
                if create:
                    self._create(db)
                if not sa.inspect(db).has_table(tables.formats.name):
                    raise StoreError(f"{self._name} is not an event store; `edgesift serve --store` makes one")
                if (db.scalar(sa.select(sa.func.max(tables.formats.c.format))) or 0) > tables.FORMAT:
                    raise StoreError(f"the store {self._name} is from a newer release; upgrade edgesift")
        except StoreError:
            self.close()
            raise

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        try:
            with self._engine.begin() as db:
                yield db
        except sa.exc.SQLAlchemyError as error:
            raise StoreError(f"cannot use the store {self._name}: {getattr(error, 'orig', error)}") from error

    def write(self, rows: Rows) -> None:
        """What is there already stays, except that a device's state and a tally give way to later ones."""
        with self.transaction() as db:
            for table in tables.metadata.sorted_tables:
                # In one order everywhere, so that replicas cannot lock each other out; and each key once.
                keys = [column.name for column in table.primary_key]
                latest = {tuple(row[key] for key in keys): row for row in rows.get(table, ())}
                if latest:
                    db.execute(self._insert(table), [latest[key] for key in sorted(latest)])

    def forget(self, *, older_than: float | None = None, device: str | None = None) -> int:
        """Deletes what is more seconds old than that, or from that device, or both. Says how many events went."""
        if older_than is None and device is None:
            raise EdgesiftError("say what to delete: an age, a device, or both")
        before, deleted = time.time() - (older_than or 0), 0

        def chosen(table: sa.Table) -> list[Any]:
            conditions = ((older_than, table.c.received < before), (device, table.c.device == device))
            return [condition for given, condition in conditions if given is not None]

        while True:  # in parts, between which the server can write
            with self.transaction() as db:
                ids = db.scalars(
                    sa.select(tables.events.c.id).where(*chosen(tables.events)).limit(_ROWS_PER_DELETE)
                ).all()
                for table in (tables.samples, tables.events):
                    db.execute(table.delete().where(table.c.id.in_(ids)))
                if not ids:
                    for table in (tables.tallies, tables.devices):
                        db.execute(table.delete().where(*chosen(table)))
                    break
            deleted += len(ids)
        if self._is_file and deleted:  # the log still holds what was deleted
            with self.transaction() as db:
                db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
        return deleted

    def close(self) -> None:
        self._engine.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _create(self, db: sa.Connection) -> None:
        """Under a lock, because workers and replicas start together."""
        if self._is_file:
            db.exec_driver_sql("PRAGMA journal_mode = WAL")
        db.exec_driver_sql("BEGIN IMMEDIATE" if self._is_file else "SELECT pg_advisory_xact_lock(hashtext('edgesift'))")
        if not sa.inspect(db).has_table(tables.formats.name):
            tables.metadata.create_all(db)
            db.execute(tables.formats.insert().values(format=tables.FORMAT))

    def _insert(self, table: sa.Table) -> Any:
        insert = sqlite.insert(table) if self._is_file else postgresql.insert(table)
        if table not in (tables.devices, tables.tallies):
            return insert.on_conflict_do_nothing()
        new, old = insert.excluded, table.c
        is_later = (
            new.received >= old.received
            if table is tables.devices
            else new.forwarded + new.rejected > old.forwarded + old.rejected
        )
        changes = {column.name: new[column.name] for column in table.c if not column.primary_key}
        return insert.on_conflict_do_update(index_elements=table.primary_key, set_=changes, where=is_later)


def _sqlite(path: Path, create: bool) -> sa.Engine:
    if not path.exists():
        if not create:
            raise StoreError(f"there is no store at {path}; `edgesift serve --store` makes one")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            os.close(os.open(path, os.O_CREAT, 0o600))
        except OSError as error:
            raise StoreError(f"cannot create the store {path}: {error.strerror}") from error
    engine = sa.create_engine(sa.URL.create("sqlite", database=str(path)), connect_args={"timeout": _WAIT_SECONDS})
    sa.event.listen(engine, "connect", lambda connection, _: connection.executescript(_SQLITE_SETTINGS))
    return engine


def _postgres(url: str) -> sa.Engine:
    scheme, _, rest = url.partition("://")
    if scheme not in ("postgres", "postgresql"):
        raise StoreError(f"a store is a file's path or a postgresql:// URL, not a {scheme}:// one")
    try:
        return sa.create_engine(
            f"postgresql+psycopg://{rest}", pool_pre_ping=True, connect_args={"connect_timeout": 10}
        )
    except ImportError as error:
        raise StoreError("PostgreSQL needs psycopg; install the extra: edgesift[postgres]") from error
    except (ValueError, sa.exc.ArgumentError):
        raise StoreError("the store's URL must look like postgresql://USER:PASSWORD@HOST:PORT/DATABASE") from None
