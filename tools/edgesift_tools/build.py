"""`edgesift build`: from data to a certified bundle."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
import torch

from edgesift_edge.features import featurizer
from edgesift_proto.arrays import Array
from edgesift_proto.bundle import PathLike
from edgesift_proto.errors import EdgesiftError
from edgesift_tools import hardware
from edgesift_tools.cache import computed_on
from edgesift_tools.cluster import Spark
from edgesift_tools.data.checking import checked
from edgesift_tools.data.sources import read_data
from edgesift_tools.distilling import adjusted, apart_from, check_training, in_float, lessons_of, train_filter
from edgesift_tools.economy import economised
from edgesift_tools.finishing import finish
from edgesift_tools.kinds import KINDS
from edgesift_tools.options import EVENT_RATE, RECALL, Columns, TeacherOptions, check_share, parse_size
from edgesift_tools.report.figures import Report
from edgesift_tools.scoring import filter_scores
from edgesift_tools.staging import staged
from edgesift_tools.student.lessons import Student
from edgesift_tools.task import Task, labelled_classes, read_checked, task_for, task_from_labels
from edgesift_tools.teachers.own import own
from edgesift_tools.tuning import tune


def build(
    data: PathLike,
    out: PathLike,
    *,
    targets: Sequence[str] = (),
    background: Sequence[str] = (),
    teacher: PathLike | torch.nn.Module | None = None,
    teacher_options: TeacherOptions | None = None,
    quantize_teacher: bool = False,
    encoder: str | None = None,
    recall: float = RECALL,
    uncertified: bool = False,
    max_size: int | str | None = None,
    negatives: PathLike | None = None,
    event_rate: float = EVENT_RATE,
    tune_minutes: float = 0,
    steps: int | None = None,
    seed: int = 0,
    columns: Columns | None = None,
    spark: "Spark | None" = None,
) -> Report:
    """Writes the bundle to `out`, which must not exist, and returns its figures. `docs/cli.md` explains each option."""
    check_share("--recall", recall)
    check_share("--event-rate", event_rate)
    if bool(targets) == bool(background):
        raise EdgesiftError("name either the targets or the background classes")
    check_training(steps, seed)
    if tune_minutes < 0:
        raise EdgesiftError("--tune must not be negative")
    if teacher is None and (quantize_teacher or teacher_options not in (None, TeacherOptions())):
        raise EdgesiftError("--labels, --quantize-teacher and the preprocessing options describe a --teacher; name one")
    if teacher is not None and encoder:
        raise EdgesiftError("--encoder is for a cloud model that edgesift trains; it cannot go with --teacher")
    size = None if max_size is None else parse_size(max_size)

    with staged(Path(out)) as draft, hardware.seeded(seed), computed_on(spark):
        rows = read_data(data, columns)
        kind = KINDS[rows.kind]
        if teacher is None:
            labelled_classes(rows, targets, background)  # a mistyped name should not wait for every file to be read
        rows = checked(rows, kind.content)
        background_only = None if negatives is None else read_checked(negatives, None, rows.kind)
        if teacher is None:
            task = task_from_labels(rows, encoder, targets, background, recall, uncertified)
        else:
            task = task_for(
                rows, own(teacher, teacher_options or TeacherOptions(), rows), targets, background, recall, uncertified
            )
        background_only = apart_from(background_only, rows)
        lessons = lessons_of(task, background_only)
        recipe = adjusted(kind.recipe(lessons, kind.default_max_size if size is None else size), steps, seed)
        if tune_minutes:
            is_target = task.held_out.rows.target.to_numpy()
            recipe = tune(kind, lessons, recipe, tune_minutes, lambda each: _held_out_scores(task, each), is_target)

        student = train_filter(task, lessons, recipe, draft / "device")
        task = economised(task, quantize=teacher is None or quantize_teacher)
        shutil.copytree(task.teacher.folder, draft / "cloud")
        return finish(
            draft,
            Path(out).resolve().name,
            task,
            student.features,
            recipe=msgspec.to_builtins(recipe) | student.notes,
            event_rate=event_rate,
            float_filter=in_float(student),
            also_fitted=background_only.rows.digest.tolist() if background_only else [],
        )


def _held_out_scores(task: Task, student: Student) -> Array:
    spec = task.teacher.spec.input
    scores = filter_scores(task.held_out, spec, featurizer(spec, student.features), {"float": in_float(student)}, "")
    return np.asarray(scores["float"])
