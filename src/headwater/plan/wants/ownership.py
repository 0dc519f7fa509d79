"""Keeps a backfill's wants in step with the slots that its runs have woken.

Such a slot is not `woken`, which would make it run by itself. It names the backfill in
`Slot.backfills`, and only that backfill's want runs it.
"""

from collections.abc import Iterable

from headwater.model.reasons import Reason, Why
from headwater.model.records import Run, RunState
from headwater.model.topology import Topology, reach
from headwater.plan.agenda import Agenda
from headwater.plan.memory.state import Ref, State
from headwater.plan.rules.relations import Relations
from headwater.plan.wants.demand import Demand, Order, Want
from headwater.plan.wants.followers import Followers
from headwater.plan.wants.kinds import FOLLOWER


class Ownership:
    def __init__(
        self, topology: Topology, relations: Relations, demand: Demand, agenda: Agenda
    ) -> None:
        self.followers = Followers(relations)
        self._topology = topology
        self._state = relations.state
        self._demand = demand
        self._agenda = agenda

    def expand(self, order: Order) -> None:
        """Want what the backfill has woken so far, and all that its wants will wake."""
        if order.request.quiet:
            return
        state, id = self._state, order.request.id
        # A new backfill has no total yet, and has woken nothing.
        for node in self._topology.order if order.request.total else ():
            book = state.book(node)
            keys = [key for key, slot in book.pending.items() if id in slot.backfills]
            keys += [key for key, run in book.live.items() if id in run.backfills]
            self._add(order, ((node, key) for key in keys if not node.partitions.is_retired(key)))
        self._follow(order, list(order.wants))

    def woken(self, ref: Ref) -> None:
        """Want a slot that could not be foreseen, such as that of one update."""
        for id in self._state.slot(*ref).backfills:
            if (order := self._demand.orders.get(id)) is None or ref in order.wants:
                continue
            self._add(order, [ref])
            self._agenda.requests[id] = None
            if not ref[0].has_slots and (whole := order.wants.get((ref[0], ""))):
                whole.feeders.append(ref)
            else:
                self._follow(order, [ref])

    def hand_over(self, order: Order) -> bool:
        """Let go of followers that are paused or lack an input, if only they keep it open.

        Each is then an ordinary woken slot, which runs when that is put right. Call it when none
        of the backfill's wants can move.
        """
        blocked = [want for want in order.wants.values() if not want.feeders]
        if order.live_runs or not blocked or any(want.kind is not FOLLOWER for want in blocked):
            return False
        for want in blocked:
            slot = self._state.slot(*want.ref)
            if disown(self._state, want) and not slot.woken:
                slot.woken, slot.pulls = self._state.last_root, False
                self._state.save_slot(slot)
                self._agenda.woken.setdefault(want.ref, want.root)
            self._demand.remove(want, None)
        return True

    def has_failure_below(self, order: Order) -> bool:
        """Whether a slot downstream that was tried since the backfill began is still failed."""
        request = order.request
        named = [self._topology.jobs[name] for name in request.jobs]
        return any(
            slot.outcome not in (None, RunState.SUCCEEDED)
            and (run := self._state.run(slot.run)) is not None
            and run.request == request.id
            for node in reach(named, upstream=False)
            for slot in self._state.book(node).pending.values()
            if slot.tried >= request.position
        )

    def _follow(self, order: Order, built: list[Ref]) -> None:
        found = self.followers.of(built, order.request.project)
        self._add(order, found.refs)
        for ref, feeders in found.feeders.items():
            order.wants[ref].feeders += feeders

    def _add(self, order: Order, refs: Iterable[Ref]) -> None:
        request = order.request
        cause = Reason(Why.FOLLOWS_BACKFILL, id=request.id)
        for ref in refs:
            if ref not in order.wants:
                want = Want(ref, cause, request.position, order)
                want.kind, want.asked, want.filling = FOLLOWER, False, True
                order.oldest_first |= ref[0].job.depends_on_past
                self._demand.add(want)


def has_woken(state: State, want: Want) -> bool:
    return want.order is not None and want.order.request.id in state.slot(*want.ref).backfills


def disown(state: State, want: Want) -> bool:
    """Take a want's backfill off its slot, and say whether it was there."""
    if want.order is None or not has_woken(state, want):
        return False
    slot = state.slot(*want.ref)
    slot.backfills = tuple(id for id in slot.backfills if id != want.order.request.id)
    state.save_slot(slot)
    return True


def take_up(state: State, ref: Ref) -> None:
    """A run has taken up what backfills had woken its slot for."""
    if (slot := state.slot(*ref)).backfills:
        slot.backfills = ()
        state.save_slot(slot)


def give_back(state: State, run: Run, *, other_scheme: bool = False) -> None:
    """The run's job has left the definitions, so its work is still to do if it returns.

    Requests wait for a job to return, and not for a scheme, so then only a wake can do the work.
    """
    slot = state.slots(run.job, run.scheme).get(run.key)
    if slot is None or run.cancelling or run.started is None:
        return
    if run.backfills and not other_scheme:
        slot.backfills = tuple(id for id in run.backfills if id in state.requests)
    elif slot.pending if other_scheme else run.request is None or run.woken:
        slot.woken = slot.woken or state.last_root
    state.save_slot(slot)
