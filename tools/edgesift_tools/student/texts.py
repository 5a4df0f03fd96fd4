"""Filters for text: a narrow embedding of hashed words and runs of bytes, then one hidden layer."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from scipy import sparse

from edgesift_edge.features.text import HashedTextFeaturizer
from edgesift_proto.arrays import Array
from edgesift_proto.kinds.text import HashedText
from edgesift_proto.limits import KB
from edgesift_tools.int8.scales import Grid
from edgesift_tools.student.distillation import distil, widest
from edgesift_tools.student.lessons import Batch, Lessons, Recipe, Student, as_tensor
from edgesift_tools.student.network import Network
from edgesift_tools.student.training import Trainer
from edgesift_tools.student.vectors import perceptron

_INPUT_GRID = Grid(1 / 127, 128)


def default_recipe(lessons: Lessons, max_size: int) -> Recipe:
    steps = int(np.clip(len(lessons.windows) // 16, 300, 6000))
    shape = {"embedding": 16 if max_size > 48 * KB else 8, "shortest": 3, "longest": 5, "word_weight": 2}
    return Recipe(
        max_size=max_size, steps=steps, int8_steps=steps // 20, batch=128, rate=3e-3, decay=2, mix=0.3, shape=shape
    )


def train(lessons: Lessons, recipe: Recipe, trainer: Trainer) -> Student:
    shape = recipe.shape

    def make(buckets: int) -> Network:
        return perceptron(buckets, [shape["embedding"], 3 * shape["embedding"]], lessons, linear_first=True)

    network = widest(make, range(64, 1 << 16, 64), recipe.max_size)
    features = HashedText(
        network.input_shape[2], tuple(sorted({shape["shortest"], shape["longest"]})), shape["word_weight"]
    )
    compute = HashedTextFeaturizer(lessons.spec, features)
    vectors = _stacked((compute(window.item())[0].reshape(-1) for window in lessons.windows), features.buckets)

    def views(rows: torch.Tensor) -> Batch:
        chosen = vectors[rows.numpy()]
        chosen.data *= (torch.rand(chosen.nnz) > 0.1 * recipe.augment).numpy()
        return Batch(as_tensor(chosen.toarray()).reshape(-1, *compute.shape), lessons.wanted[rows])

    distil(network, lessons, views, recipe, trainer)
    return Student(features, network, views, _INPUT_GRID)


def _stacked(vectors: Iterator[Array], width: int) -> Any:
    places, values = zip(*((np.flatnonzero(each).astype(np.int32), each[each != 0]) for each in vectors), strict=True)
    ends = np.cumsum([0, *map(len, places)])
    return sparse.csr_array((np.concatenate(values), np.concatenate(places), ends), (len(places), width))
