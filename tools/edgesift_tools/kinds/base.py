"""What the toolchain needs to know about a kind of sample.

A kind imports torch and scikit-learn only in the methods that train, so that `eval` and `certify` start without them.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from edgesift_proto.arrays import Array
from edgesift_proto.errors import EdgesiftError
from edgesift_proto.kinds import AnyInput
from edgesift_proto.manifests import AnyFeed
from edgesift_tools.data.dataset import Dataset
from edgesift_tools.options import TeacherOptions
from edgesift_tools.progress import each_of
from edgesift_tools.shelf import Shelf
from edgesift_tools.teachers.teacher import Teacher

if TYPE_CHECKING:
    from optuna import Trial

    from edgesift_tools.student.lessons import Lessons, Recipe, Student
    from edgesift_tools.student.training import Trainer


@dataclass(frozen=True)
class Preview:
    """How the report shows a sample: `content` is a data URI, or the text itself."""

    element: str
    content: str


@dataclass(frozen=True)
class ModelInput:
    """What a user's ONNX model declares: the first input's shape without the batch axis, with None where it is open."""

    shape: tuple[int | None, ...]
    takes_bytes: bool = False
    names: tuple[str, ...] = ("input",)

    def single_shape(self) -> tuple[int | None, ...]:
        if len(self.names) != 1:
            raise EdgesiftError(f"the model has {len(self.names)} inputs, and must have one")
        return self.shape


class Kind(ABC):
    """`spec` is always the cloud model's `Input`."""

    default_max_size: int
    # Past this many training rows, more would not be seen in a default build's time.
    most_rows: int
    # What the simple heuristic in the report looks at.
    plain_features_name: str
    # Files that must stand beside a user's ONNX model.
    companions: tuple[str, ...] = ()

    @abstractmethod
    def content(self, sample: Any) -> bytes:
        """What is equal in duplicates. Raises `SampleError` for a broken sample."""

    def check(self, train: Dataset) -> None:  # noqa: B027
        """Refuses labelled rows that would teach the wrong thing."""

    @abstractmethod
    def make_teacher(self, train: Dataset, encoder: str | None) -> Teacher:
        """The cloud model for a user who brings none."""

    @abstractmethod
    def own_input(self, declared: ModelInput, options: TeacherOptions, data: Dataset) -> tuple[AnyInput, AnyFeed]:
        """How samples reach a user's own model. Asks for what neither the model nor the options tell."""

    @abstractmethod
    def module_input(self, options: TeacherOptions, data: Dataset) -> tuple[int, ...]:
        """The shape that a user's torch module takes, without the batch axis."""

    def excerpts(self, spec: Any, sample: Any) -> Array:
        """The windows of a sample to learn from. Its label holds for the first, and may not for the others."""
        windows: Array = spec.windows(spec.decode(sample))
        return windows

    def first_windows(self, spec: Any, data: Dataset) -> Shelf:
        """For each row, the window that its label holds for."""
        return Shelf(each_of(data, lambda sample: self.excerpts(spec, sample)[0], "Reading the samples"))

    def blanks(self, spec: Any, count: int, random: np.random.Generator) -> Iterable[Array]:
        """Made-up windows in which nothing happens, which every filter must reject."""
        return ()

    def surroundings(self, spec: Any, real: int, random: np.random.Generator) -> Iterable[Array]:
        """Made-up windows to go with `real` ones. They are background, unless the teacher is sure of a target."""
        return ()

    def inventions(self, windows: Shelf, chances: Array, random: np.random.Generator) -> Iterable[Array]:
        """New windows for the teacher to label, made from real ones that are drawn by `chances`."""
        return ()

    @abstractmethod
    def recipe(self, lessons: Lessons, max_size: int) -> Recipe:
        """The default settings."""

    @abstractmethod
    def vary(self, recipe: Recipe, trial: Trial) -> dict[str, int]:
        """Another `Recipe.shape` for tuning to try."""

    @abstractmethod
    def train(self, lessons: Lessons, recipe: Recipe, trainer: Trainer) -> Student:
        """A float filter whose files will fit `recipe.max_size`."""

    @abstractmethod
    def plain_features(self, spec: Any, window: Array) -> Array:
        """What a person would compute by hand, for the report's linear model."""

    @abstractmethod
    def preview(self, spec: Any, sample: Any) -> Preview:
        """The sample, small enough for the report."""
