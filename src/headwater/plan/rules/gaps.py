"""Which failed or cancelled partitions a slot leaves out.

Most slots wait for a parent that failed. One that takes whichever partitions exist, or whose
condition lets it go ahead, runs without it. Its value is then short, so it is not fresh.
"""

from collections.abc import Iterator
from typing import NamedTuple

from headwater.model.reasons import Reason, Why, label
from headwater.model.records import RunState, Slot
from headwater.model.times import NEVER
from headwater.model.topology import Arrow, AssetNode, JobNode, Mode
from headwater.plan.memory.state import Ref
from headwater.plan.memory.walks import parents_first
from headwater.plan.rules.adjacency import Adjacency


class Gap(NamedTuple):
    """A partition that has no value because of a failure or a cancel."""

    asset: AssetNode
    key: str
    failed: Ref  # its own slot, or the one upstream that keeps it from being built
    since: float  # the time from which its readers count lag
    cancelled: bool

    @property
    def reason(self) -> Reason:
        node, key = self.failed
        own = node in self.asset.writers
        fate = "was cancelled" if self.cancelled else "failed"
        detail = f"which {fate}" if own else f"because {label(node.name, key)} {fate}"
        return Reason(Why.LEAVES_OUT, self.asset.name, self.key, detail=detail)


