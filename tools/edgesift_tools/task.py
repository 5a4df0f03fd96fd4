"""What a build is to do: the rows with their truth and their parts, the targets, and the teacher."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np
import torch

from edgesift_proto.bundle import PathLike
from edgesift_proto.errors import DataError, EdgesiftError
from edgesift_tools import calibration
from edgesift_tools.data.checking import checked
from edgesift_tools.data.dataset import Dataset
from edgesift_tools.data.labels import aligned, choose_targets
from edgesift_tools.data.sources import read_data
from edgesift_tools.data.splits import split
from edgesift_tools.kinds import KINDS
from edgesift_tools.options import Columns, TeacherOptions
from edgesift_tools.progress import each_of, say
from edgesift_tools.scoring import cloud_answers
from edgesift_tools.shelf import Shelf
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
    """The readable rows of DATA, which must be of `kind` if that is given."""
    data = read_data(source, columns)
    if kind not in (None, data.kind):
        raise DataError(f"{source} holds {data.kind} samples, where {kind} samples are needed")
    return checked(data, KINDS[data.kind].content)


def with_truth(data: Dataset, teacher: Teacher, targets: Sequence[str]) -> tuple[Dataset, Truth]:
    """Adds `target`. Where no row has a label, the cloud model's answers stand in for them."""
    if (data.rows.label != "").any():
        return aligned(data, teacher.spec.labels, targets), "labels"
    answers = cloud_answers(data, teacher, targets, as_sent=False).answer
    return data.with_columns(label=answers, target=answers.isin(targets)), "teacher"


def set_task(
    data: Dataset,
    targets: Sequence[str],
    background: Sequence[str],
    own_teacher: PathLike | torch.nn.Module | None,
    teacher_options: TeacherOptions | None,
    encoder: str | None,
    recall: float,
    uncertified: bool,
) -> Task:
    """Everything that can be refused is refused here, before anything is trained."""
    teacher = None
    against: Truth = "labels"
    if own_teacher is None:
        if teacher_options not in (None, TeacherOptions()):
            raise EdgesiftError("--labels, --multilabel and the preprocessing options describe a --teacher; name one")
        classes = sorted(set(data.rows.label) - {""})
        if not classes:
            raise DataError("the data has no labels; put it in class folders, add a `label` column, or pass --teacher")
        chosen = choose_targets(classes, targets, background)
        data = aligned(data, classes, chosen)
    else:
        from edgesift_tools.teachers.own import own

        if encoder:
            raise EdgesiftError("--encoder is for a cloud model that edgesift trains; it cannot go with --teacher")
        teacher = own(own_teacher, teacher_options or TeacherOptions(), data)
        chosen = choose_targets(teacher.spec.labels, targets, background)
        data, against = with_truth(data, teacher, chosen)

    data = split(data, recall)
    fitting = _fitting(data)
    say(", ".join(f"{count} rows to {part}" for part, count in _part_sizes(data).items()) + ".")
    if not uncertified:
        check_enough(data.part("val"), recall)
    if not fitting.rows.target.any() or fitting.rows.target.all():
        raise DataError(f"the training rows hold no {'background' if fitting.rows.target.any() else 'targets'}")

    if teacher is None:
        labelled = fitting.where(fitting.rows.label != "")
        if absent := sorted(set(chosen) - set(labelled.rows.label)):
            raise DataError(f"the target {absent[0]!r} has no training rows")
        teacher = KINDS[data.kind].make_teacher(labelled, encoder)
    task = Task(data, chosen, teacher, against, recall, not uncertified)
    return replace(task, teacher=_calibrated(task)) if against == "labels" else task


def _fitting(data: Dataset) -> Dataset:
    return data.where((data.rows.split == "train") & ~data.rows.held_out)


def _part_sizes(data: Dataset) -> dict[str, int]:
    return {use: len(data.part(part)) for part, use in (("train", "train"), ("val", "certify"), ("test", "test"))}


def _calibrated(task: Task) -> Teacher:
    teacher, kind = task.teacher, KINDS[task.data.kind]
    rows = task.held_out.where(task.held_out.rows.label.isin(teacher.spec.labels))
    if not len(rows) or teacher.spec.multilabel:
        return teacher
    windows = Shelf(each_of(rows, lambda sample: kind.excerpts(teacher.spec.input, sample)[0], "Calibrating"))
    truth = np.array([teacher.spec.labels.index(label) for label in rows.rows.label])
    temperature = calibration.temperature(teacher.teach(windows)[0], truth)
    return replace(teacher, spec=msgspec.structs.replace(teacher.spec, temperature=temperature))
