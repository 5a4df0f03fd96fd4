"""The application's limits on what is sent: so many forwards in any minute, so many bytes in any day."""

import json
import math
import time
from collections import deque

from edgesift_edge.outbox import Outbox
from edgesift_proto.errors import EdgesiftError

# Amounts that are spent within one such share of the period are kept as one, and expire with the last of them.
_SLOTS = 120


class Cap:
    """No stretch of `seconds` sees more than `limit` spent. None is no limit.

    It runs on the monotonic clock. The wall clock only bridges restarts, where a jump can free an allowance early,
    and never holds one back for more than a period.
    """

    def __init__(self, name: str, limit: int | None, seconds: float, outbox: Outbox) -> None:
        if limit is not None and not (isinstance(limit, int | float) and 1 <= limit < 2**62):
            raise EdgesiftError(f"{name} must be a number of 1 or more, not {limit!r}")
        self.is_set, self.limit = limit is not None, int(limit or 2**62)
        self._name, self._seconds, self._outbox = name, seconds, outbox
        self._spent: deque[tuple[float, int]] = deque()
        if self.is_set and (note := outbox.note(name)):
            saved_at, ages = json.loads(note)
            then = time.monotonic() - max(0, time.time() - saved_at)
            self._spent.extend((then - age, amount) for age, amount in ages)
            self.save()

    def left(self) -> int:
        now = time.monotonic()
        while self._spent and self._spent[0][0] + self._seconds <= now:
            self._spent.popleft()
        return max(0, self.limit - sum(amount for _, amount in self._spent))

    def seconds_to_more(self) -> float:
        return self._spent[0][0] + self._seconds - time.monotonic() if self._spent else math.inf

    def spend(self, amount: int) -> None:
        if not self.is_set:
            return
        now, slot = time.monotonic(), self._seconds / _SLOTS
        if self._spent and self._spent[-1][0] // slot == now // slot:
            amount += self._spent.pop()[1]
        self._spent.append((now, amount))
        self.save()

    def save(self) -> None:
        if self.is_set:
            ages = [(time.monotonic() - at, amount) for at, amount in self._spent]
            self._outbox.keep_note(self._name, json.dumps([time.time(), ages]).encode())
