"""One serving process: its models, its methods and its ports."""

import re
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from typing import Self

from google.protobuf.descriptor import ServiceDescriptor

from edgesift_cloud.access import Access
from edgesift_cloud.extension import Extension
from edgesift_cloud.listeners import Listeners, add_reflection, address_of, on_network_thread
from edgesift_cloud.metrics import Metrics
from edgesift_cloud.models import Models
from edgesift_cloud.open_inference import OpenInference
from edgesift_cloud.routes import Routes
from edgesift_cloud.service import Inference
from edgesift_cloud.tls import Tls
from edgesift_cloud.tokens import Tokens
from edgesift_cloud.version import Version
from edgesift_proto import network
from edgesift_proto.bundle import PathLike
from edgesift_proto.errors import EdgesiftError
from edgesift_proto.manifests import CloudManifest
from edgesift_proto.v1 import inference_pb2 as pb

HOST, PORT = "127.0.0.1", 50051
Bundles = PathLike | Sequence[PathLike]


class Server:
    """Serves one or more bundles, or their `cloud/` folders, from construction until `stop`. Port 0 picks a free one.

    Of bundles with one name, the last is current. `tls` is a certificate and its key. `tokens` is a file of
    `add_tokens`, and `client_ca` signs devices' certificates. Any address but loopback needs `tls` and one of those
    two, or else `insecure=True`. `rate` is in samples a second for each device. `http_port` serves the same calls as
    POSTs, to web pages only from `origins`. `metrics_port` has `/metrics` and `/healthz`, in the clear on
    `metrics_host`. `threads` run each model; 0 means every core. `share_ports` is for `serve`, which reserves them.
    """

    def __init__(
        self,
        bundle: Bundles,
        host: str = HOST,
        port: int = PORT,
        *,
        insecure: bool = False,
        tls: tuple[PathLike, PathLike] | None = None,
        tokens: PathLike | None = None,
        client_ca: PathLike | None = None,
        rate: float | None = None,
        http_port: int | None = None,
        origins: Collection[str] = (),
        metrics_port: int | None = None,
        metrics_host: str = HOST,
        threads: int = 0,
        share_ports: bool = False,
        extensions: Sequence[Extension] = (),
    ) -> None:
        _check_safety(host, insecure, tls is not None, tokens is not None, client_ca is not None)
        check_numbers([port, http_port, metrics_port], rate, threads)
        origins = {_checked_origin(origin) for origin in ([origins] if isinstance(origins, str) else origins)}
        secured = Tls(*tls, client_ca) if tls else None
        access = Access(None if tokens is None else Tokens(tokens), client_ca is not None, rate)
        metrics = Metrics()
        self.collectors = metrics.registry
        self._threads, self._models, self._routes = threads, Models(metrics), Routes(access, metrics)
        self._listeners = Listeners(self._routes)
        self._grace_seconds = 0.0
        self.http_port: int | None = None
        self.metrics_port: int | None = None

        with ExitStack() as undo:
            if access.tokens:
                undo.callback(access.tokens.close)
            undo.callback(self._models.close)
            self._bundles = _as_list(bundle)
            self._from_bundles: set[tuple[str, str]] = set()
            self.reload()
            inference = Inference(self._models, access, metrics, extensions)
            checks = {"Classify": self._models.check_room}
            self._routes.add(pb.DESCRIPTOR.services_by_name["Inference"], inference, checks=checks)
            OpenInference(self._models, inference, self.healthy).add_to(self._routes)
            for extension in extensions:
                extension.start(self)
                undo.callback(extension.stop)
            if not self._models.named:
                raise EdgesiftError("there is nothing to serve; name a bundle, or a registry with --registry")
            add_reflection(self._routes)

            undo.callback(lambda: on_network_thread(self._listeners.close(self._grace_seconds, self._working)))
            self.port = on_network_thread(self._listeners.open_grpc(host, port, secured, share_ports, self.healthy))
            self.address = address_of(host, self.port)
            if http_port is not None or metrics_port is not None:
                from edgesift_cloud.http_route import HttpRoute, MonitoringRoute  # aiohttp is slow to import

                open_http = self._listeners.open_http
                if http_port is not None:
                    route = HttpRoute(self._routes, origins)
                    self.http_port = on_network_thread(open_http(route, host, http_port, secured, share_ports))
                if metrics_port is not None:
                    page = MonitoringRoute(self.collectors, self.healthy)
                    self.metrics_port = on_network_thread(open_http(page, metrics_host, metrics_port, None, False))
            self._undo = undo.pop_all()

    @property
    def name(self) -> str:
        """The models' names, with commas between them."""
        return ", ".join(self._models.named)

    @property
    def current(self) -> dict[str, str]:
        """The current version of each model."""
        return {name: model.current.fingerprint for name, model in self._models.named.items()}

    def load(self, bundle: PathLike, *, current: bool = True) -> tuple[str, str]:
        """Loads, checks and warms up a version while the others serve, and gives its name and fingerprint.

        If this raises, nothing has changed. Earlier versions stay until `unload`, for requests that name them.
        """
        version = Version(bundle, self._threads)
        self._models.add(version, current)
        return version.name, version.fingerprint

    def reload(self) -> None:
        """Serves what the constructor's paths hold now, in the place of what they held: all of it, or else nothing."""
        versions = [Version(bundle, self._threads) for bundle in self._bundles]
        current = {version.name: version for version in versions}
        for version in versions:
            self._models.add(version, current[version.name] is version)
        before, self._from_bundles = self._from_bundles, {(each.name, each.fingerprint) for each in versions}
        for name, fingerprint in before - self._from_bundles - set(self.current.items()):
            if fingerprint in self._models.named[name].versions:
                self.unload(name, fingerprint)

    def unload(self, name: str, version: str) -> None:
        """Drops a version that is not current. Requests that it has already taken are still answered."""
        self._models.remove(name, version)

    def manifest(self, name: str, version: str) -> CloudManifest:
        """Of the version that a response names."""
        return self._models.manifests[name, version]

    def add_service(self, service: ServiceDescriptor, servicer: object) -> None:
        """Adds authenticated methods, by gRPC and (the unary ones) by HTTP. Only for an extension's `start`.

        `servicer` has `async def Method(request, call: Call)` for each, which may raise `CallError`. A stream of
        requests is an async iterator, and a method that gives a stream is an async generator.
        """
        self._routes.add(service, servicer)

    def healthy(self) -> bool:
        """False while the server is stopping, or the runtime of a current version is broken."""
        return not self._routes.stopping and not any(model.current.broken for model in self._models.named.values())

    def stop(self, grace_seconds: float = 10) -> None:
        """Refuses new calls, and gives running ones that long to finish."""
        self._grace_seconds = grace_seconds
        self._undo.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _working(self) -> bool:
        return any(model.batcher.requests for model in self._models.named.values())


