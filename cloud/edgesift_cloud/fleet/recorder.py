"""Records each answered event, and devices' tallies, in a store."""

import asyncio
import threading
from concurrent.futures import Future
from typing import TYPE_CHECKING

from prometheus_client import Counter

from edgesift_cloud.extension import Extension
from edgesift_cloud.fleet.rows import rows_of
from edgesift_cloud.fleet.store import Rows, Store
from edgesift_cloud.logs import log_fault
from edgesift_proto import limits
from edgesift_proto.bundle import PathLike
from edgesift_proto.errors import EdgesiftError
from edgesift_proto.v1 import inference_pb2 as pb

if TYPE_CHECKING:
    from edgesift_cloud.server import Server

_BUFFER_BYTES = 128 * limits.MB
_ROW_BYTES = 1000
_WAIT_SECONDS = 2.0
_RETRY_SECONDS = 1.0
_SWEEP_SECONDS = 3600


class Recorder(Extension):
    """Samples are stored only with `keep_samples`. What is more than `keep_for` seconds old is deleted every hour.

    A reply waits for its rows, which are written together with whatever else is waiting. While the store is down or
    slow, replies do not wait and the rows are held in memory; what that cannot hold is counted and dropped.
    """

    def __init__(self, store: PathLike, *, keep_samples: bool = False, keep_for: float | None = None) -> None:
        if keep_for is not None and not keep_for > 0:
            raise EdgesiftError(f"the time to keep events for must be above 0, not {keep_for}")
        self._location, self._keep_samples, self._keep_for = store, keep_samples, keep_for

    def start(self, server: "Server") -> None:
        self._server, self._store = server, Store(self._location, create=True)
        self._dropped = Counter(
            "edgesift_unrecorded_events", "Events that the store missed.", registry=server.collectors
        )
        self._changed, self._stopping = threading.Condition(), threading.Event()
        self._rows: Rows = {}
        self._written: Future[None] = _uncancellable()
        self._held_bytes, self._is_keeping_up = 0, True
        self._threads = [threading.Thread(target=self._write_all, name="edgesift-store", daemon=True)]
        if self._keep_for:
            self._threads.append(threading.Thread(target=self._sweep, name="edgesift-sweep", daemon=True))
        for thread in self._threads:
            thread.start()

    async def answered(self, caller: str, request: pb.ClassifyRequest, response: pb.ClassifyResponse) -> None:
        manifest = self._server.manifest(response.model, response.version)
        rows = list(rows_of(caller or request.device, request, response, manifest, self._keep_samples))
        if not rows:
            return
        with self._changed:
            if self._held_bytes > _BUFFER_BYTES:
                self._dropped.inc(len(request.samples))
                return
            for table, row in rows:
                self._rows.setdefault(table, []).append(row)
                self._held_bytes += _size(row)
            written = self._written
            self._changed.notify()
        if self._is_keeping_up and not (await asyncio.wait([asyncio.wrap_future(written)], timeout=_WAIT_SECONDS))[0]:
            self._is_keeping_up = written.done()

    def stop(self) -> None:
        self._stopping.set()
        with self._changed:
            self._changed.notify()
        for thread in self._threads:
            thread.join()
        self._store.close()

    def _write_all(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._rows or self._stopping.is_set())
                rows, written = self._rows, self._written
                self._rows, self._written = {}, _uncancellable()
            if not rows:
                return
            while not self._write(rows) and not self._stopping.wait(_RETRY_SECONDS):
                pass
            written.set_result(None)
            with self._changed:
                self._held_bytes -= sum(_size(row) for each in rows.values() for row in each)

    def _write(self, rows: Rows) -> bool:
        try:
            self._store.write(rows)
        except EdgesiftError as error:
            log_fault("not recorded yet", error.__cause__ or error)
            self._is_keeping_up = False
        else:
            self._is_keeping_up = True
        return self._is_keeping_up

    def _sweep(self) -> None:
        while True:
            try:
                self._store.forget(older_than=self._keep_for)
            except EdgesiftError as error:
                log_fault("old events not deleted", error.__cause__ or error)
            if self._stopping.wait(_SWEEP_SECONDS):
                return


def _size(row: dict[str, object]) -> int:
    return _ROW_BYTES + sum(len(value) for value in row.values() if isinstance(value, str | bytes))


def _uncancellable() -> Future[None]:
    future: Future[None] = Future()
    future.set_running_or_notify_cancel()
    return future
