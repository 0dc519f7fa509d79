"""Plans the timetable for some targets: which pulls there are, and when each must be made."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

from headwater.model.facts import Booked
from headwater.model.times import NEVER
from headwater.model.topology import JobNode, Mode
from headwater.plan.memory.state import JUST_AFTER, Ref, State
from headwater.plan.rules.freshness import Freshness, due_by_alone
from headwater.plan.timetable.cone import Member
from headwater.plan.timetable.drafting import Draft, Finish
from headwater.plan.timetable.forwards import plain_starts
from headwater.plan.timetable.limits import Limit, Limits
from headwater.plan.timetable.load import Load
from headwater.plan.timetable.placement import Booking, Goal, Method, Running, place
from headwater.plan.timetable.skyline import TOUCHING_SECONDS
from headwater.plan.timetable.table import Table
from headwater.plan.wants.demand import Demand

_TIMER_SECONDS = 0.1  # how late a real timer may fire
_MOST_PLAYED_FORWARDS = 200  # bookings; with more, a poor choice of order is lost in the whole


class Pull(NamedTuple):
    """A target's next pull."""

    deadline: float
    start: float
    work_seconds: float = NEVER  # the most that there is room for, where limits bind
    pressed: bool = False  # not all that is planned around it fits
    at_once: bool = False  # it is made before its start, to share runs that are under way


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
        before: Sequence[Booked],
        resumed: bool,
    ) -> tuple[Table, dict[Ref, Pull]]:
        """Place all that these targets must do for their deadlines up to `until`.

        `before` are the last timetable's places, which were read from the ledger if `resumed`.
        """
        if not self._load.can_bind:
            return Table(), {}
        draft = Draft(self._state, self._demand, running)
        goals, coming = self._goals(draft, list(tops), until, lambda top: NEVER)
        if not draft.bookings:
            return Table(), {}
        kept, fixed = list(draft.bookings), list(running.values())
        _recall(kept, before)
        same = resumed and len(before) == len(kept) and all(b.before < NEVER for b in kept)
        ends = [goal.ends_by for goal in goals]
        of_ticks = [self._tick(draft, time, node) for time, node in ticks]
        crowded = self._place(goals + of_ticks, draft.bookings, fixed, same)
        if of_ticks and crowded and slack_of(kept) < -_TIMER_SECONDS:
            # There is no way round the ticks, so their runs will have to wait.
            for goal, end in zip(goals, ends, strict=True):
                goal.ends_by = end
            crowded = self._place(goals, kept, fixed, same)
        slack = slack_of(kept) if crowded else 0.0
        table = Table(
            kept,
            crowded=crowded,
            pressed=slack < -_TIMER_SECONDS,
            overloaded=self._is_overloaded(slack),
        )
        return table, _pulls(coming, table, self._state.now)

    def _is_overloaded(self, slack: float) -> bool:
        return slack < -self._load.rebuild_seconds

    def slack_with(
        self,
        chosen: Member,
        threshold: float,
        tops: list[Member],
        until: float,
        running: dict[tuple[int, str], Running],
        before: Sequence[Booked],
    ) -> float:
        """How well all would fit if one pull went to a threshold, and the others were least."""

        def threshold_of(top: Member) -> float:
            least = NEVER if due_by_alone(top.ref[0]) else top.promised + JUST_AFTER
            return threshold if top is chosen else least

        draft = Draft(self._state, self._demand, running)
        goals, _ = self._goals(
            draft, sorted(tops, key=lambda t: t is not chosen), until, threshold_of
        )
        _recall(draft.bookings, before)
        self._place(goals, draft.bookings, list(running.values()), same=False)
        return slack_of(draft.bookings, chosen.ref[0].job.priority)

    def _goals(
        self,
        draft: Draft,
        tops: list[Member],
        until: float,
        threshold_of: Callable[[Member], float],
    ) -> tuple[list[Goal], dict[Goal, Pull]]:
        """Book the steps. Return every goal, and apart the pulls that are still to be made."""
        goals: list[Goal] = []
        coming: dict[Goal, Pull] = {}
        for top in tops:
            horizon = top.horizon
            while horizon < top.promised:
                finish = draft.under_way(top, horizon + JUST_AFTER)
                goals.append(self._goal(top, horizon, finish, made=True))
                horizon = max(draft.reached_next(top, horizon), horizon + JUST_AFTER)
                horizon = horizon if top.wanted else NEVER
        for top in tops:
            if (pull := self.alone(top)) and pull.start <= until:
                # Others cannot count on the runs of a pull that will not be made on time.
                behind = pull.start < self._state.now and top.promised > top.horizon
                apart = behind or top.failing or self._state.now + top.seconds > pull.deadline
                finish = draft.pull(top, (self._rank(top.ref[0]), apart), threshold_of(top))
                coming[self._goal(top, top.promised, finish, made=False)] = pull
            if top.expected < NEVER and top.ref[0].mode is Mode.TARGET:
                # Its next pull will do for the boundary's change too, unless that is due first.
                alone = top.expected < top.promised
                goal = self._goal(top, top.expected, draft.tick_below(top, alone), made=True)
                goal.ends_by -= 0.0 if alone else top.path_seconds
                goals.append(goal)
        return [*goals, *coming], coming

    def _goal(self, top: Member, horizon: float, finish: Finish, *, made: bool) -> Goal:
        node, deadline = top.ref[0], self._freshness.deadline_at(top.ref, horizon)
        goal = Goal(top.ref, deadline, node.job.max_lag_seconds or NEVER, self._rank(node))
        goal.ends_by, goal.last = self._ends_by(top, deadline), finish.bookings
        # A pull that is still to be made may yet choose to be a small one.
        soonest = finish.time if made else self._state.now + top.seconds
        goal.made = made
        # Runs that try again after a failure are extra, and must not make healthy targets late.
        goal.hopeless = soonest > deadline or top.failing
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

    def _place(
        self, goals: list[Goal], bookings: list[Booking], running: list[Running], same: bool
    ) -> bool:
        """Place them in the best of a few ways, and return whether limits bind.

        If they are the `same` as the scheduler last stored, they keep their order. A restart and
        a forecast then go on as the scheduler would have.
        """
        size = self._limits.size
        crowded = place(goals, bookings, running, size, Method.GOAL_BY_GOAL)
        if self._make_room_for_repeats(goals, bookings):
            crowded = place(goals, bookings, running, size, Method.GOAL_BY_GOAL)
        if not crowded:
            return False
        if same:
            place(goals, bookings, running, size, Method.AS_BEFORE)
            if all(abs(b.start - b.before) < _TIMER_SECONDS for b in bookings if b.before < NEVER):
                return True
            place(goals, bookings, running, size, Method.GOAL_BY_GOAL)
        slack = slack_of(bookings)

        if self._is_overloaded(slack):
            return True

        def try_out(method: Method) -> None:
            nonlocal slack
            best = [(booking.start, booking.goal) for booking in bookings]
            place(goals, bookings, running, size, method)
            if (found := slack_of(bookings)) > slack + TOUCHING_SECONDS:
                slack = found
                return
            for booking, (start, goal) in zip(bookings, best, strict=True):
                booking.start, booking.goal = start, goal

        # Where time is short, the length of the whole counts for more than the age of the data.
        busy = max(goal.ends_by for goal in goals) - min(booking.start for booking in bookings)
        if slack < -_TIMER_SECONDS or 3 * busy > min(goal.lag for goal in goals):
            try_out(Method.LONGEST_FIRST)
        # Placing afresh can miss a way that the last timetable had found, and others relied on.
        if slack < -_TIMER_SECONDS:
            try_out(Method.AS_BEFORE)
        if slack < -_TIMER_SECONDS and len(bookings) <= _MOST_PLAYED_FORWARDS:
            plain = plain_starts(_first_stretch(bookings, self._state.now), running, size)
            for booking in bookings:
                booking.before = plain.get(booking, NEVER)
            try_out(Method.AS_BEFORE)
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


