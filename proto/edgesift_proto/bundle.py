"""Reading and writing the halves of a bundle, with every byte checked."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from edgesift_proto.errors import BundleError
from edgesift_proto.manifests import FORMAT, CloudManifest, DeviceManifest, Manifest

MANIFEST = "manifest.json"
FILTER_TFLITE = "filter.tflite"
FILTER_ONNX = "filter.onnx"
DEVICE_FILES = (MANIFEST, FILTER_TFLITE, FILTER_ONNX)
MODEL_ONNX = "model.onnx"
TOKENIZER = "tokenizer.json"

PathLike = str | os.PathLike[str]
M = TypeVar("M", bound=Manifest)


def read_manifest(bundle: PathLike, kind: type[M]) -> tuple[Path, M]:
    """The folder and the manifest of one half. `bundle` is a whole bundle, or that half alone."""
    if not isinstance(bundle, str | os.PathLike) or not Path(bundle).is_dir():
        raise BundleError(f"there is no bundle folder at {bundle}")
    folder = Path(bundle, kind.half) if Path(bundle, kind.half).is_dir() else Path(bundle)
    path = folder / MANIFEST
    if not path.is_file():
        raise BundleError(f"{bundle} is not a bundle, or is damaged: it has no {kind.half}/{MANIFEST}")
    try:
        fields = msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
        if isinstance(fields.get("format"), int) and fields["format"] > FORMAT:
            raise BundleError(
                f"{path} has format {fields['format']}, and this release reads {FORMAT}; upgrade edgesift"
            )
        if fields.pop("checksum", None) != digest_of(fields):
            raise BundleError(f"{path} is damaged or was edited; copy or build the bundle again")
        if fields.get("half") != kind.half:
            raise BundleError(f"{bundle} is the {fields.get('half')}/ half of a bundle; {kind.half}/ is needed here")
        return folder, msgspec.convert(fields, kind)
    except (OSError, msgspec.MsgspecError, RecursionError) as error:
        raise BundleError(f"{path} is damaged: {error}") from error


def verify(folder: Path, manifest: Manifest) -> None:
    """Checks every file that the manifest lists."""
    for name, expected in manifest.files.items():
        try:
            intact = file_digest(folder / name) == expected
        except OSError as error:
            raise BundleError(f"the bundle is damaged: cannot read {folder / name}: {error.strerror}") from error
        if not intact:
            raise BundleError(f"the bundle is damaged: {folder / name} does not match its digest; copy it again")


def write_manifests(bundle: Path, device: DeviceManifest, cloud: CloudManifest | None) -> DeviceManifest:
    """Lists the files that stand in each half, gives both halves one content id, and writes their manifests.

    The name is left out of the id, so the same build in another folder has the same id.
    """
    halves: list[dict[str, Any]] = [
        msgspec.to_builtins(manifest) | {"half": manifest.half, "files": file_digests(bundle / manifest.half)}
        for manifest in (device, cloud)
        if manifest is not None
    ]
    content_id = digest_of([fields | {"name": "", "id": ""} for fields in halves])[:16]
    for fields in halves:
        fields["id"] = content_id
        text = json.dumps(fields | {"checksum": digest_of(fields)}, indent=1, ensure_ascii=False)
        (bundle / fields["half"] / MANIFEST).write_text(text + "\n", encoding="utf-8")
    return read_manifest(bundle, DeviceManifest)[1]


def file_digests(folder: Path) -> dict[str, str]:
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path != folder / MANIFEST)
    return {path.relative_to(folder).as_posix(): file_digest(path) for path in files}


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_of(value: object) -> str:
    """The SHA-256 of a value's compact JSON, with sorted keys."""
    text = json.dumps(msgspec.to_builtins(value), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()
