"""The periods of each job that a cascade may yet come to, and the slot that stands for them.

To list them all in every pass would cost the square of the cascade's length. So the planner looks
only at the last that inherits the cascade's lag. That is not the same period in every job: a
reader's later periods may be unbuilt, frozen or failed.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from headwater.model.records import RunState
from headwater.model.topology import Arrow, JobNode
from headwater.plan.memory.state import Ref
from headwater.plan.rules.adjacency import Adjacency
from headwater.plan.rules.frozen import is_frozen

_FETCHED_TOGETHER = 500


class Span(NamedTuple):
    node: JobNode
    name: str  # that the periods are crossed with
    first: int
    last: int

    @property
    def end(self) -> Ref:
        """The slot that stands for it."""
        return self.node, self.node.partitions.key_of(self.last, self.name)


class Spans:
    def __init__(self, adjacency: Adjacency) -> None:
        self._adjacency = adjacency
        self._state = adjacency.state
        # By job and name: how many slots the job had built, and a row of periods that it had not.
        self._unbuilt: dict[tuple[JobNode, str], tuple[int, int, int]] = {}

    def forget(self) -> None:
        self._unbuilt.clear()

    def across(self, arrow: Arrow, above: Iterable[Span]) -> Iterator[Span]:
        """The spans of a reader that follow from those of the job that it reads."""
        cuts = (self._cut(span, arrow, each) for each in above for span in self._whole(arrow, each))
        return filter(None, cuts)

    def pulled_below(self, top: Span) -> list[Ref]:
        """The ends of a span and of those that follow from it, as far as its lag gets.

        A period after an end inherits the lag too if it is called for, though nobody can tell here
        whether it could run.
        """
        found, frontier, called_for = {top: None}, [top], list[Ref]()
        while frontier:
            above = frontier.pop()
            outputs = () if above.node.boundary else above.node.outputs
            for arrow in (a for asset in outputs for a in asset.readers if a.reader.feeds_target):
                for span in self._whole(arrow, above):
                    cut = self._cut(span, arrow, above)
                    called_for += self._pending(span._replace(first=cut.last + 1) if cut else span)
                    if cut and cut not in found:
                        found[cut] = None
                        frontier.append(cut)
        return [span.end for span in found] + called_for

    def _whole(self, arrow: Arrow, above: Span) -> list[Span]:
        """The due periods of a reader that may read a span, built or not."""
        reader, periods = arrow.reader, arrow.reader.partitions.periods
        if periods is None or arrow.asset.scheme != above.node.scheme:
            return []
        newest = periods.newest_due(self._adjacency.clock(reader))
        if newest is None or arrow.asset.owner is not above.node:
            return []
        first, last = arrow.mapping.children_between(above.first, above.last, newest)
        return [Span(reader, name, first, last) for name in self._names(reader, above)]

    def _pending(self, span: Span) -> list[Ref]:
        (node, name, first, last), partitions = span, span.node.partitions
        pending = self._state.book(node).pending
        assert partitions.periods is not None
        if last - first < len(pending):
            keys = (partitions.key_of(n, name) for n in partitions.periods.between(first, last))
            return [(node, key) for key in keys if key in pending]
        named = (key for key in pending if partitions.split(key)[1] == name)
        return [(node, key) for key in named if first <= partitions.number(key) <= last]

    def _names(self, reader: JobNode, span: Span) -> Iterable[str]:
        if not reader.partitions.keyed:
            return ("",)
        if not span.node.partitions.keyed:
            return reader.partitions.names or self._adjacency.names(reader)
        return (span.name,) if reader.partitions.has_name(span.name) else ()

    def _cut(self, span: Span, arrow: Arrow, above: Span) -> Span | None:
        """End a span at its last period that a pull could bring up to date."""
        for number in self._built_backwards(span):
            node, key = (cut := span._replace(last=number)).end
            failed = self._state.slot(node, key).outcome is RunState.FAILED
            sound = node.partitions.has(key) and not (failed or is_frozen(self._state, node, key))
            if sound and arrow.mapping.reads_between(key, above.first, above.last):
                return cut
        return None

    def _built_backwards(self, span: Span) -> Iterator[int]:
        state, (node, name, first, last) = self._state, span
        periods, key_of = node.partitions.periods, node.partitions.key_of
        assert periods is not None
        if not (count := sum(state.progress[node.name, node.scheme].built.values())):
            return
        known, low, high = self._unbuilt.get((node, name), (0, 0, 0))
        if known != count or not low <= last <= high:
            low, high = last + 1, last
        top, size, in_row = low - 1, 1, True
        while top >= max(first, periods.first):
            numbers = list(periods.between(max(top - size + 1, first), top))
            state.fetch_slots([(node, key_of(number, name)) for number in numbers])
            for number in reversed(numbers):
                if state.slot(node, key_of(number, name)).complete:
                    in_row = False
                    yield number
                elif in_row:
                    self._unbuilt[node, name] = count, number, high
            top, size = top - size, min(2 * size, _FETCHED_TOGETHER)


def merged(spans: Iterable[Span]) -> list[Span]:
    """Of those that end in one slot, the longest."""
    longest = {(s.name, s.last): s for s in sorted(spans, key=lambda span: -span.first)}
    return list(longest.values())
