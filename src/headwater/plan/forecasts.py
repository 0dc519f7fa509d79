"""When a job runs next, and for whose sake, if nothing else happens before."""

from headwater.model.conditions import leaves
from headwater.model.cron import Cron
from headwater.model.reasons import Reason, Why
from headwater.model.times import NEVER, format_duration
from headwater.model.topology import JobNode, Mode
from headwater.plan import sharing
from headwater.plan.cone import Cone
from headwater.plan.parts import Parts
from headwater.plan.state import Ref

_CONSUMERS = 200  # the nearest jobs downstream that are asked when they will pull


class Forecasts:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._state = parts.state

    def own(self, ref: Ref) -> Reason | None:
        """The next run that a job's own declarations bring at a known time."""
        node, job, now = ref[0], ref[0].job, self._state.now
        found = []
        crons = [job.cron, *(schedule.cron for schedule in node.schedules)]
        crons += [c for c in leaves(job.condition) if isinstance(c, Cron)] if job.condition else []
        for cron in filter(None, crons):
            found.append(Reason(Why.NEXT_TICK, time=cron.after(now), detail=str(cron)))
        periods = job.partitions.periods
        if periods and node.mode in (Mode.EAGER, Mode.SOURCE, Mode.TARGET):
            newest = periods.newest_due(now)
            if number := periods.following(periods.first - 1 if newest is None else newest):
                time, key = periods.falls_due(number), periods.key(number)
                found.append(Reason(Why.NEXT_DUE, time=time, detail=key))
        if node.mode is Mode.TARGET and (pull := self._pull(ref, ref)):
            found.append(pull)
        return min(found, key=_time, default=None)

    def next_run(self, ref: Ref) -> Reason:
        node = ref[0]
        found = [self.own(ref)]
        for consumer in self._pullers(node) if not node.boundary else ():
            if consumer.job.cron:
                time = consumer.job.cron.after(self._state.now)
                if node.moving or self._parts.freshness.horizon(ref) < NEVER:
                    found.append(Reason(Why.NEXT_PULL, consumer.name, time=time))
            else:
                keys = self._parts.relations.unsettled(consumer)[-_CONSUMERS:]
                found += [self._pull((consumer, key), ref) for key in keys]
        if timed := [reason for reason in found if reason is not None]:
            return min(timed, key=_time)
        if node.mode is Mode.MANUAL:
            return Reason(Why.ONLY_ASKED)
        return Reason(
            Why.ON_DEMAND if node.moving or node.mode is Mode.DOWNSTREAM else Why.ON_CHANGE
        )

    def impossible(self, ref: Ref) -> Reason | None:
        lag = ref[0].job.max_lag_seconds
        if ref[0].mode is not Mode.TARGET or lag is None:
            return None
        cone = self._cone(ref)
        path = max(cone.effort(NEVER).path_seconds, cone.top.seconds)
        sources = [m.seconds for m in cone.members if m.ref[0].moving]
        # A source must also be looked at again while the last look is still on its way down.
        needed = path + (max(m.seconds for m in cone.members) if sources else 0.0)
        if needed <= lag:
            return None
        detail = f"it needs a max_lag of {format_duration(needed)}, and has {format_duration(lag)}"
        return Reason(Why.IMPOSSIBLE, detail=detail)

    def _pull(self, target: Ref, ref: Ref) -> Reason | None:
        """When a target next pulls, if that pull will run the given slot."""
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


def _time(reason: Reason) -> float:
    return NEVER if reason.time is None else reason.time
