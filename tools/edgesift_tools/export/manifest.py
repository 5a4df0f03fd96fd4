"""The manifest of a mobile export, which is also a bundle's `mobile/` folder."""

import json
from pathlib import Path
from typing import Any, ClassVar

import msgspec

from edgesift_proto.bundle import MANIFEST, PathLike, digest_of, file_digests, read_manifest, verify
from edgesift_proto.errors import BundleError
from edgesift_proto.manifests import DeviceManifest


class Vector(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A synthetic input and its result. The input is `size` bytes of `vectors.bin`, repeated until `shape` is full.

    For text and tables it is the features of `sample`.
    """

    sample: Any = None
    dtype: str
    shape: tuple[int, ...]
    offset: int
    size: int
    score: float
    forward: bool


class MobileManifest(DeviceManifest, frozen=True, kw_only=True):
    half: ClassVar[str] = "mobile"

    # The certificate was measured on these very graphs, beside those of `device/`.
    covered: bool
    vectors: tuple[Vector, ...]


def write_manifest(folder: Path, manifest: MobileManifest) -> None:
    fields = msgspec.to_builtins(manifest) | {"half": manifest.half, "files": file_digests(folder)}
    text = json.dumps(fields | {"checksum": digest_of(fields)}, indent=1, ensure_ascii=False)
    (folder / MANIFEST).write_text(text + "\n", encoding="utf-8")


def read_mobile(bundle: PathLike, bundle_id: str) -> tuple[Path, MobileManifest]:
    """The bundle's `mobile/`, with every file checked."""
    folder, manifest = read_manifest(bundle, MobileManifest)
    verify(folder, manifest)
    if manifest.id != bundle_id:
        raise BundleError(f"mobile/ in {bundle} comes from another bundle")
    return folder, manifest
