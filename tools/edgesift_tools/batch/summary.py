"""The counts that a run ends with."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa


@dataclass
class Summary:
    """`rows` counts results, which for recordings and videos are events. `resumed` counts samples of an earlier run."""

    out: str
    rows: int = 0
    filtered: int = 0
    answered: int = 0
    failed: int = 0
    resumed: int = 0
    first_error: str | None = None

    def counting(self, results: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for rows in results:
            counts = {each["values"]: each["counts"] for each in rows["status"].value_counts().to_pylist()}
            self.rows += len(rows)
            self.filtered += counts.get("filtered", 0)
            self.answered += counts.get("answered", 0)
            self.failed += counts.get("failed", 0)
            if self.failed and self.first_error is None:
                self.first_error = rows["error"].drop_null()[0].as_py()
            yield rows

    def __str__(self) -> str:
        counts = f"{self.filtered:,} filtered, {self.answered:,} answered, {self.failed:,} failed"
        return (
            f"{self.out} has {self.rows:,} rows: {counts}."
            + f"\n{self.resumed:,} samples were done by an earlier run." * bool(self.resumed)
            + f"\nThe first failure: {self.first_error}" * bool(self.failed)
        )
