"""Fits bookings under the limits, trying other orders where the first does not fit."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from itertools import accumulate

from headwater.model.facts import Booked
from headwater.model.times import NEVER
from headwater.plan.memory.state import State
from headwater.plan.timetable.forwards import by_deadline, by_place, plain_starts
from headwater.plan.timetable.limits import Limit, Limits
from headwater.plan.timetable.placement import Booking, Goal, Method, Running, place
from headwater.plan.timetable.skyline import TOUCHING_SECONDS
from headwater.plan.timetable.workload import Workload

TIMER_SECONDS = 0.1  # how late a real timer may fire
_MENDED_BY_ORDER = 0.25  # the share of a rebuild that another order of its steps may save
_MOST_PLAYED_FORWARDS = 80  # bookings; with more, a poor choice of order is lost in the whole


class Fitting:
    def __init__(self, state: State, limits: Limits, workload: Workload) -> None:
        self._state = state
        self._limits = limits
        self._workload = workload

    def is_overloaded(self, slack: float) -> bool:
        """Whether it is too far from fitting for a smaller pull or another order to help."""
        return slack < -self._workload.rebuild_seconds

    def fit(
        self, goals: list[Goal], bookings: list[Booking], running: list[Running], same: bool
    ) -> bool:
        """Place them in the best of a few ways, and return whether limits bind.

        If they are the `same` as the scheduler last stored, they keep their order. A restart and
        a forecast then go on as the scheduler would have.
        """
        size = self._limits.size
        self._give_up_unstaffed(goals, bookings)
        crowded = place(goals, bookings, running, size, Method.GOAL_BY_GOAL)
        ends = {goal: goal.ends_by for goal in goals if goal.made}
        if self._make_room_for_repeats(bookings):
            crowded = place(goals, bookings, running, size, Method.GOAL_BY_GOAL)
        if not crowded:
            return False
        if same:
            place(goals, bookings, running, size, Method.AS_BEFORE)
            if all(abs(b.start - b.before) < TIMER_SECONDS for b in bookings if b.before < NEVER):
                return True
            place(goals, bookings, running, size, Method.GOAL_BY_GOAL)
        slack = slack_of(bookings)

        if self.is_overloaded(slack):
            return True

        def try_out(method: Method) -> None:
            nonlocal slack
            best = [(booking.start, booking.ends_by, booking.goal) for booking in bookings]
            place(goals, bookings, running, size, method)
            if (found := slack_of(bookings)) > slack + TOUCHING_SECONDS:
                slack = found
                return
            for booking, kept in zip(bookings, best, strict=True):
                booking.start, booking.ends_by, booking.goal = kept

        # Where time is short, the length of the whole counts for more than the age of the data.
        busy = max(goal.ends_by for goal in goals) - min(booking.start for booking in bookings)
        if slack < -TIMER_SECONDS or 3 * busy > min(goal.lag for goal in goals):
            try_out(Method.LONGEST_FIRST)
        # Placing afresh can miss a way that the last timetable had found, and others relied on.
        if slack < -TIMER_SECONDS:
            try_out(Method.AS_BEFORE)
        # A pull that has been made can get no more of a head start than it had.
        if slack < -TIMER_SECONDS and any(goal.ends_by < end for goal, end in ends.items()):
            for goal, end in ends.items():
                goal.ends_by = end
            try_out(Method.AS_BEFORE)
        nearly_fits = -_MENDED_BY_ORDER * self._workload.rebuild_seconds < slack < -TIMER_SECONDS
        near = first_stretch(bookings, self._state.now) if nearly_fits else []
        for order in (by_place, by_deadline) if 0 < len(near) <= _MOST_PLAYED_FORWARDS else ():
            if slack < -TIMER_SECONDS:
                plain = plain_starts(sorted(near, key=order), running, size)
                for booking in bookings:
                    booking.before = plain.get(booking, NEVER)
                try_out(Method.AS_BEFORE)
        return True

    def _give_up_unstaffed(self, goals: list[Goal], bookings: list[Booking]) -> None:
        """No worker is kept free for a goal that waits for a project with none."""
        state, stuck = self._state, set[Booking]()
        if not (state.capacity and bookings and bookings[0].ref[0].job.project):
            return
        for booking in bookings:  # each comes after those that it waits for
            if not (
                state.capacity_of(booking.ref[0].job.project) and stuck.isdisjoint(booking.after)
            ):
                stuck.add(booking)
        for goal in goals:
            goal.hopeless |= not stuck.isdisjoint(goal.last)

    def _make_room_for_repeats(self, bookings: list[Booking]) -> bool:
        """Bring forward the goals that take so long that tighter targets pull again meanwhile.

        Only the next pull of each target is booked. Those after it take their share of a limit.
        """
        starts: dict[Goal, float] = {}
        for booking in bookings:
            starts[booking.goal] = min(starts.get(booking.goal, NEVER), booking.start)
        shortest = self._workload.shortest_period_seconds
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
        for goal in long & limits.keys():  # one that rides in the call of another takes no limit
            start, end = starts[goal], goal.ends_by
            goal.ends_by -= max(
                self._workload.stretch(limit, min(end - start, goal.lag / 2))
                * (
                    totals[limit][bisect_right(times[limit], end)]
                    - totals[limit][bisect_left(times[limit], start)]
                )
                for limit in limits[goal]
            )
        return True


def recall(bookings: list[Booking], before: Iterable[Booked]) -> None:
    """Match the runs of each step, in order, with those that the last timetable had for it."""
    starts: defaultdict[tuple[str, str, str], list[float]] = defaultdict(list)
    for job, key, step, start in before:
        starts[job, key, step].append(start)
    for booking in bookings if starts else ():
        if left := starts.get((booking.ref[0].name, booking.ref[1], booking.step)):
            booking.before = left.pop(0)


def slack_of(bookings: list[Booking], priority: float = -NEVER) -> float:
    """How long the most pressed step can wait, of those with at least some priority.

    It is less than zero if that step cannot keep its time.
    """
    counted = (b for b in bookings if not b.goal.hopeless and -b.goal.rank[0] >= priority)
    return min((booking.start - booking.earliest for booking in counted), default=NEVER)


def first_stretch(bookings: list[Booking], now: float) -> list[Booking]:
    """The bookings up to the first moment from now on at which there is none."""
    found, until = [], now
    for booking in sorted(bookings, key=lambda booking: booking.start):
        if booking.start > until + TIMER_SECONDS:
            break
        found.append(booking)
        until = max(until, max(booking.start, booking.earliest) + booking.seconds)
    return found
