"""Progress and remarks. Both go to standard error, so that standard output holds results alone."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from typing import Protocol, TypeVar

from tqdm import tqdm

T = TypeVar("T")
R = TypeVar("R")
Item = TypeVar("Item", covariant=True)


_quiet = ContextVar("quiet", default=False)


@contextmanager
def quiet() -> Iterator[None]:
    """No progress bars inside."""
    before = _quiet.set(True)
    try:
        yield
    finally:
        _quiet.reset(before)


def track(items: Iterable[T], title: str, total: int | None = None, done: int = 0) -> Iterable[T]:
    """A progress bar, which is redrawn only now and then where standard error is a log."""
    interval = 0.2 if sys.stderr.isatty() else 20
    shape = "{desc:<32}{percentage:3.0f}% {bar:24} {elapsed}<{remaining}"
    return tqdm(
        items, title, total, initial=done, mininterval=interval, maxinterval=60, bar_format=shape, disable=_quiet.get()
    )


def each_of(items: "Counted[T]", work: Callable[[T], R], title: str) -> Iterator[R]:
    """`work` on every item, in order, on all cores: decoders and runtimes release the interpreter's lock."""
    workers = os.cpu_count() or 1
    # Many cheap items go in larger bunches, so that handing them to threads costs little.
    size = min(256, 1 + len(items) // 2000)
    source = iter(items)

    def results() -> Iterator[R]:
        with ThreadPoolExecutor(workers) as pool:
            running: deque[Future[list[R]]] = deque()
            while (bunch := list(islice(source, size))) or running:
                if bunch:
                    running.append(pool.submit(list, map(work, bunch)))
                if not bunch or len(running) > 2 * workers:
                    yield from running.popleft().result()

    return iter(track(results(), title, len(items)))


class Counted(Protocol[Item]):
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Item]: ...


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)
