"""The two stages together: the filter here, the full model in the cloud."""

import asyncio
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import platformdirs

from edgesift._answers import Answers, Waiter
from edgesift._caps import Cap
from edgesift._counts import Counts
from edgesift._forwarder import Forwarder
from edgesift._result import Result, Stats, Status
from edgesift._sender import Sender
from edgesift._stream import CascadeStream
from edgesift._transport import Transport, check_key
from edgesift._updates import Updates
from edgesift._uplink import Uplink
from edgesift_edge.filter import Filter
from edgesift_edge.outbox import Outbox
from edgesift_proto.bundle import PathLike, digest_of
from edgesift_proto.errors import EdgesiftError
from edgesift_proto.limits import LEAST_AUDIT_RATE, MB
from edgesift_proto.manifests import NAME_CHARACTERS


class Cascade:
    """Scores each sample, and forwards the candidates to `server` ("HOST:PORT"). Any number of threads may share it.

    Candidates wait in `outbox`, a folder that holds `outbox_bytes` at most, until they are answered; the default
    is in the user's state folder. What is over `forwards_per_minute` or `bytes_per_day` waits there too, highest
    score first. Answers that no `classify` call is waiting for go to `on_result`, on a background thread, or else
    wait for `collect`. `runtime` is as for `Filter`; `token`, `ca`, `cert` and `insecure` as for `Client`.

    With `durable=False`, `submit` does not wait for the disk: a crash loses nothing, but a power cut may lose the
    latest candidates.

    `audit_rate` is the share of rejected samples that is sent all the same, so that recall can be measured. With
    `updates`, the filter that the server's registry has for this `device` takes the place of the bundle's.

    A sample that cannot be read raises `SampleError`. Network trouble never raises.
    """

    def __init__(
        self,
        bundle: PathLike,
        server: str,
        *,
        outbox: PathLike | None = None,
        on_result: Callable[[Result], object] | None = None,
        outbox_bytes: int = 256 * MB,
        durable: bool = True,
        forwards_per_minute: int | None = None,
        bytes_per_day: int | None = None,
        runtime: str | None = None,
        token: str | None = None,
        ca: PathLike | None = None,
        cert: tuple[PathLike, PathLike] | None = None,
        insecure: bool = False,
        audit_rate: float = 0,
        updates: bool = False,
        device: str | None = None,
        report_seconds: float = 900,
    ) -> None:
        if not (isinstance(audit_rate, int | float) and (audit_rate == 0 or LEAST_AUDIT_RATE <= audit_rate <= 1)):
            raise EdgesiftError(f"audit_rate must be 0, or from {LEAST_AUDIT_RATE:g} to 1, not {audit_rate!r}")
        if not (isinstance(report_seconds, int | float) and report_seconds > 0):
            raise EdgesiftError(f"report_seconds must be above 0, not {report_seconds!r}")
        if device is not None and not (
            isinstance(device, str) and device.isprintable() and len(device) <= NAME_CHARACTERS
        ):
            raise EdgesiftError(f"a device's name is printable text of {NAME_CHARACTERS} characters at most")
        shipped = Filter(bundle, runtime)
        name = shipped.manifest.name
        if outbox is None:
            outbox = platformdirs.user_state_path("edgesift") / "outboxes" / digest_of([name, server])[:16]
        self._counts, self._closed = Counts(), False
        self._streams: set[CascadeStream] = set()
        with ExitStack() as on_failure:
            self._transport = Transport(server, name, token, ca, insecure, cert)
            on_failure.callback(self._transport.close)
            self._outbox = box = Outbox(Path(outbox), outbox_bytes, durable=durable)
            on_failure.callback(box.close)
            self._answers = Answers(box, self._counts, shipped.probability, on_result)
            self._updates = Updates(shipped, Path(outbox, "filters") if updates else None, box, self._transport)
            forward_cap = Cap("forwards_per_minute", forwards_per_minute, 60, box)
            byte_cap = Cap("bytes_per_day", bytes_per_day, 86_400, box)
            uplink = Uplink(self._transport, box, self._updates, device, report_seconds)
            self._sender = Sender(box, uplink, self._answers, self._counts, forward_cap, byte_cap)
            self._forwarder = Forwarder(box, self._sender, uplink.tallies, self._counts, audit_rate, byte_cap.limit)
            on_failure.pop_all()

    @property
    def filter(self) -> Filter:
        """The one in use now, which an update may replace."""
        return self._updates.current

    def submit(self, sample: object, key: str | None = None) -> Result:
        """Never waits for the network. The result is `filtered`, `queued` or `failed`; the sample may be reused."""
        return self._sift(sample, key)

    def classify(self, sample: object, key: str | None = None, *, timeout: float = 5) -> Result:
        """Waits up to `timeout` seconds for a candidate's answer, and after that returns it as `queued`."""
        with self._awaited() as (event_id, waiter):
            result = self._sift(sample, key, event_id)
            if result.status is Status.QUEUED:
                wait([waiter], timeout)
            return self._outcome(result, waiter)

    async def classify_async(self, sample: object, key: str | None = None, *, timeout: float = 5) -> Result:
        """`classify` for `await`. If it is cancelled, the answer goes where those of `submit` go."""
        with self._awaited() as (event_id, waiter):
            result = await asyncio.to_thread(self._sift, sample, key, event_id)
            if result.status is Status.QUEUED:
                await asyncio.wait([asyncio.wrap_future(waiter)], timeout=timeout)
            return self._outcome(result, waiter)

    def stream(self, *, key: str | None = None, **options: Any) -> CascadeStream:
        """Cuts live audio (give its `sample_rate`) or video into events, and submits each under `key`."""
        check_key(key)
        return CascadeStream(self._usable_filter, self._forwarder, self._streams, key, options)

    def flush(self, timeout: float = 30) -> bool:
        """Completes the streams' events, waits until every candidate is answered, and says whether that was in time."""
        self._check()
        for stream in list(self._streams):
            stream.flush()
        return self._sender.flush(timeout)

    async def flush_async(self, timeout: float = 30) -> bool:
        return await asyncio.to_thread(self.flush, timeout)

    def collect(self) -> list[Result]:
        """Takes the answers that arrived with no `on_result` to receive them, or at which that raised."""
        self._check()
        results: list[Result] = []

        def take(result: Result) -> bool:
            results.append(result)
            return True

        self._answers.hand_out(take)
        return results

    def stats(self) -> Stats:
        counts = self._counts.now()
        counts["damaged"] += self._outbox.lost
        return Stats(
            filtered=counts["filtered"],
            forwarded=counts["forwarded"],
            answered=counts["answered"],
            audited=counts["audited"],
            failed={reason: counts[reason] for reason in ("outbox", "rejected", "damaged") if counts[reason]},
            waiting=self._outbox.waiting,
            uncollected=self._outbox.answered,
            callback_errors=counts["callback_errors"],
            bytes_sent=counts["bytes_sent"],
            sender_alive=self._sender.alive,
            last_error=self._sender.last_error or self._updates.last_error,
        )

    def close(self) -> None:
        """Does not wait for the network. Unanswered candidates stay in the outbox, for the next `Cascade`."""
        if self._closed or self._transport.forked:
            return
        for stream in list(self._streams):
            stream.reset()
        self._closed = True
        self._sender.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check(self) -> None:
        self._transport.check_process()
        if self._closed:
            raise EdgesiftError("the Cascade is closed")
        if not self._sender.alive:
            raise EdgesiftError(f"the sender has stopped ({self._sender.last_error}); what is in the outbox is kept")

    def _usable_filter(self) -> Filter:
        self._check()
        return self._updates.current

    @contextmanager
    def _awaited(self) -> Iterator[tuple[str, Waiter]]:
        event_id = uuid.uuid4().hex
        try:
            with self._answers.waiter(event_id) as waiter:
                yield event_id, waiter
        finally:
            if self._answers.has_backlog:
                self._sender.wake()

    def _outcome(self, result: Result, waiter: Waiter) -> Result:
        if not waiter.cancel():
            return self._answers.result(waiter.result())
        return replace(result, error=self._sender.last_error) if result.status is Status.QUEUED else result

    def _sift(self, sample: object, key: str | None, event_id: str | None = None) -> Result:
        gate = self._usable_filter()
        check_key(key)
        clean = gate.manifest.input.decode(sample)
        score = gate.score_decoded(clean)
        probability = gate.probability(score)
        if score < gate.threshold:
            self._forwarder.reject(gate, score, lambda: clean)
            return Result(key=key, status=Status.FILTERED, score=score, probability=probability)
        queued = Result(
            key=key,
            status=Status.QUEUED,
            score=score,
            probability=probability,
            event_id=event_id or uuid.uuid4().hex,
            error=self._sender.last_error,
        )
        return self._forwarder.forward(gate, clean, queued)