class Gaps:
    def __init__(self, adjacency: Adjacency) -> None:
        self._adjacency = adjacency
        self._state = adjacency.state
        self._edition = -1
        self._stopped: dict[JobNode, dict[str, Ref]] = {}
        self._of_asset: dict[AssetNode, dict[str, Gap]] = {}

    def left_out(self, ref: Ref) -> list[Gap]:
        """The failed partitions that a slot goes without, by input and then oldest first.

        One that failed and kept an earlier value is not among them, since the slot reads that.
        """
        node, key = ref
        found: list[Gap] = []
        for arrow in node.needs:
            if may_go_without(arrow) and self._adjacency.reaches(arrow, key):
                found += self._taken(arrow, key) if arrow.mapping.open else self._named(arrow, key)
        return found

    def by_asset(self, ref: Ref) -> dict[str, list[str]]:
        """The keys that a slot leaves out, as its run is told of them."""
        found: dict[str, dict[str, None]] = {}
        for gap in self.left_out(ref):
            found.setdefault(gap.asset.name, {})[gap.key] = None
        return {name: list(keys) for name, keys in found.items()}

    def of_asset(self, asset: AssetNode) -> dict[str, Gap]:
        """All the gaps of a partitioned asset, by key and oldest first."""
        if self._edition != self._state.edition:
            self._stopped, self._of_asset, self._edition = {}, {}, self._state.edition
        if asset not in self._of_asset:
            stopped = {
                key: failed
                for writer in keyed_alike(asset)
                for key, failed in self._stopped_slots(writer).items()
            }
            self._state.fetch_heads([(asset, key) for key in stopped])
            self._of_asset[asset] = {
                key: self._gap(asset, key, stopped[key])
                for key in sorted(stopped, key=asset.partitions.order)
                if self._state.head(asset, key) is None
            }
        return self._of_asset[asset]

    def is_stopped(self, node: JobNode, slot: Slot) -> bool:
        """Whether a slot failed, or is called for and a cancel kept it from its first build.

        A period that only a person had asked for is history again once they cancel that.
        """
        if slot.outcome is RunState.FAILED:
            return True
        if slot.complete or not slot.pending:
            return False
        if slot.outcome is RunState.CANCELLED:
            return True
        # An eager slot that is behind, with nothing about to run it, was woken by a backfill that
        # has since been cancelled.
        coming = slot.woken or slot.backfills or self._state.live(node, slot.key)
        return node.mode is Mode.EAGER and slot.behind is not None and not coming

    def _gap(self, asset: AssetNode, key: str, stopped: Ref) -> Gap:
        cancelled = self._state.slot(*stopped).outcome is not RunState.FAILED
        return Gap(asset, key, stopped, self.since(stopped), cancelled)

    def since(self, failed: Ref) -> float:
        """When the data that a failed slot owes was first called for. Retries do not move it."""
        slot = self._state.slot(*failed)
        times = slot.behind, slot.owed, slot.failing_since or slot.ended or None
        return min((time for time in times if time is not None), default=NEVER)

    def readers_below(self, ref: Ref) -> Iterator[Ref]:
        """The slots that may leave something out for as long as this one is failed."""
        frontier, seen = [ref], {ref}
        while frontier:
            node, key = frontier.pop()
            alike = (asset for asset in node.outputs if asset.scheme == node.scheme)
            for arrow in (arrow for asset in alike for arrow in asset.readers):
                if arrow.reader.feeds_target and arrow.reader.has_slots:
                    for child in self._adjacency.readers(arrow, key):
                        below = arrow.reader, child
                        if may_go_without(arrow):
                            yield below
                        elif child and below not in seen and not self._state.slot(*below).complete:
                            seen.add(below)
                            frontier.append(below)

    def _taken(self, arrow: Arrow, key: str) -> list[Gap]:
        if not (gaps := self.of_asset(arrow.asset)):
            return []
        if arrow.reader.partitions.periods:  # it takes every key of its own periods
            names = dict.fromkeys(arrow.asset.partitions.split(each)[1] for each in gaps)
            return [gaps[each] for each in arrow.mapping.parents(key, names) or () if each in gaps]
        return [gap for gap in gaps.values() if arrow.mapping.covers(key, gap.key)]

    def _named(self, arrow: Arrow, key: str) -> Iterator[Gap]:
        state, asset = self._state, arrow.asset
        for writer in keyed_alike(asset):
            pending = state.book(writer).pending
            for each in self._adjacency.required(arrow, key) or () if pending else ():
                stopped = each in pending and self.is_stopped(writer, pending[each])
                if stopped and state.head(asset, each) is None:
                    yield self._gap(asset, each, (writer, each))

    def _stopped_slots(self, node: JobNode) -> dict[str, Ref]:
        """A job's slots that are stopped, or that wait for one that is, each with the cause."""
        state, known = self._state, self._stopped
        for each, _ in parents_first([node], _awaited_owners, known):
            pending = state.book(each).pending
            found = {k: (each, k) for k, s in pending.items() if self.is_stopped(each, s)}
            for arrow in _awaited(each):
                for parent, failed in known.get(arrow.asset.owner or each, {}).items():
                    head = state.head(arrow.asset, parent)
                    if head and head.id > state.slot(arrow.asset.owner or each, parent).tried:
                        continue  # a DAG wrote it, and failed at a later step
                    if arrow.asset.partitions.periods or not each.partitions.periods:
                        keys = self._adjacency.readers(arrow, parent)
                    else:
                        keys = [key for key in pending if arrow.mapping.covers(key, parent)]
                    for key in keys:
                        if not state.slot(each, key).complete and self._adjacency.is_due(each, key):
                            found.setdefault(key, failed)
            known[each] = found
        return known[node]


def may_go_without(arrow: Arrow) -> bool:
    """Whether a reader runs although some partition of this input has failed."""
    return arrow.mapping.open or (arrow.in_condition and bool(arrow.asset.scheme))


def keyed_alike(asset: AssetNode) -> list[JobNode]:
    """The writers whose slots are the asset's partitions."""
    return [writer for writer in asset.writers if writer.scheme == asset.scheme]


def _awaited(node: JobNode) -> list[Arrow]:
    """The inputs whose failure keeps a partition of a job from being built."""
    if not node.partitions or node.mode is Mode.MANUAL:
        return []
    owned = (arrow for arrow in node.needs if arrow.asset.owner)
    return [a for a in owned if a.complete or not (a.mapping.open or a.in_condition)]


def _awaited_owners(node: JobNode) -> list[JobNode]:
    return [arrow.asset.owner for arrow in _awaited(node) if arrow.asset.owner]
