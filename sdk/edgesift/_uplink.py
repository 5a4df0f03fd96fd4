"""A cascade's calls: what goes to the server beside the samples, and what comes back beside the answers."""

import math
import random
import time
import uuid

from edgesift._tallies import Tallies
from edgesift._transport import Transport
from edgesift._updates import Updates
from edgesift_edge.outbox import Outbox
from edgesift_proto.v1 import inference_pb2 as pb


class Uplink:
    """A device that has had nothing to send for `report_seconds` sends its tallies alone, and learns of updates."""

    def __init__(
        self, transport: Transport, outbox: Outbox, updates: Updates, device: str | None, report_seconds: float
    ) -> None:
        self._transport, self._outbox, self._updates, self._report_seconds = transport, outbox, updates, report_seconds
        self._device = device or (outbox.note("device") or b"").decode(errors="replace")
        if not self._device:
            self._device = uuid.uuid4().hex[:16]
            outbox.keep_note("device", self._device.encode())
        self.tallies = Tallies(saved := outbox.note("tallies"))
        if saved:  # after a crash, older counts under the same id would hide newer ones
            outbox.keep_note("tallies", b"")
        self._report_at = -math.inf if updates.is_on else self._next_report()

    def classify(self, samples: list[pb.Sample], timeout: float) -> pb.ClassifyResponse:
        self._report_at = self._next_report()
        manifest, tallies = self._updates.current.manifest, self.tallies.untold()
        response = self._transport.classify(
            samples,
            timeout,
            distilled_from=manifest.cloud_fingerprint,
            device=self._device,
            filter=manifest.id,
            tallies=tallies,
        )
        self.tallies.confirm(tallies)
        if response.offer:
            self._updates.offer(response.offer)
        return response

    def knock(self, timeout: float) -> None:
        """The smallest call that shows whether the server would answer."""
        self._transport.classify([], timeout)

    def seconds_to_report(self) -> float:
        return self._report_at - time.monotonic()

    def save(self) -> None:
        if self.tallies.untold():
            self._outbox.keep_note("tallies", self.tallies.saved())

    def close(self) -> None:
        self._transport.close()
        self._updates.close()

    def _next_report(self) -> float:
        return time.monotonic() + self._report_seconds * random.uniform(0.8, 1)
