"""What `monitor` returns."""

from typing import Literal

import msgspec

from edgesift_proto.kinds.table import Cell
from edgesift_tools.monitor.estimates import Estimate


class ColumnState(msgspec.Struct, frozen=True):
    """Over the newest rows that were forwarded or audited. `top` has values and their shares, from kept samples."""

    name: str
    empty_rate: float
    top: list[tuple[Cell, float]]


class FilterState(msgspec.Struct, frozen=True, kw_only=True):
    """`recall` is against the cloud model, and None while the audits cannot say."""

    model: str
    filter: str
    devices: int
    events: int
    audits: int
    promised_recall: float
    state: Literal["measured", "below", "not enough audits yet"]
    recall: float | None
    recall_interval: tuple[float, float]
    decisions: int
    forward_rate: float | None
    drift: float | None
    # The share of decisions in each score bin: live, and of the build's background.
    scores: list[float]
    built_scores: list[float]
    columns: list[ColumnState]


class Comparison(msgspec.Struct, frozen=True, kw_only=True):
    """The newer filter less the older, since both have been running, with 99% intervals."""

    model: str
    newer: str
    older: str
    recall: Estimate | None
    forward_rate: Estimate | None
    differs: bool
    verdict: str


class Devices(msgspec.Struct, frozen=True, kw_only=True):
    """A stale device's filter was distilled from another cloud model than the one that answers it."""

    model: str
    count: int
    silent: list[str]
    stale: list[str]


class Fleet(msgspec.Struct, frozen=True, kw_only=True):
    seconds: float
    filters: list[FilterState]
    comparisons: list[Comparison]
    devices: list[Devices]
    alarms: list[str]
    warnings: list[str]
