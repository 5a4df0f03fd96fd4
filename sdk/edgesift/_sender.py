"""The thread that empties the outbox, and hands each answer to whoever should have it."""

import logging
import random
import threading
from collections import Counter
from collections.abc import Callable

from edgesift._result import Result, Status, result_of
from edgesift._transport import RefusedError, Transport
from edgesift_edge.outbox import Entry, Outbox
from edgesift_proto import limits
from edgesift_proto.errors import CloudError, EdgesiftError, OutboxError
from edgesift_proto.v1 import inference_pb2 as pb

_log = logging.getLogger("edgesift")

_BATCH_SAMPLES = 64
_BATCH_BYTES = limits.MB
_CALL_SECONDS = 30
# A large message on a slow link gets the time that it needs at this speed, on top.
_SLOWEST_BYTES_PER_SECOND = 8 * limits.KB
_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 2.0
_CLOSE_SECONDS = 5


class Sender:
    """Delivery is at least once: an event leaves the outbox only after the application has its answer."""

    def __init__(
        self,
        outbox: Outbox,
        transport: Transport,
        probability: Callable[[float], float],
        on_result: Callable[[Result], object] | None,
    ) -> None:
        self._outbox, self._transport, self._probability, self._on_result = outbox, transport, probability, on_result
        self._changed = threading.Condition()
        self._collecting = threading.Lock()
        self._closing = threading.Event()
        # The events that a `classify` call is waiting for, with their answers once they are in.
        self._awaited: dict[str, Result | None] = {}
        self._batch_samples = _BATCH_SAMPLES
        self.counts: Counter[str] = Counter()
        self.last_error: str | None = None
        self.alive = True
        self._thread = threading.Thread(target=self._run, name="edgesift-sender", daemon=True)
        self._thread.start()

    def check(self) -> None:
        self._transport.check_process()
        if self._closing.is_set():
            raise EdgesiftError("the Cascade is closed")
        if not self.alive:
            raise EdgesiftError(f"the sender has stopped ({self.last_error}); what waits in the outbox is kept")

    def count(self, name: str, amount: int = 1) -> None:
        with self._changed:
            self.counts[name] += amount

    def send(self, sample: pb.Sample, score: float, timeout: float | None) -> Result | None:
        """Puts the sample in the outbox and, given a timeout, waits that long for its answer."""
        if timeout is not None:
            self._awaited[sample.event_id] = None
        try:
            self._outbox.add(score, sample.SerializeToString())
            with self._changed:
                self.counts["forwarded"] += 1
                self._changed.notify_all()
                if timeout is not None:
                    self._changed.wait_for(lambda: self._awaited[sample.event_id] or not self.alive, timeout)
        finally:
            with self._changed:
                result = self._awaited.pop(sample.event_id, None)
        return result

    def flush(self, timeout: float) -> bool:
        def done() -> bool:
            return not self._outbox.waiting and not (self._on_result and self._outbox.answered)

        with self._changed:
            self._changed.wait_for(lambda: done() or not self.alive, timeout)
            return done()

    def collect(self, receive: Callable[[Result], object]) -> None:
        """Hands over the answers that nobody was there to take."""
        with self._collecting:
            while entries := self._outbox.oldest(answered=True, count=_BATCH_SAMPLES, max_bytes=_BATCH_BYTES):
                for entry in entries:
                    stored = pb.ClassifyResponse.FromString(entry.message)
                    receive(self._result(entry, stored.answers[0], stored))
                self._outbox.remove(entries)

    def close(self) -> None:
        if self._transport.forked:
            return
        self._closing.set()
        with self._changed:
            self._changed.notify_all()
        self._transport.close()
        if threading.current_thread() is not self._thread:
            self._thread.join(_CLOSE_SECONDS)
        self._outbox.close()

    def _run(self) -> None:
        try:
            if self._on_result:
                self.collect(self._call_back)
            pause = _FIRST_PAUSE_SECONDS
            while self._wait_for_work():
                try:
                    self._send_batch()
                    pause, self.last_error = _FIRST_PAUSE_SECONDS, None
                except (CloudError, OutboxError) as error:
                    self.last_error = str(error)
                    self._batch_samples = max(1, self._batch_samples // 2)
                    self._closing.wait(pause * random.uniform(0.5, 1))
                    pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
        except BaseException as error:
            self.last_error = repr(error)
            _log.exception("the sender has stopped")
        finally:
            with self._changed:
                self.alive = False
                self._changed.notify_all()

    def _wait_for_work(self) -> bool:
        with self._changed:
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._outbox.waiting or self._closing.is_set())
        return not self._closing.is_set()

    def _send_batch(self) -> None:
        entries = self._outbox.oldest(answered=False, count=self._batch_samples, max_bytes=_BATCH_BYTES)
        samples = [pb.Sample.FromString(entry.message) for entry in entries]
        size = sum(len(entry.message) for entry in entries)
        try:
            response = self._transport.classify(samples, _CALL_SECONDS + size / _SLOWEST_BYTES_PER_SECOND)
        except RefusedError as error:
            if len(samples) > 1:
                raise  # smaller batches will single out the one at fault
            refusal = pb.Answer(event_id=samples[0].event_id, key=samples[0].key, error=str(error))
            response = pb.ClassifyResponse(answers=[refusal])
        self._batch_samples = min(2 * self._batch_samples, _BATCH_SAMPLES)
        self.count("bytes_sent", size)
        pairs = zip(entries, response.answers, strict=True)
        self._outbox.settle([(entry, self._hand_over(entry, answer, response)) for entry, answer in pairs])

    def _hand_over(self, entry: Entry, answer: pb.Answer, response: pb.ClassifyResponse) -> bytes | None:
        """Returns what to keep for `collect`, if nobody took the answer."""
        result = self._result(entry, answer, response)
        with self._changed:
            self.counts["answered" if result.status is Status.ANSWERED else "rejected"] += 1
            if answer.event_id in self._awaited:
                self._awaited[answer.event_id] = result
                self._changed.notify_all()
                return None
        if self._on_result is None:
            return pb.ClassifyResponse(
                version=response.version, stale=response.stale, answers=[answer]
            ).SerializeToString()
        self._call_back(result)
        return None

    def _result(self, entry: Entry, answer: pb.Answer, response: pb.ClassifyResponse) -> Result:
        return result_of(answer, response, entry.score, self._probability(entry.score))

    def _call_back(self, result: Result) -> None:
        assert self._on_result is not None
        try:
            self._on_result(result)
        except Exception:
            self.count("callback_errors")
            _log.exception("on_result raised for the key %r", result.key)
