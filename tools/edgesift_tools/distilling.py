"""From a task to a filter's files: the steps that a build and a retraining share."""

from importlib import metadata
from pathlib import Path

import torch
from msgspec.structs import replace

from edgesift_edge.runtimes import Runtime
from edgesift_proto.arrays import Floats
from edgesift_proto.errors import DataError, EdgesiftError
from edgesift_tools import hardware
from edgesift_tools.cache import cache_path
from edgesift_tools.data.dataset import Dataset
from edgesift_tools.kinds import KINDS
from edgesift_tools.student.curriculum import lessons_for
from edgesift_tools.student.distillation import to_int8
from edgesift_tools.student.export import export
from edgesift_tools.student.lessons import Lessons, Recipe, Student
from edgesift_tools.student.training import Trainer
from edgesift_tools.task import Task


def check_training(steps: int | None, seed: int) -> None:
    if (steps is not None and steps < 1) or not 0 <= seed < 2**32:
        raise EdgesiftError("--steps must be positive, and --seed from 0 to 4294967295")


def apart_from(negatives: Dataset | None, data: Dataset) -> Dataset | None:
    """A copy of a val or test sample among the negatives must not be trained on."""
    return negatives.where(~negatives.rows.digest.isin(data.rows.digest)) if negatives else None


def lessons_of(task: Task, negatives: Dataset | None) -> Lessons:
    kind = KINDS[task.data.kind]
    lessons = lessons_for(kind, task.teacher, task.fitting.at_most(kind.most_rows), negatives, task.targets)
    if not (lessons.wanted.argmax(1) < lessons.targets).any():
        raise DataError("no training sample is a target, so the filter has nothing to learn")
    return lessons


def adjusted(recipe: Recipe, steps: int | None, seed: int) -> Recipe:
    if steps:
        recipe = replace(recipe, steps=steps, int8_steps=min(recipe.int8_steps, 1 + steps // 10))
    return replace(recipe, seed=seed)


def train_filter(task: Task, lessons: Lessons, recipe: Recipe, folder: Path) -> Student:
    """Writes the filter's files. A build that was interrupted, or that differs only in its recall, reuses the work."""
    machine = [hardware.device().type, hardware.has_fast_halves(), *map(metadata.version, ("torch", "edgesift"))]
    trainer = Trainer(recipe.seed, cache_path("checkpoints", lessons.digest(), recipe, machine))
    torch.manual_seed(recipe.seed)
    student = KINDS[task.data.kind].train(lessons, recipe, trainer)
    export(to_int8(student, lessons, recipe, trainer)).save(folder)
    return student


def in_float(student: Student) -> Runtime:
    @torch.no_grad()
    def score(features: Floats) -> float:
        logits = student.network(torch.tensor(features[None], device=hardware.device()))
        return float(student.network.collapse(logits))

    return score
