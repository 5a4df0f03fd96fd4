"""The sums that the monitor needs, made by the database."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import msgspec
import numpy as np
import sqlalchemy as sa

from edgesift_cloud.fleet import tables
from edgesift_proto.arrays import Array
from edgesift_proto.kinds.table import Cell, cells_of
from edgesift_proto.manifests import SCORE_BINS
from edgesift_proto.v1 import inference_pb2 as pb

TABLE_ROWS = 2000

# A model's name, and a filter's id.
Name = tuple[str, str]


@dataclass
class Sums:
    """Of one filter. The counters go by device, and those of targets hold only what was sent while audits were on."""

    events: int = 0
    audits: int = 0
    found: Counter[str] = field(default_factory=Counter)
    missed: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    variance: float = 0.0
    heaviest: float = 1.0
    forwarded: Counter[str] = field(default_factory=Counter)
    decisions: Counter[str] = field(default_factory=Counter)
    scores: Array = field(default_factory=lambda: np.zeros(SCORE_BINS, int))


def sums_since(db: sa.Connection, since: float, only: Name | None = None) -> defaultdict[Name, Sums]:
    def chosen(table: sa.Table) -> list[sa.ColumnElement[bool]]:
        named = [table.c.model == only[0], table.c.filter == only[1]] if only else [table.c.filter != ""]
        return [table.c.received >= since, *named]

    sums: defaultdict[Name, Sums] = defaultdict(Sums)
    groups = [tables.events.c[name] for name in tables.MONITORED]
    query = sa.select(*groups, sa.func.count()).where(*chosen(tables.events)).group_by(*groups)
    for model, filter_id, device, audit_rate, audit, target, count in map(list, db.execute(query)):
        each = sums[model, filter_id]
        each.events += count
        each.audits += count * audit
        if audit_rate:
            each.heaviest = max(each.heaviest, 1 / audit_rate)
            if target and audit:
                each.missed[device] += count / audit_rate
                each.variance += count / audit_rate**2
            elif target:
                each.found[device] += count

    tally = tables.tallies.c
    counted = (sa.func.sum(tally.forwarded), sa.func.sum(tally.rejected))
    groups = [tally.model, tally.filter, tally.device]
    for model, filter_id, device, forwarded, rejected in map(
        list, db.execute(sa.select(*groups, *counted).where(*chosen(tables.tallies)).group_by(*groups))
    ):
        sums[model, filter_id].forwarded[device] = int(forwarded)
        sums[model, filter_id].decisions[device] = int(forwarded + rejected)
    bins = (sa.func.sum(tally[name]) for name in tables.BINS)
    for model, filter_id, *scores in db.execute(
        sa.select(*groups[:2], *bins).where(*chosen(tables.tallies)).group_by(*groups[:2])
    ):
        sums[model, filter_id].scores = np.array(list(map(int, scores)))
    return sums


def promises(db: sa.Connection) -> dict[Name, tuple[pb.Promise, float]]:
    """What each filter's build found, and when it was first heard of."""
    rows = db.execute(tables.filters.select()).mappings()
    return {(row["model"], row["filter"]): (pb.Promise.FromString(row["promise"]), row["received"]) for row in rows}


def newest_rows(db: sa.Connection, name: Name, since: float) -> tuple[list[dict[str, bool]], list[dict[str, Cell]]]:
    """For a table: which cells were empty and, where samples are kept, the cells."""
    events, samples = tables.events.c, tables.samples.c
    chosen = (events.model == name[0], events.filter == name[1], events.received >= since)
    if db.scalar(sa.select(events.empty).where(*chosen, events.label.is_not(None)).limit(1)) is None:
        return [], []
    newest = (
        sa.select(events.id, events.empty).where(*chosen).order_by(events.received.desc()).limit(TABLE_ROWS).subquery()
    )
    query = sa.select(newest.c.empty, samples.content).outerjoin(tables.samples, samples.id == newest.c.id)
    rows = db.execute(query).all()
    return (
        [msgspec.json.decode(empty) for empty, _ in rows if empty],
        [cells_of(pb.Sample.FromString(content).row) for _, content in rows if content],
    )
