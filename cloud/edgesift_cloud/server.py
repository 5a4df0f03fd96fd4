"""The listening gRPC server."""

from concurrent.futures import ThreadPoolExecutor
from typing import Self

import grpc

from edgesift_cloud.service import Service
from edgesift_proto import network
from edgesift_proto.bundle import PathLike
from edgesift_proto.errors import EdgesiftError
from edgesift_proto.v1 import inference_pb2_grpc

_THREADS = 8
_CALLS_AT_ONCE = 256


class Server:
    """Serves a bundle, or its `cloud/` folder, from construction until `stop`. Port 0 picks a free one.

    The server has no encryption or authentication, so any address but loopback needs `insecure=True`.
    """

    def __init__(self, bundle: PathLike, host: str = "127.0.0.1", port: int = 50051, *, insecure: bool = False) -> None:
        if not network.is_loopback(host) and not insecure:
            raise EdgesiftError(
                f"{host} is not loopback, and anyone who reaches it could use the model and read the traffic; "
                "put a TLS proxy in front of a loopback server, or pass --insecure"
            )
        if not 0 <= port < 65536:
            raise EdgesiftError(f"the port must be from 0 to 65535, not {port}")
        service = Service(bundle)
        self.name = service.manifest.name
        self._server = grpc.server(
            ThreadPoolExecutor(_THREADS, "edgesift-server"),
            options=network.SERVER_OPTIONS,
            maximum_concurrent_rpcs=_CALLS_AT_ONCE,
        )
        inference_pb2_grpc.add_InferenceServicer_to_server(service, self._server)  # type: ignore[no-untyped-call]
        host = f"[{host}]" if ":" in host and not host.startswith("[") else host
        try:
            self.port = self._server.add_insecure_port(f"{host}:{port}")
        except RuntimeError as error:
            raise EdgesiftError(f"cannot listen on {host}:{port}; is another server on that port?") from error
        self.address = f"{host}:{self.port}"
        self._server.start()

    def stop(self, grace_seconds: float = 10) -> None:
        """Refuses new calls, and gives running ones that long to finish."""
        self._server.stop(grace_seconds).wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
