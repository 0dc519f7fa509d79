"""Turns the cones of targets into the steps that the timetable must find room for.

A slot appears once for the run that is asked for already, and once more for the pulls that are
still to be made. Those of one rank share that run, as they will if they are made together.
"""

from collections.abc import Callable, Hashable

from headwater.model.records import Outcome
from headwater.model.times import NEVER
from headwater.plan.memory.durations import step_timing
from headwater.plan.memory.state import Ref, State
from headwater.plan.memory.walks import parents_first
from headwater.plan.timetable.cone import Member, planned_seconds
from headwater.plan.timetable.limits import needs_of
from headwater.plan.timetable.placement import Booking, Running
from headwater.plan.wants.demand import Demand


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
        self._wanted: dict[Member, Finish] = {}
        self._coming: dict[Hashable, dict[Member, Finish]] = {}

    def under_way(self, top: Member) -> Finish:
        """Book the next run of a slot that is asked for already, or the rest of its running one."""
        if not top.wanted:
            return self._rest_of_run(top)
        for member, feeders in parents_first([top], self._wanted_feeders, self._wanted):
            before = self._start_of(member)
            for feeder in feeders:
                before.add(self._wanted[feeder])
            for parent in self._awaited(member):
                before.add(self._rest_of_run(parent))
            self._wanted[member] = self._book(member.ref, before, wanted=True)
        return self._wanted[top]

    def first_under_way(self, top: Member) -> Finish:
        """The same, for whichever of the two ends its present lag."""
        return self._rest_of_run(top) if top.after_run > top.horizon else self.under_way(top)

    def pull(self, top: Member, rank: Hashable) -> Finish:
        """Book a pull that is still to be made, as large as it can be."""
        return self._book_cone(top, rank, lambda member: member.promised < NEVER)

    def tick_below(self, top: Member) -> Finish:
        """Book the pull that will bring down what a boundary is working on."""
        return self._book_cone(top, "tick", lambda member: member.expected < NEVER)

    def tick(self, ref: Ref) -> Finish:
        return self._book(ref, Finish(self._state.now), wanted=False)

    def _book_cone(self, top: Member, group: Hashable, lags: Callable[[Member], bool]) -> Finish:
        known = self._coming.setdefault(group, {})

        def feeders_of(member: Member) -> list[Member]:
            return [p for p in member.parents if lags(p) or (p in member.needs and not p.wanted)]

        for member, _ in parents_first([top], feeders_of, known):
            before = self._start_of(member)
            if member in self._wanted:
                before.add(self._wanted[member])
            for parent in member.parents:
                if parent in known:
                    before.add(known[parent])
                elif parent.horizon < NEVER or parent in member.needs:
                    before.add(self.under_way(parent))
            for boundary in member.boundaries if group == "tick" else ():
                before.add(self.first_under_way(boundary))
            known[member] = self._book(member.ref, before, wanted=False)
        return known[top]

    def _start_of(self, member: Member) -> Finish:
        """A slot has one run at a time."""
        before = Finish(self._state.now)
        before.add(self._rest_of_run(member))
        return before

    def _threshold(self, member: Member) -> float:
        """What the next run of a slot is to reach. Several pulls may be waiting for it in turn."""
        least = NEVER
        for want in self._demand.on(member.ref):
            if want.threshold is not None and want.unblocked and want.threshold > member.after_run:
                if want.run is not None:
                    return -NEVER  # its run is queued, so its parents are done
                least = min(least, want.threshold)
        return member.promised if least == NEVER else least

    def _awaited(self, member: Member) -> list[Member]:
        return member.feeders(self._threshold(member))

    def _wanted_feeders(self, member: Member) -> list[Member]:
        threshold = self._threshold(member)
        return [
            parent
            for parent in member.feeders(threshold)
            if parent.wanted and (parent.after_run < threshold or parent.ends == -NEVER)
        ]

    def _rest_of_run(self, member: Member) -> Finish:
        if member.ends == -NEVER:
            return Finish(self._state.now)
        if member not in self._begun:
            self._begun[member] = self._book(member.ref, Finish(self._state.now), True, begun=True)
        return self._begun[member]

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
            elif progress is None or progress.outcome in (None, Outcome.LOST):
                seconds = planned_seconds(step_timing(state, node, step))
                booking = Booking(ref, step.name, seconds, needs_of(node, step), wanted)
                booking.after = start.bookings
                booking.earliest = max(start.time, (progress and progress.retry_at) or -NEVER)
                self.bookings.append(booking)
                finish.bookings, finish.time = [booking], booking.earliest + seconds
        whole = Finish(before.time)
        for finish in last.values():
            whole.add(finish)
        return whole
