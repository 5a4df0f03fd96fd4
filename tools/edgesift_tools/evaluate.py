"""`edgesift eval`: measures a bundle on rows that it has not seen."""

from edgesift_proto.bundle import PathLike
from edgesift_tools.data.checking import checked
from edgesift_tools.data.sources import read_data
from edgesift_tools.kinds import KINDS
from edgesift_tools.opened import OpenedBundle
from edgesift_tools.options import Columns
from edgesift_tools.report.figures import Report, measure, report_of


def evaluate(bundle: PathLike, data: PathLike, *, columns: Columns | None = None) -> Report:
    """Uses the rows marked `test` or, where none is, every row. Rows that went into the bundle are left out."""
    opened = OpenedBundle.at(bundle)
    rows = read_data(data, columns, opened.device.input.kind)
    rows = checked(rows.part("test") or rows, KINDS[rows.kind].content)
    rows, against = opened.with_truth(opened.unseen(rows, certifying_too=True))
    return report_of(opened, measure(opened, rows), "test", against)
