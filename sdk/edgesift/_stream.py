"""A stream whose events go to the cloud."""

import threading
from collections.abc import Callable
from typing import Any, Self

from edgesift._result import Result
from edgesift_edge.streams.base import Event, Stream


class CascadeStream:
    """Made by `Cascade.stream`. Each method returns a `queued` or `failed` result for each event that it completed."""

    def __init__(
        self,
        events: Stream,
        check: Callable[[], None],
        forward: Callable[[Event], Result],
        unflushed: set["CascadeStream"],
    ) -> None:
        """The stream is in `unflushed` while it may hold an event, which therefore outlives a dropped reference."""
        self._events, self._check, self._forward, self._unflushed = events, check, forward, unflushed
        self._lock = threading.Lock()

    @property
    def skipped(self) -> int:
        """The frames of a video that were not scored, because nothing had changed."""
        return self._events.skipped

    def feed(self, chunk: Any, /, *arguments: Any, **options: Any) -> list[Result]:
        """Takes the next chunk of audio, or the next frame and its `seconds`. Never waits for the network."""
        self._check()
        with self._lock:
            self._unflushed.add(self)
            return list(map(self._forward, self._events.feed(chunk, *arguments, **options)))

    def flush(self) -> list[Result]:
        """Completes the event that is under way with what has arrived so far."""
        with self._lock:
            self._unflushed.discard(self)
            return list(map(self._forward, self._events.flush()))

    def reset(self) -> list[Result]:
        """Ends the input here, and forgets it. What is fed next starts afresh, while the clock runs on."""
        with self._lock:
            self._unflushed.discard(self)
            return list(map(self._forward, self._events.reset()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.reset()
