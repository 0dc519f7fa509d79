"""Whether some work is too large to take on, told without listing its slots.

Ranges of periods are carried along the arrows by arithmetic, so a refusal is quick and needs no
memory, however much would have been pulled.
"""

import heapq
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from headwater.model.commands import MAX_RANGE_SLOTS
from headwater.model.facts import PASSING_TOPIC, Notice
from headwater.model.partitions import Partitions
from headwater.model.topology import Arrow, AssetNode, JobNode, Mode, reach
from headwater.plan.memory.state import Ref, State
from headwater.plan.memory.walks import derive
from headwater.plan.rules.relations import Relations

MAX_READS = 20_000_000  # pairs of a slot and a partition that it reads
_LOOKED_AT = 1000  # slots of one job. Of more, a sample says whether the walk goes on
_RECOUNT_SECONDS = 60.0

Follows = Callable[[Ref], bool]
_Span = tuple[int, int]  # the first and last period; (0, 0) where there are none


class Region(NamedTuple):
    """Some slots of one job or asset: these periods, with so many keys each."""

    spans: list[_Span]
    width: int

    @classmethod
    def of(cls, spans: Iterable[_Span], width: int) -> "Region":
        merged: list[_Span] = []
        for first, last in sorted(span for span in spans if span[0] <= span[1]):
            if merged and first <= merged[-1][1] + 1:
                merged[-1] = merged[-1][0], max(last, merged[-1][1])
            else:
                merged.append((first, last))
        return cls(merged, width)

    def size(self, partitions: Partitions) -> int:
        periods = partitions.periods
        return self.width * sum(periods.count(*span) if periods else 1 for span in self.spans)


class _Sample(NamedTuple):
    """The slots of a region that are looked at."""

    keys: dict[str, int]  # each with its period
    step: int  # how many periods one stands for, or 0 if none is passed over


class Excess(NamedTuple):
    problem: str  # ends a sentence that begins with what was asked for
    one_slot: bool  # a single slot reads too much, so asking for fewer would not help

    def told(self, subject: str, fix: str) -> str:
        if self.one_slot:
            fix = "Put a job with coarser partitions between the two, such as a daily roll-up."
        return f"{subject} {self.problem}. {fix}"


