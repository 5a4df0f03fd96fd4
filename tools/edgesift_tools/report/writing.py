"""Writes `report.json` and `report.html`."""

from pathlib import Path

import msgspec
import pandas as pd

from edgesift_edge.runtimes import Runtime
from edgesift_tools.data.dataset import Dataset
from edgesift_tools.kinds import KINDS
from edgesift_tools.opened import OpenedBundle
from edgesift_tools.report.figures import Report, measure, report_of
from edgesift_tools.report.pages import render
from edgesift_tools.threshold import Truth


def write_report(
    folder: Path,
    test: Dataset,
    val: Dataset,
    against: Truth,
    float_filter: Runtime | None = None,
    heuristic: pd.Series | None = None,
) -> Report:
    """Opens the bundle as a user would, so the figures are those of the files as they were written.

    They are measured on `test` or, where that is empty, on `val`.
    """
    data = test or val
    bundle = OpenedBundle.at(folder)
    measured = measure(bundle, data, float_filter)
    if heuristic is not None:
        measured = measured.with_columns(heuristic=heuristic)
    report = report_of(bundle, measured, "test" if test else "val", against)
    (folder / "report.json").write_bytes(msgspec.json.format(msgspec.json.encode(report), indent=1))

    previews = {
        each.row: KINDS[data.kind].preview(bundle.device.input, data.samples[each.row])
        for each in (*report.worst_misses, *report.worst_false_forwards)
    }
    (folder / "report.html").write_text(render("page.html", r=report, previews=previews), encoding="utf-8")
    return report
