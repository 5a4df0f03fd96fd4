"""The counts and score histograms that a device sends with its traffic."""

import math
import threading
import time
import uuid
from dataclasses import dataclass, field

import msgspec

from edgesift_proto.manifests import SCORE_BINS, DeviceManifest, score_bin
from edgesift_proto.v1 import inference_pb2 as pb

_STRETCH_SECONDS = 3600
_MOST_FILTERS = 4


@dataclass
class _Tally:
    """`counts` are the score bins, then the forwarded, then the rejected. `told` is what the server has confirmed."""

    promise: bytes
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    counts: list[int] = field(default_factory=lambda: [0] * (SCORE_BINS + 2))
    told: list[int] | None = None


class Tallies:
    """One running tally for each filter. It is sent whole each time, so a lost or repeated message changes no count.

    About once an hour a new one takes over, which is how the server knows when things were counted.
    """

    def __init__(self, saved: bytes | None) -> None:
        self._lock = threading.Lock()
        self._by_filter = msgspec.json.decode(saved, type=dict[str, _Tally]) if saved else {}
        self._renewed = -math.inf if saved else time.monotonic()

    def count(self, manifest: DeviceManifest, score: float) -> None:
        with self._lock:
            counts = (self._by_filter.get(manifest.id) or self._begin(manifest)).counts
            counts[score_bin(score)] += 1
            counts[-2 if score >= manifest.threshold else -1] += 1

    def untold(self) -> list[pb.Tally]:
        with self._lock:
            return [
                pb.Tally(
                    id=tally.id,
                    filter=name,
                    scores=tally.counts[:-2],
                    forwarded=tally.counts[-2],
                    rejected=tally.counts[-1],
                    promise=None if tally.told else pb.Promise.FromString(tally.promise),
                )
                for name, tally in self._by_filter.items()
                if tally.counts != tally.told
            ]

    def confirm(self, sent: list[pb.Tally]) -> None:
        with self._lock:
            for each in sent:
                if tally := self._by_filter.get(each.filter):
                    tally.told = [*each.scores, each.forwarded, each.rejected]
            if time.monotonic() - self._renewed > _STRETCH_SECONDS:
                self._renewed = time.monotonic()
                self._by_filter = {
                    name: _rest(each) for name, each in self._by_filter.items() if each.counts != each.told
                }

    def saved(self) -> bytes:
        with self._lock:
            return msgspec.json.encode(self._by_filter)

    def _begin(self, manifest: DeviceManifest) -> _Tally:
        if len(self._by_filter) >= _MOST_FILTERS:
            del self._by_filter[next(iter(self._by_filter))]
        promise = pb.Promise(recall=manifest.certificate.recall, **msgspec.structs.asdict(manifest.baseline))
        return self._by_filter.setdefault(manifest.id, _Tally(promise.SerializeToString()))


def _rest(tally: _Tally) -> _Tally:
    if tally.told is None:  # it may have arrived all the same, so it keeps its id
        return tally
    return _Tally(tally.promise, counts=[count - told for count, told in zip(tally.counts, tally.told, strict=True)])
