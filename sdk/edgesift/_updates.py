"""The filter that a device runs, and how the one that the server offers takes its place."""

import logging
import os
import re
import shutil
import threading
import time
from pathlib import Path

from edgesift._transport import Transport
from edgesift_edge.filter import Filter
from edgesift_edge.outbox import Outbox
from edgesift_proto import limits
from edgesift_proto.bundle import DEVICE_FILES
from edgesift_proto.errors import BundleError, CloudError, EdgesiftError

_log = logging.getLogger("edgesift")

_NOTE = "filter"
_LARGEST_FILE = 256 * limits.MB
_PART_SECONDS = 120
_SECONDS_AFTER_OUTAGE = 5
_SECONDS_AFTER_BAD_FILTER = 3600


class Updates:
    """`current` is replaced in one step, by a filter that has passed its digests and its self-check.

    With no `folder` to keep downloads in, it is always the shipped one. A note in the outbox names the download that
    is in use, and the shipped filter that it replaced: an application that ships another starts with that.
    """

    def __init__(self, shipped: Filter, folder: Path | None, outbox: Outbox, transport: Transport) -> None:
        self.current = self._shipped = shipped
        self._folder, self._outbox, self._transport = folder, outbox, transport
        self.is_on, self._busy = folder is not None, threading.Lock()
        self._failed, self._retry_at = "", 0.0
        self.last_error: str | None = None
        replaced, _, chosen = (outbox.note(_NOTE) or b"").decode(errors="replace").partition(" ")
        if folder and replaced == shipped.manifest.id != chosen:
            try:
                self.current = self._opened(folder / chosen, chosen)
            except EdgesiftError as error:
                self._give_up(chosen, error, 0)

    def offer(self, filter_id: str) -> None:
        """Returns at once. A download runs on a thread of its own, so that no event waits for it."""
        is_new = re.fullmatch("[0-9a-f]{16}", filter_id) and filter_id != self.current.manifest.id
        is_resting = filter_id == self._failed and time.monotonic() < self._retry_at
        if self._folder and is_new and not is_resting and self._busy.acquire(blocking=False):
            threading.Thread(
                target=self._take, args=(self._folder, filter_id), name="edgesift-update", daemon=True
            ).start()

    def close(self) -> None:
        """After the transport is closed, which ends a download."""
        self._busy.acquire(timeout=5)

    def _take(self, folder: Path, filter_id: str) -> None:
        try:
            chosen = self._shipped
            if filter_id != chosen.manifest.id:
                self._download(filter_id, folder / filter_id)
                chosen = self._opened(folder / filter_id, filter_id)
            self._outbox.keep_note(_NOTE, f"{self._shipped.manifest.id} {filter_id}".encode())
            self.current, self.last_error = chosen, None
        except (EdgesiftError, OSError) as error:
            self._give_up(
                filter_id, error, _SECONDS_AFTER_OUTAGE if isinstance(error, CloudError) else _SECONDS_AFTER_BAD_FILTER
            )
        finally:
            for each in folder.glob("*"):
                if each.name != self.current.manifest.id:
                    shutil.rmtree(each, ignore_errors=True)
            self._busy.release()

    def _download(self, filter_id: str, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name in DEVICE_FILES:
            with (folder / name).open("wb") as file:
                while part := self._transport.fetch(filter_id, name, file.tell(), _PART_SECONDS):
                    file.write(part)
                    if file.tell() > _LARGEST_FILE:
                        raise BundleError(f"{name} is larger than {_LARGEST_FILE} bytes")
                file.flush()
                os.fsync(file.fileno())

    def _opened(self, folder: Path, filter_id: str) -> Filter:
        found, ours = Filter(folder, self._shipped.runtime), self._shipped.manifest
        if (found.manifest.id, found.manifest.name, found.manifest.input.kind) != (
            filter_id,
            ours.name,
            ours.input.kind,
        ):
            raise BundleError(f"it is not a filter for the {ours.input.kind} model {ours.name!r}")
        if not _needs(found) <= _needs(self._shipped):
            raise BundleError("it needs other columns or another shape than the application gives the shipped one")
        return found

    def _give_up(self, filter_id: str, error: Exception, seconds: float) -> None:
        self._failed, self._retry_at = filter_id, time.monotonic() + seconds
        self.last_error = f"the filter {filter_id} was not taken: {error}"
        _log.warning("%s", self.last_error)


def _needs(gate: Filter) -> set[object]:
    spec = gate.manifest.input
    return {getattr(spec, "shape", None), *(column.name for column in getattr(spec, "columns", ()))}
