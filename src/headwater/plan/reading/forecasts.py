"""When a job runs next, and for whose sake, if nothing else happens before."""

from headwater.model.conditions import leaves
from headwater.model.cron import Cron
from headwater.model.reasons import Reason, Why
from headwater.model.records import RunState
from headwater.model.times import NEVER, format_duration
from headwater.model.topology import JobNode, Mode
from headwater.plan.memory.state import JUST_AFTER, Ref
from headwater.plan.parts import Parts
from headwater.plan.rules import conditions
from headwater.plan.timetable import sharing
from headwater.plan.timetable.cone import Cone

_CONSUMERS = 200  # the nearest jobs downstream that are asked when they will pull


class Forecasts:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._state = parts.state

    def own(self, ref: Ref, *, whole: bool = True) -> Reason | None:
        """The next run of a slot, or its `whole` job, that its declarations bring at some time."""
        (node, key), job, now = ref, ref[0].job, self._state.now
        found = []
        due = self.next_due(node) if whole else self._not_due(ref)
        if due and node.mode in (Mode.EAGER, Mode.SOURCE, Mode.TARGET):
            found.append(due)
        # With periods, a tick runs only those that have fallen due or changed since the last.
        pending = self._state.book(node).pending
        woken = any(slot.woken for each, slot in pending.items() if whole or each == key)
        after = now if woken or not node.partitions.periods else _time(due) - JUST_AFTER
        for cron in filter(None, [job.cron, *(schedule.cron for schedule in node.schedules)]):
            if after < NEVER:
                found.append(Reason(Why.NEXT_TICK, time=cron.after(after), detail=str(cron)))
        found += self._condition_ticks(ref, whole)
        if node.mode is Mode.TARGET and (pull := self._pull(ref, ref)):
            found.append(pull)
        return min(found, key=_time, default=None)

    def next_run(self, ref: Ref, *, whole: bool) -> Reason | None:
        node = ref[0]
        found = [self.own(ref, whole=whole)]
        for consumer in self._pullers(node) if not node.boundary else ():
            if consumer.job.cron:
                time = consumer.job.cron.after(self._state.now)
                if node.reads_outside or self._parts.freshness.horizon(ref) < NEVER:
                    found.append(Reason(Why.NEXT_PULL, consumer.name, time=time))
            else:
                keys = self._parts.relations.unsettled(consumer)[-_CONSUMERS:]
                found += [self._pull((consumer, key), ref) for key in keys]
        return min(filter(None, found), key=_time, default=None) or self._untimed(ref)

    def impossible(self, ref: Ref) -> Reason | None:
        lag = ref[0].job.max_lag_seconds
        if ref[0].mode is not Mode.TARGET or lag is None:
            return None
        cone = self._cone(ref)
        path = max(cone.effort(NEVER).path_seconds, cone.top.seconds)
        sources = [m.seconds for m in cone.members if m.ref[0].reads_outside]
        # A source must also be looked at again while the last look is still on its way down.
        needed = path + (max(m.seconds for m in cone.members) if sources else 0.0)
        if needed <= lag:
            return None
        detail = f"it needs a max_lag of {format_duration(needed)}, and has {format_duration(lag)}"
        return Reason(Why.IMPOSSIBLE, detail=detail)

    def _untimed(self, ref: Ref) -> Reason | None:
        """What would make a slot run. One that is wanted or under way has said so already."""
        node, slot, relations = ref[0], self._state.slot(*ref), self._parts.relations
        if node.mode is Mode.MANUAL:
            return Reason(Why.ONLY_ASKED)
        if self._parts.demand.on(ref) or self._state.live(*ref):
            return None
        if node.job.per_update and slot.key and slot.failures:
            return Reason(Why.UPDATE_HELD, id=slot.run)
        if slot.outcome is RunState.FAILED:
            return Reason(Why.HELD, id=slot.run)
        if node.job.condition is not None and not node.job.per_update:
            passed = not (slot.woken or slot.failures or relations.is_newest(*ref))
            if passed and slot.pending and conditions.holds(relations, ref, node.job.condition):
                return Reason(Why.PASSED_OVER)
            return Reason(Why.ON_CONDITION, detail=str(node.job.condition))
        past = node.boundary or not relations.is_newest(*ref)
        if node.partitions.periods and past and not slot.pending:
            return Reason(Why.HISTORY) if slot.complete else None
        on_demand = node.reads_outside or node.mode is Mode.DOWNSTREAM
        return Reason(Why.ON_DEMAND if on_demand else Why.ON_CHANGE)

    def next_due(self, node: JobNode) -> Reason | None:
        if (periods := node.partitions.periods) is None:
            return None
        newest = periods.newest_due(self._state.now)
        if (number := periods.following(periods.first - 1 if newest is None else newest)) is None:
            return None
        return Reason(Why.NEXT_DUE, time=periods.falls_due(number), detail=periods.key(number))

    def _not_due(self, ref: Ref) -> Reason | None:
        node, key = ref
        if self._parts.relations.is_due(node, key):
            return None
        return Reason(Why.NOT_DUE, node.name, key, node.partitions.falls_due(key))

    def _condition_ticks(self, ref: Ref, whole: bool) -> list[Reason]:
        """The next ticks of those crons that are all that a condition lacks."""
        node, relations, condition = ref[0], self._parts.relations, ref[0].job.condition
        if condition is None or node.job.per_update:
            return []
        keys = relations.newest(node) if whole else [ref[1]]
        if not (whole or relations.is_newest(*ref) or self._state.slot(*ref).pending):
            return []
        return [
            Reason(Why.NEXT_TICK, time=cron.after(self._state.now), detail=str(cron))
            for cron in leaves(condition)
            if isinstance(cron, Cron)
            and any(conditions.holds(relations, (node, k), condition, given=cron) for k in keys)
        ]

    def _pull(self, target: Ref, ref: Ref) -> Reason | None:
        """When a target next pulls, if that pull will run the given slot."""
        if any(want.is_wake and want.unblocked for want in self._parts.demand.on(target)):
            return None  # it is being built at once
        state, cone = self._state, self._cone(target)
        due = sharing.due(state, cone, cone.top.will)
        if due == NEVER:
            return None
        lead = sharing.lead_seconds(cone.effort(NEVER))
        retry = sharing.retry_time(state, cone)
        start = max(due - lead, retry, state.now)
        members = cone.below(sharing.threshold(state, cone, start, lead))
        if all(member.ref != ref for member in members):
            return None
        kind = Why.BACKOFF if start == retry else Why.NEXT_TARGET
        return Reason(kind, target[0].name, target[1], start)

    def _pullers(self, node: JobNode) -> list[JobNode]:
        seen = [node]
        for each in seen:
            if len(seen) < _CONSUMERS and (each is node or not each.boundary):
                seen += [child for child in dict.fromkeys(each.children()) if child not in seen]
        return [each for each in seen[1:_CONSUMERS] if each.mode is Mode.TARGET or each.job.cron]

    def _cone(self, ref: Ref) -> Cone:
        parts = self._parts
        return Cone(parts.relations, parts.freshness, parts.demand, ref)


def _time(reason: Reason | None) -> float:
    return NEVER if reason is None or reason.time is None else reason.time
