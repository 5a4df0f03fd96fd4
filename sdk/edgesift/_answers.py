"""Hands each answer to whoever should have it: a waiting call, `on_result`, or else `collect` later on."""

import asyncio
import inspect
import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from typing import Any

from google.protobuf.message import DecodeError

from edgesift._counts import Counts
from edgesift._result import Result, result_of
from edgesift_edge.outbox import Entry, Outbox
from edgesift_proto.errors import EdgesiftError, OutboxError
from edgesift_proto.v1 import inference_pb2 as pb

_log = logging.getLogger("edgesift")
_ANSWERS_PER_READ = 256

Waiter = Future[Entry]


class Answers:
    """Delivery is at least once: an answer that nobody took, or at which `on_result` raised, stays in the outbox."""

    def __init__(
        self, outbox: Outbox, counts: Counts, probability: Callable[[float], float], on_result: Any | None
    ) -> None:
        self._outbox, self._counts, self._probability = outbox, counts, probability
        self._on_result = _on_running_loop(on_result) if inspect.iscoroutinefunction(on_result) else on_result
        if not (on_result is None or callable(on_result)):
            raise EdgesiftError(f"on_result must be a function, not {type(on_result).__name__}")
        self._waiters: dict[str, Waiter] = {}
        self._collecting = threading.RLock()
        # Some stored answers have yet to be offered to `on_result`.
        self.has_backlog = on_result is not None and outbox.answered > 0

    @contextmanager
    def waiter(self, event_id: str) -> Iterator[Waiter]:
        """Gets the event's answer, until it is cancelled. If the block raises, the answer goes back to the outbox."""
        self._waiters[event_id] = waiter = Waiter()
        try:
            yield waiter
        except BaseException:
            if not waiter.cancel():
                with suppress(OutboxError):
                    self._outbox.add(waiter.result())
                self.has_backlog = self._on_result is not None
            raise
        finally:
            del self._waiters[event_id]

    def offer(self, answered: Entry, event_id: str) -> bool:
        """Says whether the application took the answer."""
        if waiter := self._waiters.get(event_id):
            with suppress(InvalidStateError):
                waiter.set_result(answered)
                return True
        return self._on_result is not None and self._call_back(self.result(answered))

    def offer_backlog(self) -> None:
        if self.has_backlog:
            self.hand_out(self._call_back)
            self.has_backlog = False

    def hand_out(self, take: Callable[[Result], bool]) -> None:
        """Offers each stored answer once, and removes those that were taken."""
        after = 0
        with self._collecting:
            while entries := self._outbox.answers(_ANSWERS_PER_READ, after):
                self._outbox.settle([(entry, None) for entry in entries if self._is_done_with(entry, take)])
                after = entries[-1].number

    def result(self, answered: Entry) -> Result:
        response = pb.ClassifyResponse.FromString(answered.message)
        score = answered.score
        probability = self._probability(score) if answered.probability is None else answered.probability
        return result_of(response.answers[0], response, score, probability, answered.start, answered.end)

    def _is_done_with(self, entry: Entry, take: Callable[[Result], bool]) -> bool:
        try:
            result = self.result(entry)
        except (DecodeError, IndexError):
            self._counts.add("damaged")
            return True
        return take(result)

    def _call_back(self, result: Result) -> bool:
        assert self._on_result is not None
        try:
            self._on_result(result)
        except BaseException:
            self._counts.add("callback_errors")
            _log.exception("on_result raised for the key %r; the answer is kept", result.key)
            return False
        return True


def _on_running_loop(on_result: Any) -> Callable[[Result], object]:
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        raise EdgesiftError("an async on_result needs the Cascade to be made inside its event loop") from None
    return lambda result: asyncio.run_coroutine_threadsafe(on_result(result), loop).result()
