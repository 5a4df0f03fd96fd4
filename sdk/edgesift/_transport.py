"""The connection to a server. gRPC's errors end here."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import grpc

from edgesift_proto import limits, network
from edgesift_proto.bundle import PathLike
from edgesift_proto.errors import CloudError, EdgesiftError, SampleError
from edgesift_proto.kinds.base import Input
from edgesift_proto.v1 import inference_pb2 as pb
from edgesift_proto.v1 import inference_pb2_grpc

_ENVELOPE_BYTES = 64 * limits.KB
# gRPC takes a deadline that is much further off for one that has passed.
_LONGEST_SECONDS = 1e6


class RefusedError(CloudError):
    """The server will never take this message, however often it is sent."""


def check_key(key: object) -> None:
    if key is not None and not (isinstance(key, str) and len(key) <= limits.KEY_CHARACTERS):
        raise SampleError(f"a key must be a str of {limits.KEY_CHARACTERS} characters at most, not {repr(key)[:40]}")
    if isinstance(key, str) and not key.isascii() and re.search("[\ud800-\udfff]", key):
        raise SampleError(f"the key {key!r} is not valid Unicode")


def new_event(spec: Input, clean: Any, key: str | None) -> pb.Sample:
    sample = spec.pack(clean)
    sample.event_id, sample.key = os.urandom(16).hex(), key or ""
    if sample.ByteSize() > limits.MESSAGE_BYTES - _ENVELOPE_BYTES:
        raise SampleError(f"the sample takes {sample.ByteSize()} bytes, and a message holds {limits.MESSAGE_BYTES}")
    return sample


def _credentials(ca: PathLike | None, cert: tuple[PathLike, PathLike] | None) -> grpc.ChannelCredentials:
    if cert is not None and not (isinstance(cert, tuple | list) and len(cert) == 2):
        raise EdgesiftError("`cert` must be two paths: the device's certificate, and its key")
    certificate, key = cert or (None, None)
    return grpc.ssl_channel_credentials(
        _pem(ca, "CA certificate", b"CERTIFICATE"),
        _pem(key, "device's key", b"PRIVATE KEY"),
        _pem(certificate, "device's certificate", b"CERTIFICATE"),
    )


def _pem(path: PathLike | None, role: str, label: bytes) -> bytes | None:
    try:
        text = None if path is None else Path(path).read_bytes()
    except OSError as error:
        raise EdgesiftError(f"cannot read the {role} {path}: {error.strerror}") from error
    if text is not None and label + b"-----" not in text:
        raise EdgesiftError(f"{path} cannot be the {role}: it holds no {label.decode().lower()} in PEM form")
    return text


class Transport:
    """Uses TLS for any server that is not on loopback, and wherever `ca` or `cert` is given."""

    def __init__(
        self,
        server: str,
        model: str,
        token: str | None,
        ca: PathLike | None,
        insecure: bool,
        cert: tuple[PathLike, PathLike] | None = None,
    ) -> None:
        address = re.fullmatch(r"([\w.-]+|\[[0-9a-fA-F:.]+\]):\d{1,5}", server) if isinstance(server, str) else None
        if not address:
            raise EdgesiftError(f"the server must be given as HOST:PORT, not {server!r}")
        if token is not None and not re.fullmatch(r"[!-~]+", token):
            raise EdgesiftError("the token must be printable ASCII, with no spaces or line ends")
        self._server, self._model, self._process = server, model, os.getpid()
        self._metadata = (("authorization", f"Bearer {token}"),) if token else ()
        local = network.is_loopback(address[1])
        options = [*network.CLIENT_OPTIONS, ("grpc.enable_http_proxy", int(not local))]
        if ca is None and cert is None and (insecure or local):
            self._channel = grpc.insecure_channel(f"dns:///{server}", options)
        else:
            self._channel = grpc.secure_channel(f"dns:///{server}", _credentials(ca, cert), options)
        self._stub = inference_pb2_grpc.InferenceStub(self._channel)  # type: ignore[no-untyped-call]
        self._fleet = inference_pb2_grpc.FleetStub(self._channel)  # type: ignore[no-untyped-call]

    def describe(self, timeout: float) -> pb.DescribeResponse:
        response: pb.DescribeResponse = self._call(self._stub.Describe, pb.DescribeRequest(model=self._model), timeout)
        return response

    def classify(self, samples: Sequence[pb.Sample], timeout: float, **fields: Any) -> pb.ClassifyResponse:
        """`fields` are further ones of the request."""
        request = pb.ClassifyRequest(model=self._model, samples=samples, **fields)
        response: pb.ClassifyResponse = self._call(self._stub.Classify, request, timeout)
        if [answer.event_id for answer in response.answers] != [sample.event_id for sample in samples]:
            raise CloudError(f"the answers from {self._server} do not match the samples that were sent")
        return response

    def fetch(self, filter_id: str, file: str, offset: int, timeout: float) -> bytes:
        """The next part of a published filter's file, and nothing at its end."""
        request = pb.FetchRequest(model=self._model, filter=filter_id, file=file, offset=offset)
        return bytes(self._call(self._fleet.Fetch, request, timeout).data)

    @property
    def forked(self) -> bool:
        return os.getpid() != self._process

    def check_process(self) -> None:
        if self.forked:
            raise EdgesiftError("this object was made before the process forked; make a new one in the child")

    def close(self) -> None:
        """Calls in flight end with an error."""
        if not self.forked:
            self._channel.close()

    def _call(self, method: Any, request: object, timeout: float) -> Any:
        self.check_process()
        try:
            return method(request, timeout=min(timeout, _LONGEST_SECONDS), metadata=self._metadata)
        except ValueError as error:
            raise CloudError("the connection was closed") from error
        except grpc.RpcError as error:
            code, details = error.code(), error.details() or ""
            # Overload has the same code as a message over the limit, and only the text tells them apart.
            too_large = code == grpc.StatusCode.RESOURCE_EXHAUSTED and "larger than max" in details
            if too_large or code == grpc.StatusCode.INVALID_ARGUMENT:
                raise RefusedError(f"{self._server} refused the request: {details}") from error
            if code == grpc.StatusCode.UNAVAILABLE:
                raise CloudError(f"cannot reach {self._server}; is `edgesift serve` running? ({details})") from error
            raise CloudError(f"the call to {self._server} failed with {code.name}: {details}") from error
