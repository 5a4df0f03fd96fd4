"""The two stages together: the filter here, the full model in the cloud."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Self

import platformdirs

from edgesift._result import Result, Stats, Status
from edgesift._sender import Sender
from edgesift._transport import Transport, check_key, new_event
from edgesift_edge.filter import Filter
from edgesift_edge.outbox import Outbox
from edgesift_proto.bundle import PathLike, digest_of
from edgesift_proto.errors import OutboxError, SampleError
from edgesift_proto.limits import MB


class Cascade:
    """Scores each sample, and forwards the candidates to `server` ("HOST:PORT"). Any number of threads may share it.

    Candidates wait in `outbox`, a folder that holds `outbox_bytes` at most, until they are answered; the default
    is in the user's state folder. Answers that no `classify` call is waiting for go to `on_result`, on a background
    thread, or else wait for `collect`. `runtime` is as for `Filter`; `token`, `ca` and `insecure` as for `Client`.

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
        runtime: str | None = None,
        token: str | None = None,
        ca: PathLike | None = None,
        insecure: bool = False,
    ) -> None:
        self.filter = Filter(bundle, runtime)
        name = self.filter.manifest.name
        transport = Transport(server, name, token, ca, insecure)
        if outbox is None:
            outbox = platformdirs.user_state_path("edgesift") / "outboxes" / digest_of([name, server])[:16]
        try:
            self._outbox = Outbox(Path(outbox), outbox_bytes)
        except OutboxError:
            transport.close()
            raise
        self._sender = Sender(self._outbox, transport, self.filter.probability, on_result)

    def classify(self, sample: object, key: str | None = None, *, timeout: float = 5) -> Result:
        """Waits up to `timeout` seconds for a candidate's answer, and after that returns it as `queued`."""
        return self._handle(sample, key, timeout)

    def submit(self, sample: object, key: str | None = None) -> Result:
        """Never waits for the network. The result is `filtered`, `queued` or `failed`; the sample may be reused."""
        return self._handle(sample, key, None)

    def flush(self, timeout: float = 30) -> bool:
        """Waits until every candidate is answered, and says whether that happened in time."""
        self._sender.check()
        return self._sender.flush(timeout)

    def collect(self) -> list[Result]:
        """Takes the answers that arrived with no `on_result` to receive them."""
        self._sender.check()
        results: list[Result] = []
        self._sender.collect(results.append)
        return results

    def stats(self) -> Stats:
        counts = self._sender.counts
        return Stats(
            filtered=counts["filtered"],
            forwarded=counts["forwarded"],
            answered=counts["answered"],
            failed={reason: counts[reason] for reason in ("outbox", "rejected") if counts[reason]},
            waiting=self._outbox.waiting,
            uncollected=self._outbox.answered,
            callback_errors=counts["callback_errors"],
            bytes_sent=counts["bytes_sent"],
            sender_alive=self._sender.alive,
            last_error=self._sender.last_error,
        )

    def close(self) -> None:
        """Does not wait for the network. Unanswered candidates stay in the outbox, for the next `Cascade`."""
        self._sender.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _handle(self, sample: object, key: str | None, timeout: float | None) -> Result:
        self._sender.check()
        check_key(key)
        spec = self.filter.manifest.input
        clean = spec.decode(sample)
        score = self.filter.score_decoded(clean)
        result = Result(key=key, status=Status.FILTERED, score=score, probability=self.filter.probability(score))
        if score < self.filter.threshold:
            self._sender.count("filtered")
            return result
        try:
            event = new_event(spec, clean, key)
            answer = self._sender.send(event, score, timeout)
        except (SampleError, OutboxError) as error:
            self._sender.count("outbox" if isinstance(error, OutboxError) else "rejected")
            return replace(result, status=Status.FAILED, error=str(error))
        return answer or replace(result, status=Status.QUEUED, event_id=event.event_id, error=self._sender.last_error)
