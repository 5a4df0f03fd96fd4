"""Table rows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from edgesift_proto.arrays import Array, Floats
from edgesift_proto.errors import DataError, EdgesiftError, listing
from edgesift_proto.kinds.table import Column, TableInput, category, category_hash
from edgesift_proto.limits import KB
from edgesift_tools.data.cells import Cells
from edgesift_tools.data.dataset import Dataset
from edgesift_tools.kinds.base import Kind, ModelInput, Preview
from edgesift_tools.options import TeacherOptions
from edgesift_tools.progress import each_of
from edgesift_tools.shelf import Shelf
from edgesift_tools.teachers.teacher import Teacher

if TYPE_CHECKING:
    from optuna import Trial

    from edgesift_tools.student.lessons import Lessons, Recipe, Student
    from edgesift_tools.student.training import Trainer

# Trees tell 255 values of a column apart. A rarer category than this says more about its rows than of its kind.
_MOST_CATEGORIES = 250
_LEAST_ROWS_A_CATEGORY = 5
_GIVEAWAY_ROWS = 10_000
_GIVEAWAY_ACCURACY = 0.99
_MOST_INVENTED = 60_000


class TableKind(Kind):
    default_max_size = 32 * KB
    most_rows = 60_000
    plain_features_name = "the columns"

    def content(self, sample: Any) -> bytes:
        cells = sorted(
            (name.casefold(), category(cell) if isinstance(cell, str) else cell) for name, cell in sample.items()
        )
        return repr(cells).encode()

    def check(self, train: Dataset) -> None:
        """Stops at a column that alone tells the label, or tells the targets, on rows that it was not fitted to."""
        from sklearn.tree import DecisionTreeClassifier

        sample = train.at_most(_GIVEAWAY_ROWS)
        halves = sample.rows.digest.to_numpy() % 2 == 0
        cells = _cells(train)
        for at, name in enumerate(cells.names):
            values = np.clip(cells.values[sample.rows.index, at : at + 1], -1e38, 1e38)
            for truth in (sample.rows.target.to_numpy(), sample.rows.label.to_numpy()):
                if (
                    name.casefold() in train.kept_columns
                    or min(len(set(truth[half])) for half in (halves, ~halves)) < 2
                ):
                    continue
                tree = DecisionTreeClassifier(class_weight="balanced", random_state=0).fit(
                    values[halves], truth[halves]
                )
                found = pd.Series(tree.predict(values[~halves]) == truth[~halves]).groupby(truth[~halves]).mean()
                if found.mean() >= _GIVEAWAY_ACCURACY:
                    raise DataError(
                        f"the column {name!r} alone gives the label away; if devices will not have it when they "
                        f"decide, pass --drop-column {name!r}, and otherwise --keep-column {name!r}"
                    )

    def make_teacher(self, train: Dataset, encoder: str | None) -> Teacher:
        from edgesift_tools.teachers.trees import boosted_trees

        if encoder:
            raise EdgesiftError("the cloud model for a table is boosted trees, which take no --encoder")
        spec = TableInput(tuple(_column(train, name) for name in _cells(train).names))
        windows = each_of(train, lambda sample: spec.windows(spec.decode(sample))[0], "Reading the rows")
        values: Floats = np.fromiter(windows, np.dtype((np.float32, len(spec.columns))), len(train))
        return boosted_trees(spec, values, train.rows.label.tolist())

    def own_input(self, declared: ModelInput, options: TeacherOptions, data: Dataset) -> tuple[TableInput, None]:
        cells = _cells(data)
        if cells.categories:
            raise EdgesiftError(
                f"your own model takes numbers, and these columns hold text: {listing(cells.categories)}"
            )
        if declared.single_shape() != (len(cells.names),):
            raise EdgesiftError(
                f"the teacher takes {list(declared.shape)}, and the table has {len(cells.names)} columns"
            )
        return TableInput(tuple(map(Column, cells.names))), None

    def module_input(self, options: TeacherOptions, data: Dataset) -> tuple[int, ...]:
        return (len(_cells(data).names),)

    def inventions(self, windows: Shelf, chances: Array, random: np.random.Generator) -> Iterator[Array]:
        """Rows with some cells of another row, so that the filter meets the teacher's borders from both sides."""
        values = np.stack(list(windows))
        first, second = random.choice(len(values), (2, min(10 * len(values), _MOST_INVENTED)), p=chances)
        swapped = random.random((len(first), values.shape[1])) < random.uniform(0.05, 0.7, (len(first), 1))
        yield from np.where(swapped, values[second], values[first])

    def recipe(self, lessons: Lessons, max_size: int) -> Recipe:
        from edgesift_tools.student import rows

        return rows.default_recipe(lessons, max_size)

    def vary(self, recipe: Recipe, trial: Trial) -> dict[str, int]:
        return {"bins": trial.suggest_int("bins", 16, 256, log=True), "layers": trial.suggest_int("layers", 1, 3)}

    def train(self, lessons: Lessons, recipe: Recipe, trainer: Trainer) -> Student:
        from edgesift_tools.student import rows

        return rows.train(lessons, recipe, trainer)

    def plain_features(self, spec: TableInput, window: Array) -> Array:
        return np.concatenate([np.arcsinh(window), np.isnan(window)])

    def preview(self, spec: TableInput, sample: Any) -> Preview:
        cells = zip(spec.columns, spec.decode(sample), strict=True)
        return Preview(
            "text", ", ".join(f"{column.name}={'' if cell is None else cell}" for column, cell in cells)[:700]
        )


def _cells(data: Dataset) -> Cells:
    assert isinstance(data.samples, Cells)
    return data.samples


def _column(train: Dataset, name: str) -> Column:
    """Categories are listed so that those with like labels stand together, where one split of a tree parts them."""
    cells = _cells(train)
    if name not in cells.categories:
        return Column(name)
    hashes = {code: category_hash(category(text)) for code, text in enumerate(cells.categories[name]) if category(text)}
    seen = pd.Series(cells.values[train.rows.index, cells.names.index(name)], train.rows.index).map(hashes).dropna()
    counts = seen.value_counts()
    seen = seen[seen.isin(counts[counts >= _LEAST_ROWS_A_CATEGORY].index[:_MOST_CATEGORIES])]
    if seen.empty:
        return Column(name, ())
    shares = pd.crosstab(seen, train.rows.label[seen.index], normalize="index")
    main_direction = np.linalg.svd(shares - shares.mean(), full_matrices=False)[2][0]
    return Column(name, tuple(int(each) for each in (shares @ main_direction).sort_values(kind="stable").index))
