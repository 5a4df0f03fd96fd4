"""The way to add to a server."""

from typing import TYPE_CHECKING

from edgesift_proto.v1 import inference_pb2 as pb

if TYPE_CHECKING:
    from edgesift_cloud.server import Server


class Extension:
    """Override what you need. Each worker process gets a pickled copy, so open files and threads in `start`."""

    def start(self, server: "Server") -> None:
        """Runs before the server listens: the place for `server.add_service` and `server.collectors.register`."""

    def received(self, caller: str, request: pb.ClassifyRequest) -> None:
        """Sees each request before its model is chosen, and may change it. It must not block."""

    async def answered(self, caller: str, request: pb.ClassifyRequest, response: pb.ClassifyResponse) -> None:
        """Sees each answered request of every route, before the response leaves.

        It runs on the network thread, and must not block. If it raises, the call fails and the device sends it again.
        """

    def stop(self) -> None:
        """Runs after the last call has ended."""
