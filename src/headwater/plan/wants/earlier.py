"""The work under way in earlier periods, for the jobs that read `Previous()`.

A period lets that work go first. Otherwise corrections that arrive together, in any order, would
each cascade over the same periods.
"""

from bisect import bisect_left, insort
from collections.abc import Iterator

from headwater.model.topology import JobNode
from headwater.plan.memory.state import Ref


class EarlierWork:
    def __init__(self) -> None:
        #: By job and name part, and with None for all: each busy slot's start and key, in order.
        self.busy: dict[tuple[JobNode, str | None], list[tuple[float, str]]] = {}
        self._feeders: dict[JobNode, list[JobNode]] = {}

    def note(self, ref: Ref, *, busy: bool) -> None:
        """Work has begun or ended in a slot of a job that `feeds_cascade`."""
        node, key = ref
        entry = _start(ref), key
        for name in (None, node.partitions.split(key)[1]):
            entries = self.busy.setdefault((node, name), [])
            if busy:
                insort(entries, entry)
            else:
                del entries[bisect_left(entries, entry)]

    def nearest(self, ref: Ref) -> Iterator[Ref]:
        """The last busy slot before this one, of its own job and then of each that feeds it."""
        node, key = ref
        name, start = node.partitions.split(key)[1], _start(ref)
        for each in self._feeding(node):
            entries = self.busy.get((each, name if name and each.partitions.keyed else None), ())
            if place := bisect_left(entries, (start, "")):
                yield each, entries[place - 1][1]

    def _feeding(self, node: JobNode) -> list[JobNode]:
        if node not in self._feeders:
            found = {node: None}
            frontier = [node]
            while frontier:
                for parent in frontier.pop().parents():
                    if parent.feeds_cascade and parent not in found:
                        found[parent] = None
                        frontier += [parent] if parent.follows_changes else []
            self._feeders[node] = list(found)
        return self._feeders[node]


def _start(ref: Ref) -> float:
    partitions = ref[0].partitions
    assert partitions.periods is not None
    return partitions.periods.starts(partitions.number(ref[1]))
