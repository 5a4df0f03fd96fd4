"""A server's open ports, on the one network thread of the process."""

import asyncio
import functools
import os
import threading
import time
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

import grpc
import uvloop
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2

from edgesift_cloud.grpc_route import GrpcRoute
from edgesift_cloud.routes import Routes
from edgesift_cloud.tls import Tls
from edgesift_proto import limits, network
from edgesift_proto.errors import EdgesiftError

if TYPE_CHECKING:
    from aiohttp import web

T = TypeVar("T")

_HEALTH_SECONDS = 1
# After the last answer, for it to reach its caller before streams that are still open are cut.
_LAST_WORDS_SECONDS = 1
# A gRPC server takes in one call for each turn of the loop, and wakes three threads to do it. Several on a shared port
# take in theirs in the same turn, which halves the cost of a call.
_SERVERS_ON_A_SHARED_PORT = 16


def on_network_thread(work: Coroutine[Any, Any, T]) -> T:
    return asyncio.run_coroutine_threadsafe(work, _loop(os.getpid())).result()


@functools.cache
def _loop(_process: int) -> asyncio.AbstractEventLoop:
    # gRPC has one completion queue for a process, and several loops would race for its events.
    loop = uvloop.new_event_loop()
    threading.Thread(target=loop.run_forever, name="edgesift-network", daemon=True).start()
    return loop


def address_of(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host and not host.startswith("[") else f"{host}:{port}"


def cannot_listen(host: str, port: int) -> EdgesiftError:
    address = address_of(host, port)
    return EdgesiftError(f"cannot listen on {address}; is another server on that port, or is it not a local address?")


def add_reflection(routes: Routes) -> None:
    """Call it last: it lists the services that there are."""
    routes.show(health_pb2.DESCRIPTOR.services_by_name["Health"])
    routes.show(service := reflection_pb2.DESCRIPTOR.services_by_name["ServerReflection"])
    routes.add(service, reflection.aio.ReflectionServicer(routes.services, routes.pool))


class Listeners:
    def __init__(self, routes: Routes) -> None:
        self._routes = routes
        self._grpc: list[grpc.aio.Server] = []
        self._http: list[web.ServerRunner] = []

    async def open_grpc(self, host: str, port: int, tls: Tls | None, shared: bool, healthy: Callable[[], bool]) -> int:
        self._health = health.aio.HealthServicer()
        self._reporting = asyncio.create_task(self._report(healthy))
        route, count = GrpcRoute(self._routes), _SERVERS_ON_A_SHARED_PORT if shared else 1
        for _ in range(count):
            server = grpc.aio.server(
                handlers=[route],
                # With gRPC's default, a second server would silently share the port.
                options=[*network.SERVER_OPTIONS, ("grpc.so_reuseport", int(shared))],
                maximum_concurrent_rpcs=limits.OPEN_CALLS // count,
            )
            health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
            address = address_of(host, port)
            try:
                port = server.add_secure_port(address, tls.for_grpc) if tls else server.add_insecure_port(address)
            except RuntimeError as error:
                self._reporting.cancel()
                raise cannot_listen(host, port) from error
            await server.start()
            self._grpc.append(server)
        return port

    async def open_http(self, handler: Any, host: str, port: int, tls: Tls | None, shared: bool) -> int:
        from aiohttp import web

        runner = web.ServerRunner(
            web.Server(handler, handler_cancellation=True, access_log=None, auto_decompress=False),
            shutdown_timeout=_LAST_WORDS_SECONDS,
        )
        await runner.setup()
        self._http.append(runner)
        try:
            context = tls.for_http if tls else None
            await web.TCPSite(runner, host.strip("[]"), port, ssl_context=context, reuse_port=shared).start()
        except OSError as error:
            raise cannot_listen(host, port) from error
        return int(runner.addresses[0][1])

    async def close(self, grace_seconds: float, working: Callable[[], bool]) -> None:
        self._routes.stopping = True
        if not self._grpc:
            return
        self._reporting.cancel()
        await self._health.enter_graceful_shutdown()
        end = time.monotonic() + grace_seconds
        closed = asyncio.gather(*(server.stop(grace_seconds) for server in self._grpc))
        for runner in self._http:
            for site in runner.sites:
                await site.stop()
        while (self._routes.busy or working()) and time.monotonic() < end:
            await asyncio.sleep(0.005)
        await asyncio.wait([closed], timeout=_LAST_WORDS_SECONDS)
        cuts = [server.stop(0) for server in self._grpc]
        await asyncio.gather(*cuts, closed, *(runner.cleanup() for runner in self._http))

    async def _report(self, healthy: Callable[[], bool]) -> None:
        states = health_pb2.HealthCheckResponse
        while True:
            for service in ("", *self._routes.services):
                await self._health.set(service, states.SERVING if healthy() else states.NOT_SERVING)
            await asyncio.sleep(_HEALTH_SECONDS)
