"""Plans the timetable for some targets: which pulls there are, and when each must be made."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

from headwater.model.facts import Booked
from headwater.model.times import NEVER
from headwater.model.topology import JobNode, Mode
from headwater.plan.memory.state import JUST_AFTER, Ref, State
from headwater.plan.rules.freshness import Freshness, due_by_alone
from headwater.plan.timetable.cone import Member
from headwater.plan.timetable.drafting import Draft, Finish
from headwater.plan.timetable.limits import Limit, Limits
from headwater.plan.timetable.load import Load
from headwater.plan.timetable.placement import Booking, Goal, Method, Running, place
from headwater.plan.timetable.skyline import TOUCHING_SECONDS
from headwater.plan.timetable.table import Table
from headwater.plan.wants.demand import Demand

_TIMER_SECONDS = 0.1  # how late a real timer may fire


class Pull(NamedTuple):
    """A target's next pull."""

    deadline: float
    start: float
    work_seconds: float = NEVER  # the most that there is room for, where limits bind


class Planning:
    def __init__(
        self, state: State, freshness: Freshness, demand: Demand, limits: Limits, load: Load
    ) -> None:
        self._state = state
        self._freshness = freshness
        self._demand = demand
        self._limits = limits
        self._load = load

    def alone(self, top: Member) -> Pull | None:
        """A target's next pull, if nothing is in its way."""
        if top.ref[0].mode is not Mode.TARGET or top.promised == NEVER:
            return None
        deadline = self._freshness.deadline_at(top.ref, top.promised)
        return Pull(deadline, self._ends_by(top, deadline) - top.path_seconds)

    def plan(
        self,
        tops: Iterable[Member],
        until: float,
        running: dict[tuple[int, str], Running],
        ticks: list[tuple[float, JobNode]],
        before: Iterable[Booked],
    ) -> tuple[Table, dict[Ref, Pull]]:
        """Place all that these targets must do for their deadlines up to `until`."""
        tops, draft = list(tops), Draft(self._state, self._demand, running)
        goals: list[Goal] = []
        coming: dict[Goal, Pull] = {}
        for top in tops:
            if top.promised > top.horizon:
                goals.append(self._goal(top, top.horizon, draft.first_under_way(top), made=True))
                if top.wanted and top.horizon < top.after_run < NEVER:
                    goals.append(self._goal(top, top.after_run, draft.under_way(top), made=True))
        for top in tops:
            if (pull := self.alone(top)) and pull.start <= until:
                # Others cannot count on the runs of a pull that will not be made on time.
                behind = pull.start < self._state.now and top.promised > top.horizon
                apart = behind or max(top.retry_at, self._state.now) + top.seconds > pull.deadline
                finish = draft.pull(
                    top, (self._rank(top.ref[0]), apart or top.retry_at > pull.start)
                )
                coming[self._goal(top, top.promised, finish, made=False)] = pull
            if top.expected < NEVER and top.ref[0].mode is Mode.TARGET:
                goals.append(self._goal(top, top.expected, draft.tick_below(top), made=True))
        goals += coming
        if not draft.bookings:
            return Table(), {}
        kept = list(draft.bookings)
        _recall(kept, before)
        goals += [self._tick(draft, time, node) for time, node in ticks]
        crowded = self._place(goals, draft.bookings, list(running.values()))
        return Table(kept, crowded=crowded), _pulls(coming, kept, crowded)

    def _goal(self, top: Member, horizon: float, finish: Finish, *, made: bool) -> Goal:
        node, deadline = top.ref[0], self._freshness.deadline_at(top.ref, horizon)
        goal = Goal(top.ref, deadline, node.job.max_lag_seconds or NEVER, self._rank(node))
        goal.ends_by, goal.last = self._ends_by(top, deadline), finish.bookings
        # A pull that is still to be made may yet choose to be a small one.
        soonest = finish.time if made else max(self._state.now, top.retry_at) + top.seconds
        goal.soonest = finish.time
        goal.hopeless = soonest > deadline
        return goal

    def _tick(self, draft: Draft, time: float, node: JobNode) -> Goal:
        """A tick's run is placed before all else, so that pulls are planned around it."""
        finish = draft.tick((node, ""))
        goal = Goal((node, ""), time + finish.time - self._state.now, NEVER, (-(2**62), 0))
        goal.last = finish.bookings
        return goal

    def _rank(self, node: JobNode) -> tuple[int, int]:
        return self._load.rank(node, node.job.max_lag_seconds or NEVER)

    def _ends_by(self, top: Member, deadline: float) -> float:
        """A deadline less the margin and, with `due_by` alone, the time for declared retries."""
        cron, room = due_by_alone(top.ref[0]), top.path_with_retries_seconds - top.path_seconds
        if cron is None or not room:
            return deadline - top.margin_seconds
        between = deadline - cron.before(deadline - 1) - top.path_seconds - top.margin_seconds
        return deadline - top.margin_seconds - max(min(room, between - JUST_AFTER), 0.0)

    def _place(self, goals: list[Goal], bookings: list[Booking], running: list[Running]) -> bool:
        """Place them in the best of a few ways, and return whether limits bind."""
        size = self._limits.size
        crowded = place(goals, bookings, running, size, Method.GOAL_BY_GOAL)
        if self._make_room_for_repeats(goals, bookings):
            crowded = place(goals, bookings, running, size, Method.GOAL_BY_GOAL)
        if not crowded:
            return False
        slack = _slack(bookings)
        busy = max(goal.ends_by for goal in goals) - min(booking.start for booking in bookings)
        # Where time is short, the length of the whole counts for more than the age of the data.
        short = 3 * busy > min(goal.lag for goal in goals)
        # Placing afresh can miss a way that the last timetable had found and others relied on.
        for method in (Method.LONGEST_FIRST, Method.AS_BEFORE):
            if slack < -_TIMER_SECONDS or (short and method is Method.LONGEST_FIRST):
                best = [(booking.start, booking.goal) for booking in bookings]
                place(goals, bookings, running, size, method)
                if _slack(bookings) > slack + TOUCHING_SECONDS:
                    slack = _slack(bookings)
                else:
                    for booking, (start, goal) in zip(bookings, best, strict=True):
                        booking.start, booking.goal = start, goal
        return True

    def _make_room_for_repeats(self, goals: list[Goal], bookings: list[Booking]) -> bool:
        """Bring forward the goals that take so long that tighter targets pull again meanwhile.

        Only the next pull of each target is booked. Those after it take their share of a limit.
        """
        starts: dict[Goal, float] = {}
        for booking in bookings:
            starts[booking.goal] = min(starts.get(booking.goal, NEVER), booking.start)
        shortest = self._load.shortest_period_seconds
        long = {goal for goal, start in starts.items() if goal.ends_by - start > shortest}
        if not long:
            return False
        taken: defaultdict[Limit, list[tuple[float, float]]] = defaultdict(list)
        limits: defaultdict[Goal, set[Limit]] = defaultdict(set)
        for booking in bookings:
            for limit, amount in booking.needs:
                size = self._limits.size(limit) or NEVER
                taken[limit].append((booking.start, booking.seconds * amount / size))
                limits[booking.goal].add(limit)
        times, totals = {}, {}
        for limit, each in taken.items():
            each.sort()
            times[limit] = [time for time, _ in each]
            totals[limit] = [0.0, *accumulate(seconds for _, seconds in each)]
        for goal in long:
            start, end = starts[goal], goal.ends_by
            goal.ends_by -= max(
                self._load.stretch(limit, min(end - start, goal.lag / 2))
                * (
                    totals[limit][bisect_right(times[limit], end)]
                    - totals[limit][bisect_left(times[limit], start)]
                )
                for limit in limits[goal]
            )
        return True


