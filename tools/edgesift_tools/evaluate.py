"""`edgesift eval`: measures a bundle on rows that it has not seen."""

from edgesift_proto.bundle import PathLike
from edgesift_tools.opened import OpenedBundle
from edgesift_tools.options import Columns
from edgesift_tools.report.figures import Report, measure, report_of


def evaluate(bundle: PathLike, data: PathLike, *, columns: Columns | None = None) -> Report:
    """Uses the rows marked `test` or, where none is, every row. Rows that went into the bundle are left out."""
    opened = OpenedBundle.at(bundle)
    rows = opened.read(data, columns)
    rows, against = opened.with_truth(opened.unseen(rows.part("test") or rows, certifying_too=True))
    return report_of(opened, measure(opened, rows), "test", against)
