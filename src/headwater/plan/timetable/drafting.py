"""Turns the cones of targets into the steps that the timetable must find room for.

A slot appears once for each run that is asked for already, and once more for the pulls that are
still to be made. Those of one rank share that run, as they will if they are made together.
"""

from collections.abc import Callable, Hashable

from headwater.model.ranges import beyond
from headwater.model.records import Outcome
from headwater.model.times import NEVER
from headwater.model.topology import JobNode
from headwater.plan.memory.durations import step_timing, work_began
from headwater.plan.memory.state import JUST_AFTER, Ref, State
from headwater.plan.memory.walks import parents_first
from headwater.plan.timetable.limits import booked_needs
from headwater.plan.timetable.placement import Booking, Running
from headwater.plan.wants.cone import Member, planned_seconds
from headwater.plan.wants.demand import Demand

_Asked = tuple[Member, float]  # a run that is asked for, and the threshold that it will reach


class Finish:
    """What a later step must wait for: some bookings, and a time for steps that are running."""

    __slots__ = ("bookings", "time")

    def __init__(self, time: float) -> None:
        self.bookings: list[Booking] = []
        self.time = time  # the soonest that all of it can be over

    def add(self, other: "Finish") -> None:
        self.bookings += other.bookings
        self.time = max(self.time, other.time)


