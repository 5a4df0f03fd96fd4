"""A model's queue, and the thread that decodes and runs whatever has arrived, with no timer."""

import asyncio
import functools
import queue
import threading
import time
from collections import deque
from dataclasses import dataclass

from grpc import StatusCode

from edgesift_cloud.batch import Batch, new_batch
from edgesift_cloud.calls import Call, CallError
from edgesift_cloud.logs import log_fault
from edgesift_cloud.metrics import Metrics
from edgesift_cloud.version import Version
from edgesift_proto import limits
from edgesift_proto.v1 import inference_pb2 as pb

# A request that one round does not finish goes to the back of the queue, so a large one holds nobody up.
_ROUND_SECONDS = 0.05
# For that reason it also counts for no more than this share of the queue.
_LARGEST_SHARE = 1 / 8
_NEW_TIMING_WEIGHT = 0.2
# A server that reports itself unhealthy gets no requests, so it must find out alone that its runtime works again.
_RECHECK_SECONDS = 1


@dataclass(slots=True)
class _Job:
    version: Version
    request: pb.ClassifyRequest
    response: pb.ClassifyResponse
    deadline: float
    done: "asyncio.Future[None]"
    error: CallError | None = None


class Batcher:
    def __init__(self, name: str, metrics: Metrics) -> None:
        self._waiting: deque[_Job] = deque()
        self._wakes: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._woken = False
        self._closed = False
        self._broken: list[Version] = []
        # What has been admitted and not yet answered. Only the network thread changes these.
        self.requests, self._bytes, self._seconds = 0, 0, 0.0
        self._held: dict[str, tuple[int, int, float]] = {}  # the same for each named device
        metrics.queue.labels(name).set_function(lambda: self._seconds)
        self._latency, self._batches = metrics.latency.labels(name), metrics.batches.labels(name)
        self._samples = functools.cache(functools.partial(metrics.samples.labels, name))
        self._thread = threading.Thread(target=self._work, name="edgesift-batcher", daemon=True)
        self._thread.start()

    @property
    def fullness(self) -> float:
        return _fullness(self.requests, self._bytes, self._seconds)

    async def answer(self, version: Version, request: pb.ClassifyRequest, call: Call) -> pb.ClassifyResponse:
        start = time.monotonic()
        # Work that would be finished too late is refused too, with a margin for the estimate.
        if self.requests and (self.fullness >= 1 or start + 2 * self._seconds > call.deadline):
            raise overloaded()
        if call.caller in self._held and _fullness(*self._held[call.caller]) >= limits.DEVICE_SHARE:
            raise CallError(StatusCode.RESOURCE_EXHAUSTED, "this device has too much in the queue; retry later")
        size = request.ByteSize()
        seconds = min(len(request.samples) * version.seconds_per_sample, _LARGEST_SHARE * limits.QUEUE_SECONDS)
        response = pb.ClassifyResponse(model=version.name, version=version.fingerprint)
        job = _Job(version, request, response, call.deadline, asyncio.get_running_loop().create_future())
        self._count(call.caller, 1, size, seconds)
        self._waiting.append(job)
        # The thread is woken once the loop has taken in the other requests that came with this one.
        if not self._woken:
            self._woken = True
            job.done.get_loop().call_soon(self._wakes.put, None)
        try:
            await job.done
        finally:
            self._count(call.caller, -1, -size, -seconds)
            if job.done.cancelled():  # it stays in the queue until its turn, but no longer counts against it
                job.request = pb.ClassifyRequest()
        if job.error:
            raise CallError(job.error.code, str(job.error))
        self._latency.observe(time.monotonic() - start)
        return response

    def close(self) -> None:
        self._closed = True
        self._wakes.put(None)
        self._thread.join()

    def _count(self, caller: str, requests: int, size: int, seconds: float) -> None:
        self.requests += requests
        self._bytes += size
        self._seconds = self._seconds + seconds if self.requests else 0.0
        if caller:
            held = self._held.pop(caller, (0, 0, 0.0))
            if held[0] + requests:
                self._held[caller] = held[0] + requests, held[1] + size, held[2] + seconds

    def _work(self) -> None:
        while not self._closed:
            try:
                self._wakes.get(timeout=_RECHECK_SECONDS if self._broken else None)
            except queue.Empty:
                self._broken = [version for version in self._broken if not version.check()]
                continue
            self._woken = False
            while self._waiting and not self._closed:
                self._round()

    def _round(self) -> None:
        """Runs one batch, from the requests at the head of the queue that are for one version."""
        start, version = time.monotonic(), self._waiting[0].version
        batch = new_batch(version, int(_ROUND_SECONDS / version.seconds_per_sample), start + _ROUND_SECONDS)
        jobs = []
        try:
            while self._waiting and self._waiting[0].version is version and not batch.full:
                jobs.append(job := self._waiting.popleft())
                if job.done.cancelled() or job.deadline <= start:
                    job.error = CallError(StatusCode.DEADLINE_EXCEEDED, "the deadline passed while the request waited")
                else:
                    batch.take(job.request, job.response)
            batch.run()
        except Exception as error:
            log_fault("runtime fault", error, model=version.name, version=version.fingerprint)
            if version.broken and version not in self._broken:
                self._broken.append(version)
            for job in jobs:
                job.error = CallError(StatusCode.UNAVAILABLE, "the server's runtime has failed; retry later")
        else:
            self._record(version, batch, time.monotonic() - start)
        ended = []
        for job in jobs:
            if job.error or len(job.response.answers) >= len(job.request.samples):
                ended.append(job.done)
            else:
                self._waiting.append(job)
        if ended:
            ended[0].get_loop().call_soon_threadsafe(_resolve, ended)

    def _record(self, version: Version, batch: Batch, seconds: float) -> None:
        if batch.answered:
            self._batches.observe(batch.answered)
            version.seconds_per_sample += _NEW_TIMING_WEIGHT * (seconds / batch.answered - version.seconds_per_sample)
        for outcome, count in (("answered", batch.answered), ("failed", batch.taken - batch.answered)):
            if count:
                self._samples(version.fingerprint, outcome).inc(count)


def overloaded() -> CallError:
    return CallError(StatusCode.RESOURCE_EXHAUSTED, "the server is overloaded; retry later")


def _fullness(requests: int, size: int, seconds: float) -> float:
    return max(requests / limits.QUEUE_REQUESTS, size / limits.QUEUE_BYTES, seconds / limits.QUEUE_SECONDS)


def _resolve(futures: "list[asyncio.Future[None]]") -> None:
    for future in futures:
        if not future.done():
            future.set_result(None)
