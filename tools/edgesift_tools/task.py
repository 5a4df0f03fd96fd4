"""What a build is to do: the rows with their truth and their parts, the targets, and the teacher."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from edgesift_proto.bundle import PathLike
from edgesift_proto.errors import DataError
from edgesift_tools import calibration
from edgesift_tools.data.checking import checked
from edgesift_tools.data.dataset import Dataset
from edgesift_tools.data.labels import aligned, choose_targets
from edgesift_tools.data.sources import read_data
from edgesift_tools.data.splits import split
from edgesift_tools.kinds import KINDS
from edgesift_tools.options import Columns
from edgesift_tools.progress import say
from edgesift_tools.scoring import cloud_answers
from edgesift_tools.teachers.teacher import Teacher
from edgesift_tools.threshold import Truth, check_enough


@dataclass(frozen=True)
class Task:
    data: Dataset
    targets: tuple[str, ...]
    teacher: Teacher
    against: Truth
    recall: float
    must_certify: bool

    @property
    def fitting(self) -> Dataset:
        return _fitting(self.data)

    @property
    def held_out(self) -> Dataset:
        return self.data.where(self.data.rows.held_out)


def read_checked(source: PathLike, columns: Columns | None, kind: str | None = None) -> Dataset:
    data = read_data(source, columns, kind)
    return checked(data, KINDS[data.kind].content)


def with_truth(data: Dataset, teacher: Teacher, targets: Sequence[str]) -> tuple[Dataset, Truth]:
    """Adds `target`. Where no row has a label, the cloud model's answers stand in for them."""
    if (data.rows.label != "").any():
        return aligned(data, teacher.spec.labels, targets), "labels"
    answers = cloud_answers(data, teacher, targets, as_sent=False).answer
    return data.with_columns(label=answers, target=answers.isin(targets)), "teacher"


def task_for(
    data: Dataset, teacher: Teacher, targets: Sequence[str], background: Sequence[str], recall: float, uncertified: bool
) -> Task:
    """With the user's own cloud model."""
    chosen = choose_targets(teacher.spec.labels, targets, background)
    return parted_task(data, teacher, chosen, recall, must_certify=not uncertified, is_new=True)


def parted_task(
    data: Dataset,
    teacher: Teacher,
    targets: tuple[str, ...],
    recall: float,
    *,
    must_certify: bool = False,
    is_new: bool = False,
) -> Task:
    """A cloud model that `is_new` to edgesift is checked against the labels, and calibrated on them."""
    from edgesift_tools.teachers.own import check_against_labels  # loads torch

    data, against = with_truth(data, teacher, targets)
    is_checked = is_new and against == "labels"
    if is_checked:
        check_against_labels(teacher, data.where(~data.rows.split.isin(("val", "test"))))
    task = Task(_parted(data, recall, not must_certify), targets, teacher, against, recall, must_certify)
    return _calibrated(task) if is_checked else task


def task_from_labels(
    data: Dataset,
    encoder: str | None,
    targets: Sequence[str],
    background: Sequence[str],
    recall: float,
    uncertified: bool,
) -> Task:
    """With a cloud model that is trained here, after everything that can be refused has been."""
    classes, chosen = labelled_classes(data, targets, background)
    data = _parted(aligned(data, classes, chosen), recall, uncertified)
    labelled = _fitting(data.where(data.rows.label != ""))
    if absent := sorted(set(chosen) - set(labelled.rows.label)):
        raise DataError(f"the target {absent[0]!r} has no training rows")
    if labelled.rows.target.all():
        raise DataError("the labelled training rows hold no background")
    KINDS[data.kind].check(labelled)
    teacher = KINDS[data.kind].make_teacher(labelled, encoder)
    return _calibrated(Task(data, chosen, teacher, "labels", recall, not uncertified))


def labelled_classes(
    data: Dataset, targets: Sequence[str], background: Sequence[str]
) -> tuple[list[str], tuple[str, ...]]:
    """The classes in the data's labels, and the targets among them."""
    classes = sorted(set(data.rows.label.unique()) - {""})
    if not classes:
        raise DataError("the data has no labels; put it in class folders, add a `label` column, or pass --teacher")
    return classes, choose_targets(classes, targets, background)


def _parted(data: Dataset, recall: float, uncertified: bool) -> Dataset:
    data = split(data, recall)
    say(
        "{} rows to train, {} to certify and {} to test.".format(
            *(len(data.part(each)) for each in ("train", "val", "test"))
        )
    )
    if not uncertified:
        check_enough(data.part("val"), recall)
    is_target = _fitting(data).rows.target
    if not is_target.any() or is_target.all():
        raise DataError(f"the training rows hold no {'background' if is_target.any() else 'targets'}")
    return data


def _fitting(data: Dataset) -> Dataset:
    return data.where((data.rows.split == "train") & ~data.rows.held_out)


def _calibrated(task: Task) -> Task:
    teacher, kind = task.teacher, KINDS[task.data.kind]
    rows = task.held_out.where(task.held_out.rows.label.isin(teacher.spec.labels))
    if not len(rows) or teacher.spec.multilabel:
        return task
    windows = kind.first_windows(teacher.spec.input, rows)
    truth = np.array([teacher.spec.labels.index(label) for label in rows.rows.label])
    temperature = calibration.temperature(teacher.teach(windows)[0], truth)
    return replace(task, teacher=replace(teacher, spec=msgspec.structs.replace(teacher.spec, temperature=temperature)))
