"""What follows a filter's decision: it is counted, and a candidate or an audit goes into the outbox."""

import random
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from edgesift._counts import Counts
from edgesift._result import Result, Status
from edgesift._sender import Sender
from edgesift._tallies import Tallies
from edgesift._transport import new_event
from edgesift_edge.filter import Filter
from edgesift_edge.outbox import Entry, Outbox
from edgesift_proto.errors import OutboxError, SampleError

# Audits stop while more of the outbox than this is in use.
_AUDIT_SHARE = 1 / 8


class Forwarder:
    """Audits never take a candidate's place: they pause while room or a cap is short. Each sample names the rate that
    held for it, so that a pause does not bias the measured recall.
    """

    def __init__(
        self, outbox: Outbox, sender: Sender, tallies: Tallies, counts: Counts, audit_rate: float, most_bytes: int
    ) -> None:
        self._outbox, self._sender, self._tallies, self._counts = outbox, sender, tallies, counts
        self._audit_rate, self._most_bytes, self._chance = audit_rate, most_bytes, random.SystemRandom()

    def reject(self, gate: Filter, score: float, clean: Callable[[], Any]) -> None:
        self._counts.add("filtered")
        self._tallies.count(gate.manifest, score)
        if self._audit_rate and self._chance.random() < (rate := self._rate_now()):
            try:
                self._store(gate, clean(), Result(key=None, status=Status.FILTERED, score=score), rate)
            except (SampleError, OutboxError):
                return
            self._counts.add("audited")

    def forward(self, gate: Filter, clean: Any, queued: Result) -> Result:
        assert queued.score is not None
        self._tallies.count(gate.manifest, queued.score)
        try:
            self._store(gate, clean, queued, self._rate_now())
        except (SampleError, OutboxError) as error:
            self._counts.add("outbox" if isinstance(error, OutboxError) else "rejected")
            return replace(queued, status=Status.FAILED, event_id=None, error=str(error))
        self._counts.add("forwarded")
        return queued

    def _rate_now(self) -> float:
        has_room = self._outbox.bytes < _AUDIT_SHARE * self._outbox.max_bytes
        return self._audit_rate if has_room and self._sender.has_slack else 0.0

    def _store(self, gate: Filter, clean: Any, result: Result, audit_rate: float) -> None:
        assert result.score is not None
        sample = new_event(gate.manifest.input, clean, result.key)
        sample.event_id = result.event_id or sample.event_id
        origin = sample.origin
        origin.filter, origin.score = gate.manifest.id, result.score
        origin.audit_rate, origin.audit = audit_rate, result.status is Status.FILTERED
        message = sample.SerializeToString()
        if len(message) > self._most_bytes:
            raise SampleError(f"the sample takes {len(message)} bytes, which is more than bytes_per_day")
        self._outbox.add(Entry(result.score, message, result.probability, result.start, result.end))
        self._sender.wake()
