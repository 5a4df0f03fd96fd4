"""`edgesift export`: the filter for mobile, web and C++ apps, or for a microcontroller."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from edgesift_proto.bundle import MANIFEST, PathLike, read_manifest, verify
from edgesift_proto.errors import EdgesiftError
from edgesift_proto.manifests import Certificate, DeviceManifest
from edgesift_tools.export.manifest import MobileManifest, read_mobile
from edgesift_tools.report.summary import aligned_lines, size_text
from edgesift_tools.staging import staged

_NOT_COVERED = (
    "It was measured on device/ alone, and does not cover these files: the bundle has no mobile/ folder. "
    "Export from the whole bundle or, if that has none, from the one that `edgesift certify` makes of it."
)


@dataclass(frozen=True, kw_only=True)
class Exported:
    """`covered` says that the certificate was measured on this export's network. `files` has each one's size."""

    folder: Path
    files: dict[str, int]
    certificate: Certificate
    covered: bool
    arena_bytes: int | None

    def summary(self) -> str:
        lines = {name: size_text(size) for name, size in self.files.items()}
        if self.arena_bytes:
            lines["arena"] = f"{size_text(self.arena_bytes)}, measured in tflite-micro"
        remarks = [self.certificate.sentence()] + [_NOT_COVERED] * (not self.covered)
        return "\n".join([f"Wrote {self.folder}:", *aligned_lines(lines), *remarks])


def export(bundle: PathLike, out: PathLike, *, platform: Literal["mobile", "mcu"]) -> Exported:
    """Writes the folder `out`, which must not exist. `docs/export.md` describes its files."""
    if platform not in ("mobile", "mcu"):
        raise EdgesiftError(f"the platform must be 'mobile' or 'mcu', not {platform!r}")
    device_folder, device = read_manifest(bundle, DeviceManifest)
    verify(device_folder, device)
    arena_bytes, covered = None, True
    with staged(Path(out)) as draft:
        if platform == "mcu":
            from edgesift_tools.export.mcu import write_mcu

            arena_bytes = write_mcu(draft, device_folder, device)
        elif Path(bundle, MobileManifest.half).exists():
            folder, mobile = read_mobile(bundle, device.id)
            covered = mobile.covered
            for name in (MANIFEST, *mobile.files):
                shutil.copyfile(folder / name, draft / name)
        else:
            from edgesift_tools.export.mobile import write_mobile

            covered = False
            write_mobile(draft, device_folder, device, covered=False)
    files = {path.name: path.stat().st_size for path in sorted(Path(out).iterdir())}
    return Exported(
        folder=Path(out), files=files, certificate=device.certificate, covered=covered, arena_bytes=arena_bytes
    )
