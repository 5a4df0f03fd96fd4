"""The cloud model alone, with no bundle and no filter."""

import asyncio
import weakref
from collections.abc import Sequence
from typing import Self

import msgspec

from edgesift._merger import Merger
from edgesift._result import Result, Status, result_of
from edgesift._transport import Transport, check_key, new_event
from edgesift_proto.bundle import PathLike
from edgesift_proto.errors import CloudError, SampleError
from edgesift_proto.kinds import AnyInput
from edgesift_proto.kinds.base import Input
from edgesift_proto.v1 import inference_pb2 as pb


class Client:
    """Sends every sample to the server at `server` ("HOST:PORT").

    One instance serves any number of threads and tasks, and samples that wait at the same moment share a message.
    `model` names the bundle to ask. `token` is sent as a bearer token, and `cert` is the device's certificate and key.
    A server that is not on loopback is reached over TLS, checked against `ca` (a PEM file) or the public roots,
    unless `insecure` is set.
    """

    def __init__(
        self,
        server: str,
        *,
        model: str = "",
        token: str | None = None,
        ca: PathLike | None = None,
        insecure: bool = False,
        cert: tuple[PathLike, PathLike] | None = None,
    ) -> None:
        self._model = _RemoteModel(Transport(server, model, token, ca, insecure, cert))
        self._merger = Merger(self._model.classify)
        # The merger's threads do not refer to the client, so one that is dropped unclosed still ends them.
        self._finalizer = weakref.finalize(self, _close, self._model.transport, self._merger)
        self._finalizer.atexit = False

    def classify(self, sample: object, key: str | None = None, *, timeout: float = 30) -> Result:
        """The cloud model's answer. Raises `SampleError` for a bad sample, and `CloudError` if the call fails."""
        while True:
            spec = self.describe(timeout)
            answer = self._merger.ask(self._event(spec, sample, key), timeout)
            if self._model.input is spec:
                return _checked(*answer)

    async def classify_async(self, sample: object, key: str | None = None, *, timeout: float = 30) -> Result:
        """`classify` for asyncio. Audio and photos are decoded on another thread."""
        while True:
            spec = self._model.input or await asyncio.to_thread(self.describe, timeout)
            if spec.wire_field == "media":
                event = await asyncio.to_thread(self._event, spec, sample, key)
            else:
                event = self._event(spec, sample, key)
            answer = await self._merger.ask_async(event, timeout)
            if self._model.input is spec:
                return _checked(*answer)

    def describe(self, timeout: float = 30) -> Input:
        """What the model takes. The server is asked once for each version."""
        return self._model.input or self._model.describe(timeout)

    def close(self) -> None:
        """Calls that are waiting raise `CloudError`."""
        self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _event(self, spec: Input, sample: object, key: str | None) -> pb.Sample:
        self._model.transport.check_process()
        check_key(key)
        return new_event(spec, spec.decode(sample), key)


class _RemoteModel:
    """`input` becomes another object when a version that takes another input answers; callers then prepare again."""

    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self.input: Input | None = None
        self._version = ""

    def describe(self, timeout: float) -> Input:
        description = self.transport.describe(timeout)
        try:
            found: Input = msgspec.json.Decoder(AnyInput).decode(description.input_json)
        except msgspec.MsgspecError as error:
            raise CloudError(f"this release cannot prepare the server's {description.kind} input: {error}") from error
        if self.input is None or self.input != found:
            self.input = found
        self._version = description.version
        return self.input

    def classify(self, samples: Sequence[pb.Sample], timeout: float) -> pb.ClassifyResponse:
        response = self.transport.classify(samples, timeout)
        if response.version != self._version:
            self.describe(timeout)
        return response


def _checked(answer: pb.Answer, response: pb.ClassifyResponse) -> Result:
    result = result_of(answer, response)
    if result.status is Status.FAILED:
        raise SampleError(result.error)
    return result


def _close(transport: Transport, merger: Merger) -> None:
    if not transport.forked:
        transport.close()
        merger.close()
