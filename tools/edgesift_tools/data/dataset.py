"""A data set: samples, and what is known about each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

ROLES = ("label", "key", "group", "time", "split")


@dataclass(frozen=True)
class Dataset:
    """`rows` has a column for each of `ROLES`, and its index points into `samples`.

    What is unknown is "" (NaN for `time`). Later steps add the columns `digest`, `target` and `held_out`.
    """

    kind: str
    rows: pd.DataFrame
    samples: Sequence[Any]
    # The keys of the rows that were left out because they cannot be read.
    broken: tuple[str, ...] = ()
    # Columns, in folded case, that the user wants used even if they give the label away.
    kept_columns: frozenset[str] = frozenset()

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Any]:
        return (self.samples[position] for position in self.rows.index)

    def where(self, chosen: Any) -> "Dataset":
        return replace(self, rows=self.rows[chosen])

    def with_columns(self, **columns: Any) -> "Dataset":
        return replace(self, rows=self.rows.assign(**columns))

    def part(self, split: str) -> "Dataset":
        return self.where(self.rows.split == split)

    def at_most(self, count: int) -> "Dataset":
        """A repeatable choice of rows that keeps rare classes whole."""
        if len(self) <= count:
            return self
        place_in_class = self.rows.sort_values("digest", kind="stable").groupby("label").cumcount()
        return self.where(self.rows.index.isin(place_in_class.sort_values(kind="stable").index[:count]))

    def sample(self, count: int) -> "Dataset":
        """A repeatable choice of rows in which every row has the same chance: digests are in no order."""
        return self.where(self.rows.digest.rank(method="first") <= count)

    @property
    def groups(self) -> pd.Series | None:
        """A row with no group is a group of its own. None where no row has one."""
        if not (self.rows.group != "").any():
            return None
        return self.rows.group.where(
            self.rows.group != "", "row " + self.rows.index.astype(str).to_series(self.rows.index)
        )


def new_rows(count: int, **known: Any) -> pd.DataFrame:
    rows = pd.DataFrame({role: known.get(role, "") for role in ROLES if role != "time"}, index=range(count), dtype=str)
    return rows.assign(time=known.get("time", float("nan")))
