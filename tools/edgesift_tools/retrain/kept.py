"""Chooses among a store's kept samples: weighted older ones to train on, and equally likely new ones to judge on."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import sqlalchemy as sa

from edgesift_cloud.fleet import tables
from edgesift_cloud.fleet.store import Store
from edgesift_proto.kinds.base import Input
from edgesift_proto.v1 import inference_pb2 as pb
from edgesift_tools.certificate import targets_needed
from edgesift_tools.data.checking import stable_hash
from edgesift_tools.data.dataset import Dataset, new_rows

_DAY = 86_400
# The days that judge are extended until a certificate could allow this many misses.
_ROOM_FOR_MISSES = 5
_MOST_JUDGED_A_SIDE = 10_000
_IDS_PER_QUERY = 5000


@dataclass(frozen=True)
class Choice:
    """Events, each with the `weight` of how many samples it stands for."""

    training: pd.DataFrame
    judging: pd.DataFrame


def kept_events(store: Store, model: str, last: float | None) -> pd.DataFrame:
    """`luck`, from 0 to 1, follows from the id alone, so that a second run makes the same choices."""
    events = tables.events.c
    names = ("id", "received", "device", "audit", "audit_rate", "target")
    query = sa.select(*(events[name] for name in names)).where(
        events.model == model, events.id == tables.samples.c.id, events.received >= (time.time() - last if last else 0)
    )
    with store.transaction() as db:
        found = pd.read_sql(query, db).astype({"audit": bool, "target": bool, "audit_rate": float})
    found = found[~found.audit | (found.audit_rate > 0)].sort_values("id", ignore_index=True)
    return found.assign(
        weight=1 / found.audit_rate.where(found.audit, 1),
        luck=[(stable_hash(each.encode()) + 1) / 2**63 for each in found.id],
    )


def choose(events: pd.DataFrame, recall: float, judge_from: float | None, most_training: int) -> Choice:
    """With no time given, the newest day judges, and as many more as the certificate needs: half the events at most."""
    if judge_from is None:
        targets = thinned(events).query("target").received.sort_values(ascending=False)
        enough = targets.iloc[: targets_needed(recall, _ROOM_FOR_MISSES)].min() if len(targets) else -np.inf
        judge_from = max(events.received.median(), min(events.received.max() - _DAY, enough))
    is_new = events.received >= judge_from
    return Choice(
        pd.concat(_weighted_sample(side, most_training // 2) for side in _sides(events[~is_new])),
        pd.concat(_weighted_sample(side, _MOST_JUDGED_A_SIDE) for side in _sides(thinned(events[is_new]))),
    )


def thinned(events: pd.DataFrame) -> pd.DataFrame:
    """A subsample in which a rejected sample is as likely as a forwarded one.

    Its rate is the one that leaves most targets. What was audited at a lower rate, or not at all, is left out whole.
    """
    audited = events[events.audit_rate > 0]
    if audited.empty:
        return audited
    at_or_above = (audited.weight * audited.target).groupby(audited.audit_rate).sum()[::-1].cumsum()
    rate = float((at_or_above * at_or_above.index).idxmax())
    return audited[(audited.audit_rate >= rate) & (audited.luck <= rate * audited.weight)].assign(weight=1 / rate)


def as_dataset(store: Store, spec: Input, events: pd.DataFrame) -> Dataset:
    """Without those that have been deleted meanwhile."""
    found = dict(_samples(store, spec, events.id.tolist()))
    events = events[events.id.isin(found)].reset_index(drop=True)
    rows = new_rows(len(events), key="event " + events.id, group=events.group, split=events.split)
    return Dataset(spec.kind, rows.assign(weight=events.weight), [found[each] for each in events.id])


def _samples(store: Store, spec: Input, ids: list[str]) -> Iterator[tuple[str, object]]:
    with store.transaction() as db:
        for start in range(0, len(ids), _IDS_PER_QUERY):
            query = tables.samples.select().where(tables.samples.c.id.in_(ids[start : start + _IDS_PER_QUERY]))
            for event_id, content in db.execute(query):
                yield event_id, spec.as_given(pb.Sample.FromString(content))


def _sides(events: pd.DataFrame) -> list[pd.DataFrame]:
    return [events[events.target], events[~events.target]]


def _weighted_sample(events: pd.DataFrame, most: int) -> pd.DataFrame:
    """Priority sampling: the weights of those that stay still sum, on average, to those of all."""
    if len(events) <= most:
        return events
    priority = (events.weight / (1 - np.random.default_rng(0).random(len(events)))).nlargest(most + 1)
    stay = events.loc[priority.index[:-1]]
    return stay.assign(weight=stay.weight.clip(lower=priority.iloc[-1]))
