"""A stream whose events go to the cloud."""

import threading
import uuid
from collections.abc import Callable
from typing import Any, Self

from edgesift._forwarder import Forwarder
from edgesift._result import Result, Status
from edgesift_edge.filter import Filter
from edgesift_edge.streams.base import Event


class CascadeStream:
    """Made by `Cascade.stream`. Each method returns a `queued` or `failed` result for each event that it completed."""

    def __init__(
        self,
        latest_filter: Callable[[], Filter],
        forwarder: Forwarder,
        unflushed: set["CascadeStream"],
        key: str | None,
        options: dict[str, Any],
    ) -> None:
        """The stream is in `unflushed` while it may hold an event, which therefore outlives a dropped reference."""
        self._latest_filter, self._forwarder, self._unflushed, self._key = latest_filter, forwarder, unflushed, key
        self._gate = latest_filter()
        self._events = self._gate.stream(**options)
        self._events.on_rejected = self._reject
        self._lock = threading.Lock()

    @property
    def skipped(self) -> int:
        """The frames of a video that were not scored, because nothing had changed."""
        return self._events.skipped

    def feed(self, chunk: Any, /, *arguments: Any, **options: Any) -> list[Result]:
        """Takes the next chunk of audio, or the next frame and its `seconds`. Never waits for the network."""
        latest = self._latest_filter()
        with self._lock:
            if latest is not self._gate and self._events.adopt(latest):
                self._gate = latest
            self._unflushed.add(self)
            return list(map(self._forward, self._events.feed(chunk, *arguments, **options)))

    def flush(self) -> list[Result]:
        """Completes the event that is under way with what has arrived so far."""
        return self._settle(self._events.flush)

    def reset(self) -> list[Result]:
        """Ends the input here, and forgets it. What is fed next starts afresh, while the clock runs on."""
        return self._settle(self._events.reset)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.reset()

    def _settle(self, complete: Callable[[], list[Event]]) -> list[Result]:
        with self._lock:
            self._unflushed.discard(self)
            return list(map(self._forward, complete()))

    def _forward(self, event: Event) -> Result:
        queued = Result(
            key=self._key,
            status=Status.QUEUED,
            score=event.score,
            probability=self._gate.probability(event.score),
            event_id=uuid.uuid4().hex,
            start=event.start,
            end=event.end,
        )
        return self._forwarder.forward(self._gate, self._gate.manifest.input.decode(event.sample), queued)

    def _reject(self, score: float, sample: Callable[[], Any]) -> None:
        self._forwarder.reject(self._gate, score, lambda: self._gate.manifest.input.decode(sample()))
