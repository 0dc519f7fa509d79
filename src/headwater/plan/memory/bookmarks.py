"""Searches that go on from where they last succeeded.

A slot that waits for a thousand things is asked again as each one arrives. Starting at the one
that was last found wanting, and wrapping round, makes all those searches together linear. A
bookmark only says where to begin, so a wrong or lost one never changes an answer.
"""

from collections.abc import Callable, Hashable, Sequence
from itertools import chain
from typing import TypeVar

Item = TypeVar("Item")

_MOST = 50_000


class Bookmarks:
    def __init__(self) -> None:
        self._places: dict[Hashable, int] = {}

    def any(self, name: Hashable, items: Sequence[Item], test: Callable[[Item], bool]) -> bool:
        """Whether some item passes a test. `name` identifies the search from call to call."""
        start = min(self._places.get(name, 0), len(items))
        for place in chain(range(start, len(items)), range(start)):
            if test(items[place]):
                if place != start:
                    if len(self._places) >= _MOST:
                        self._places.clear()
                    self._places[name] = place
                return True
        return False
