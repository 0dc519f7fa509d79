"""When a job runs next and for whose sake, and whether it will be late, if nothing else happens."""

from functools import cached_property

from headwater.model.conditions import leaves
from headwater.model.cron import Cron
from headwater.model.reasons import Reason, Why
from headwater.model.records import Run, RunState
from headwater.model.times import NEVER, format_duration
from headwater.model.topology import JobNode, Mode, reach
from headwater.plan.memory.durations import timing
from headwater.plan.memory.state import JUST_AFTER, Ref, State
from headwater.plan.parts import Parts
from headwater.plan.planner import Planner
from headwater.plan.reading.rehearsal import (
    CYCLES_OF_A_QUESTION,
    JOBS_OF_A_RUN,
    Rehearsal,
    with_workers,
)
from headwater.plan.reading.remedies import Remedies, watched_until
from headwater.plan.reading.ticks import awaits_news, next_tick
from headwater.plan.reading.warnings import least_lags
from headwater.plan.rules import conditions
from headwater.plan.rules.inputs import is_missing_or_failed

_LONGEST_WAIT_SECONDS = 86400.0  # past the time by which a run is expected, it is not looked for


class Forecasts:
    """`effort` bounds its rehearsal. What lies beyond is told from the declarations alone."""

    def __init__(self, parts: Parts, workers: int, effort: int) -> None:
        self._parts = parts
        self._state = parts.state
        self.made = parts.state.now
        self._workers = workers
        self._effort = effort
        self._can_rehearse = len(parts.topology.jobs) < JOBS_OF_A_RUN * effort

    def stage(self) -> State:
        """A copy of the state to rehearse on. With no workers known, it has the usual number."""
        state = self._state.copy()
        if not state.capacity:
            state.workforce = with_workers(self._parts.topology, state, self._workers)
        return state

    @cached_property
    def rehearsal(self) -> Rehearsal | None:
        if not self._can_rehearse:
            return None
        return Rehearsal(
            self._parts.topology, self.stage(), self._effort, most_cycles=CYCLES_OF_A_QUESTION
        )

    def declared(self, ref: Ref, *, whole: bool = True) -> Reason | None:
        """The next tick or period that brings a run of a slot, or of its `whole` job."""
        (node, key), now = ref, self._state.now
        found = []
        due = self.next_due(node) if whole else self._not_due(ref)
        if due and node.mode in (Mode.EAGER, Mode.SOURCE, Mode.TARGET):
            found.append(due)
        # With periods, a tick runs only those that have fallen due or changed since the last.
        pending = self._state.book(node).pending
        woken = any(slot.woken for each, slot in pending.items() if whole or each == key)
        after = now if woken or not node.partitions.periods else _time(due) - JUST_AFTER
        for cron in node.crons if after < NEVER else ():
            found.append(Reason(Why.NEXT_TICK, time=cron.after(after), detail=str(cron)))
        found += self._condition_ticks(ref, whole)
        return min(found, key=_time, default=None)

    def next_run(self, ref: Ref, *, whole: bool, untimed: bool = True) -> list[Reason]:
        """What brings the next run. The last reason has its start, if that is known."""
        declared = self.declared(ref, whole=whole)
        pull = self._estimated_pull(ref)
        expected = min(filter(None, (declared, pull)), key=_time, default=None)
        if any(want.is_wake and want.unblocked for want in self._parts.demand.on(ref)):
            return [declared] if declared else []  # it runs as soon as it can
        run = None
        until = _time(expected) + _LONGEST_WAIT_SECONDS if expected else self._runs_by(ref)
        if until is not None and (rehearsal := self.rehearsal):
            name = ref[0].name, None if whole else ref[1]
            rehearsal.play(until, lambda: name in rehearsal.first_runs)
            run = rehearsal.first_runs.get(name)
            run = run if run is not None and (run.started or 0.0) <= until else None
            if run is None and (rehearsal.state.now > until or not rehearsal.exhausted):
                expected = declared
        if run is not None:
            return self._told(run, ref, declared)
        return list(filter(None, [expected or (self._untimed(ref) if untimed else None)]))

    def lateness(self, ref: Ref, *, whole: bool) -> list[Reason]:
        """Whether a target cannot be met or is going to be missed, and which limit to raise."""
        node, key, now = ref[0], None if whole else ref[1], self._state.now
        reasons = list(filter(None, [self._impossible(node)]))
        deadline = self._parts.freshness.deadline(ref)
        if not node.targeted:
            return reasons
        tick = next_tick(node, now) if deadline == NEVER else now
        if node.partitions.periods and awaits_news(node):
            key = ref[1]  # later partitions would be late only for want of their updates
        elif node.partitions.periods:
            tick = now
        if tick == NEVER:
            return reasons
        if self._state.is_paused(node.name) or (rehearsal := self.rehearsal) is None:
            return reasons
        rehearsal.play(until := watched_until(node, tick, lags=2))
        if (time := rehearsal.first_late(node.name, key, now, until)) is None:
            return reasons
        if now <= deadline:
            reasons.append(Reason(Why.WILL_BE_LATE, node.name, time=time))
        if remedy := self._remedies.find(node, key, time):
            reasons.append(Reason(Why.LIMIT_TOO_LOW, node.name, detail=remedy))
        return reasons

    def waiting(self, run: Run) -> Reason | None:
        """What a live run waits for. With a worker free, it is the timetable that holds it."""
        reason, state = self._parts.runs.waiting(run), self._state
        held = reason and reason.kind is Why.WORKERS_BUSY and state.busy_workers < state.capacity
        if held and (planner := self._deciding_now) and run.id in planner.state.runs:
            return planner.parts.runs.waiting(planner.state.runs[run.id]) or reason
        return reason

    @cached_property
    def _deciding_now(self) -> Planner | None:
        if not self._can_rehearse:
            return None
        planner = Planner.continuing(self.stage())
        planner.load(self._parts.topology)
        planner.parts.react()
        return planner

    @cached_property
    def _remedies(self) -> Remedies:
        return Remedies(self._parts.topology, self.stage(), self._effort)

    def _impossible(self, node: JobNode) -> Reason | None:
        lag = node.job.max_lag_seconds
        if node.mode is not Mode.TARGET or lag is None or node.job.due_by:
            return None
        upstream = sorted(reach([node], upstream=True), key=lambda each: each.level)
        needed = least_lags(upstream, lambda each: timing(self._state, each).mean)[node]
        if needed <= lag:
            return None
        detail = (
            f"it needs a max_lag over {format_duration(needed)}, and has {format_duration(lag)}"
        )
        return Reason(Why.IMPOSSIBLE, detail=detail)

    def _told(self, run: Run, ref: Ref, declared: Reason | None) -> list[Reason]:
        cause, start, slot = run.cause, run.started or 0.0, self._state.slot(*ref)
        if cause.kind is Why.TARGET:
            rests = slot.failures and slot.outcome is not RunState.SUCCEEDED
            kind = Why.BACKOFF if rests and not self._state.live(*ref) else Why.NEXT_TARGET
            return [Reason(kind, cause.name, cause.partition, start)]
        puller = self._parts.topology.jobs.get(cause.name) if cause.kind is Why.PULLED else None
        if puller is not None and puller.crons:
            return [Reason(Why.NEXT_PULL, cause.name, time=start)]
        if declared is None or start < _time(declared) - JUST_AFTER:
            if run.key != ref[1] and ref[0].has_slots:  # "it" would be read as the slot in focus
                return [Reason(Why.NEXT_OTHER, run.job, run.key, start)]
            return [Reason(Why.NEXT_START, time=start)]
        later = start > _time(declared) + JUST_AFTER
        return [declared, Reason(Why.NEXT_START, time=start)] if later else [declared]

    def _estimated_pull(self, ref: Ref) -> Reason | None:
        """When a target itself would start if nothing were in its way."""
        if ref[0].mode is not Mode.TARGET:
            return None
        top = self._parts.cones.of(ref)
        if (pull := self._parts.targets.timetable.planning.alone(top)) is None:
            return None
        start = max(pull.start, top.retry_at, self._state.now) + top.path_seconds - top.seconds
        return Reason(Why.NEXT_TARGET, ref[0].name, ref[1], start)

    def _runs_by(self, ref: Ref) -> float | None:
        """How far to look for a run that has no time of its own, if there may be one."""
        if self._may_be_pulled(ref):
            return self._pulled_by(ref)
        node = ref[0]
        tick = next_tick(node, self._state.now) if node.mode is Mode.TARGET else NEVER
        return watched_until(node, tick) if tick < NEVER else None

    def _may_be_pulled(self, ref: Ref) -> bool:
        if ref[0].boundary:
            return False
        lacking = is_missing_or_failed(self._state.slot(*ref))
        behind = lacking or self._parts.freshness.horizon(ref) < NEVER
        return behind and self._pulled_by(ref) > -NEVER

    def _pulled_by(self, ref: Ref) -> float:
        """A time by which each target and cron below a slot will have had cause to pull it."""
        now, latest = self._state.now, -NEVER
        seen, frontier = {ref[0]}, [ref[0]]
        while frontier:
            node = frontier.pop()
            if node.mode is Mode.TARGET:
                latest = max(latest, watched_until(node, now))
            elif node.job.cron:
                latest = max(latest, node.job.cron.after(now) + _LONGEST_WAIT_SECONDS)
            if not node.boundary:
                frontier += (new := set(node.children()) - seen)
                seen |= new
        return latest

    def _untimed(self, ref: Ref) -> Reason | None:
        """What would make a slot run. One that is wanted or under way has said so already."""
        node, slot, relations = ref[0], self._state.slot(*ref), self._parts.relations
        if node.mode is Mode.MANUAL:
            return Reason(Why.ONLY_ASKED)
        if self._parts.demand.on(ref) or self._state.live(*ref):
            return None
        if node.job.per_update and slot.key and slot.failures:
            return Reason(Why.UPDATE_HELD, id=slot.run)
        if node.job.per_update and slot.key and slot.pending and not slot.woken:
            return None if slot.backfills else Reason(Why.UPDATE_LEFT, node.name)
        if slot.outcome is RunState.FAILED:
            return Reason(Why.HELD, id=slot.run)
        if node.job.condition is not None and not node.job.per_update:
            passed = not (slot.woken or slot.failures or relations.is_newest(*ref))
            if passed and slot.pending and conditions.holds(relations, ref, node.job.condition):
                return Reason(Why.PASSED_OVER)
            return Reason(Why.ON_CONDITION, detail=str(node.job.condition))
        past = node.boundary or not relations.is_newest(*ref)
        if node.partitions.periods and past and not slot.pending:
            return None  # if it is missing or has old code, its record says that it is history
        on_demand = (node.reads_outside and not node.inputs) or node.mode is Mode.DOWNSTREAM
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


def _time(reason: Reason | None) -> float:
    return NEVER if reason is None or reason.time is None else reason.time
