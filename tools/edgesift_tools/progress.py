"""Progress and remarks. Both go to standard error, so that standard output holds results alone."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from typing import Any, Protocol, TypeVar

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
    shape = "{desc:<32}{percentage:3.0f}% {bar:24} {elapsed}<{remaining}"
    return tqdm(items, title, total, initial=done, bar_format=shape, **_pace())


def counter(title: str, unit: str) -> "tqdm[Any]":
    """For work whose end is not known."""
    return tqdm(desc=title, unit=f" {unit}", bar_format="{desc:<32}{n:,}{unit} {elapsed}, {rate_noinv_fmt}", **_pace())


def _pace() -> dict[str, Any]:
    return {"mininterval": 0.2 if sys.stderr.isatty() else 20, "maxinterval": 60, "disable": _quiet.get()}


def each_of(items: "Counted[T]", work: Callable[[T], R], title: str) -> Iterator[R]:
    """`work` on every item, in order, on all cores: decoders and runtimes release the interpreter's lock."""
    workers = os.cpu_count() or 1
    # Many cheap items go in larger bunches, so that handing them to threads costs little.
    size = min(256, 1 + len(items) // 2000)
    source = iter(items)

    def results() -> Iterator[R]:
        with ThreadPoolExecutor(workers) as pool:
            bunches = iter(lambda: list(islice(source, size)), [])
            for done in in_order(pool, lambda bunch: list(map(work, bunch)), bunches, 2 * workers + 1):
                yield from done

    return iter(track(results(), title, len(items)))


def in_order(pool: Executor, work: Callable[[T], R], items: Iterable[T], at_once: int) -> Iterator[R]:
    """`pool.map`, but with no more than `at_once` items taken and not yet given back."""
    running: deque[Future[R]] = deque()
    for item in items:
        running.append(pool.submit(work, item))
        while running and (len(running) >= at_once or running[0].done()):
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


class Counted(Protocol[Item]):
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Item]: ...


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)
