"""How the periods of a job that reads `Previous()` depend on each other.

A change is handed on one period at a time, so a correction costs only as much as it changes.
Meanwhile each later period inherits from the nearest unsettled one before it.
"""

from bisect import bisect, bisect_left
from collections.abc import Callable, Iterable, Iterator

from headwater.model.topology import JobNode
from headwater.plan.memory.state import Ref
from headwater.plan.rules.adjacency import Adjacency
from headwater.plan.rules.frozen import is_frozen
from headwater.plan.rules.spans import Span

_FETCHED_TOGETHER = 500


class Cascades:
    def __init__(self, adjacency: Adjacency, find_unsettled: Callable[[JobNode], object]) -> None:
        """`find_unsettled` is `Relations.unsettled`, which calls `unsettle` for each cascade."""
        self._find_unsettled = find_unsettled
        self._adjacency = adjacency
        self._state = adjacency.state
        # By job, and by the name that the periods are crossed with: those that are unsettled for
        # a cause of their own, and not through an earlier period, in order.
        self._origins: dict[JobNode, dict[str, list[int]]] = {}
        # The last slot whose source was found, so that a row of empty periods is crossed once.
        self._sources: dict[tuple[JobNode, str], tuple[str, str | None]] = {}

    def before(self, ref: Ref) -> str | None:
        """The period that must be built before a slot. A growing key skips those that lack it."""
        node, key = ref
        earlier = node.partitions.previous(key)
        if earlier is None or not self._lacks_key((node, earlier)):
            return earlier
        while True:
            keys: list[str] = []
            while earlier is not None and len(keys) < _FETCHED_TOGETHER:
                keys.append(earlier)
                earlier = node.partitions.previous(earlier)
            self._state.fetch_slots((node, each) for each in keys)
            found = next((each for each in keys if not self._lacks_key((node, each))), None)
            if found is not None or earlier is None:
                return found

    def source(self, ref: Ref) -> str | None:
        """The period whose value a slot reads: the last before it that is not empty."""
        node, key = ref
        chain = node, node.partitions.split(key)[1]
        known, source = self._sources.get(chain, (None, None))
        earlier = self.before(ref)
        while earlier is not None and self._state.slot(node, earlier).empty:
            if earlier == known:
                earlier = source
                break
            earlier = self.before((node, earlier))
        self._sources[chain] = key, earlier
        return earlier

    def forget(self) -> None:
        self._sources.clear()

    def forget_source(self, ref: Ref) -> None:
        """A period has a new value, and may have been empty."""
        self._sources.pop((ref[0], ref[0].partitions.split(ref[1])[1]), None)

    def readers(self, ref: Ref) -> Iterator[Ref]:
        """The due periods that read a slot's value: the next, and so on over the empty ones."""
        node = ref[0]
        for key in self._keys(ref, self._newest(node)):
            if self._lacks_key((node, key)) and not self._adjacency.inputs_complete(node, key):
                continue
            yield node, key
            if not self._state.slot(node, key).empty:
                return

    def reach(self, ref: Ref) -> int:
        """The last period that a change to a slot may come to. A frozen value stops it."""
        (node, key), state = ref, self._state
        partitions, newest = node.partitions, self._newest(node)
        freezes = state.progress[node.name, node.scheme].freezes
        number: int | None = partitions.number(key)
        name, periods = partitions.split(key)[1], partitions.periods
        while freezes and periods and number is not None:
            closed = freezes.next_closed(number + 1, name)
            if closed is None or (number := periods.following(closed - 1)) is None:
                break
            later = partitions.key_of(number, name)
            slot = state.slot(node, later)
            if number > newest or (not slot.complete and not self._lacks_key((node, later))):
                return min(number - 1, newest)
            if not slot.empty and is_frozen(state, node, later):
                return number - 1
        return newest

    def after(self, ref: Ref) -> Iterator[Ref]:
        """The slots that follow one, as far as its `reach`."""
        return ((ref[0], key) for key in self._keys(ref, self.reach(ref)))

    def span(self, ref: Ref) -> Span | None:
        """The built periods after a slot's, within its `reach`.

        A cascade is mostly built in order, so search from the end, in steps that double.
        """
        (node, key), periods = ref, ref[0].partitions.periods
        assert periods is not None
        own, name = node.partitions.number(key), node.partitions.split(key)[1]
        built, unbuilt, found, step = own, self.reach(ref) + 1, None, 1
        while unbuilt - built > 1:
            tried = max(unbuilt - step, (built + unbuilt) // 2)
            number = periods.before(tried + 1)
            if number is None or number <= built:  # only days off lie between
                built = tried
            elif self._state.slot(node, node.partitions.key_of(number, name)).complete:
                built, found = tried, Span(node, name, own + 1, number)
            else:
                unbuilt, step = number, 2 * step
        return found

    def unsettle(self, node: JobNode, keys: Iterable[str]) -> None:
        """Take note of a job's unsettled slots, from which the later ones inherit."""
        origins = self._origins[node] = {}
        for key in keys:
            if self._is_origin(node, key):
                name = node.partitions.split(key)[1]
                origins.setdefault(name, []).append(node.partitions.number(key))
        for numbers in origins.values():
            numbers.sort()

    def spans(self, node: JobNode) -> list[Span]:
        """What the slots that `unsettle` was given may come to, in brief."""
        return [span for ref, _ in self._starts(node) if (span := self.span(ref))]

    def reached(self, node: JobNode) -> list[str]:
        """The same, period by period."""
        found = [key for ref, last in self._starts(node) for key in self._keys(ref, last)]
        self._state.fetch_slots((node, key) for key in found)
        return [key for key in found if self._state.slot(node, key).complete]

    def all_reached(self, node: JobNode) -> list[str]:
        """Every built period that a change may yet come to."""
        if not node.job.cascades:
            return []
        self._find_unsettled(node)
        return self.reached(node)

    def upstream(self, ref: Ref) -> list[Ref]:
        """The earlier period from which a built slot inherits staleness and lag, if any."""
        (node, key), state = ref, self._state
        partitions, earlier = node.partitions, node.partitions.previous(key)
        if earlier is None or not state.slot(node, key).complete:
            return []
        if earlier in state.book(node).pending and self._is_origin(node, earlier):
            return [(node, earlier)]
        self._find_unsettled(node)
        name, number = partitions.split(key)[1], partitions.number(key)
        numbers = self._origins[node].get(name, [])
        if not (place := bisect_left(numbers, number)):
            return []
        origin = node, node.partitions.key_of(numbers[place - 1], name)
        return [origin] if self.reach(origin) >= number else []

    def origins(self, ref: Ref) -> list[Ref]:
        """The built periods, up to a slot's own, from which a change may yet come to it."""
        (node, key), partitions = ref, ref[0].partitions
        self._find_unsettled(node)
        name, number = partitions.split(key)[1], partitions.number(key)
        numbers = self._origins[node].get(name, [])
        refs = ((node, partitions.key_of(n, name)) for n in numbers[: bisect(numbers, number)])
        built = (each for each in refs if self._state.slot(*each).complete)
        return [each for each in built if each == ref or self.reach(each) >= number]

    def follows_unbuilt(self, ref: Ref) -> bool:
        """Whether a slot was built without an earlier period that has since been called for."""
        return any(not self._state.slot(*origin).complete for origin in self.upstream(ref))

    def _starts(self, node: JobNode) -> Iterator[tuple[Ref, int]]:
        """The unsettled slots that no earlier one may come to, each with its `reach`."""
        for name, numbers in self._origins[node].items():
            covered = numbers[0] - 1
            for number in numbers:
                if number > covered:
                    ref = node, node.partitions.key_of(number, name)
                    covered = self.reach(ref)
                    yield ref, covered

    def _is_origin(self, node: JobNode, key: str) -> bool:
        slot = self._state.slot(node, key)
        return (slot.complete or slot.pending) and not is_frozen(self._state, node, key)

    def _lacks_key(self, ref: Ref) -> bool:
        node = ref[0]
        grows = node.job.cascades and node.partitions.growing
        return grows and self._adjacency.is_history(node, self._state.slot(*ref))

    def _newest(self, node: JobNode) -> int:
        periods = node.partitions.periods
        assert periods is not None
        newest = periods.newest_due(self._adjacency.clock(node))
        return periods.first - 1 if newest is None else newest

    @staticmethod
    def _keys(ref: Ref, last: int) -> Iterator[str]:
        """The keys after a slot's, up to a period."""
        partitions, name = ref[0].partitions, ref[0].partitions.split(ref[1])[1]
        assert partitions.periods is not None
        numbers = partitions.periods.between(partitions.number(ref[1]) + 1, last)
        return (partitions.key_of(number, name) for number in numbers)
