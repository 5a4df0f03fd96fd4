"""One task from the original data and a store's kept samples."""

from dataclasses import replace
from typing import Any

import pandas as pd

from edgesift_cloud.fleet.store import Store
from edgesift_proto.bundle import PathLike
from edgesift_proto.errors import DataError
from edgesift_proto.kinds.base import Input
from edgesift_proto.manifests import DeviceManifest
from edgesift_tools.certificate import targets_needed
from edgesift_tools.data.checking import checked
from edgesift_tools.data.dataset import Dataset
from edgesift_tools.data.splits import without_leaks
from edgesift_tools.kinds import KINDS
from edgesift_tools.progress import say
from edgesift_tools.retrain.kept import Choice, as_dataset, choose, kept_events
from edgesift_tools.task import Task, with_truth

# So that a handful of kept samples cannot take half of the training.
_MOST_MEAN_WEIGHT = 4


class Kept:
    """Chosen before anything slow is done, so that too few audits are refused at once."""

    def __init__(
        self,
        location: PathLike,
        champion: DeviceManifest,
        recall: float,
        last: float | None,
        since: float | None,
        *,
        must_judge: bool,
    ) -> None:
        self._location, self._sent_as = location, champion.input
        with Store(location) as store:
            events = kept_events(store, champion.name, last)
        self._choice = choose(events, recall, since, KINDS[self._sent_as.kind].most_rows // 2)
        try:
            _check_judging(self._choice, recall)
        except DataError as error:
            if must_judge:
                raise
            say(f"The original val rows judge, because {error}.")
            self._choice = replace(self._choice, judging=self._choice.judging[:0])

    def added_to(self, task: Task) -> Task:
        with Store(self._location) as store:
            return _with_kept(task, store, self._sent_as, self._choice)


def _check_judging(choice: Choice, recall: float) -> None:
    targets, needed = int(choice.judging.target.sum()), targets_needed(recall)
    if choice.judging.empty:
        raise DataError(
            "the store has no kept samples to judge on; they need `serve --store --keep-samples`, "
            "and devices with an `audit_rate`"
        )
    if targets < needed or choice.judging.target.all():
        raise DataError(
            f"thinned to the audit rate, the newest samples hold {targets} targets and {len(choice.judging) - targets} "
            f"others; certifying {recall * 100:g}% recall needs {needed} targets, and some background. "
            "Wait for more, raise the devices' `audit_rate`, or pass a longer --judge-last"
        )


def _with_kept(task: Task, store: Store, sent_as: Input, choice: Choice) -> Task:
    """Kept samples that judge take the place of the original val and held-out rows, and devices are their groups."""
    judging = choice.judging
    groups = "device " + judging.device if judging.device[judging.target].nunique() > 1 else ""
    events = pd.concat([choice.training.assign(split="train", group=""), judging.assign(split="val", group=groups)])
    if events.empty:
        return task
    kind, spec = KINDS[task.data.kind], task.teacher.spec.input

    def content(sample: Any) -> bytes:
        spec.decode(sample)
        return kind.content(sample)

    kept, _ = with_truth(checked(as_dataset(store, sent_as, events), content), task.teacher, task.targets)
    say(f"{len(kept.part('train'))} kept samples to train on, and {len(kept.part('val'))} to judge on.")
    kept = kept.with_columns(weight=_balanced(kept.rows, task.fitting.rows), held_out=kept.rows.split == "val")
    original = task.data.with_columns(weight=1.0)
    if judging.empty:
        return replace(task, data=without_leaks(_joined(original, kept)))
    test, _ = with_truth(original.part("test").with_columns(label=""), task.teacher, task.targets)
    train = original.part("train").with_columns(held_out=False)
    original = replace(original, rows=pd.concat([train.rows, test.rows]))
    return replace(task, data=without_leaks(_joined(original, kept)), against="teacher")


def _balanced(kept: pd.DataFrame, original: pd.DataFrame) -> pd.Series:
    """Kept targets weigh as much in all as the original ones, and kept background as the original background."""
    weights = kept.weight.where(kept.split == "train", 0)
    by_side = weights.groupby(kept.target)
    total = (_MOST_MEAN_WEIGHT * by_side.transform(lambda side: (side > 0).sum())).clip(
        upper=kept.target.map(original.target.value_counts())
    )
    return (weights * total / by_side.transform("sum")).fillna(0)


def _joined(first: Dataset, second: Dataset) -> Dataset:
    later = second.rows.set_axis(second.rows.index + len(first.samples))
    return replace(first, rows=pd.concat([first.rows, later]), samples=[*first.samples, *second.samples])
