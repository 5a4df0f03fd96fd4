"""Sifts on this machine's cores, with a process for each: for texts and rows, most of the work holds Python's lock."""

import os
import signal
import threading
import time
from collections.abc import Callable, Generator, Iterator
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path

import pyarrow as pa

# Unlike the standard library's pool, it does not run the caller's script again in each worker.
from joblib.externals import loky  # type: ignore[import-untyped]

from edgesift_proto.errors import EdgesiftError
from edgesift_tools.batch.sifter import Sifter
from edgesift_tools.portable import Portable
from edgesift_tools.progress import in_order

_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
_CHUNKS_PER_WORKER = 4

_sifter: Callable[[], Sifter]


def on_cores(
    sifter: Portable[Sifter], chunks: Iterator[pa.RecordBatch], workers: int | None
) -> Generator[pa.RecordBatch]:
    """In order. Where one worker is enough, it is this process."""
    first = list(islice(chunks, workers or loky.cpu_count()))
    workers, chunks = len(first), chain(iter(first), chunks)
    if workers <= 1:
        yield from (sifter.model(chunk) for chunk in chunks)
        return
    pool = loky.ProcessPoolExecutor(
        workers, initializer=_start, initargs=(sifter.load, sifter.folder, os.getpid()), env=_ONE_THREAD
    )
    try:
        yield from in_order(pool, _sift, chunks, _CHUNKS_PER_WORKER * workers)
    except loky.BrokenProcessPool as error:
        raise EdgesiftError(
            "a worker was killed, perhaps for lack of memory; run the command again to resume, with fewer --workers"
        ) from error
    finally:
        pool.shutdown(kill_workers=True)


def _start(load: Callable[..., Sifter], bundle: Path, parent: int) -> None:
    global _sifter
    _sifter = cache(partial(load, bundle, threads=1))  # on first use, so that a fault reaches the caller
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _sift(chunk: pa.RecordBatch) -> pa.RecordBatch:
    return _sifter()(chunk)
