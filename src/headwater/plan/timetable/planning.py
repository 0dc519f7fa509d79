"""Plans the timetable for some targets: which pulls there are, and when each must be made."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from headwater.model.facts import Booked
from headwater.model.times import NEVER
from headwater.model.topology import JobNode, Mode
from headwater.plan.memory.state import JUST_AFTER, Ref, State
from headwater.plan.rules.freshness import Freshness, due_by_alone
from headwater.plan.timetable.drafting import Draft, Finish
from headwater.plan.timetable.fitting import TIMER_SECONDS, Fitting, first_stretch, recall, slack_of
from headwater.plan.timetable.limits import Limits
from headwater.plan.timetable.placement import Booking, Goal, Running
from headwater.plan.timetable.table import Table
from headwater.plan.timetable.workload import Workload
from headwater.plan.wants.cone import Member
from headwater.plan.wants.demand import Demand

_Size = tuple[float, str]  # a pull's threshold, and a name for those that share runs with it


class Pull(NamedTuple):
    """A target's next pull."""

    deadline: float
    start: float
    work_seconds: float = NEVER  # the most that there is room for, where limits bind
    pressed: bool = False  # not all that is planned around it fits
    at_once: bool = False  # it is made before its start, to share runs that are under way


class Tick(NamedTuple):
    """A cron's next tick."""

    time: float
    node: JobNode
    top: Member | None  # its cone, if it pulls and that is small enough to book