class Draft:
    def __init__(self, state: State, demand: Demand, running: dict[tuple[int, str], Running]):
        self.bookings: list[Booking] = []
        self._state = state
        self._demand = demand
        self._running = running  # by run and step
        self._begun: dict[Member, Finish] = {}
        self._wanted: dict[_Asked, Finish] = {}
        self._runs: dict[tuple[Member, float, frozenset[Booking]], Finish] = {}
        self._coming: dict[Hashable, dict[Member, Finish]] = {}
        self._calls: dict[tuple[JobNode, str, bool], list[str]] = {}  # the range of each slot

    def under_way(self, top: Member, threshold: float) -> Finish:
        """Book what is asked for already, as far as a slot needs it to reach a threshold."""
        if (asked := self._asked(top, threshold)) is None:
            return self._rest_of_run(top)
        for each, feeders in parents_first([asked], self._asked_before, self._wanted):
            member, reaches = each
            before = self._start_of(member)
            for feeder in feeders:
                before.add(self._wanted[feeder])
            for parent in member.feeders(reaches):
                before.add(self._rest_of_run(parent))
            # Runs of a slot that wait for the same are one run, whatever their thresholds.
            run = member, before.time, frozenset(before.bookings)
            if run not in self._runs:
                self._runs[run] = self._book(member.ref, before, wanted=True)
            self._wanted[each] = self._runs[run]
        return self._wanted[asked]

    def reached_next(self, top: Member, horizon: float) -> float:
        """A slot's horizon after the first run under way that takes it past this one."""
        asked = self._asked(top, horizon + JUST_AFTER)
        return max(top.after_run, horizon) if asked is None else asked[1]

    def pull(self, top: Member, group: Hashable, threshold: float) -> Finish:
        """Book a pull that is still to be made."""
        return self._book_cone(top, group, lambda member: member.promised < threshold, threshold)

    def tick_below(self, top: Member, with_pull: bool) -> Finish:
        """Book what boundaries above a target are working on, and the pull that brings it down."""
        if with_pull:
            return self._book_cone(top, "tick", lambda member: member.expected < NEVER, NEVER)
        finish = Finish(self._state.now)
        for member, _ in parents_first(
            [top], lambda m: [p for p in m.parents if p.expected < NEVER]
        ):
            for boundary in member.boundaries:
                finish.add(self.under_way(boundary, boundary.horizon + JUST_AFTER))
        return finish

    def tick(self, node: JobNode, top: Member | None) -> Finish:
        """Book a tick that is still to come, with what it will pull if its cone is given."""
        if top is None:
            return self._book((node, ""), Finish(self._state.now), wanted=False)
        return self.pull(top, node, NEVER)

    def _book_cone(
        self, top: Member, group: Hashable, lags: Callable[[Member], bool], threshold: float
    ) -> Finish:
        known = self._coming.setdefault(group, {})

        def feeders_of(member: Member) -> list[Member]:
            return [p for p in member.parents if lags(p) or (p in member.needs and not p.wanted)]

        for member, _ in parents_first([top], feeders_of, known):
            before = self._start_of(member)
            if asked := self._wanted.get((member, member.promised)):
                before.add(asked)
            for parent in member.parents:
                if parent in known and (lags(parent) or parent in member.needs):
                    before.add(known[parent])
                elif parent.horizon < threshold or parent in member.needs:
                    before.add(self.under_way(parent, threshold))
            for boundary in member.boundaries if group == "tick" else ():
                before.add(self.under_way(boundary, boundary.horizon + JUST_AFTER))
            first = len(self.bookings)
            known[member] = self._book(member.ref, before, wanted=False)
            for booking in self.bookings[first:] if member.promised > member.horizon else ():
                booking.repeats = True
        return known[top]

    def _start_of(self, member: Member) -> Finish:
        """A slot has one run at a time."""
        before = Finish(self._state.now)
        before.add(self._rest_of_run(member))
        return before

    def _asked(self, member: Member, threshold: float) -> _Asked | None:
        """The first run asked of a slot that reaches a threshold. Several may wait in turn."""
        if not member.wanted or (member.after_run >= threshold and member.ends > -NEVER):
            return None
        reaches = member.promised
        for want in self._demand.on(member.ref) if member.parents else ():
            if want.unblocked and want.threshold is not None and want.threshold >= threshold:
                reaches = min(reaches, want.threshold)
        return member, reaches

    def _asked_before(self, asked: _Asked) -> list[_Asked]:
        member, reaches = asked
        return list(filter(None, (self._asked(each, reaches) for each in member.feeders(reaches))))

    def _rest_of_run(self, member: Member) -> Finish:
        if member.ends == -NEVER:
            return Finish(self._state.now)
        if member not in self._begun:
            self._begun[member] = self._book(member.ref, Finish(self._state.now), True, begun=True)
        return self._begun[member]

    def _rides(self, ref: Ref, wanted: bool) -> bool:
        """Whether a slot can share the call of a neighbour, which has booked the room for it."""
        node, key = ref
        # Keys that grow would have to be sorted for each slot, so each is booked by itself.
        for later in (True, False) if node.partitions.periods or node.partitions.names else ():
            other = next(
                beyond(node.partitions, key, self._state.names(node.name), later=later), ""
            )
            if (call := self._calls.get((node, other, wanted))) and len(call) < node.job.batch:
                call.append(key)
                self._calls[node, key, wanted] = call
                return True
        self._calls[node, key, wanted] = [key]
        return False

    def _book(self, ref: Ref, before: Finish, wanted: bool, *, begun: bool = False) -> Finish:
        """Book the steps of one run. Of a run that has `begun`, those that have yet to start."""
        state, node = self._state, ref[0]
        run = state.live(*ref) if begun else None
        finishes: dict[str, Finish] = {}
        last: dict[str, Finish] = {}
        for step in node.job.steps:
            start = before
            if step.after:
                start = Finish(before.time)
                for name in step.after:
                    start.add(finishes[name])
                    last.pop(name, None)
            progress = run.steps.get(step.name) if run else None
            finish = finishes[step.name] = last[step.name] = Finish(start.time)
            if run and (attempt := self._running.get((run.id, step.name))):
                finish.time = attempt.end
            elif run and progress and (began := work_began(run, step.name)) is not None:
                usual_end = began + planned_seconds(step_timing(state, node, step))
                finish.time = max(start.time, usual_end, progress.retry_at or -NEVER)
            elif progress is None or progress.outcome in (None, Outcome.LOST):
                seconds = planned_seconds(step_timing(state, node, step))
                rides = (
                    node.job.batch and ref[1] and not node.job.group and self._rides(ref, wanted)
                )
                needs = () if rides else booked_needs(state, node, step)
                booking = Booking(ref, step.name, seconds, needs, wanted)
                booking.after = start.bookings
                booking.earliest = max(start.time, (progress and progress.retry_at) or -NEVER)
                self.bookings.append(booking)
                finish.bookings, finish.time = [booking], booking.earliest + seconds
        whole = Finish(before.time)
        for finish in last.values():
            whole.add(finish)
        return whole
