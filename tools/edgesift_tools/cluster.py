"""Spreads work over Apache Spark. pyspark is imported only once a cluster is asked for."""

import os
import pickle
import sys
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import pyarrow as pa

from edgesift_proto.errors import EdgesiftError
from edgesift_proto.limits import MB
from edgesift_tools.progress import in_order

if TYPE_CHECKING:
    from pyspark import Broadcast
    from pyspark.sql import SparkSession

T = TypeVar("T")
R = TypeVar("R")
# A master's URL, or a session that is already running.
Spark: TypeAlias = "str | SparkSession"

_SETTINGS = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false", "spark.log.level": "ERROR"}
_ITEMS_PER_CORE = 8
# Spark deals a table out evenly to its cores only while it is under 48 MB.
_BYTES_PER_JOB = 24 * MB
_JOBS_AT_ONCE = 4


@contextmanager
def connected(spark: Spark) -> Iterator["SparkSession"]:
    """A session that is started here is stopped here. One on this machine alone listens on loopback."""
    if not isinstance(spark, str):
        yield spark
        return
    try:
        from py4j.protocol import Py4JError  # type: ignore[import-untyped]
        from pyspark.errors import PySparkException
        from pyspark.sql import SparkSession
    except ModuleNotFoundError as error:
        raise EdgesiftError("--spark needs pyspark; install the extra: edgesift[spark]") from error

    if SparkSession.getActiveSession():
        raise EdgesiftError("this process already has a SparkSession; pass it as `spark`, in place of a master's URL")
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")  # only Arrow is used
    if spark.startswith("local"):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    try:
        session = SparkSession.builder.master(spark).appName("edgesift").config(map=dict(_SETTINGS)).getOrCreate()
    except (Py4JError, PySparkException) as error:
        raise EdgesiftError(f"Spark, which needs Java 17 or 21, cannot start on {spark!r}: {_cause(error)}") from error
    with session:
        yield session


def shared(session: "SparkSession", value: T) -> "Broadcast[T]":
    """Sent to each executor once, and unpickled once in each of its Python processes. It may be a closure."""
    from pyspark import cloudpickle

    broadcast: Broadcast[Any] = session.sparkContext.broadcast(_Pickled(cloudpickle.dumps(value)))  # type: ignore[no-untyped-call]
    return broadcast


def spread(session: "SparkSession", work: Callable[[T], R], items: Iterable[T]) -> Generator[R]:
    """`work` on every item, in order. Items and results pass through this process a few jobs at a time, so its memory
    is bounded and the executors need no folder in common with it. Spark reruns what a lost executor was doing.
    """
    from py4j.protocol import Py4JError
    from pyspark.errors import PySparkException

    function = shared(session, work)

    def on_executor(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            results = [pickle.dumps(function.value(pickle.loads(item.as_py()))) for item in batch["item"]]
            yield pa.record_batch({"place": batch["place"], "item": results})

    def run(job: list[bytes]) -> pa.Table:
        frame = session.createDataFrame(pa.table({"place": range(len(job)), "item": job}))
        return frame.mapInArrow(on_executor, frame.schema).toArrow().sort_by("place")

    pool = ThreadPoolExecutor(_JOBS_AT_ONCE)
    try:
        for results in in_order(pool, run, _jobs(session, map(pickle.dumps, items)), _JOBS_AT_ONCE):
            yield from (pickle.loads(result.as_py()) for result in results["item"])
    except (Py4JError, PySparkException) as error:
        raise EdgesiftError(f"the Spark job failed: {_cause(error)}") from error
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    function.destroy()


def _jobs(session: "SparkSession", items: Iterable[bytes]) -> Iterator[list[bytes]]:
    """Each is sized for the cores that the cluster has by then."""
    job: list[bytes] = []
    for item in items:
        job.append(item)
        if (
            len(job) >= _ITEMS_PER_CORE * session.sparkContext.defaultParallelism
            or sum(map(len, job)) >= _BYTES_PER_JOB
        ):
            yield job
            job = []
    if job:
        yield job


class _Pickled:
    """Unpickles as the value itself."""

    def __init__(self, content: bytes) -> None:
        self._content = content

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self._content,)


def _cause(error: Exception) -> str:
    """The message without the stack traces of Java and Python, which are indented."""
    return " ".join(line for line in str(error).splitlines() if line[:1].strip())[:1000]
