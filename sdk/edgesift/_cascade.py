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
from edgesift._result import Result, Stats, Status
from edgesift._sender import Sender
from edgesift._stream import CascadeStream
from edgesift._transport import Transport, check_key, new_event
from edgesift_edge.filter import Filter
from edgesift_edge.outbox import Entry, Outbox
from edgesift_edge.streams.base import Event
from edgesift_proto.bundle import PathLike, digest_of
from edgesift_proto.errors import EdgesiftError, OutboxError, SampleError
from edgesift_proto.limits import MB
from edgesift_proto.v1 import inference_pb2 as pb


class Cascade:
    """Scores each sample, and forwards the candidates to `server` ("HOST:PORT"). Any number of threads may share it.

    Candidates wait in `outbox`, a folder that holds `outbox_bytes` at most, until they are answered; the default
    is in the user's state folder. What is over `forwards_per_minute` or `bytes_per_day` waits there too, highest
    score first. Answers that no `classify` call is waiting for go to `on_result`, on a background thread, or else
    wait for `collect`. `runtime` is as for `Filter`; `token`, `ca`, `cert` and `insecure` as for `Client`.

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
        forwards_per_minute: int | None = None,
        bytes_per_day: int | None = None,
        runtime: str | None = None,
        token: str | None = None,
        ca: PathLike | None = None,
        insecure: bool = False,
    ) -> None:
        self.filter = Filter(bundle, runtime)
        name = self.filter.manifest.name
        if outbox is None:
            outbox = platformdirs.user_state_path("edgesift") / "outboxes" / digest_of([name, server])[:16]
        self._counts, self._closed = Counts(), False
        self._streams: set[CascadeStream] = set()
        with ExitStack() as on_failure:
            self._transport = Transport(server, name, token, ca, insecure)
            on_failure.callback(self._transport.close)
            self._outbox = Outbox(Path(outbox), outbox_bytes)
            on_failure.callback(self._outbox.close)
            self._answers = Answers(self._outbox, self._counts, self.filter.probability, on_result)
            forward_cap = Cap("forwards_per_minute", forwards_per_minute, 60, self._outbox)
            self._byte_cap = Cap("bytes_per_day", bytes_per_day, 86_400, self._outbox)
            self._sender = Sender(self._outbox, self._call, self._answers, self._counts, forward_cap, self._byte_cap)
            on_failure.pop_all()

    def submit(self, sample: object, key: str | None = None) -> Result:
        """Never waits for the network. The result is `filtered`, `queued` or `failed`; the sample may be reused."""
        return self._sift(sample, key, uuid.uuid4().hex)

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
        self._check()
        check_key(key)

        def forward(event: Event) -> Result:
            result = self._scored(key, event.score, event.start, event.end)
            return self._forward(self.filter.manifest.input.decode(event.sample), result, uuid.uuid4().hex)

        return CascadeStream(self.filter.stream(**options), self._check, forward, self._streams)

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
            failed={reason: counts[reason] for reason in ("outbox", "rejected", "damaged") if counts[reason]},
            waiting=self._outbox.waiting,
            uncollected=self._outbox.answered,
            callback_errors=counts["callback_errors"],
            bytes_sent=counts["bytes_sent"],
            sender_alive=self._sender.alive,
            last_error=self._sender.last_error,
        )

    def close(self) -> None:
        """Does not wait for the network. Unanswered candidates stay in the outbox, for the next `Cascade`."""
        if self._closed or self._transport.forked:
            return
        for stream in list(self._streams):
            stream.reset()
        self._closed = True
        self._sender.stop(self._transport.close)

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

    def _call(self, samples: list[pb.Sample], timeout: float) -> pb.ClassifyResponse:
        return self._transport.classify(samples, timeout, distilled_from=self.filter.manifest.cloud_fingerprint)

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

    def _scored(self, key: str | None, score: float, start: float | None = None, end: float | None = None) -> Result:
        probability = self.filter.probability(score)
        return Result(key=key, status=Status.FILTERED, score=score, probability=probability, start=start, end=end)

    def _sift(self, sample: object, key: str | None, event_id: str) -> Result:
        self._check()
        check_key(key)
        clean = self.filter.manifest.input.decode(sample)
        score = self.filter.score_decoded(clean)
        if score >= self.filter.threshold:
            return self._forward(clean, self._scored(key, score), event_id)
        self._counts.add("filtered")
        return self._scored(key, score)

    def _forward(self, clean: Any, result: Result, event_id: str) -> Result:
        assert result.score is not None
        try:
            event = new_event(self.filter.manifest.input, clean, result.key)
            event.event_id = event_id
            if event.ByteSize() > self._byte_cap.limit:
                raise SampleError(f"the sample takes {event.ByteSize()} bytes, which is more than bytes_per_day")
            self._outbox.add(Entry(result.score, event.SerializeToString(), result.start, result.end))
        except (SampleError, OutboxError) as error:
            self._counts.add("outbox" if isinstance(error, OutboxError) else "rejected")
            return replace(result, status=Status.FAILED, error=str(error))
        self._counts.add("forwarded")
        self._sender.wake()
        return replace(result, status=Status.QUEUED, event_id=event_id, error=self._sender.last_error)
