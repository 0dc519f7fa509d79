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

    def across(self, arrow: Arrow, spans: Iterable[Span]) -> Iterator[Span]:
        """The spans of a reader that follow from those of the job that it reads."""
        reader, asset = arrow.reader, arrow.asset
        if (periods := reader.partitions.periods) is None:
            return
        for span in (s for s in spans if s.node is asset.owner and s.node.scheme == asset.scheme):
            if (newest := periods.newest_due(self._adjacency.clock(reader))) is None:
                return
            first, last = arrow.mapping.children_between(span.first, span.last, newest)
            for name in self._names(reader, span):
                if found := self._cut(Span(reader, name, first, last), arrow, span):
                    yield found

    def pulled_below(self, top: Span) -> list[Ref]:
        """The ends of a span and of those that follow from it, as far as its lag gets."""
        found, frontier = {top: None}, [top]
        while frontier:
            span = frontier.pop()
            for asset in () if span.node.boundary else span.node.outputs:
                for arrow in (each for each in asset.readers if each.reader.feeds_target):
                    new = [each for each in self.across(arrow, [span]) if each not in found]
                    found.update(dict.fromkeys(new))
                    frontier += new
        return [span.end for span in found]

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
