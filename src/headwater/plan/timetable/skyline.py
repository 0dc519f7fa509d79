"""How much of one limit is taken at each moment, and where there is still room."""

from bisect import bisect_left, bisect_right

from headwater.model.times import NEVER

# Sums of instants are inexact, so two steps that overlap by less than this only touch.
TOUCHING_SECONDS = 1e-4
# A search that has passed this many gaps that were too small gives up on the rest of them.
_LONGEST_SEARCH = 200


class Skyline:
    def __init__(self, size: float) -> None:
        self._size = size + 1e-9
        self._times = [-NEVER]
        self._levels = [0.0]  # each from its time until the next
        self._searched_to = NEVER  # where the last long search ended

    def latest_end(self, end: float, seconds: float, amount: float) -> float:
        """The latest moment, up to `end`, at which a step that takes `amount` can end."""
        times, levels, most = self._times, self._levels, self._size - amount
        index, passed = bisect_left(times, end - TOUCHING_SECONDS) - 1, 0
        while True:
            if levels[index] > most:
                end, passed = min(end, times[index]), passed + 1
                if passed == _LONGEST_SEARCH and self._searched_to < end:
                    end = self._searched_to
                    index = bisect_left(times, end - TOUCHING_SECONDS)
            elif times[index] <= end - seconds + TOUCHING_SECONDS:
                if passed >= _LONGEST_SEARCH:
                    self._searched_to = end
                return end
            index -= 1

    def take(self, start: float, end: float, amount: float) -> None:
        first, last, levels = self._split(start), self._split(end), self._levels
        for index in range(first, last):
            levels[index] += amount
        # Level stretches are kept as one, so that a search crosses a full one in a single step.
        for index in dict.fromkeys((last, first)):
            if levels[index] == levels[index - 1]:
                del levels[index], self._times[index]

    def _split(self, time: float) -> int:
        index = bisect_right(self._times, time + TOUCHING_SECONDS)
        if self._times[index - 1] >= time - TOUCHING_SECONDS:
            return index - 1
        self._times.insert(index, time)
        self._levels.insert(index, self._levels[index - 1])
        return index
