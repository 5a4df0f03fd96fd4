"""Where published bundles are kept, and which of them each device should run."""

import hashlib
import shutil
import uuid
from abc import ABC, abstractmethod
from pathlib import Path

import msgspec

from edgesift_proto.bundle import PathLike
from edgesift_proto.errors import RegistryError

HALVES = ("device", "cloud")
_RELEASE = "release.json"


class Release(msgspec.Struct, frozen=True, kw_only=True):
    """The ids of one model's bundles. `candidate` is offered to `percent` of the devices, and `earlier` are those
    that were current before, the latest last.
    """

    current: str
    candidate: str | None = None
    percent: float = 0
    earlier: tuple[str, ...] = ()

    def filter_for(self, device: str) -> str:
        """A device keeps its bucket for a whole rollout, so widening one only adds devices."""
        if self.candidate is None:
            return self.current
        bucket = int.from_bytes(hashlib.sha256(f"{self.candidate} {device}".encode()).digest()[:6]) / 2**48
        return self.candidate if 100 * bucket < self.percent else self.current

    def sentence(self) -> str:
        if self.candidate is None:
            return f"All devices are offered {self.current}"
        return f"{self.percent:g}% of the devices are offered {self.candidate}, and the others {self.current}"


class Registry(ABC):
    @abstractmethod
    def releases(self) -> dict[str, Release]:
        """By the model's name."""

    @abstractmethod
    def set_release(self, name: str, release: Release) -> None:
        """In one step, so that a server never sees half of a change."""

    @abstractmethod
    def put(self, bundle: Path, name: str, bundle_id: str) -> None:
        """Keeps the two halves, and nothing else. A bundle that is there already stays as it is."""

    @abstractmethod
    def get(self, name: str, bundle_id: str) -> Path:
        """A local folder with the two halves."""


class FolderRegistry(Registry):
    """`NAME/release.json`, and `NAME/ID/` for each bundle."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def releases(self) -> dict[str, Release]:
        try:
            return {
                path.parent.name: msgspec.json.decode(path.read_bytes(), type=Release)
                for path in sorted(self._folder.glob(f"*/{_RELEASE}"))
            }
        except (OSError, msgspec.MsgspecError) as error:
            raise RegistryError(f"cannot read a {_RELEASE} in {self._folder}: {error}") from error

    def set_release(self, name: str, release: Release) -> None:
        draft = self._draft(name)
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(release)))
        draft.replace(self._folder / name / _RELEASE)

    def put(self, bundle: Path, name: str, bundle_id: str) -> None:
        if not self.get(name, bundle_id).exists():
            draft = self._draft(name)
            try:
                for half in HALVES:
                    shutil.copytree(bundle / half, draft / half)
                draft.rename(self.get(name, bundle_id))
            finally:
                shutil.rmtree(draft, ignore_errors=True)

    def get(self, name: str, bundle_id: str) -> Path:
        return self._folder / name / bundle_id

    def _draft(self, name: str) -> Path:
        if name in ("", ".", "..") or Path(name).name != name:
            raise RegistryError(f"{name!r} cannot name a folder of the registry")
        (self._folder / name).mkdir(parents=True, exist_ok=True)
        return self._folder / name / f".{uuid.uuid4().hex}.draft"


def open_registry(location: PathLike) -> Registry:
    """A URI is MLflow's, and anything else a folder."""
    if "://" not in str(location):
        return FolderRegistry(Path(location))
    from edgesift_cloud.fleet.mlflow_registry import MlflowRegistry

    return MlflowRegistry(str(location))
