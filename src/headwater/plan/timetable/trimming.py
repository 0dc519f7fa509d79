"""Which jobs a call of a group must do without, so that it is over in time.

The timetable books each job by itself, but a call holds its worker to the end, and its tool may
take the members in any order. So a call takes its jobs in the order of their places, as far as the
whole of it leaves every target on time: those in it, and those that wait for it.
"""

from collections.abc import Collection, Iterable, Mapping, Set
from itertools import accumulate

from headwater.model.times import NEVER
from headwater.model.topology import JobNode, Topology
from headwater.plan.memory.call_times import startup_seconds
from headwater.plan.memory.durations import timing
from headwater.plan.memory.state import State
from headwater.plan.timetable.limits import Limit
from headwater.plan.timetable.placement import Booking, Goal
from headwater.plan.timetable.skyline import TOUCHING_SECONDS
from headwater.plan.timetable.table import Table
from headwater.plan.wants.cone import MIN_MARGIN_SECONDS, planned_seconds


class Trimming:
    """`members` has the keys of each job that could come."""

    def __init__(
        self,
        topology: Topology,
        state: State,
        table: Table,
        lead: JobNode,
        members: Mapping[JobNode, Collection[str]],
    ) -> None:
        self._topology = topology
        self._state = state
        self._table = table
        self._lead = lead
        self._members = members
        self._priority = max(node.job.priority for node in members)
        self._own = {
            booking
            for node, keys in members.items()
            for key in keys
            for booking in table.in_call((node, key), node.job.steps[0].name, node is lead)
        }

    def left_out(self, filled: Set[Limit]) -> set[JobNode]:
        """`filled` are the limits of which the call takes the last place."""
        state, jobs = self._state, self._in_order()
        startup = max(startup_seconds(self._topology, state, node) for node in jobs)
        # For each job: when the call must be over if the job is in it, and if it comes after it.
        within, after = dict.fromkeys(jobs, NEVER), dict.fromkeys(jobs, NEVER)
        for goal in filter(self._counts, self._table.goals):
            for node in (last.ref[0] for last in goal.last if last in self._own):
                within[node] = min(within[node], goal.deadline - MIN_MARGIN_SECONDS / 2)
        for booking in self._own:
            after[booking.ref[0]] = min(after[booking.ref[0]], self._latest_start(booking))
        others = min(map(self._latest_start, self._kept_waiting(filled)), default=NEVER)
        of_rest = [*accumulate((after[node] for node in reversed(jobs)), min, initial=others)]
        end, deadline, best, size = state.now + startup, NEVER, -NEVER, 0
        for count, node in enumerate(jobs, 1):
            end += len(self._members[node]) * planned_seconds(timing(state, node))
            deadline = min(deadline, within[node])
            rest = of_rest[len(jobs) - count] - end
            # Those that wait had better keep a start-up in hand, for one more call in their way.
            slack = min(deadline - end, rest)
            slack = min(rest, startup) if slack >= 0 else slack
            if slack >= best - TOUCHING_SECONDS:
                best, size = max(best, slack), count
        return set(jobs[size:])

    def _in_order(self) -> list[JobNode]:
        """The lead, then the others by their places. No job comes before a parent."""
        places = dict.fromkeys(self._members, NEVER)
        for booking in self._own:
            places[booking.ref[0]] = min(places[booking.ref[0]], booking.start)
        places[self._lead] = -NEVER
        for node in sorted(places, key=lambda node: -node.level):
            for parent in (parent for parent in node.parents() if parent in places):
                places[parent] = min(places[parent], places[node])
        return sorted(places, key=lambda n: (n is not self._lead, places[n], n.level, n.name))

    def _kept_waiting(self, filled: Set[Limit]) -> Iterable[Booking]:
        """The steps outside the call that need one of its results, its slots or its limits."""
        return (
            booking
            for booking in self._table.bookings
            if not (booking.started or booking in self._own)
            and (
                any(limit in filled for limit, _ in booking.needs)
                or not self._own.isdisjoint(booking.after)
                or booking.ref[1] in self._members.get(booking.ref[0], ())
            )
        )

    def _latest_start(self, booking: Booking) -> float:
        """When a step, or its call, must start if its target's margin is all spent."""
        goal = booking.goal
        if not self._counts(goal):
            return NEVER
        margin = goal.deadline - goal.ends_by - MIN_MARGIN_SECONDS / 2
        return booking.start + margin - startup_seconds(self._topology, self._state, booking.ref[0])

    def _counts(self, goal: Goal) -> bool:
        return not goal.hopeless and -goal.rank[0] >= self._priority
