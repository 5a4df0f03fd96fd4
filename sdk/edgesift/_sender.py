"""The thread that empties the outbox."""

import logging
import random
import threading
from dataclasses import replace

from google.protobuf.message import DecodeError

from edgesift._answers import Answers
from edgesift._caps import Cap
from edgesift._counts import Counts
from edgesift._transport import RefusedError
from edgesift._uplink import Uplink
from edgesift_edge.outbox import Entry, Outbox
from edgesift_proto import limits
from edgesift_proto.errors import CloudError, OutboxError
from edgesift_proto.v1 import inference_pb2 as pb

_log = logging.getLogger("edgesift")

_BATCH_SAMPLES = 64
_BATCH_BYTES = limits.MB
_CALL_SECONDS = 30
_KNOCK_SECONDS = 10
# A large message on a slow link gets the time that it needs at this speed, on top.
_SLOWEST_BYTES_PER_SECOND = 8 * limits.KB
_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 2.0
_IDLE_SECONDS = 60.0
_CLOSE_SECONDS = 5


class Sender:
    """Whatever waits goes in one message. After a failure it knocks with empty ones until the server answers, so
    that an outage or a refused token does not upload the same samples over and over.
    """

    def __init__(
        self, outbox: Outbox, uplink: Uplink, answers: Answers, counts: Counts, forward_cap: Cap, byte_cap: Cap
    ) -> None:
        self._outbox, self._uplink, self._answers, self._counts = outbox, uplink, answers, counts
        self._forward_cap, self._byte_cap = forward_cap, byte_cap
        self._work, self._closing = threading.Event(), threading.Event()
        self._progress = threading.Condition()
        self._batch_samples = _BATCH_SAMPLES
        self._must_knock = byte_cap.is_set
        self.last_error: str | None = None
        self.alive = True
        # Half of each cap is left, so something less urgent than a candidate may be sent too.
        self.has_slack = True
        self._thread = threading.Thread(target=self._run, name="edgesift-sender", daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._work.set()

    def flush(self, timeout: float) -> bool:
        def done() -> bool:
            return self._outbox.waiting <= 0 and not self._answers.has_backlog

        with self._progress:
            if threading.current_thread() is not self._thread:  # `on_result` would be waiting for itself
                self._progress.wait_for(lambda: done() or not self.alive, min(timeout, threading.TIMEOUT_MAX))
            return done()

    def stop(self) -> None:
        """Closes the outbox as soon as the thread has recorded what it delivered."""
        self._closing.set()
        self.wake()
        self._uplink.close()
        if threading.current_thread() is not self._thread:
            self._thread.join(_CLOSE_SECONDS)
            self._outbox.close()

    def _run(self) -> None:
        pause = _FIRST_PAUSE_SECONDS
        try:
            while not self._closing.is_set():
                try:
                    self._step()
                    pause = _FIRST_PAUSE_SECONDS
                except (CloudError, OutboxError) as error:
                    self.last_error = str(error)
                    self._closing.wait(pause * random.uniform(0.5, 1))
                    pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
            self._forward_cap.save()
            self._byte_cap.save()
            self._uplink.save()
            self._outbox.close()
        except BaseException as error:
            self.last_error = repr(error)
            _log.exception("the sender has stopped")
        finally:
            with self._progress:
                self.alive = False
                self._progress.notify_all()

    def _step(self) -> None:
        self._work.clear()
        self._answers.offer_backlog()
        entries = self._allowed()
        self.has_slack = all(2 * cap.left() > cap.limit for cap in (self._forward_cap, self._byte_cap))
        with self._progress:
            self._progress.notify_all()
        if not entries:
            self._idle()
        elif self._must_knock:
            self._uplink.knock(_KNOCK_SECONDS)
            self._must_knock = False
        else:
            self._send(entries)

    def _idle(self) -> None:
        if (to_report := self._uplink.seconds_to_report()) <= 0:
            self._uplink.classify([], _KNOCK_SECONDS)
        elif not self._closing.is_set():
            to_more = min(self._forward_cap.seconds_to_more(), self._byte_cap.seconds_to_more())
            self._work.wait(min(_IDLE_SECONDS, to_report, to_more))

    def _allowed(self) -> list[Entry]:
        count, room = min(self._batch_samples, self._forward_cap.left()), self._byte_cap.left()
        if not count or not self._outbox.waiting:
            return []
        capped = self._forward_cap.is_set or self._byte_cap.is_set
        entries = self._outbox.unsent(count, min(room, _BATCH_BYTES), best_first=capped, longest=self._byte_cap.limit)
        return [entry for entry in entries if len(entry.message) <= room]

    def _send(self, entries: list[Entry]) -> None:
        samples = []
        for entry in entries:
            try:
                samples.append(pb.Sample.FromString(entry.message))
            except DecodeError:
                self._counts.add("damaged")
                self._outbox.settle([(entry, None)])
                return
        size = sum(len(entry.message) for entry in entries)
        self._byte_cap.spend(size)
        response = self._call(samples, _CALL_SECONDS + size / _SLOWEST_BYTES_PER_SECOND)
        self._forward_cap.spend(len(samples))
        self._counts.add("bytes_sent", size)

        changes: list[tuple[Entry, bytes | None]] = []
        for entry, sample, answer in zip(entries, samples, response.answers, strict=True):
            if sample.origin.audit:  # the application was told that it is filtered
                changes.append((entry, None))
                continue
            self._counts.add("answered" if answer.HasField("prediction") else "rejected")
            alone = pb.ClassifyResponse(version=response.version, stale=response.stale, answers=[answer])
            answered = replace(entry, message=alone.SerializeToString(), answered=True)
            changes.append((entry, None if self._answers.offer(answered, answer.event_id) else answered.message))
        self._outbox.settle(changes)

    def _call(self, samples: list[pb.Sample], timeout: float) -> pb.ClassifyResponse:
        try:
            response = self._uplink.classify(samples, timeout)
        except CloudError as error:
            self._batch_samples = max(1, len(samples) // 2)  # which also singles out a sample that is at fault
            self._must_knock = not isinstance(error, RefusedError)
            if self._must_knock or len(samples) > 1:
                raise
            refusal = pb.Answer(event_id=samples[0].event_id, key=samples[0].key, error=str(error))
            return pb.ClassifyResponse(answers=[refusal])
        self._batch_samples, self.last_error = min(2 * self._batch_samples, _BATCH_SAMPLES), None
        return response
