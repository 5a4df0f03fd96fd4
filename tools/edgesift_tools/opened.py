"""A finished bundle, opened for measuring."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgesift_proto.bundle import PathLike, read_manifest, verify
from edgesift_proto.errors import DataError
from edgesift_proto.manifests import CloudManifest, DeviceManifest
from edgesift_tools.data.dataset import Dataset
from edgesift_tools.data.labels import matching
from edgesift_tools.export.manifest import read_mobile
from edgesift_tools.options import Columns
from edgesift_tools.progress import say
from edgesift_tools.provenance import Seen
from edgesift_tools.task import read_checked, with_truth
from edgesift_tools.teachers.teacher import Teacher
from edgesift_tools.threshold import Truth


@dataclass(frozen=True)
class OpenedBundle:
    """The cloud's parts, `seen` and `mobile_folder` are None where only `device/` is at hand."""

    device_folder: Path
    device: DeviceManifest
    cloud: CloudManifest | None
    teacher: Teacher | None
    seen: Seen | None
    mobile_folder: Path | None = None

    @classmethod
    def at(cls, bundle: PathLike) -> "OpenedBundle":
        folder, device = read_manifest(bundle, DeviceManifest)
        verify(folder, device)
        cloud = teacher = None
        if Path(bundle, "cloud").exists():
            cloud, teacher = read_manifest(bundle, CloudManifest)[1], Teacher.of_bundle(bundle)
        mobile_folder = read_mobile(bundle, device.id)[0] if Path(bundle, "mobile").exists() else None
        return cls(folder, device, cloud, teacher, Seen.load(Path(bundle)), mobile_folder)

    def read(self, source: PathLike, columns: Columns | None) -> Dataset:
        return read_checked(source, columns, self.device.input.kind)

    def unseen(self, data: Dataset, *, certifying_too: bool) -> Dataset:
        """Without the samples that the bundle was fitted to and, if asked, those that set its threshold."""
        if self.seen is None:
            say("Without the whole bundle, samples that it was trained on cannot be recognised and left out.")
            return data
        known = np.concatenate([self.seen.fitted, self.seen.certifying]) if certifying_too else self.seen.fitted
        used = data.rows.digest.isin(known)
        if used.any():
            say(f"{int(used.sum())} of the {len(data)} rows went into this bundle, and are left out.")
        return data.where(~used)

    def with_truth(self, data: Dataset) -> tuple[Dataset, Truth]:
        """Rows with no label are left out, unless none has one."""
        if not len(data):
            raise DataError("no rows are left that the bundle has not seen")
        labelled = data.where(data.rows.label != "")
        if self.teacher:
            return with_truth(labelled or data, self.teacher, self.device.targets)
        if not labelled:
            raise DataError("the data has no labels, and there is no cloud/ to label it with")
        named = [label for label in labelled.rows.label.unique() if matching(label, self.device.targets)]
        return labelled.with_columns(target=labelled.rows.label.isin(named)), "labels"
