"""Staleness, lag and lateness, derived on demand from what each slot has yet to absorb.

A slot's *horizon* is the time of the oldest upstream change that it has not absorbed, and its lag
is the age of that. A slot stores only the changes that reached it directly. The rest is inherited,
so an update costs nothing beyond its own readers.
"""

from headwater.model.cron import Cron
from headwater.model.reasons import Reason, Why
from headwater.model.records import Slot
from headwater.model.times import NEVER
from headwater.model.topology import JobNode
from headwater.plan.memory.answers import Answers
from headwater.plan.memory.durations import timing
from headwater.plan.memory.state import JUST_AFTER, Ref
from headwater.plan.rules.frozen import is_frozen
from headwater.plan.rules.gaps import Gap
from headwater.plan.rules.relations import Relations

#: In a slot's `code_version`, it says that the job has been given other inputs since, which is a
#: change of code in all but name. A digest of the inputs that it had follows, to know them again.
OTHER_INPUTS = "\x1f"


def earliest(one: float | None, other: float | None) -> float:
    return min(NEVER if one is None else one, NEVER if other is None else other)


def due_by_alone(node: JobNode) -> Cron | None:
    """A job's deadlines, if it has no `max_lag` to say how old its data may be at each."""
    return node.job.due_by if node.job.max_lag_seconds is None else None


def has_silent_input(relations: Relations, node: JobNode, key: str) -> bool:
    """Whether a slot is reached by the changes of an input that nothing announces."""
    assets = (a.asset for name in node.job.outside or () for a in node.inputs_from(name))
    silent = any(not relations.state.arrivals(asset).count for asset in assets)
    return silent and relations.is_open(node, key)


