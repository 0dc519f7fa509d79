"""Places steps backwards from their deadlines, each as late as the limits allow."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import NamedTuple

from headwater.model.times import NEVER
from headwater.plan.memory.state import Ref
from headwater.plan.timetable.limits import Limit, Needs
from headwater.plan.timetable.skyline import TOUCHING_SECONDS, Skyline


class Method(Enum):
    """In which order bookings are given their places."""

    GOAL_BY_GOAL = auto()  # keeps the steps of each pull together, so that its data is newest
    LONGEST_FIRST = auto()  # makes the whole short
    AS_BEFORE = auto()  # gives no booking an earlier place than the last timetable did


class Goal:
    """Something that must be done by a deadline: a pull, made or to be made, or a tick."""

    __slots__ = ("deadline", "ends_by", "hopeless", "lag", "last", "made", "rank", "ref")

    def __init__(self, ref: Ref, deadline: float, lag: float, rank: tuple[int, int]) -> None:
        self.ref = ref
        self.deadline = deadline
        self.ends_by = deadline  # the deadline less all that is kept in hand
        self.lag = lag
        self.rank = rank  # the lower goes first: by priority, then by how tight its lag is
        self.made = False  # its runs are asked for already
        self.hopeless = False  # it is failing, or would be late even with nothing in its way
        self.last: list[Booking] = []


class Booking:
    """One step's place in the timetable."""

    __slots__ = (
        "after", "before", "earliest", "ends_by", "goal", "held_at", "needs", "ref", "repeats",
        "seconds", "start", "started", "step", "unplaced", "wanted",
    )  # fmt: skip

    def __init__(self, ref: Ref, step: str, seconds: float, needs: Needs, wanted: bool) -> None:
        self.ref = ref
        self.step = step
        self.seconds = seconds
        self.needs = needs
        self.wanted = wanted  # its run is asked for already, or will follow by itself
        self.after: list[Booking] = []
        self.earliest = -NEVER  # the soonest that it could start with no limits
        self.before = NEVER  # its start in the last timetable
        self.repeats = False  # its slot has another run under way before it
        self.held_at = -NEVER  # when its step was last ready and had to give way
        self.started = False
        # Set by `place`:
        self.start = NEVER
        self.ends_by = NEVER
        self.goal: Goal  # the one that sets `ends_by`
        self.unplaced = 0  # of the steps that come after it


class Running(NamedTuple):
    start: float
    end: float
    needs: Needs


def place(
    goals: list[Goal],
    bookings: list[Booking],
    running: Iterable[Running],
    size: Callable[[Limit], float],
    method: Method,
) -> bool:
    """Set each booking's start, and return whether a limit made any start earlier.

    Time runs backwards here, so a goal *arrives* at its deadline. Among those that have arrived
    the lowest rank is placed first. A tight target thus keeps its own time, give or take one step
    of a loose one, and the loose one fills the gaps.

    """
    skylines = _skylines(bookings, running, size)
    for booking in bookings:
        booking.ends_by, booking.start, booking.unplaced = NEVER, NEVER, 0
    for booking in bookings:
        for earlier in booking.after:
            earlier.unplaced += 1
    for goal in goals:
        for booking in goal.last:
            booking.unplaced += 1
    coming = sorted(goals, key=lambda goal: (goal.ends_by, goal.ref[0].name, goal.ref[1]))
    turns: dict[Goal, int] = {}
    ready: list[tuple[tuple[int, ...], bool, int, float, tuple[str, str], int, Booking]] = []
    serial, crowded = 0, False

    def follow(booking: Booking, goal: Goal, time: float) -> None:
        """One of the things that come after a booking is placed, and starts at `time`."""
        nonlocal serial
        if _takes_over(booking, goal, time):
            booking.ends_by, booking.goal = time, goal
        booking.unplaced -= 1
        if not booking.unplaced:
            serial += 1
            goal, chain = booking.goal, booking.earliest + booking.seconds
            turn = turns[goal] if method is Method.GOAL_BY_GOAL else 0
            key = (goal.hopeless, *goal.rank), booking.wanted, turn, -chain
            name = booking.ref[0].name, booking.ref[1]  # so that ties go alike after a restart
            if method is Method.AS_BEFORE:
                key = (
                    (goal.hopeless, 0, 0),
                    False,
                    0,
                    -min(booking.before + booking.seconds, booking.ends_by),
                )
            heapq.heappush(ready, (*key, name, serial, booking))

    while ready or coming:
        first = ready[0][-1] if ready else None
        end = _latest_end(first, skylines) if first else coming[-1].ends_by
        arrived = -NEVER if method is Method.AS_BEFORE else end - TOUCHING_SECONDS
        while coming and coming[-1].ends_by >= arrived:
            goal = coming.pop()
            turns[goal] = len(turns)
            for last in goal.last:
                follow(last, goal, goal.ends_by)
        if first is None or ready[0][-1] is not first:
            continue
        booking = heapq.heappop(ready)[-1]
        booking.start = end - booking.seconds
        crowded |= end < booking.ends_by - TOUCHING_SECONDS
        for limit, amount in booking.needs if skylines else ():
            if limit in skylines:
                skylines[limit].take(booking.start, end, amount)
        for earlier in booking.after:
            follow(earlier, booking.goal, booking.start)
    return crowded


def _takes_over(booking: Booking, goal: Goal, time: float) -> bool:
    """Whether a goal sets a step's time in place of the one that has done so until now.

    The earliest goal does, except that one which cannot be met gives way to one that can. It does
    not give up its own runs to a pull that is yet to be made, which would only put them off.
    """
    if booking.ends_by == NEVER:
        return True
    other = booking.goal
    if goal.hopeless != other.hopeless:
        hopeless, other_goal = (goal, other) if goal.hopeless else (other, goal)
        if other_goal.made or not hopeless.made:
            return other_goal is goal
    return time < booking.ends_by


def _latest_end(booking: Booking, skylines: dict[Limit, Skyline]) -> float:
    end, before = booking.ends_by, NEVER
    while skylines and end < before:
        before = end
        for limit, amount in booking.needs:
            if limit in skylines:
                end = skylines[limit].latest_end(end, booking.seconds, amount)
    return end


def _skylines(
    bookings: list[Booking], running: Iterable[Running], size: Callable[[Limit], float]
) -> dict[Limit, Skyline]:
    """One for each limit that could not take all of its steps at once. The rest cannot bind."""
    running = list(running)
    wanted: defaultdict[Limit, float] = defaultdict(float)
    largest: defaultdict[Limit, float] = defaultdict(float)
    for needs in (*(each.needs for each in bookings), *(each.needs for each in running)):
        for limit, amount in needs:
            wanted[limit] += amount
            if amount > largest[limit]:
                largest[limit] = amount
    # A step that needs more than there is cannot be placed anywhere, and is reported elsewhere.
    skylines = {
        limit: Skyline(size(limit))
        for limit, total in wanted.items()
        if largest[limit] <= size(limit) < total
    }
    for start, end, needs in running if skylines else ():
        for limit, amount in needs:
            if limit in skylines:
                skylines[limit].take(start, end, amount)
    return skylines
