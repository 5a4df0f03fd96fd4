"""The cascade as a step in a Spark job of the user's own."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import pyarrow as pa

from edgesift_proto.bundle import PathLike
from edgesift_tools.batch.sifter import RESULTS, beside_results, joined, opened
from edgesift_tools.cluster import shared
from edgesift_tools.data.chunks import sample_columns

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def sift(bundle: PathLike, frame: "DataFrame", *, column: str | None = None, events: bool | None = None) -> "DataFrame":
    """The frame's columns, followed by the results'. Nothing runs until Spark needs the rows.

    `column` holds the samples: encoded bytes, paths that the executors can open, texts, or arrays. By default it is
    `content`, `path`, `text` or `tensor`. A table's features are found by their names. The bundle need only be here.
    """
    from pyspark.sql.pandas.types import from_arrow_schema
    from pyspark.sql.types import StructType

    manifest, portable = opened(bundle, events)
    samples = sample_columns(manifest.input, frame.columns, column, "the DataFrame")
    places = [frame.columns.index(name) for name in samples]
    names = [*beside_results(frame.columns), *RESULTS.names]
    frame = frame.toDF(*(f"_{place}" for place in range(len(frame.columns))))  # mapInArrow fails on a dot in a name
    sifter = shared(frame.sparkSession, portable)

    def on_executor(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return (joined(rows, sifter.value.model(rows.select(places).rename_columns(samples))) for rows in batches)

    return frame.mapInArrow(on_executor, StructType([*frame.schema, *from_arrow_schema(RESULTS)])).toDF(*names)