class Sizes:
    def __init__(self, relations: Relations) -> None:
        self._relations = relations
        self._state = relations.state
        self._fanning: dict[JobNode, bool] = {}
        self._too_much: dict[Ref, bool] = {}
        self._counted_at = self._state.now

    def fans_out(self, node: JobNode) -> bool:
        """Whether a slot of it, or one upstream, reads several. Else a pull is always small."""

        def answer(each: JobNode, above: list[bool]) -> bool:
            return any(above) or any(a.asset.scheme and not a.mapping.single for a in each.needs)

        return derive(node, self._fanning, JobNode.parents, answer)

    def excess(self, refs: Iterable[Ref], follows: Follows, *, wakes: bool) -> Excess | None:
        """Count slots, those upstream that `follows` accepts, and with `wakes` those below."""
        keys: dict[JobNode, list[str]] = {}
        for node, key in refs:
            keys.setdefault(node, []).append(key)
        regions = {node: _region_of(node.partitions, each) for node, each in keys.items()}
        return self._excess(regions, follows, wakes)

    def catch_up(self, node: JobNode, first: int, last: int) -> bool:
        """Whether a job may take on all of these periods by itself. If not, people are told."""
        region = Region([(first, last)], self._width(node))
        if first == last or not (
            self.fans_out(node) or region.size(node.partitions) > MAX_RANGE_SLOTS
        ):
            return True
        excess = self._excess({node: region}, self._is_unbuilt, False)
        if excess:
            fix = f"Build the others in smaller ranges: headwater backfill {node.name} --from --to"
            subject = f"Only the newest period of {node.name} runs, since catching up"
            tell(self._state, f"catch-up:{node.name}", excess.told(subject, fix))
        return not excess

    def pulls_too_much(self, ref: Ref) -> bool:
        """Whether a target's pull must leave a slot alone, for all that is unbuilt above it.

        It is asked after each change upstream, so answers are kept for a while.
        """
        state, node = self._state, ref[0]
        # A past period that was never built is only pulled for another slot, whose own count
        # includes it.
        if not self.fans_out(node) or self._relations.is_history(node, state.slot(*ref)):
            return False
        if state.now > self._counted_at + _RECOUNT_SECONDS:
            self._too_much, self._counted_at = {}, state.now
        if ref not in self._too_much:
            self._too_much[ref] = self.excess([ref], self._is_unbuilt, wakes=False) is not None
        return self._too_much[ref]

    def _is_unbuilt(self, ref: Ref) -> bool:
        return not (self._state.slot(*ref).complete or ref[0].boundary)

    def _excess(self, named: dict[JobNode, Region], follows: Follows, wakes: bool) -> Excess | None:
        sizes: dict[str, int] = {}
        waiting, entered, reads = dict(named), {}, 0
        turns = sorted((-node.level, node.name, node) for node in named)
        while turns:
            node = heapq.heappop(turns)[2]
            entered[node] = region = self._with_past(node, waiting.pop(node))
            sizes[node.name] = size = region.size(node.partitions)
            owned: list[tuple[JobNode, Region]] = []
            for arrow in node.needs if size else ():
                asset, owner = arrow.asset, arrow.asset.owner
                each = 1 if arrow.mapping.open else self._read_by_one(arrow, region)
                if each > MAX_RANGE_SLOTS:
                    problem = (
                        f"needs {each:,} partitions of {asset.name} for one of {node.name}, and "
                        f"the limit is {MAX_RANGE_SLOTS:,}"
                    )
                    return Excess(problem, one_slot=True)
                reads += each * size
                above = self._open(asset) if arrow.mapping.open else self._above(arrow, region)
                name = owner.name if owner else asset.name
                sizes[name] = max(sizes.get(name, 0), above.size(asset.partitions))
                if owner is not None:
                    owned.append((owner, above))
            for owner, above in self._followed(owned, follows):
                if above.spans:
                    if owner not in waiting:
                        heapq.heappush(turns, (-owner.level, owner.name, owner))
                    waiting[owner] = _united(waiting.get(owner), above)
        for node, region in self._below(entered) if wakes else ():
            sizes[node.name] = size = max(sizes.get(node.name, 0), region.size(node.partitions))
            if size and node not in entered:
                arrows = (arrow for arrow in node.needs if not arrow.mapping.open)
                reads += size * sum(self._read_by_one(arrow, region) for arrow in arrows)
        if (total := sum(sizes.values())) > MAX_RANGE_SLOTS:
            name = max(sizes, key=sizes.__getitem__)
            problem = (
                f"takes in {total:,} partitions ({sizes[name]:,} of {name}), and the limit is "
                f"{MAX_RANGE_SLOTS:,}"
            )
            return Excess(problem, one_slot=False)
        if reads > MAX_READS:
            return Excess(f"makes {reads:,} reads, and the limit is {MAX_READS:,}", one_slot=False)
        return None

    def _with_past(self, node: JobNode, region: Region) -> Region:
        periods = node.partitions.periods
        if not (periods and node.job.depends_on_past and region.spans):
            return region
        past = Region([(periods.first, region.spans[0][0] - 1)], region.width)
        if past.size(node.partitions) <= _LOOKED_AT:
            return region
        ((_, incomplete),) = self._followed([(node, past)], self._is_incomplete)
        return _united(region, incomplete)

    def _is_incomplete(self, ref: Ref) -> bool:
        return not self._state.slot(*ref).complete

    def _followed(
        self, regions: list[tuple[JobNode, Region]], follows: Follows
    ) -> Iterator[tuple[JobNode, Region]]:
        """The part of each region that a walk upstream enters. One query gets all their slots."""
        samples = [(node, region, self._sample(node, region)) for node, region in regions]
        self._state.fetch_slots((node, key) for node, _, sample in samples for key in sample.keys)
        for node, region, sample in samples:
            entered = {number for key, number in sample.keys.items() if follows((node, key))}
            if sample.step and entered:
                low, high = min(entered) - sample.step, max(entered) + sample.step
                spans = [(max(a, low), min(b, high)) for a, b in region.spans]
            else:
                spans = [(number, number) for number in entered]
            yield node, Region.of(spans, region.width)

    def _sample(self, node: JobNode, region: Region) -> _Sample:
        partitions, periods = node.partitions, node.partitions.periods
        numbers = [n for span in region.spans for n in (periods.between(*span) if periods else [0])]
        names = list(partitions.names or self._relations.names(node)) or [""]
        whole = len(numbers) <= _LOOKED_AT
        sample = numbers if whole else numbers[:: len(numbers) // _LOOKED_AT + 1]
        names = names[:: len(names) * len(sample) // _LOOKED_AT + 1]
        keys = {
            partitions.join(periods.key(number) if periods else "", name): number
            for number in sample
            for name in names
        }
        return _Sample(keys, 0 if whole else len(numbers) // len(sample) + 1)

    def _open(self, asset: AssetNode) -> Region:
        """What may be built for a reader that takes whichever partitions exist."""
        relations, owner = self._relations, asset.owner
        keys = relations.unsettled(owner) if owner else []
        if owner and not relations.has_any(asset):
            keys = [*{*keys, *relations.newest(owner)}]
        return _region_of(asset.partitions, keys) if keys else Region([], 0)

    def _read_by_one(self, arrow: Arrow, region: Region) -> int:
        if arrow.mapping.single:
            return 1
        newest = region.spans[-1][1]
        return self._above(arrow, Region([(newest, newest)], 1)).size(arrow.asset.partitions)

    def _above(self, arrow: Arrow, region: Region) -> Region:
        asset, mine = arrow.asset, arrow.reader.partitions
        width = region.width if mine.keyed and asset.partitions.keyed else self._width(asset)
        window = arrow.mapping.window or (0, 0)
        if mine.periods and window != (0, 0):
            shift = mine.periods.shift
            spans = [(shift(a, window[0]), shift(b, window[1])) for a, b in region.spans]
            region = Region.of(spans, width)
        return Region.of(self._across(mine, asset.partitions, region.spans), width)

    def _below(self, built: dict[JobNode, Region]) -> Iterator[tuple[JobNode, Region]]:
        regions = dict(built)
        for node in sorted(reach(built, upstream=False), key=lambda each: each.level):
            if node.mode not in (Mode.EAGER, Mode.CONDITION, Mode.TARGET, Mode.DOWNSTREAM):
                continue
            mine = node.partitions
            for arrow in node.inputs:
                for writer in filter(regions.__contains__, arrow.asset.writers):
                    spans = self._across(writer.partitions, mine, regions[writer].spans)
                    if window := arrow.mapping.window:
                        spans = self._due(mine, [(a - window[1], b - window[0]) for a, b in spans])
                    same = mine.keyed and writer.partitions.keyed
                    width = regions[writer].width if same else self._width(node)
                    regions[node] = _united(regions.get(node), Region.of(spans, width))
            if node in regions:
                yield node, regions[node]

    def _across(self, source: Partitions, target: Partitions, spans: list[_Span]) -> list[_Span]:
        """The due periods of one scheme that share time with some of another."""
        mine, theirs = source.periods, target.periods
        if theirs is None or not spans:
            return [(0, 0)] if spans else []
        if mine is None:
            newest = theirs.newest_due(self._state.now)
            return [] if newest is None else [(newest, newest)]
        if mine.scheme != theirs.scheme:
            found = (theirs.overlapping(mine.starts(a), mine.ends(b)) for a, b in spans)
            spans = [(each.start, each.stop - 1) for each in found]
        return self._due(target, spans)

    def _due(self, partitions: Partitions, spans: list[_Span]) -> list[_Span]:
        periods = partitions.periods
        if periods is None or (newest := periods.newest_due(self._state.now)) is None:
            return []
        clipped = ((max(first, periods.first), min(last, newest)) for first, last in spans)
        return [span for span in clipped if span[0] <= span[1]]

    def _width(self, subject: JobNode | AssetNode) -> int:
        if not subject.partitions.growing:
            return len(subject.partitions.names) or 1
        if isinstance(subject, JobNode):
            return sum(1 for _ in self._relations.names(subject))
        return sum(1 for _ in self._state.names(subject.name))


def tell(state: State, topic: str, message: str) -> None:
    """Show people a notice, for a day."""
    state.save(Notice(PASSING_TOPIC + topic, message, state.now))


def _region_of(partitions: Partitions, keys: list[str]) -> Region:
    if partitions.periods is None:
        return Region([(0, 0)], len(keys))
    numbers = [*map(partitions.number, {key.partition("|")[0] for key in keys})]
    return Region.of(((number, number) for number in numbers), -(-len(keys) // len(numbers)))


def _united(one: Region | None, other: Region) -> Region:
    if one is None:
        return other
    return Region.of(one.spans + other.spans, max(one.width, other.width))
