"""Each slot and its direct neighbours, worked out from the graph of jobs and the present state."""

from collections.abc import Collection, Iterable
from enum import Enum, auto

from headwater.model.commands import MAX_RANGE_SLOTS
from headwater.model.records import RunState, Slot
from headwater.model.times import NEVER
from headwater.model.topology import Arrow, AssetNode, JobNode
from headwater.plan.memory.bookmarks import Bookmarks
from headwater.plan.memory.state import Ref, State
from headwater.plan.rules.frozen import is_frozen, keeps_value

WHOLE = [""]
_FEW_PARENTS = 4  # of one slot. More are fetched together, and their keys are remembered
_REMEMBERED_KEYS = 100_000
_FEW_KEYS = 24  # with fewer, not even the widest window reaches too many slots


class Standing(Enum):
    """A partition of an asset as its readers find it."""

    MISSING = auto()
    FAILED = auto()
    EMPTY = auto()
    PRESENT = auto()


class Adjacency:
    def __init__(self, state: State) -> None:
        self.state = state
        self.bookmarks = Bookmarks()
        self._parents: dict[Ref, dict[Arrow, list[str]]] = {}
        self._remembered = 0  # keys in `_parents`
        self._trims = state.trims

    def names(self, node: JobNode) -> Iterable[str]:
        """The keys of a job with growing `Keys()`: its own, and those of what it reads."""
        if not node.partitions.growing:
            return ()
        names = dict.fromkeys(self.state.names(node.name))
        for arrow in node.inputs:
            asset = arrow.asset
            names.update(dict.fromkeys(asset.partitions.names or self.state.names(asset.name)))
        return names

    def newest(self, node: JobNode) -> list[str]:
        """The slots that are not history: those of the newest due period, or all of them."""
        if not node.scheme:
            return WHOLE
        if not node.has_slots:
            return []
        periods = node.partitions.periods
        number = periods.newest_due(self.clock(node)) if periods else 0
        return [] if number is None else self.expected(node, [number])

    def expected(self, node: JobNode, numbers: Iterable[int]) -> list[str]:
        """The slots of some periods. A growing key exists only in those where an input has it."""
        keys = node.partitions.keys(numbers, self.names(node))
        if not (node.partitions.growing and node.partitions.periods):
            return keys
        arrows = [a for a in node.inputs if a.asset.partitions.growing]
        if not arrows or any(arrow.asset.owner for arrow in arrows):
            return keys
        return [key for key in keys if any(self.has_news(arrow, key, 0) for arrow in arrows)]

    def is_newest(self, node: JobNode, key: str) -> bool:
        periods = node.partitions.periods
        return not periods or node.partitions.number(key) == periods.newest_due(self.clock(node))

    def open_periods(self, node: JobNode) -> list[str]:
        """The slots that a change with no period reaches: the newest, and any it looks back to."""
        keys = list(self.newest(node))
        for key in list(keys) if node.job.news_looks_back else ():
            earlier: str | None = key
            for _ in range(node.job.lookback):
                if earlier := earlier and node.partitions.previous(earlier):
                    keys.append(earlier)
        return keys

    def is_open(self, node: JobNode, key: str) -> bool:
        looks_back = node.job.news_looks_back
        return self.is_newest(node, key) or (looks_back and key in self.open_periods(node))

    @staticmethod
    def exists(node: JobNode, key: str) -> bool:
        """Whether a job still has a slot. A key may have been retired or edited out."""
        return not node.partitions or node.partitions.has(key)

    def is_due(self, node: JobNode, key: str) -> bool:
        if not node.partitions.periods:
            return True
        due = node.partitions.falls_due(key)
        return due <= self.state.now or due <= self.clock(node)

    def clock(self, node: JobNode) -> float:
        """The time by which to judge which periods are due. It does not follow a clock set back."""
        periods, due = node.partitions.periods, self.state.progress[node.name, node.scheme].due
        if periods is None or due is None:
            return self.state.now
        return max(self.state.now, periods.falls_due(due))

    @staticmethod
    def is_history(node: JobNode, slot: Slot) -> bool:
        """Whether it is a period that was never built and that nothing has called for."""
        return node.partitions.periods is not None and not (slot.complete or slot.pending)

    def is_made(self, node: JobNode, key: str) -> bool:
        """Whether a slot is complete, or has never run and other jobs have made all it writes."""
        state, slot = self.state, self.state.slot(node, key)
        shared = bool(node.outputs) and all(len(asset.writers) > 1 for asset in node.outputs)
        if slot.complete or slot.outcome is not None or not shared:
            return slot.complete
        return all(
            state.head(asset, key)
            if asset.scheme == node.scheme
            else not key and self.has_any(asset)
            for asset in node.outputs
        )

    def required(self, arrow: Arrow, key: str) -> list[str] | None:
        """The partitions that a slot cannot do without; None if it takes whichever exist."""
        if not arrow.asset.scheme:
            return WHOLE
        if arrow.mapping.open:
            return (self._due_partitions(arrow, key) or None) if arrow.complete else None
        if arrow.mapping.single and len(arrow.reader.inputs) <= _FEW_PARENTS:
            return arrow.mapping.parents(key)
        known = self._parents.get((arrow.reader, key))
        if known is None or self._trims != self.state.trims:
            known = self._fetch_parents(arrow.reader, key)
        return known[arrow]

    def _due_partitions(self, arrow: Arrow, key: str) -> list[str]:
        """What a `Complete(...)` read requires: all its partitions that are due, oldest first."""
        state, asset = self.state, arrow.asset
        partitions, periods, owner = asset.partitions, asset.partitions.periods, asset.owner
        names = {*state.names(asset.name), *(self.names(owner) if owner else ())}
        keys = arrow.mapping.parents(key, names)
        if keys is None:
            assert periods is not None
            newest = periods.newest_due(self.clock(owner) if owner else state.now)
            numbers = () if newest is None else periods.between(periods.first, newest)
            if arrow.reader.partitions.keyed and partitions.keyed:
                period_keys = map(periods.key, numbers)
                keys = [partitions.join(period_key, key) for period_key in period_keys]
            else:
                keys = partitions.keys(numbers, names)
        state.fetch_heads((asset, each) for each in keys)
        state.fetch_slots((owner, each) for each in keys if owner)
        if not (periods and partitions.growing):
            return keys
        # A growing key need not be in every period, so only those count that were called for.
        return [
            each
            for each in keys
            if state.head(asset, each)
            or (owner and not self.is_history(owner, state.slot(owner, each)))
        ]

    def _fetch_parents(self, node: JobNode, key: str) -> dict[Arrow, list[str]]:
        """Work out all of a slot's parents, and get their rows from the archive together."""
        if self._remembered > _REMEMBERED_KEYS or self._trims != self.state.trims:
            self._parents, self._remembered, self._trims = {}, 0, self.state.trims
        arrows = _naming_partitions(node)
        found = self._parents[node, key] = {a: self._list_parents(a, key) for a in arrows}
        partitions = [(arrow.asset, parent) for arrow, keys in found.items() for parent in keys]
        self._remembered += len(partitions) + _FEW_PARENTS
        self._fetch(partitions)
        return found

    def _list_parents(self, arrow: Arrow, key: str) -> list[str]:
        # A slot that reads too much is never run, so a few of its parents do to explain it.
        if is_too_wide(arrow, key) and not self.state.slot(arrow.reader, key).complete:
            return arrow.mapping.newest_parents(key)
        return arrow.mapping.parents(key) or []

    def fetch_around(self, refs: Collection[Ref]) -> None:
        """Get together the rows of many slots that may run, of their outputs and their parents.

        A slot with many parents is left to `required`, which gets those of one slot at a time.
        """
        if len(refs) <= _FEW_PARENTS:
            return
        keys_of: dict[JobNode, list[str]] = {}
        for node, key in refs:
            if node.scheme:
                keys_of.setdefault(node, []).append(key)
        own = [(node, key) for node, keys in keys_of.items() for key in keys]
        self.state.fetch_slots(own)
        self.state.fetch_heads([(a, key) for n, key in own for a in n.outputs if a.owner is n])
        self._fetch([
            (arrow.asset, parent)
            for node, keys in keys_of.items()
            for arrow in _naming_partitions(node)
            if arrow.mapping.single
            for key in keys
            for parent in arrow.mapping.parents(key) or ()
        ])  # fmt: skip

    def _fetch(self, partitions: list[tuple[AssetNode, str]]) -> None:
        self.state.fetch_heads(partitions)
        self.state.fetch_slots([(asset.owner, each) for asset, each in partitions if asset.owner])

    def readers(self, arrow: Arrow, key: str) -> list[str]:
        """The slots that a change to one partition reaches."""
        reader = arrow.reader
        if not reader.partitions:
            return WHOLE
        names = () if arrow.asset.partitions.keyed else self.names(reader)
        if arrow.mapping.identical:
            return [key]
        if reader.job.news_looks_back and not arrow.asset.partitions:
            return self._fetched(reader, self.open_periods(reader))
        if numbers := self.periods_too_wide(arrow, key):
            partitions, stored = reader.partitions, self.state.slots(reader.name, reader.scheme)
            keys = dict.fromkeys((*stored, *self.newest(reader)))
            return [k for k in keys if partitions.number(k) in numbers and partitions.has(k)]
        return self._fetched(reader, arrow.mapping.due_children(key, self.clock(reader), names))

    def periods_too_wide(self, arrow: Arrow, key: str) -> set[int]:
        """The due periods that a change reaches, if with their keys they are too many slots.

        It then reaches only those that have a record or are the newest. The rest stay history.
        """
        reader, partitions = arrow.reader, arrow.reader.partitions
        if not (partitions.periods and partitions.keyed) or arrow.asset.partitions.keyed:
            return set()
        width = len(partitions.names) or sum(1 for _ in self.names(reader))
        if width < _FEW_KEYS:
            return set()
        newest = partitions.periods.newest_due(self.clock(reader)) or 0
        numbers = {n for n in arrow.mapping.periods_across_keys(key) if n <= newest}
        return numbers if len(numbers) > 1 and len(numbers) * width > MAX_RANGE_SLOTS else set()

    def _fetched(self, node: JobNode, keys: list[str]) -> list[str]:
        """Return the keys, having got the slots in one query, since the caller will read each."""
        if len(keys) > 1:
            self.state.fetch_slots([(node, key) for key in keys])
        return keys

    def standing(self, asset: AssetNode, key: str) -> Standing:
        head = self.state.head(asset, key)
        if asset.owner is not None:
            slot = self.state.slot(asset.owner, key)
            # A DAG that fails at a later step has still written what its earlier steps wrote.
            failed = slot.outcome is RunState.FAILED and not (head and head.id > slot.tried)
            if failed and not keeps_value(self.state, asset.owner, slot):
                return Standing.FAILED
            if head is None:
                return Standing.EMPTY if slot.complete else Standing.MISSING
        elif asset.asset.complete_by_time and asset.partitions.periods:
            if asset.partitions.falls_due(key) > self.state.now:
                return Standing.MISSING
            if head is None:
                return Standing.EMPTY
        return Standing.PRESENT if head or asset.asset.present else Standing.MISSING

    def owed(self, asset: AssetNode, writer: JobNode, key: str) -> float | None:
        """The oldest change of a boundary's own that has yet to reach an asset that it writes.

        A DAG may have written the asset and still be running, or have failed at a later step.
        """
        state, slot = self.state, self.state.slot(writer, key)
        if slot.owed is not None and is_frozen(state, writer, key):
            return None
        if slot.owed is None or len(writer.job.steps) == 1 or writer.scheme != asset.scheme:
            return slot.owed
        head = state.head(asset, key)
        run = state.run(head.run) if head and head.run and head.time >= slot.owed else None
        if run is None or run.job != writer.name or run.started is None or run.started < slot.owed:
            return slot.owed
        tick = min((cron.after(run.started) for cron in writer.crons), default=NEVER)
        return tick if tick <= state.now and not writer.partitions.periods else run.owed

    def has_any(self, asset: AssetNode) -> bool:
        """Whether some partition of an asset is complete."""
        if self.state.arrivals(asset).count or asset.asset.present:
            return True
        owner = asset.owner
        return owner is not None and any(self.state.progress[owner.name, owner.scheme].built)

    def has_news(self, arrow: Arrow, key: str, position: int) -> bool:
        """Whether a slot's input has a version newer than a position."""
        if not arrow.asset.scheme:
            head = self.state.head(arrow.asset, "")
            return head is not None and head.id > position
        keys = self.required(arrow, key)
        if keys is None:
            arrivals = self.state.arrivals(arrow.asset)
            return arrivals.newest > position if position else arrivals.count > 0
        heads = (self.state.head(arrow.asset, parent) for parent in keys)
        return any(head is not None and head.id > position for head in heads)

    def has_gap(self, arrow: Arrow, key: str) -> bool:
        """Whether some partition that a slot requires of an input is missing."""
        asset, keys = arrow.asset, self.required(arrow, key) or ()
        return self.bookmarks.any(
            (arrow, key), keys, lambda each: self.standing(asset, each) is Standing.MISSING
        )

    def inputs_complete(self, node: JobNode, key: str) -> bool:
        """Whether none of the partitions that a slot requires is missing."""
        return not self.bookmarks.any(
            (node, key), node.inputs, lambda a: bool(a.asset.scheme) and self.has_gap(a, key)
        )

    def inputs_empty(self, node: JobNode, key: str) -> bool:
        """Whether a slot has inputs and all are empty. One with no partition to read is empty."""
        for arrow in node.inputs:
            keys = self.required(arrow, key)
            asset = arrow.asset
            if keys is None and (self.state.arrivals(asset).count or asset.asset.present):
                return False
            for parent in keys or ():
                if self.standing(asset, parent) is not Standing.EMPTY:
                    return False
        return bool(node.inputs) and not node.job.cascades

    def reaches(self, arrow: Arrow, key: str) -> bool:
        """Whether a change to the input would reach this slot, and not only a newer period's."""
        return arrow.asset.partitions.periods is not None or self.is_open(arrow.reader, key)


def is_too_wide(arrow: Arrow, key: str) -> bool:
    mapping = arrow.mapping
    return not mapping.single and mapping.count_across_keys(key) > MAX_RANGE_SLOTS


def _naming_partitions(node: JobNode) -> list[Arrow]:
    return [arrow for arrow in node.inputs if arrow.asset.scheme and not arrow.mapping.open]
