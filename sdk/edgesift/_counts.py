"""What a cascade counts, from any thread."""

import threading
from collections import Counter


class Counts:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counts: Counter[str] = Counter()

    def add(self, name: str, amount: int = 1) -> None:
        with self._lock:
            self._counts[name] += amount

    def now(self) -> Counter[str]:
        with self._lock:
            return self._counts.copy()