def _as_list(bundle: Bundles) -> list[PathLike]:
    return list(bundle) if isinstance(bundle, Sequence) and not isinstance(bundle, str) else [bundle]


def check_numbers(ports: Sequence[int | None], rate: float | None = None, threads: int = 0) -> None:
    for port in ports:
        if port is not None and not 0 <= port < 65536:
            raise EdgesiftError(f"the port must be from 0 to 65535, not {port}")
    if rate is not None and not rate > 0:
        raise EdgesiftError(f"the rate must be above 0, not {rate}")
    if threads < 0:
        raise EdgesiftError(f"the number of threads must be 0 or more, not {threads}")


def _check_safety(host: str, insecure: bool, tls: bool, tokens: bool, certificates: bool) -> None:
    if certificates and not tls:
        raise EdgesiftError("client certificates need TLS; pass --tls CERT KEY too")
    if not (network.is_loopback(host) or insecure or (tls and (tokens or certificates))):
        raise EdgesiftError(
            f"{host} is not loopback, so the server needs --tls, and --tokens or --client-ca "
            "(`edgesift credentials` makes them); on a network that you trust, pass --insecure"
        )


def _checked_origin(origin: str) -> str:
    """As a browser sends it."""
    origin = origin.lower().removesuffix("/")
    if not re.fullmatch(r"[a-z][a-z0-9+.-]*://[\w.:\[\]-]+", origin):
        raise EdgesiftError(f"an origin is a scheme and a host, such as https://app.example.com, not {origin!r}")
    return origin.removesuffix({"http": ":80", "https": ":443"}.get(origin.partition(":")[0], ""))
