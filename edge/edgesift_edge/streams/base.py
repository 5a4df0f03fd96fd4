"""What every stream must be able to do."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from edgesift_edge.runtimes import Runtime
from edgesift_proto.errors import EdgesiftError
from edgesift_proto.manifests import DeviceManifest


@dataclass(frozen=True, kw_only=True)
class Event:
    """One occurrence. Times are seconds into the stream, and `sample` is the event's own copy of its audio or frame."""

    start: float
    end: float
    score: float
    sample: Any = field(repr=False, compare=False)


class Gate(Protocol):
    """What a stream needs of a `Filter`."""

    manifest: DeviceManifest
    score_features: Runtime

    def score_decoded(self, clean: Any) -> float: ...


class Stream(ABC):
    """For one thread at a time. Each method returns the events that it completed."""

    # The inputs that were not scored, because nothing had changed.
    skipped = 0
    # Is told of each stretch that holds no candidate: its highest score, and a way to its sample during the call.
    on_rejected: Callable[[float, Callable[[], Any]], None] | None = None

    @abstractmethod
    def adopt(self, gate: Gate) -> bool:
        """Goes on with another filter of the same kind, unless an event is under way. Says whether it did."""

    @abstractmethod
    def feed(self, chunk: Any, /) -> list[Event]:
        """Takes the next input, which the caller may overwrite afterwards."""

    @abstractmethod
    def flush(self) -> list[Event]:
        """Completes the event that is under way with what has arrived so far."""

    @abstractmethod
    def reset(self) -> list[Event]:
        """Ends the input here, and forgets it. What is fed next starts afresh, while the clock runs on."""


def check_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise EdgesiftError(f"{name} must be from {low:g} to {high:g}, not {value!r}")
