"""Puts whatever callers are waiting with into one message, with no timer."""

import asyncio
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

Outcome = tuple[pb.Answer, pb.ClassifyResponse] | CloudError


@dataclass(slots=True)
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


class Merger:
    def __init__(self, send: Callable[[Sequence[pb.Sample], float], pb.ClassifyResponse]) -> None:
        self._send = send
        self._waiting: deque[_Waiter] = deque()
        self._changed = threading.Condition(threading.Lock())
        self._lanes = self._idle = self._under_way = 0
        self._closed = False

    def ask(self, sample: pb.Sample, timeout: float) -> tuple[pb.Answer, pb.ClassifyResponse]:
        (done := threading.Lock()).acquire()
        waiter = _Waiter(sample, time.monotonic() + timeout, done)
        self._waiting.append(waiter)
        self._wake()
        done.acquire(timeout=min(max(timeout, 0), threading.TIMEOUT_MAX))
        return waiter.result(timeout)

    async def ask_async(self, sample: pb.Sample, timeout: float) -> tuple[pb.Answer, pb.ClassifyResponse]:
        loop = asyncio.get_running_loop()
        waiter = _Waiter(sample, time.monotonic() + timeout, done := loop.create_future())
        self._waiting.append(waiter)
        # After the other tasks that are ready to run, whose samples then join this one.
        loop.call_soon(self._wake)
        timer = loop.call_later(timeout, _resolve, [done])
        try:
            await done
        finally:
            timer.cancel()
            waiter.deadline = 0  # if it was cancelled before it was sent, it is not sent
        return waiter.result(timeout)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _wake(self) -> None:
        with self._changed:
            if self._idle:
                self._changed.notify()
            elif self._waiting and self._lanes < _LANES:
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
            self._under_way -= delivered
            while not taken:
                self._idle += 1
                self._changed.wait_for(lambda: self._waiting or self._closed)
                self._idle -= 1
                if not self._waiting:
                    self._lanes -= 1
                    break
                now = time.monotonic()
                share = max(_LEAST_SHARE, -(-(len(self._waiting) + self._under_way) // _LANES))
                while self._waiting and len(taken) < min(share, limits.SAMPLES_PER_MESSAGE):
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
