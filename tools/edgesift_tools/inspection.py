"""`edgesift inspect`: what a bundle is. Needs none of the extras."""

from pathlib import Path
from typing import Any

import msgspec

from edgesift_proto.bundle import MANIFEST, PathLike, read_manifest, verify
from edgesift_proto.errors import BundleError
from edgesift_proto.manifests import CloudManifest, DeviceManifest
from edgesift_tools.export.manifest import MobileManifest, read_mobile


def inspect(bundle: PathLike) -> dict[str, Any]:
    """The facts in the manifests of a bundle, or of one half, after checking every file against them."""
    facts: dict[str, Any] = {"files": {}}
    kinds = [kind for kind in (DeviceManifest, CloudManifest) if Path(bundle, kind.half).exists()]
    for kind in kinds or [_lone_half(bundle)]:
        folder, manifest = read_manifest(bundle, kind)
        verify(folder, manifest)
        if facts.setdefault("id", manifest.id) != manifest.id:
            raise BundleError(f"device/ and cloud/ in {bundle} come from different bundles")
        facts["files"] |= {f"{kind.half}/{name}": (folder / name).stat().st_size for name in manifest.files}
        fields = msgspec.to_builtins(manifest)
        facts |= {name: fields.pop(name) for name in ("format", "name", "id", "targets")}
        del fields["files"]
        if isinstance(manifest, DeviceManifest):
            del fields["probes"]
            certificate = manifest.certificate
            facts |= {
                "kind": manifest.input.kind,
                "certified": certificate.certified,
                "verdict": certificate.sentence(),
            }
            facts |= fields
        elif isinstance(manifest, CloudManifest):
            facts |= {"kind": manifest.model.input.kind, "cloud": fields.pop("model") | fields}
    if Path(bundle, MobileManifest.half).exists():
        folder, mobile = read_mobile(bundle, facts["id"])
        facts["files"] |= {f"{mobile.half}/{name}": (folder / name).stat().st_size for name in mobile.files}
    return facts


def _lone_half(bundle: PathLike) -> type[DeviceManifest] | type[CloudManifest]:
    return CloudManifest if Path(bundle, MANIFEST).exists() and Path(bundle, "model.onnx").exists() else DeviceManifest
