"""Filters for table rows: quantile bins, and a perceptron that learns how they cross."""

import numpy as np
import torch
from sklearn.ensemble import ExtraTreesRegressor

from edgesift_edge.features.table import BinsFeaturizer
from edgesift_proto.arrays import Array, Floats
from edgesift_proto.errors import DataError
from edgesift_proto.kinds.table import Bins, TableInput
from edgesift_tools.int8.scales import Grid
from edgesift_tools.student.distillation import distil, widest
from edgesift_tools.student.lessons import Batch, Lessons, Recipe, Student
from edgesift_tools.student.network import Network
from edgesift_tools.student.training import Trainer
from edgesift_tools.student.vectors import perceptron

Test = tuple[int, float | None, float | None]

_SAMPLE_ROWS = 8000
# Each test costs a byte for every unit of the first layer. This many keep that layer about 64 wide.
_BYTES_PER_TEST = 110


def default_recipe(lessons: Lessons, max_size: int) -> Recipe:
    steps = int(np.clip(len(lessons.windows) // 20, 300, 4000))
    shape = {"bins": 128, "layers": 2}
    return Recipe(max_size=max_size, steps=steps, int8_steps=steps // 20, batch=256, rate=5e-3, shape=shape)


def train(lessons: Lessons, recipe: Recipe, trainer: Trainer) -> Student:
    spec, draw = lessons.spec, lessons.sampler()
    windows = np.stack(list(lessons.windows))
    # Drawn as training draws, so that the bins are fine where the rare classes lie.
    sample = draw(_SAMPLE_ROWS).numpy()
    tests = _tests(spec, windows[sample], recipe.shape["bins"])
    if not tests:
        raise DataError("no column varies, so there is nothing to learn")
    passed = BinsFeaturizer(spec, Bins(tuple(tests))).of_windows(windows[sample]).reshape(len(sample), -1)
    forest = ExtraTreesRegressor(30, min_samples_leaf=5, max_features=0.3, random_state=0)
    worth = forest.fit(passed, lessons.wanted[sample].numpy()).feature_importances_
    columns = np.array([column for column, _, _ in tests])
    importance = np.bincount(columns, worth, len(spec.columns))
    kept = _fitting(columns, worth, importance, max(8, recipe.max_size // _BYTES_PER_TEST))
    features = Bins(tuple(tests[at] for at in kept))
    compute = BinsFeaturizer(spec, features)

    def make(width: int) -> Network:
        return perceptron(len(kept), [width, *[max(4, width // 2)] * (recipe.shape["layers"] - 1)], lessons)

    def views(rows: torch.Tensor) -> Batch:
        return Batch(torch.from_numpy(compute.of_windows(windows[rows.numpy()])), lessons.wanted[rows])

    network = widest(make, range(4, 129, 2), recipe.max_size)
    distil(network, lessons, views, recipe, trainer)
    shares = {column.name: round(float(share), 4) for column, share in zip(spec.columns, importance, strict=True)}
    unused = [column.name for at, column in enumerate(spec.columns) if at not in columns[kept]]
    notes = {"column_importance": shares, "unused_columns": unused}
    return Student(features, network, views, Grid.covering(0, 1), notes)


def _tests(spec: TableInput, windows: Floats, bins: int) -> list[Test]:
    """For a number, whether it reaches each quantile; for a category, whether it is each; and whether it is empty."""
    tests: list[Test] = []
    for at, column in enumerate(spec.columns):
        values = windows[~np.isnan(windows[:, at]), at]
        distinct = np.unique(values).astype(float)
        if 0 < len(values) < len(windows):
            tests.append((at, None, None))
        if len(distinct) < 2:
            continue
        if column.categories is not None:
            tests += [(at, place, place) for place in distinct[len(distinct) == 2 :].tolist()]
        else:
            above = np.searchsorted(distinct, np.quantile(values, np.arange(1, bins) / bins, method="lower"))
            above = np.arange(1, len(distinct)) if len(distinct) <= bins else np.unique(above.clip(1))
            # Halfway between two values, so that the manifest holds no cell and rounding cannot change a bin.
            tests += [(at, edge, None) for edge in ((distinct[above - 1] + distinct[above]) / 2).tolist()]
    return tests


def _fitting(columns: Array, worth: Array, importance: Array, count: int) -> Array:
    """The places of the `count` best tests. The least important columns lose all theirs first."""
    by_worth = np.argsort(-(worth * np.sqrt(importance[columns])), kind="stable")
    return np.sort(by_worth[:count])
