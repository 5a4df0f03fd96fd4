"""The methods of `edgesift.v1.Inference`. Every route's samples pass through `Classify`."""

import asyncio
from collections.abc import AsyncIterator, Sequence

import msgspec
from grpc import StatusCode

from edgesift_cloud.access import Access
from edgesift_cloud.calls import Call, CallError
from edgesift_cloud.extension import Extension
from edgesift_cloud.metrics import Metrics
from edgesift_cloud.models import Models
from edgesift_proto import limits
from edgesift_proto.v1 import inference_pb2 as pb

# A stream's requests are read ahead, and so batched together, while the queues are nearly empty.
_READ_AHEAD_REQUESTS = 64
_READ_AHEAD_FULLNESS = 1 / 8


def check_sample_count(count: int) -> None:
    if count > limits.SAMPLES_PER_MESSAGE:
        raise CallError(StatusCode.INVALID_ARGUMENT, f"a request holds {limits.SAMPLES_PER_MESSAGE} samples at most")


class Inference:
    def __init__(self, models: Models, access: Access, metrics: Metrics, extensions: Sequence[Extension]) -> None:
        self._models, self._access, self._metrics, self._extensions = models, access, metrics, extensions

    async def Describe(self, request: pb.DescribeRequest, call: Call) -> pb.DescribeResponse:
        version, _ = self._models.find(request.model, request.version)
        return pb.DescribeResponse(
            model=version.name,
            version=version.fingerprint,
            kind=version.input.kind,
            labels=version.manifest.model.labels,
            input_json=msgspec.json.encode(version.input).decode(),
        )

    async def Classify(self, request: pb.ClassifyRequest, call: Call) -> pb.ClassifyResponse:
        for extension in self._extensions:
            extension.received(call.caller, request)
        version, batcher = self._models.find(request.model, request.version)
        check_sample_count(count := len(request.samples))
        further = max(0, count - 1)  # the message itself has counted as one
        self._access.charge(call, further)
        try:
            response = await batcher.answer(version, request, call)
        except CallError:
            self._access.charge(call, -further)
            raise
        if request.distilled_from not in ("", version.fingerprint):
            response.stale = True
            self._metrics.stale.labels(version.name).inc()
        for extension in self._extensions:
            await extension.answered(call.caller, request, response)
        return response

    async def ClassifyStream(
        self, requests: AsyncIterator[pb.ClassifyRequest], call: Call
    ) -> AsyncIterator[pb.ClassifyResponse]:
        started: asyncio.Queue[asyncio.Task[pb.ClassifyResponse] | None] = asyncio.Queue()
        room = asyncio.Semaphore(_READ_AHEAD_REQUESTS)

        async def read() -> None:
            try:
                async for request in requests:
                    started.put_nowait(task := asyncio.create_task(self.Classify(request, call)))
                    await room.acquire()
                    await asyncio.sleep(0)  # so that it is in its queue
                    if any(model.batcher.fullness >= _READ_AHEAD_FULLNESS for model in self._models.named.values()):
                        await asyncio.wait([task])
            finally:
                started.put_nowait(None)

        reader = asyncio.create_task(read())
        try:
            while task := await started.get():
                yield await task
                room.release()
            await reader
        finally:
            left = [reader, *filter(None, (started.get_nowait() for _ in range(started.qsize())))]
            for each in left:
                each.cancel()
            await asyncio.gather(*left, return_exceptions=True)
