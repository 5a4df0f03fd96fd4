"""The models of a server: their versions, which one is current, and a batcher for each name."""

import threading
from dataclasses import dataclass, replace

from grpc import StatusCode

from edgesift_cloud.batcher import Batcher, overloaded
from edgesift_cloud.calls import CallError
from edgesift_cloud.logs import log
from edgesift_cloud.metrics import Metrics
from edgesift_cloud.version import Version
from edgesift_proto.errors import EdgesiftError, listing
from edgesift_proto.manifests import CloudManifest


@dataclass(frozen=True)
class Model:
    current: Version
    versions: dict[str, Version]
    batcher: Batcher


class Models:
    """`named` is replaced and never changed, so calls read it with no lock, and keep the version that they found."""

    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._changing = threading.Lock()
        self.named: dict[str, Model] = {}
        # Also of unloaded versions, whose last requests may still be on their way out.
        self.manifests: dict[tuple[str, str], CloudManifest] = {}

    def find(self, name: str, fingerprint: str) -> tuple[Version, Batcher]:
        named = self.named
        model = next(iter(named.values())) if not name and len(named) == 1 else named.get(name)
        if model is None:
            names = f"the model{'s' * (len(named) > 1)} {listing(map(repr, named), 20)}" if named else "no model"
            wanted = f", not {name[:80]!r}" if name else "; name one"
            raise CallError(StatusCode.NOT_FOUND, f"this server has {names}{wanted}")
        version = model.versions.get(fingerprint) if fingerprint else model.current
        if version is None:
            raise CallError(
                StatusCode.NOT_FOUND,
                f"{model.current.name!r} has the versions {listing(model.versions)}, not {fingerprint[:80]!r}",
            )
        return version, model.batcher

    def check_room(self) -> None:
        """For before a request is read, when its model is not known yet."""
        for model in self.named.values():
            if model.batcher.fullness < 1:
                return
        raise overloaded()

    def add(self, version: Version, current: bool) -> None:
        with self._changing:
            self.manifests[version.name, version.fingerprint] = version.manifest
            model = self.named.get(version.name) or Model(version, {}, Batcher(version.name, self._metrics))
            versions = model.versions | {version.fingerprint: version}
            self._publish(Model(version if current else versions[model.current.fingerprint], versions, model.batcher))
        log("loaded", model=version.name, version=version.fingerprint, current=current)

    def remove(self, name: str, fingerprint: str) -> None:
        with self._changing:
            version, _ = self.find(name, fingerprint)
            model = self.named[version.name]
            if version is model.current:
                raise EdgesiftError(f"{version.fingerprint} is the current version of {name!r}; load another first")
            self._publish(
                replace(model, versions={key: each for key, each in model.versions.items() if key != fingerprint})
            )
            self._metrics.current.remove(version.name, fingerprint)
        log("unloaded", model=version.name, version=fingerprint)

    def close(self) -> None:
        for model in self.named.values():
            model.batcher.close()

    def _publish(self, model: Model) -> None:
        self.named = self.named | {model.current.name: model}
        for version in model.versions.values():
            self._metrics.current.labels(version.name, version.fingerprint).set(version is model.current)
