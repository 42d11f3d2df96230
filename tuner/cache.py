"""Memoization of work that concurrent trials share."""

import math
import threading
from collections.abc import Callable, Hashable
from typing import Any


class ThreadSafeCache:
    """An LRU cache of at most `max_size` values, each computed once, even by concurrent callers."""

    def __init__(self, max_size: float = math.inf) -> None:
        self._max_size, self._lock = max_size, threading.Lock()
        self._entries: dict[Hashable, tuple[threading.Lock, list[Any]]] = {}

    def get_or_compute[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        with self._lock:
            entry_lock, slot = self._entries[key] = self._entries.pop(key, (threading.Lock(), []))
            if len(self._entries) > self._max_size:
                del self._entries[next(iter(self._entries))]
        with entry_lock:
            if not slot:
                slot.append(compute())
        value: T = slot[0]
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as an empty cache: a cluster worker recomputes the values."""
        return ThreadSafeCache, (self._max_size,)