def slack_of(bookings: list[Booking], priority: float = -NEVER) -> float:
    """How long the most pressed step can wait, of those with at least some priority.

    It is less than zero if that step cannot keep its time.
    """
    counted = (b for b in bookings if not b.goal.hopeless and -b.goal.rank[0] >= priority)
    return min((booking.start - booking.earliest for booking in counted), default=NEVER)


def _first_stretch(bookings: list[Booking], now: float) -> list[Booking]:
    """The bookings up to the first moment from now on at which there is none."""
    found, until = [], now
    for booking in sorted(bookings, key=lambda booking: booking.start):
        if booking.start > until + _TIMER_SECONDS:
            break
        found.append(booking)
        until = max(until, booking.start + booking.seconds)
    return found


def _pulls(coming: dict[Goal, Pull], table: Table, now: float) -> dict[Ref, Pull]:
    """A pull is made in time for its first step. A shared step belongs to the earliest pull."""
    bookings, crowded = table.bookings, table.crowded
    starts = {goal: pull.start for goal, pull in coming.items()}
    work = dict.fromkeys(coming, 0.0 if crowded else NEVER)
    for booking in bookings:
        if not booking.wanted and booking.goal in starts:
            starts[booking.goal] = min(starts[booking.goal], booking.start)
            work[booking.goal] += booking.seconds
    pulls = {goal.ref: Pull(goal.deadline, starts[goal], work[goal]) for goal in coming}
    if not table.pressed:
        return pulls
    # Not all fits, so the pulls in this busy stretch must be smaller. One that would repeat a run
    # which is under way is made at once instead, and shares it.
    repeating: defaultdict[Goal, bool] = defaultdict(bool)
    for booking in _first_stretch(bookings, now):
        if not (booking.wanted or booking.goal.hopeless) and booking.goal in coming:
            repeating[booking.goal] |= booking.repeats
    slacks = {goal.rank[0]: 0.0 for goal in repeating}
    slacks = {rank: slack_of(bookings, -rank) for rank in slacks}
    for goal, repeats in repeating.items():
        if slacks[goal.rank[0]] < -_TIMER_SECONDS:
            pulls[goal.ref] = Pull(goal.deadline, starts[goal], work[goal], True, repeats)
    return pulls
