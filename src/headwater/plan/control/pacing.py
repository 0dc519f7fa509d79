"""Keeps a range from starting while its neighbours are about to be ready.

Without this, a job with `batch` below one that reports its partitions one by one would make a call
for each of them.
"""

from headwater.model.ranges import beyond, ranges
from headwater.model.reasons import Reason, Why
from headwater.model.topology import JobNode
from headwater.plan.agenda import Agenda
from headwater.plan.joins.regions import Regions
from headwater.plan.memory.state import Ref
from headwater.plan.rules.relations import Relations
from headwater.plan.wants.demand import Demand, Order, Want


class Cut:
    """One of the ranges into which a backfill's slots of one job are cut."""

    __slots__ = ("coming", "waiting")

    def __init__(self, keys: list[str]) -> None:
        self.coming = list(keys)  # those that may still be waiting for a parent
        self.waiting: dict[Ref, None] = {}  # for the last of those


class Pacing:
    def __init__(
        self, relations: Relations, demand: Demand, agenda: Agenda, regions: Regions
    ) -> None:
        self._relations = relations
        self._state = relations.state
        self._demand = demand
        self._agenda = agenda
        self._regions = regions
        self._cuts: dict[tuple[Order, JobNode], dict[str, Cut]] = {}
        self._awaited: dict[Ref, Cut] = {}
        self._behind_batches: dict[int, dict[Ref, None]] = {}

    def cut_of(self, ref: Ref) -> Cut | None:
        for want in self._demand.on(ref):
            if want.kind.bulk and want.order is not None:
                return self._cuts_of(want.order, ref[0]).get(ref[1])
        return None

    def holds_up(self, want: Want) -> Reason | None:
        """Say what a ready want waits for, if anything. It is looked at again when that is over."""
        ref = want.ref
        if ref[0] in self._regions.joins_of:
            return None  # the join may be holding its neighbours' parents back until it has run
        if want.kind.bulk and (cut := self.cut_of(ref)) is not None:
            if (coming := self._next_to_come(cut, ref[0])) is None:
                return None
            cut.waiting[ref] = None
            return Reason(Why.AWAITS_NEIGHBOURS, ref[0].name, coming)
        return None if want.asked else self._behind_a_batch(ref)

    def judged(self, ref: Ref) -> None:
        """Admission has looked at a slot, which others may have been waiting for."""
        cut = self._awaited.pop(ref, None)
        if cut is not None and self._next_to_come(cut, ref[0]) is None:
            for each in cut.waiting:
                self._agenda.look_at(each)
            cut.waiting = {}

    def batch_ended(self, id: int) -> None:
        for ref in self._behind_batches.pop(id, ()):
            self._agenda.look_at(ref)

    def _cuts_of(self, order: Order, node: JobNode) -> dict[str, Cut]:
        if (cuts := self._cuts.get((order, node))) is None:
            self._cuts = {at: each for at, each in self._cuts.items() if at[0].request.live}
            cuts = self._cuts[order, node] = {}
            keys = (key for each, key in order.wants if each is node)
            most = max(node.job.batch, 1)
            for part in ranges(node.partitions, keys, most, self._relations.names(node)):
                cuts.update(dict.fromkeys(part, Cut(part)))
        return cuts

    def _next_to_come(self, cut: Cut, node: JobNode) -> str | None:
        while cut.coming:
            ref = node, cut.coming[-1]
            wants = list(self._demand.on(ref))
            if wants and all(map(_awaits_parent, wants)):
                self._awaited[ref] = cut
                return ref[1]
            cut.coming.pop()
        return None

    def _behind_a_batch(self, ref: Ref) -> Reason | None:
        """Wait for the end of a call that has yet to report the parent of a neighbour."""
        (node, key), state = ref, self._state
        if not state.seats.batches:
            return None
        for later in (True, False):
            other = next(beyond(node.partitions, key, self._relations.names(node), later=later), "")
            for arrow in node.needs if other else ():
                owner = arrow.asset.owner
                if owner is None or not owner.job.batch:
                    continue
                for parent in self._relations.required(arrow, other) or ():
                    run = state.live(owner, parent)
                    if run and run.batch in state.seats.batches and self._fed(run.batch, ref):
                        self._behind_batches.setdefault(run.batch, {})[ref] = None
                        return Reason(Why.AWAITS_NEIGHBOURS, node.name, other)
        return None

    def _fed(self, batch: int, ref: Ref) -> bool:
        """Whether a call has reported a parent of a slot. Any other could keep it waiting anew."""
        state = self._state
        return any(
            (run := state.run(state.slot(arrow.asset.owner, parent).run)) and run.batch == batch
            for arrow in ref[0].needs
            if arrow.asset.owner is not None and arrow.asset.owner.job.batch
            for parent in (self._relations.required(arrow, ref[1]) or [])[-1:]
        )


def _awaits_parent(want: Want) -> bool:
    obstacle = want.obstacle
    return (
        want.unblocked
        and obstacle is not None
        and obstacle.kind is Why.UPSTREAM_BUSY
        and obstacle.name != want.ref[0].name
    )
