"""What the watchers of one place have in common: a connection, or the answer to one request."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar, cast

T = TypeVar("T")


class Commons:
    """Objects that are made once for each key. One that is slow to make holds up no other."""

    def __init__(self) -> None:
        self._locks: dict[Hashable, threading.Lock] = {}
        self._objects: dict[Hashable, Any] = {}

    def __call__(self, key: Hashable, make: Callable[[], T]) -> T:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._objects:
                self._objects[key] = make()
            return cast(T, self._objects[key])

    def close(self) -> None:
        for each in list(self._objects.values()):
            if hasattr(each, "close"):
                each.close()


class SharedPoll(Generic[T]):
    """One request whose answer serves each watcher that asks at about the same time."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._answer: tuple[float, T] | None = None
        self._served: set[int] = set()

    def get(
        self, reader: object, max_age_seconds: float, fetch: Callable[[], T]
    ) -> tuple[float, T]:
        """Return when the request was answered, and the answer. No reader gets one twice."""
        with self._lock:
            if (
                self._answer is None
                or id(reader) in self._served
                or self._clock() - self._answer[0] > max_age_seconds
            ):
                self._answer = None
                value = fetch()
                self._answer, self._served = (self._clock(), value), set()
            self._served.add(id(reader))
            return self._answer