class Freshness:
    def __init__(self, relations: Relations) -> None:
        self._relations = relations
        self._state = relations.state
        self.horizons = Answers(self._state, self.pulled_from, self._horizon)
        self.staleness = Answers(self._state, relations.upstream, self._spreads_staleness)

    def reads_outside(self, node: JobNode, key: str) -> bool:
        """Whether what a slot reads may have changed at any moment since it last ran."""
        if not (node.reads_outside and node.job.outside):
            return node.reads_outside
        return has_silent_input(self._relations, node, key)

    def direct(self, node: JobNode, slot: Slot) -> float:
        """The oldest change that a run of this slot alone would absorb."""
        oldest = earliest(slot.behind, slot.owed)
        if not (node.reads_outside and self.reads_outside(node, slot.key)):
            return oldest
        if slot.complete:
            return min(oldest, slot.started + JUST_AFTER)
        return min(oldest, self._state.progress[node.name, node.scheme].since)

    def outside(self, ref: Ref) -> float:
        """The oldest change that a boundary, a failing watcher, a gap or a check holds up."""
        node, key = ref
        relations = self._relations
        oldest = min((gap.since for gap in self._gaps(ref)), default=NEVER)
        oldest = min(oldest, relations.holds.since(ref), relations.holds.unpublished_since(ref))
        for arrow in node.inputs:
            asset = arrow.asset
            if asset.owner is not None:
                if asset.owner.boundary and relations.reaches(arrow, key):
                    for parent in relations.owner_slots(arrow, key):
                        oldest = earliest(oldest, relations.owed(asset, *parent))
            elif relations.is_newest(node, key):
                oldest = earliest(oldest, relations.failing_since(asset))
                for writer in asset.writers:
                    if writer.boundary and not writer.scheme:
                        oldest = earliest(oldest, relations.owed(asset, writer, ""))
        return oldest

    def pulled_from(self, ref: Ref) -> list[Ref]:
        """The slots upstream whose whole lag this one inherits, and which it may pull."""
        return [parent for parent in self._relations.upstream(ref) if not parent[0].boundary]

    def horizon(self, ref: Ref) -> float:
        return self.horizons.of(ref)

    def _horizon(self, ref: Ref, inherited: list[float]) -> float:
        slot = self._state.slot(*ref)
        if self._relations.is_history(ref[0], slot) or is_frozen(self._state, *ref):
            return NEVER
        return min(self.direct(ref[0], slot), self.outside(ref), *inherited)

    def deadline(self, ref: Ref) -> float:
        return self.deadline_at(ref, self.horizon(ref)) if ref[0].targeted else NEVER

    def deadline_at(self, ref: Ref, horizon: float) -> float:
        """Return the last moment at which a slot with this horizon is not late."""
        job = ref[0].job
        if horizon == NEVER:
            return NEVER
        allowed = horizon + (NEVER if job.max_lag_seconds is None else job.max_lag_seconds)
        if job.due_by is None:
            return allowed
        slot = self._state.slot(*ref)
        if job.partitions.periods and not slot.complete and slot.owed is not None:
            return min(job.due_by.after(slot.owed), allowed)
        if job.max_lag_seconds is None:
            return self._next_deadline(ref, slot, job.due_by, horizon)
        return job.due_by.after(allowed - JUST_AFTER / 2)

    def is_late(self, ref: Ref) -> bool:
        return self._state.now > self.deadline(ref)

    def spreads_staleness(self, ref: Ref) -> bool:
        """Whether it is stale in a way that its readers inherit. Old code in history is not."""
        return self.staleness.of(ref)

    def _spreads_staleness(self, ref: Ref, inherited: list[bool]) -> bool:
        if is_frozen(self._state, *ref):
            return False
        slot = self._state.slot(*ref)
        return (
            any(inherited)
            or (slot.complete and slot.behind is not None)
            or (slot.owed is not None and has_old_code(ref[0], slot))
            or self._is_blind(ref)
            or ref[1] in self._relations.holds.withheld.slots(ref[0])
            or self._relations.holds.is_unchecked(ref)
            or (ref[0].job.cascades and self._relations.cascades.follows_unbuilt(ref))
            or (slot.complete and bool(self._gaps(ref)))
        )

    def is_stale(self, ref: Ref) -> bool:
        slot = self._state.slot(*ref)
        # One that was stale when it froze stays so, though it spreads that no further.
        behind = slot.complete and slot.behind is not None
        behind = behind or self._relations.holds.is_unchecked(ref)
        return behind or has_old_code(ref[0], slot) or self.spreads_staleness(ref)

    def _gaps(self, ref: Ref) -> list[Gap]:
        """Whoever freezes a failed partition has settled that it stays without a value."""
        gaps = self._relations.gaps.left_out(ref)
        return gaps and [gap for gap in gaps if not is_frozen(self._state, *gap.failed)]

    def _is_blind(self, ref: Ref) -> bool:
        relations = self._relations
        return (
            bool(self._state.watchers or self._state.notices)
            and (
                any(relations.is_unheard(arrow.asset) for arrow in ref[0].inputs)
                or bool(relations.orphans_read(ref[0]))
            )
            and relations.is_newest(*ref)
        )

    def _next_deadline(self, ref: Ref, slot: Slot, cron: Cron, horizon: float) -> float:
        """A change is owed to the first deadline whose run had yet to start when it came."""
        node, tick = ref[0], cron.after(horizon - JUST_AFTER / 2)
        # A cutoff that is at no tick was made under an earlier cron.
        if slot.cutoff is not None and cron.before(slot.cutoff[1]) == slot.cutoff[1]:
            start, deadline = slot.cutoff
            if horizon < start:
                return deadline
            tick = max(tick, cron.after(deadline))
        # A boundary's tick pulls all that it can, so what its run lacks came during that pull.
        pulled = node.boundary and slot.complete and horizon <= slot.started + JUST_AFTER
        too_late = horizon + timing(self._state, node).mean > tick
        if too_late and horizon == slot.owed and _is_first_tick(node, cron, horizon, tick):
            return tick
        return cron.after(tick) if too_late or (pulled and slot.ended <= tick) else tick


def _is_first_tick(node: JobNode, deadlines: Cron, time: float, deadline: float) -> bool:
    """Whether a job's tick is its first for a deadline, so that no other run can meet that."""
    if time >= deadline or not any(cron.before(time) == time for cron in node.crons):
        return False
    return max(cron.before(time - JUST_AFTER) for cron in node.crons) < deadlines.before(time)


def old_code_reasons(node: JobNode, slot: Slot) -> list[Reason]:
    """What has changed in a job since a slot was built."""
    version, rewired, _ = slot.code_version.partition(OTHER_INPUTS)
    reasons = [Reason(Why.REWIRED, node.name)] if rewired else []
    if slot.complete and version != node.job.code_version:
        reasons.append(Reason(Why.NEW_CODE, node.name, detail=repr(node.job.code_version)))
    return reasons


def has_old_code(node: JobNode, slot: Slot) -> bool:
    return slot.complete and slot.code_version != node.job.code_version
