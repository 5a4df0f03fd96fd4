"""Ready arrays."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from edgesift_proto.arrays import Array
from edgesift_proto.errors import EdgesiftError
from edgesift_proto.kinds.tensor import TensorInput
from edgesift_proto.limits import KB
from edgesift_tools.data.dataset import Dataset
from edgesift_tools.kinds.base import Kind, ModelInput, Preview
from edgesift_tools.options import TeacherOptions
from edgesift_tools.teachers.teacher import Teacher

if TYPE_CHECKING:
    from optuna import Trial

    from edgesift_tools.student.lessons import Lessons, Recipe, Student
    from edgesift_tools.student.training import Trainer


class TensorKind(Kind):
    default_max_size = 64 * KB
    most_rows = 60_000
    plain_features_name = "the values"

    def content(self, sample: Any) -> bytes:
        return TensorInput(sample.shape).decode(sample).tobytes()

    def make_teacher(self, train: Dataset, encoder: str | None) -> Teacher:
        raise EdgesiftError("ready tensors need the model that they were prepared for; pass it as --teacher")

    def own_input(self, declared: ModelInput, options: TeacherOptions, data: Dataset) -> tuple[TensorInput, None]:
        wanted, found = declared.single_shape(), self.module_input(options, data)
        if len(wanted) != len(found) or any(
            size not in (None, actual) for size, actual in zip(wanted, found, strict=True)
        ):
            raise EdgesiftError(f"the model takes the shape {list(wanted)}, and the samples have {list(found)}")
        return TensorInput(found), None

    def module_input(self, options: TeacherOptions, data: Dataset) -> tuple[int, ...]:
        return tuple(next(iter(data)).shape)

    def recipe(self, lessons: Lessons, max_size: int) -> Recipe:
        from edgesift_tools.student import tensors

        return tensors.default_recipe(lessons, max_size)

    def vary(self, recipe: Recipe, trial: Trial) -> dict[str, int]:
        return {"layers": trial.suggest_int("layers", 1, 3)}

    def train(self, lessons: Lessons, recipe: Recipe, trainer: Trainer) -> Student:
        from edgesift_tools.student import tensors

        return tensors.train(lessons, recipe, trainer)

    def plain_features(self, spec: TensorInput, window: Array) -> Array:
        return window.reshape(-1)[:: 1 + window.size // 1024]

    def preview(self, spec: TensorInput, sample: Any) -> Preview:
        return Preview("text", np.array2string(np.ravel(sample), precision=3, threshold=16))