def _recall(bookings: list[Booking], before: Iterable[Booked]) -> None:
    """Match the runs of each step, in order, with those that the last timetable had for it."""
    starts: defaultdict[tuple[str, str, str], list[float]] = defaultdict(list)
    for job, key, step, start in before:
        starts[job, key, step].append(start)
    for booking in bookings if starts else ():
        if left := starts.get((booking.ref[0].name, booking.ref[1], booking.step)):
            booking.before = left.pop(0)


def _slack(bookings: list[Booking]) -> float:
    """How long the most pressed step can wait. Less than zero if it cannot keep its time."""
    return min((b.start - b.earliest for b in bookings if not b.goal.hopeless), default=NEVER)


def _pulls(coming: dict[Goal, Pull], bookings: list[Booking], crowded: bool) -> dict[Ref, Pull]:
    """A pull is made in time for its first step. A shared step belongs to the earliest pull."""
    starts = {goal: pull.start for goal, pull in coming.items()}
    work = dict.fromkeys(coming, 0.0 if crowded else NEVER)
    behind = dict.fromkeys(coming, 0.0)
    for booking in bookings:
        if not booking.wanted and booking.goal in starts:
            starts[booking.goal] = min(starts[booking.goal], booking.start)
            work[booking.goal] += booking.seconds
            behind[booking.goal] = max(behind[booking.goal], booking.earliest - booking.start)
    for goal, seconds in behind.items():
        # What does not fit must be left out, except where it is the path that is too long.
        work[goal] -= max(seconds - max(goal.soonest - goal.ends_by, 0.0), 0.0)
    return {goal.ref: Pull(goal.deadline, starts[goal], work[goal]) for goal in coming}
