"""The cloud model alone, with no bundle and no filter."""

from typing import Self

import msgspec

from edgesift._result import Result, Status, result_of
from edgesift._transport import Transport, check_key, new_event
from edgesift_proto.bundle import PathLike
from edgesift_proto.errors import CloudError, SampleError
from edgesift_proto.kinds import AnyInput
from edgesift_proto.kinds.base import Input


class Client:
    """Sends every sample to the server at `server` ("HOST:PORT"). One instance serves any number of threads.

    `model` names the bundle to ask. `token` is sent as a bearer token. A server that is not on loopback is
    reached over TLS, checked against `ca` (a PEM file) or the public roots, unless `insecure` is set.
    """

    def __init__(
        self,
        server: str,
        *,
        model: str = "",
        token: str | None = None,
        ca: PathLike | None = None,
        insecure: bool = False,
    ) -> None:
        self._transport = Transport(server, model, token, ca, insecure)
        self._input: Input | None = None

    def classify(self, sample: object, key: str | None = None, *, timeout: float = 30) -> Result:
        """The cloud model's answer. Raises `SampleError` for a bad sample, and `CloudError` if the call fails."""
        check_key(key)
        spec = self.describe(timeout)
        response = self._transport.classify([new_event(spec, spec.decode(sample), key)], timeout)
        result = result_of(response.answers[0], response)
        if result.status is Status.FAILED:
            raise SampleError(result.error)
        return result

    def describe(self, timeout: float = 30) -> Input:
        """What the model takes. The server is asked once."""
        if self._input is None:
            description = self._transport.describe(timeout)
            try:
                self._input = msgspec.json.Decoder(AnyInput).decode(description.input_json)
            except msgspec.MsgspecError as error:
                raise CloudError(
                    f"this release cannot prepare the server's {description.kind} input: {error}"
                ) from error
        assert self._input is not None
        return self._input

    def close(self) -> None:
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