class Planning:
    def __init__(
        self, state: State, freshness: Freshness, demand: Demand, limits: Limits, workload: Workload
    ) -> None:
        self._state = state
        self._freshness = freshness
        self._demand = demand
        self._fitting = Fitting(state, limits, workload)
        self._workload = workload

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
        ticks: list[Tick],
        before: Sequence[Booked],
        resumed: bool,
    ) -> tuple[Table, dict[Ref, Pull]]:
        """Place all that these targets must do for their deadlines up to `until`.

        `before` are the last timetable's places, which were read from the ledger if `resumed`.
        """
        if not self._workload.can_bind:
            return Table(), {}
        draft = Draft(self._state, self._demand, running)
        goals, coming = self._goals(draft, list(tops), until, lambda top: (NEVER, "newest"))
        if not draft.bookings:
            return Table(), {}
        kept, fixed = list(draft.bookings), list(running.values())
        recall(kept, before)
        same = resumed and len(before) == len(kept) and all(b.before < NEVER for b in kept)
        ends = [goal.ends_by for goal in goals]
        of_ticks = [self._tick(draft, tick) for tick in ticks]
        crowded = self._fitting.fit(goals + of_ticks, draft.bookings, fixed, same)
        if of_ticks and crowded and slack_of(kept) < -TIMER_SECONDS:
            # There is no way round the ticks, so their runs will have to wait.
            for goal, end in zip(goals, ends, strict=True):
                goal.ends_by = end
            crowded = self._fitting.fit(goals, kept, fixed, same)
        slack = slack_of(kept) if crowded else 0.0
        table = Table(
            kept,
            goals,
            crowded=crowded,
            pressed=slack < -TIMER_SECONDS,
            overloaded=self._fitting.is_overloaded(slack),
        )
        return table, _pulls(coming, table, self._state.now)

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

        def size_of(top: Member) -> _Size:
            if top is chosen:
                return threshold, "with the chosen"
            least = NEVER if due_by_alone(top.ref[0]) else top.promised + JUST_AFTER
            # A pull that needs newer data than the chosen one brings cannot share its runs.
            if least <= threshold or threshold > self._state.now:
                return least, "with the chosen"
            return least, "newest" if least == NEVER else "least"

        draft = Draft(self._state, self._demand, running)
        goals, _ = self._goals(draft, sorted(tops, key=lambda t: t is not chosen), until, size_of)
        recall(draft.bookings, before)
        self._fitting.fit(goals, draft.bookings, list(running.values()), same=False)
        return slack_of(draft.bookings, chosen.ref[0].job.priority)

    def _goals(
        self,
        draft: Draft,
        tops: list[Member],
        until: float,
        size_of: Callable[[Member], _Size],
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
        late = {goal.ref for goal in goals if goal.hopeless}
        for top in tops:
            threshold, sharers = size_of(top)
            if (pull := self.alone(top)) and pull.start <= until:
                # Others cannot count on the runs of a pull that will not be made on time.
                behind = pull.start < self._state.now and top.promised > top.horizon
                apart = (
                    behind
                    or top.ref in late
                    or _is_lost(top)
                    or self._state.now + top.seconds > pull.deadline
                )
                finish = draft.pull(top, (self._rank(top.ref[0]), apart, sharers), threshold)
                coming[goal := self._goal(top, top.promised, finish, made=False)] = pull
                # It must wait for its own late pull, so no other work is to give way to it.
                goal.hopeless |= top.ref in late
            # With `due_by` alone, a change that its pull stops short of is for the next deadline.
            owed_before = threshold if due_by_alone(top.ref[0]) else NEVER
            if top.expected < owed_before and top.ref[0].mode is Mode.TARGET:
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
        goal.hopeless = soonest > deadline or _is_lost(top)
        return goal

    def _tick(self, draft: Draft, tick: Tick) -> Goal:
        """A tick's runs are placed before all else, so that pulls are planned around them."""
        finish = draft.tick(tick.node, tick.top)
        end = tick.time + finish.time - self._state.now
        goal = Goal((tick.node, ""), end, NEVER, (-(2**62), 0))
        goal.last = finish.bookings
        return goal

    def _rank(self, node: JobNode) -> tuple[int, int]:
        return self._workload.rank(node, node.job.max_lag_seconds or NEVER)

    def _ends_by(self, top: Member, deadline: float) -> float:
        """A deadline less the margin and, with `due_by` alone, the time for declared retries."""
        cron, room = due_by_alone(top.ref[0]), top.path_with_retries_seconds - top.path_seconds
        if cron is None or not room:
            return deadline - top.margin_seconds
        between = deadline - cron.before(deadline - 1) - top.path_seconds - top.margin_seconds
        return deadline - top.margin_seconds - max(min(room, between - JUST_AFTER), 0.0)


def _is_lost(top: Member) -> bool:
    """Whether a target is failing, or its lag is less than its path. It must not harm others."""
    job = top.ref[0].job
    impossible = job.due_by is None and (job.max_lag_seconds or NEVER) < top.path_seconds
    return top.failing or impossible


def _pulls(coming: dict[Goal, Pull], table: Table, now: float) -> dict[Ref, Pull]:
    """A pull is made in time for its first step. A shared step belongs to the earliest pull."""
    bookings, crowded = table.bookings, table.crowded
    starts = {goal: pull.start for goal, pull in coming.items()}
    work = dict.fromkeys(coming, 0.0 if crowded else NEVER)
    for booking in bookings:
        if not booking.wanted and booking.goal in starts:
            starts[booking.goal] = min(starts[booking.goal], booking.start)
            work[booking.goal] += booking.seconds
    for booking, time in _overtaken(bookings) if crowded and not table.overloaded else ():
        if booking.goal in starts:
            starts[booking.goal] = min(starts[booking.goal], time)
    if table.pressed and not table.overloaded:
        # Where there is no time for a run that others asked for, a pull must say that it will do
        # without, before that run takes a place in its name.
        by_deadline = {(goal.ref, goal.deadline): goal for goal in coming if not goal.hopeless}
        for booking in (b for b in bookings if b.wanted and b.start < b.earliest - TIMER_SECONDS):
            if goal := by_deadline.get((booking.goal.ref, booking.goal.deadline)):
                starts[goal] = min(starts[goal], booking.start)
    pulls = {goal.ref: Pull(goal.deadline, starts[goal], work[goal]) for goal in coming}
    if not table.pressed:
        return pulls
    # Not all fits, so the pulls in this busy stretch must be smaller. One that would repeat a run
    # which is under way is made at once instead, and shares it.
    repeating: defaultdict[Goal, bool] = defaultdict(bool)
    for booking in first_stretch(bookings, now):
        if not (booking.wanted or booking.goal.hopeless) and booking.goal in coming:
            repeating[booking.goal] |= booking.repeats
    slacks = {goal.rank[0]: 0.0 for goal in repeating}
    slacks = {rank: slack_of(bookings, -rank) for rank in slacks}
    for goal, repeats in repeating.items():
        if slacks[goal.rank[0]] < -TIMER_SECONDS:
            pulls[goal.ref] = Pull(goal.deadline, starts[goal], work[goal], True, repeats)
    return pulls


def _overtaken(bookings: list[Booking]) -> Iterator[tuple[Booking, float]]:
    """The runs not yet asked for that must join their job's line early, and by when.

    Room under `max_active_runs` goes to whichever run is in line, even if its place is later.
    """
    asked: dict[JobNode, Booking] = {}  # of those with a later place, the first to be ready
    for booking in reversed(bookings):
        node = booking.ref[0]
        if not (node.scheme and node.job.max_active_runs):
            continue
        other = asked.get(node)
        if booking.wanted:
            if other is None or booking.earliest < other.earliest:
                asked[node] = booking
        elif other is not None and other.earliest <= booking.start and other.ref != booking.ref:
            yield booking, booking.start - other.seconds
