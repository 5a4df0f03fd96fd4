"""Filters for ready arrays: a perceptron on all the values."""

import math

import numpy as np
import torch

from edgesift_proto.kinds.tensor import Verbatim
from edgesift_tools.student.distillation import distil, widest
from edgesift_tools.student.lessons import Batch, Lessons, Recipe, Student, as_tensor
from edgesift_tools.student.training import Trainer
from edgesift_tools.student.vectors import perceptron


def default_recipe(lessons: Lessons, max_size: int) -> Recipe:
    steps = int(np.clip(len(lessons.windows), 300, 6000))
    return Recipe(max_size=max_size, steps=steps, int8_steps=steps // 20, rate=5e-3, shape={"layers": 2})


def train(lessons: Lessons, recipe: Recipe, trainer: Trainer) -> Student:
    features = Verbatim((1, 1, math.prod(lessons.spec.shape)))

    def views(rows: torch.Tensor) -> Batch:
        inputs = as_tensor(lessons.windows.take(rows)).reshape(-1, *features.shape)
        return Batch(inputs + 0.05 * recipe.augment * inputs.std(0) * torch.randn_like(inputs), lessons.wanted[rows])

    layers = recipe.shape["layers"]
    network = widest(
        lambda width: perceptron(features.shape[2], [width] * layers, lessons), range(4, 257, 4), recipe.max_size
    )
    distil(network, lessons, views, recipe, trainer)
    return Student(features, network, views)
