"""The graph of slots as a whole: what reaches a slot from afar, and which are not at rest."""

from headwater.model.topology import Arrow, AssetNode, JobNode
from headwater.plan.memory.state import Ref, State
from headwater.plan.memory.walks import parents_first
from headwater.plan.rules.adjacency import WHOLE, Adjacency
from headwater.plan.rules.cascades import Cascades
from headwater.plan.rules.frozen import is_frozen
from headwater.plan.rules.gaps import Gaps, may_go_without
from headwater.plan.rules.holds import Holds
from headwater.plan.rules.spans import Span, Spans, merged


class Relations(Adjacency):
    def __init__(self, state: State, *, deciding: bool = True) -> None:
        super().__init__(state)
        self._unsettled: dict[JobNode, list[str]] = {}
        self._edition = -1
        self.gaps = Gaps(self)
        self._brief = deciding
        self._spans_of: dict[JobNode, list[Span]] = {}  # as of `_unsettled`
        self.cascades = Cascades(self, self.unsettled)
        self.spans = Spans(self)
        self.holds = Holds(self)

    def forget(self) -> None:
        """Rows were replaced from outside, so what is remembered of them may be wrong."""
        self._edition = -1
        self.cascades.forget()
        self.spans.forget()
        self.holds.forget()

    def owner_slots(self, arrow: Arrow, key: str) -> list[Ref]:
        """The slots behind one input. Of an open-ended one, only those that are not settled."""
        owner = arrow.asset.owner
        if owner is None:
            return []
        keys = self.required(arrow, key)
        if keys is None:
            named = arrow.mapping.parents(key, self.state.names(arrow.asset.name))
            keys = [each for each in self.unsettled(owner) if arrow.mapping.covers(key, each)]
            if named is not None and arrow.reader.partitions:
                keys = list(filter(set(named).__contains__, keys))
        return [(owner, parent) for parent in keys]

    def upstream(self, ref: Ref) -> list[Ref]:
        """The slots from which this one inherits staleness and lag."""
        node, key = ref
        if node.scheme and (
            self.is_history(node, self.state.slot(*ref)) or is_frozen(self.state, node, key)
        ):
            return []
        found = self.cascades.upstream(ref) if node.job.cascades else []
        for arrow in node.needs:
            asset = arrow.asset
            if asset.owner is None:
                continue
            if not (node.scheme or asset.scheme):
                found.append((asset.owner, ""))
            elif self.reaches(arrow, key):
                found += self.owner_slots(arrow, key)
        return found

    def unsettled(self, node: JobNode) -> list[str]:
        """The slots of a job that may be stale, lagging or under way. All others are at rest.

        For one who decides, the end of a span stands for all that a cascade may yet come to.
        """
        if not node.scheme:
            return WHOLE
        if self._edition != self.state.edition:
            self._unsettled, self._spans_of, self._edition = {}, {}, self.state.edition
        known = self._unsettled
        for each, _ in parents_first([node], _partitioned_owners, known):
            book = self.state.book(each)
            keys = dict.fromkeys(book.pending)
            # The run of a key that has left may still be stopping.
            keys.update({key: None for key in book.live if key in keys or self.exists(each, key)})
            held = self.holds.withheld.slots(each)
            keys.update({key: None for key in held if self.state.slot(each, key).complete})
            unchecked = self.holds.unchecked_slots(each)
            keys.update({key: None for key in unchecked if self.exists(each, key)})
            exposed = each.reads_outside or self.orphans_read(each)
            if exposed or any(self._changes_without_periods(a) for a in each.inputs):
                keys.update(dict.fromkeys(self.open_periods(each)))
            for arrow in each.inputs if each.partitions else ():
                gaps = self.gaps.of_asset(arrow.asset) if may_go_without(arrow) else {}
                for parent in (*known.get(arrow.asset.owner or each, ()), *gaps):
                    for key in self.readers(arrow, parent):
                        if key not in keys and self.state.slot(each, key).complete:
                            keys[key] = None
            if each.job.cascades or self._spans_of:
                self._add_cascades(each, keys)
            known[each] = list(keys)
        return known[node]

    def _add_cascades(self, node: JobNode, keys: dict[str, None]) -> None:
        spans: list[Span] = []
        for arrow in node.inputs:
            if above := self._spans_of.get(arrow.asset.owner or node):
                spans += self.spans.across(arrow, above)
        keys.update({span.end[1]: None for span in spans})
        if node.job.cascades:
            self.cascades.unsettle(node, keys)
            own = self.cascades.spans(node) if self._brief else []
            keys.update({span.end[1]: None for span in own})
            keys.update(dict.fromkeys(() if self._brief else self.cascades.reached(node)))
            spans += own
        if spans:
            self._spans_of[node] = merged(spans)

    def _changes_without_periods(self, arrow: Arrow) -> bool:
        return not arrow.asset.scheme or self.is_unheard(arrow.asset)

    def is_unheard(self, asset: AssetNode) -> bool:
        """Whether no news of it can arrive, because a watcher is failing or its writer is gone."""
        return self.failing_since(asset) is not None or self.state.lost_writer(asset) is not None

    def orphans_read(self, node: JobNode) -> list[AssetNode]:
        """What a job reads, if only by `Latest`, that has lost its writer."""
        arrows = (*node.inputs, *node.latest) if self.state.notices else ()
        return [arrow.asset for arrow in arrows if self.state.lost_writer(arrow.asset)]

    def failing_since(self, asset: AssetNode) -> float | None:
        """The last good look of an asset's watchers, if one of them is failing."""
        watchers = self.state.watchers.get(asset.name)
        if not watchers:
            return None
        return min((h.last_good or 0.0 for h in watchers.values() if h.error), default=None)


def _partitioned_owners(node: JobNode) -> list[JobNode]:
    owners = (arrow.asset.owner for arrow in node.inputs)
    return [owner for owner in owners if owner is not None and owner.scheme]
