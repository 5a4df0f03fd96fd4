"""`edgesift monitor`: how each filter of a fleet is doing, from a server's store."""

import time
from collections import Counter
from collections.abc import Iterator
from itertools import groupby

import numpy as np
import sqlalchemy as sa

from edgesift_cloud.fleet import tables
from edgesift_cloud.fleet.store import Store
from edgesift_proto.bundle import PathLike
from edgesift_proto.errors import listing
from edgesift_proto.v1 import inference_pb2 as pb
from edgesift_tools.monitor.arms import compare, recall_of
from edgesift_tools.monitor.estimates import drift
from edgesift_tools.monitor.findings import ColumnState, Comparison, Devices, FilterState, Fleet
from edgesift_tools.monitor.reading import Name, Sums, newest_rows, promises, sums_since
from edgesift_tools.options import MONITORED, RECALL, SILENT_AFTER, check_share, parse_duration

_WIDEST_INTERVAL = 0.15
_LEAST_DECISIONS = 200
_MOST_DRIFT = 0.2
_TOP_VALUES = 3


def monitor(
    store: PathLike,
    *,
    last: float | str = MONITORED,
    silent_after: float | str = SILENT_AFTER,
    recall: float | None = None,
) -> Fleet:
    """Looks back over the `last` seconds, or a time such as "7d". `recall` replaces each filter's certified one."""
    if recall is not None:
        check_share("--recall", recall)
    now, seconds, silence = time.time(), parse_duration(last), parse_duration(silent_after)
    since = now - seconds
    with Store(store) as opened, opened.transaction() as db:
        sums, promised = sums_since(db, since), promises(db)
        heard = db.execute(tables.devices.select().order_by(tables.devices.c.model, tables.devices.c.device)).all()
        running = Counter((each.model, each.filter) for each in heard if each.received >= since)
        began = {name: promised.get(name, (None, 0.0))[1] for name in {*sums, *running}}
        names = sorted(began, key=lambda name: (name[0], began[name], name[1]))
        filters = [
            _state(
                name,
                sums[name],
                promised.get(name, (pb.Promise(),))[0],
                recall,
                running[name],
                _columns(db, name, since),
            )
            for name in names
        ]
        comparisons = list(_comparisons(db, [name for name in names if running[name]], sums, began, since))
    devices = []
    for model, group in groupby(heard, lambda each: each.model):
        rows = list(group)
        silent, stale = (
            [each.device for each in rows if now - each.received > silence],
            [each.device for each in rows if each.stale],
        )
        devices.append(Devices(model=model, count=len(rows), silent=silent, stale=stale))
    # A client that names no device still has its filter judged. One that its devices have left raises nothing.
    in_use = [each for each in filters if each.devices or (each.model, each.filter) not in promised]
    return Fleet(
        seconds=seconds,
        filters=filters,
        comparisons=comparisons,
        devices=devices,
        alarms=list(_alarms(in_use)),
        warnings=list(_warnings(in_use, devices)),
    )


def _state(
    name: Name, sums: Sums, promise: pb.Promise, recall: float | None, devices: int, columns: list[ColumnState]
) -> FilterState:
    wanted, found, decisions = recall or promise.recall or RECALL, recall_of(sums), sums.decisions.total()
    is_below = found.high < wanted
    is_known = is_below or (sums.audits > 0 and found.high - found.low <= _WIDEST_INTERVAL)
    can_drift = sums.scores.sum() >= _LEAST_DECISIONS and any(promise.background) and any(promise.targets)
    return FilterState(
        model=name[0],
        filter=name[1],
        devices=devices,
        events=sums.events,
        audits=sums.audits,
        promised_recall=wanted,
        state="below" if is_below else "measured" if is_known else "not enough audits yet",
        recall=found.value if is_known else None,
        recall_interval=(found.low, found.high),
        decisions=decisions,
        forward_rate=sums.forwarded.total() / decisions if decisions else None,
        drift=drift(sums.scores, np.array(promise.background), np.array(promise.targets)) if can_drift else None,
        scores=(sums.scores / max(1, sums.scores.sum())).tolist(),
        built_scores=list(promise.background),
        columns=columns,
    )


def _columns(db: sa.Connection, name: Name, since: float) -> list[ColumnState]:
    empties, rows = newest_rows(db, name, since)
    states = []
    for column in dict.fromkeys(column for row in empties for column in row):
        values = Counter(row[column] for row in rows if row.get(column) is not None)
        top = [(value, count / len(rows)) for value, count in values.most_common(_TOP_VALUES)]
        states.append(ColumnState(column, float(np.mean([row[column] for row in empties if column in row])), top))
    return states


def _comparisons(
    db: sa.Connection, running: list[Name], sums: dict[Name, Sums], began: dict[Name, float], since: float
) -> Iterator[Comparison]:
    """Each model's newest filter against the other one with most decisions, over the time that they have shared."""
    for model, group in groupby(running, lambda name: name[0]):
        *others, newer = group
        if others:
            older = max(others, key=lambda name: sums[name].decisions.total())
            meanwhile = sums_since(db, began[newer], older)[older] if began[newer] > since else sums[older]
            yield compare(model, newer[1], sums[newer], older[1], meanwhile)


def _alarms(filters: list[FilterState]) -> Iterator[str]:
    for each in filters:
        if each.state == "below":
            yield (
                f"{each.model} {each.filter}: recall is {each.recall_interval[1]:.1%} at most, "
                f"below {each.promised_recall * 100:g}%"
            )


def _warnings(filters: list[FilterState], devices: list[Devices]) -> Iterator[str]:
    if not filters:
        yield "no filter has been heard from in this time"
    for each in filters:
        if each.recall is None:
            yield f"{each.model} {each.filter}: not enough audits yet"
        if (each.drift or 0) > _MOST_DRIFT:
            yield f"{each.model} {each.filter}: the scores have drifted from the build's"
    for group in devices:
        for word, names in (("silent", group.silent), ("stale", group.stale)):
            if names:
                yield f"{group.model}: {len(names)} of {group.count} devices are {word} ({listing(names, 5)})"
