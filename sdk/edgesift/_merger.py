"""Puts whatever callers are waiting with into one message, with no timer."""

import asyncio
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from edgesift._transport import RefusedError
from edgesift_proto import limits
from edgesift_proto.errors import CloudError
from edgesift_proto.v1 import inference_pb2 as pb

# Messages under way at once. With more, each would be smaller; with one, the two ends would take turns to idle.
_LANES = 2
_MESSAGE_BYTES = limits.MB
# A message takes no more than its lane's share of the callers, unless that is less than this.
_LEAST_SHARE = 8
# A loop's deadlines are looked through no more often than this.
_LATE_SECONDS = 0.01

Outcome = tuple[pb.Answer, pb.ClassifyResponse] | CloudError


@dataclass(slots=True, eq=False)
class _Waiter:
    sample: pb.Sample
    deadline: float
    # A thread's held lock, or a task's future.
    signal: "threading.Lock | asyncio.Future[None]"
    outcome: Outcome | None = None

    def result(self, timeout: float) -> tuple[pb.Answer, pb.ClassifyResponse]:
        if self.outcome is None:
            raise CloudError(f"the server did not answer within {timeout:g} s (DEADLINE_EXCEEDED)")
        if isinstance(self.outcome, CloudError):  # a copy, since the others in its message raise it too
            raise type(self.outcome)(*self.outcome.args) from self.outcome.__cause__
        return self.outcome


class _Tasks:
    """The callers on one event loop. They share a timer, and those of one turn of the loop are handed over together."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.arrived: list[_Waiter] = []
        self.pending: set[_Waiter] = set()
        self._timer: asyncio.TimerHandle | None = None
        self._due = math.inf

    def watch(self, deadline: float) -> None:
        if deadline < self._due:
            if self._timer:
                self._timer.cancel()
            self._due = deadline
            self._timer = self.loop.call_later(max(deadline - time.monotonic(), _LATE_SECONDS), self._expire)

    def _expire(self) -> None:
        now, self._due = time.monotonic(), math.inf
        _resolve([each.signal for each in self.pending if each.deadline <= now])  # type: ignore[misc]
        self.watch(min((each.deadline for each in self.pending if each.deadline > now), default=math.inf))


class Merger:
    def __init__(self, send: Callable[[Sequence[pb.Sample], float], pb.ClassifyResponse]) -> None:
        self._send = send
        self._waiting: deque[_Waiter] = deque()
        self._changed = threading.Condition(threading.Lock())
        self._lanes = self._idle = self._under_way = 0
        # How many were waiting or under way at the last answer. Those that it answers tend to ask again at once.
        self._callers = 0
        self._closed = False
        self._thread = threading.local()

    def ask(self, sample: pb.Sample, timeout: float) -> tuple[pb.Answer, pb.ClassifyResponse]:
        (done := threading.Lock()).acquire()
        waiter = _Waiter(sample, time.monotonic() + timeout, done)
        self._waiting.append(waiter)
        self._wake()
        done.acquire(timeout=min(max(timeout, 0), threading.TIMEOUT_MAX))
        return waiter.result(timeout)

    async def ask_async(self, sample: pb.Sample, timeout: float) -> tuple[pb.Answer, pb.ClassifyResponse]:
        loop = asyncio.get_running_loop()
        tasks = getattr(self._thread, "tasks", None)
        if tasks is None or tasks.loop is not loop:
            tasks = self._thread.tasks = _Tasks(loop)
        waiter = _Waiter(sample, time.monotonic() + timeout, done := loop.create_future())
        if not tasks.arrived:
            loop.call_soon(self._hand_over, tasks.arrived)
        tasks.arrived.append(waiter)
        tasks.pending.add(waiter)
        tasks.watch(waiter.deadline)
        try:
            await done
        finally:
            tasks.pending.remove(waiter)
            waiter.deadline = 0  # if it was cancelled before it was sent, it is not sent
        return waiter.result(timeout)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _hand_over(self, arrived: list[_Waiter]) -> None:
        self._waiting.extend(arrived)
        arrived.clear()
        self._wake()

    def _worth_sending(self) -> bool:
        """While the server has a message to work on, the next one waits until it holds a lane's share."""
        least = min(self._callers // _LANES, 2 * self._under_way - 1, limits.SAMPLES_PER_MESSAGE)
        return len(self._waiting) >= max(least, 1)

    def _wake(self) -> None:
        with self._changed:
            if not self._worth_sending():
                return
            if self._idle:
                self._changed.notify()
            elif self._lanes < _LANES:
                threading.Thread(target=self._run, name="edgesift-client", daemon=True).start()
                self._lanes += 1

    def _run(self) -> None:
        waiters: list[_Waiter] = []
        while waiters := self._take(len(waiters)):
            self._deliver(waiters)
            by_loop: dict[asyncio.AbstractEventLoop, list[asyncio.Future[None]]] = {}
            for waiter in waiters:
                if isinstance(waiter.signal, asyncio.Future):
                    by_loop.setdefault(waiter.signal.get_loop(), []).append(waiter.signal)
                else:
                    waiter.signal.release()
            for loop, futures in by_loop.items():
                with suppress(RuntimeError):  # the loop has closed
                    loop.call_soon_threadsafe(_resolve, futures)

    def _take(self, delivered: int) -> list[_Waiter]:
        """The next message's samples; none once the client is closed and nobody waits."""
        taken: list[_Waiter] = []
        size = 0
        with self._changed:
            if delivered:
                self._callers = len(self._waiting) + self._under_way
                self._under_way -= delivered
            while not taken:
                self._idle += 1
                self._changed.wait_for(lambda: self._worth_sending() or self._closed)
                self._idle -= 1
                if not self._waiting:
                    self._lanes -= 1
                    break
                now = time.monotonic()
                callers = max(self._callers, len(self._waiting) + self._under_way)
                share = min(max(_LEAST_SHARE, -(-callers // _LANES)), limits.SAMPLES_PER_MESSAGE)
                while self._waiting and len(taken) < share:
                    if self._waiting[0].deadline <= now:
                        self._waiting.popleft()
                        continue
                    size += self._waiting[0].sample.ByteSize()
                    if taken and size > _MESSAGE_BYTES:
                        break
                    taken.append(self._waiting.popleft())
            self._under_way += len(taken)
        if self._waiting:
            self._wake()
        return taken

    def _deliver(self, waiters: list[_Waiter]) -> None:
        timeout = max(waiter.deadline for waiter in waiters) - time.monotonic()
        try:
            response = self._send([waiter.sample for waiter in waiters], max(timeout, 0))
        except Exception as error:
            if isinstance(error, RefusedError) and len(waiters) > 1:  # as a proxy with a lower limit does
                self._deliver(waiters[::2])
                self._deliver(waiters[1::2])
                return
            for waiter in waiters:
                waiter.outcome = error if isinstance(error, CloudError) else CloudError(f"the call failed: {error!r}")
        else:
            for waiter, answer in zip(waiters, response.answers, strict=True):
                waiter.outcome = answer, response


def _resolve(futures: "list[asyncio.Future[None]]") -> None:
    for future in futures:
        if not future.done():
            future.set_result(None)
