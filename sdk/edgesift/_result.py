"""What the SDK tells the application."""

from dataclasses import dataclass
from enum import StrEnum

from edgesift_proto.v1 import inference_pb2 as pb


class Status(StrEnum):
    FILTERED = "filtered"  # stopped on the device
    ANSWERED = "answered"
    QUEUED = "queued"  # kept in the outbox; the answer comes later
    FAILED = "failed"  # `Result.error` has the cause


@dataclass(frozen=True, kw_only=True, slots=True)
class Result:
    """What became of one sample. `score` and `probability` are the filter's; `label` and the rest, the cloud's."""

    key: str | None
    status: Status
    score: float | None = None
    probability: float | None = None
    label: str | None = None
    confidence: float | None = None
    unsure: bool | None = None
    error: str | None = None
    event_id: str | None = None
    model_version: str | None = None
    # The filter was distilled from another cloud model than the one that answered.
    stale: bool = False
    # Seconds into the stream, for an event of one.
    start: float | None = None
    end: float | None = None


@dataclass(frozen=True, kw_only=True)
class Stats:
    """Counts since this `Cascade` was made. `waiting` and `uncollected` include what earlier runs left."""

    filtered: int
    forwarded: int
    answered: int
    # Rejected samples that were sent all the same, at the `audit_rate`.
    audited: int
    # By reason: "outbox" (full, or not writable) "rejected" (by the server, or too large) or "damaged" (on disk).
    failed: dict[str, int]
    waiting: int
    uncollected: int
    callback_errors: int
    bytes_sent: int
    sender_alive: bool
    last_error: str | None


def result_of(
    answer: pb.Answer,
    response: pb.ClassifyResponse,
    score: float | None = None,
    probability: float | None = None,
    start: float | None = None,
    end: float | None = None,
) -> Result:
    prediction = answer.prediction if answer.HasField("prediction") else None
    return Result(
        key=answer.key or None,
        status=Status.ANSWERED if prediction else Status.FAILED,
        score=score,
        probability=probability,
        label=prediction.label if prediction else None,
        confidence=prediction.confidence if prediction else None,
        unsure=prediction.unsure if prediction else None,
        error=None if prediction else answer.error,
        event_id=answer.event_id,
        model_version=response.version or None,
        stale=response.stale,
        start=start,
        end=end,
    )
