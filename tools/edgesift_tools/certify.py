"""`edgesift certify`: a new bundle with the same models, and a threshold set on other data."""

import shutil
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from edgesift_proto.bundle import PathLike, write_manifests
from edgesift_proto.errors import BundleError, DataError
from edgesift_tools.calibration import at_event_rate
from edgesift_tools.data.splits import without_leaks
from edgesift_tools.export.mobile import write_mobile
from edgesift_tools.open_filter import OpenFilter
from edgesift_tools.opened import OpenedBundle
from edgesift_tools.options import RECALL, Columns, check_share
from edgesift_tools.provenance import Seen
from edgesift_tools.report.figures import Report
from edgesift_tools.report.writing import write_report
from edgesift_tools.staging import staged
from edgesift_tools.threshold import check_enough


def certify(
    bundle: PathLike,
    data: PathLike,
    out: PathLike,
    *,
    recall: float = RECALL,
    uncertified: bool = False,
    event_rate: float | None = None,
    columns: Columns | None = None,
) -> Report:
    """Uses the rows marked `val` or, where none is, all that are not marked `test`; never one that was trained on.

    The bundle keeps its name, so that the server which has the old one answers the new one.
    """
    check_share("--recall", recall)
    if event_rate is not None:
        check_share("--event-rate", event_rate)
    old = OpenedBundle.at(bundle)
    if old.seen is None:
        raise BundleError(f"{bundle} is only a part of a bundle; the whole is needed to leave its training rows out")
    with staged(Path(out)) as draft:
        rows = old.read(data, columns)
        if not rows.part("val"):
            rows = rows.with_columns(split=rows.rows.split.where(rows.rows.split == "test", "val"))
        rows = without_leaks(rows)
        rows, against = old.with_truth(
            old.unseen(rows.where(rows.rows.split.isin(("val", "test"))), certifying_too=False)
        )
        val = rows.part("val")
        if not uncertified:
            check_enough(val, recall)
        if not val.rows.target.any():
            raise DataError("the data holds no target to set a threshold on")

        manifest = old.device
        opened = OpenFilter(old.device_folder, manifest.input, manifest.features)
        point = opened.operating_point(val, recall, against, must_certify=not uncertified)
        calibration = at_event_rate(manifest.calibration, event_rate or manifest.calibration.event_rate)

        shutil.copytree(old.device_folder, draft / "device")
        if old.teacher:
            shutil.copytree(old.teacher.folder, draft / "cloud")
        changes = {"threshold": point.threshold, "certificate": point.certificate, "calibration": calibration}
        device = write_manifests(draft, replace(manifest, **changes), old.cloud)
        write_mobile(draft / "mobile", draft / "device", device, covered=True)
        Seen(old.seen.fitted, np.asarray(val.rows.digest)).save(draft)
        return write_report(draft, rows.part("test"), val, against)
