"""Things to do at a time, in a heap. Each has a name, and setting a name again replaces it."""

import heapq
from collections.abc import Callable, Hashable
from itertools import count

from headwater.model.times import NEVER


class Timers:
    def __init__(self) -> None:
        self._heap: list[tuple[float, int, Hashable]] = []
        self._set: dict[Hashable, tuple[float, int, Callable[[], None]]] = {}
        self._serial = count()

    def set(self, name: Hashable, time: float, action: Callable[[], None]) -> None:
        if time == NEVER:
            self._set.pop(name, None)
            return
        if self.time(name) == time:
            return
        serial = next(self._serial)
        self._set[name] = time, serial, action
        heapq.heappush(self._heap, (time, serial, name))
        if len(self._heap) > 2 * len(self._set) + 64:
            self._heap = sorted((at, serial, name) for name, (at, serial, _) in self._set.items())

    def time(self, name: Hashable) -> float:
        entry = self._set.get(name)
        return entry[0] if entry else NEVER

    @property
    def next_time(self) -> float:
        while self._heap:
            time, serial, name = self._heap[0]
            if (entry := self._set.get(name)) and entry[1] == serial:
                return time
            heapq.heappop(self._heap)
        return NEVER

    def fire(self, now: float) -> None:
        while self.next_time <= now:
            self._set.pop(heapq.heappop(self._heap)[2])[2]()
