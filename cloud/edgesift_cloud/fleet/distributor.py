"""Serves what a registry holds: its cloud models to everybody, and to each device the filter of its arm."""

import logging
import threading
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from grpc import StatusCode

from edgesift_cloud.calls import Call, CallError
from edgesift_cloud.extension import Extension
from edgesift_cloud.fleet.registry import Release, open_registry
from edgesift_cloud.logs import log
from edgesift_proto import limits
from edgesift_proto.bundle import DEVICE_FILES, PathLike, read_manifest, verify
from edgesift_proto.errors import EdgesiftError, RegistryError
from edgesift_proto.manifests import DeviceManifest
from edgesift_proto.v1 import inference_pb2 as pb

if TYPE_CHECKING:
    from edgesift_cloud.server import Server

_PART_BYTES = 256 * limits.KB
_RETRY_SECONDS = 60


@dataclass(frozen=True)
class _Served:
    """By a bundle's id: its device files, and its cloud model's version."""

    release: Release
    files: dict[str, dict[str, bytes]]
    versions: dict[str, str]


class Distributor(Extension):
    """Looks at the registry every `poll_seconds`. A release whose bundles fail their checks changes nothing.

    A candidate's own cloud model answers the devices that run its filter, and the current one all others.
    """

    def __init__(self, registry: PathLike, *, poll_seconds: float = 2) -> None:
        self._location, self._poll_seconds = registry, poll_seconds

    def start(self, server: "Server") -> None:
        self._server, self._registry = server, open_registry(self._location)
        self._served: dict[str, _Served] = {}
        if not (releases := self._registry.releases()):
            raise RegistryError("the registry is empty; `edgesift publish BUNDLE` puts a bundle there")
        for name, release in releases.items():
            self._serve(name, release)
        server.add_service(pb.DESCRIPTOR.services_by_name["Fleet"], self)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="edgesift-registry", daemon=True)
        self._thread.start()

    def received(self, caller: str, request: pb.ClassifyRequest) -> None:
        served = self._served.get(request.model)
        if served and not request.version and request.filter == served.release.candidate:
            request.version = served.versions[request.filter]

    async def answered(self, caller: str, request: pb.ClassifyRequest, response: pb.ClassifyResponse) -> None:
        if request.filter and (served := self._served.get(response.model)):
            wanted = served.release.filter_for(caller or request.device)
            response.offer = "" if wanted == request.filter else wanted

    async def Fetch(self, request: pb.FetchRequest, call: Call) -> pb.FetchResponse:
        try:
            content = self._served[request.model].files[request.filter][request.file]
        except KeyError:
            raise CallError(StatusCode.NOT_FOUND, "that file is not part of a filter that is on offer") from None
        return pb.FetchResponse(data=content[request.offset : request.offset + _PART_BYTES])

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _watch(self) -> None:
        retry_at: dict[tuple[str, Release], float] = {}
        while not self._stopping.wait(self._poll_seconds):
            try:
                releases = self._registry.releases()
            except EdgesiftError as error:
                log("registry not read", logging.ERROR, cause=str(error))
                continue
            for name, release in releases.items():
                is_new = name not in self._served or self._served[name].release != release
                if is_new and time.monotonic() >= retry_at.get((name, release), 0):
                    try:
                        self._serve(name, release)
                    except (EdgesiftError, OSError) as error:
                        retry_at[name, release] = time.monotonic() + _RETRY_SECONDS
                        log("release not served", logging.ERROR, model=name, cause=str(error))

    def _serve(self, name: str, release: Release) -> None:
        files, versions = {}, {}
        for bundle_id in filter(None, (release.candidate, release.current)):
            bundle = self._registry.get(name, bundle_id)
            folder, manifest = read_manifest(bundle, DeviceManifest)
            verify(folder, manifest)
            if (manifest.name, manifest.id) != (name, bundle_id):
                raise RegistryError(f"the registry's {name!r} {bundle_id} holds {manifest.name!r} {manifest.id}")
            files[bundle_id] = {file: (folder / file).read_bytes() for file in DEVICE_FILES}
            _, versions[bundle_id] = self._server.load(bundle, current=bundle_id == release.current)
        before, self._served[name] = self._served.get(name), _Served(release, files, versions)
        for version in set(before.versions.values() if before else ()) - set(versions.values()):
            self._server.unload(name, version)
        log("released", model=name, current=release.current, candidate=release.candidate, percent=release.percent)
