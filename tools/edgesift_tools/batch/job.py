"""One run over an archive: read, sift what is not yet done, and write."""

from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing
from importlib import metadata
from pathlib import Path

import pyarrow as pa

from edgesift_proto.bundle import PathLike
from edgesift_proto.errors import EdgesiftError
from edgesift_tools.batch.journal import journal_for
from edgesift_tools.batch.local import on_cores
from edgesift_tools.batch.sifter import RESULTS, beside_results, joined, opened
from edgesift_tools.batch.summary import Summary
from edgesift_tools.batch.writers import check_out, write
from edgesift_tools.cluster import Spark, connected, spread
from edgesift_tools.data.chunks import read_chunks
from edgesift_tools.options import Columns
from edgesift_tools.progress import counter, say


def batch(
    bundle: PathLike,
    data: PathLike,
    out: PathLike,
    *,
    workers: int | None = None,
    spark: "Spark | None" = None,
    events: bool | None = None,
    columns: Columns | None = None,
) -> Summary:
    """Writes a row for each sample, in DATA's order, to `out`: a `.parquet` or `.csv` file that must not exist.

    A sample that cannot be read gets a `failed` row. The same call resumes a run that was interrupted. `spark` is a
    master's URL or a `SparkSession`; without it, `workers` local processes run. `events` is as for `run`. Of `columns`,
    `path`, `text` and `key` name DATA's columns, and `keep` or `drop` choose those that pass through.
    """
    if workers is not None and (workers < 1 or spark is not None):
        raise EdgesiftError("--workers must be positive, and does not go with --spark")
    check_out(Path(out))
    manifest, sifter = opened(bundle, events)
    if not manifest.certificate.certified:
        say(manifest.certificate.sentence())
    chunks = read_chunks(Path(data), manifest.input, columns or Columns())
    summary, count = Summary(str(out)), 0
    running: deque[tuple[int, bytes, pa.RecordBatch]] = deque()

    def undone() -> Iterator[pa.RecordBatch]:
        nonlocal count
        for count, chunk in enumerate(chunks, 1):
            if journal.has(count, digest := journal.digest(chunk)):
                summary.resumed += len(chunk.kept)
            else:
                running.append((count, digest, chunk.kept))
                yield chunk.samples

    with ExitStack() as stack:
        session = None if spark is None else stack.enter_context(connected(spark))
        journal = stack.enter_context(journal_for(Path(out), [manifest.id, events, metadata.version("edgesift")]))
        if session:
            sifted = spread(session, lambda samples: sifter.model(samples), undone())
        else:
            sifted = on_cores(sifter, undone(), workers)
        with closing(sifted), counter("Sifting", "samples") as progress:
            for results in sifted:
                number, digest, kept = running.popleft()
                passed = beside_results(kept.schema.names[1:], reserved=["key"])
                rows = joined(kept.rename_columns(["key", *passed]), results)
                journal.add(number, digest, rows.select(["key", *RESULTS.names, *passed]))
                progress.update(len(kept))
        write(Path(out), summary.counting(journal.results(count)))
    return summary
