"""The plainest schedule: from now on, start whatever is ready as soon as there is room for it.

Placing backwards knows the deadlines, and is blind to what is running. This is the other way
round, so it sometimes finds an order that fits where that does not.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable

from headwater.model.times import NEVER
from headwater.plan.timetable.limits import Limit, Needs
from headwater.plan.timetable.placement import Booking, Running
from headwater.plan.timetable.skyline import TOUCHING_SECONDS


def by_place(booking: Booking) -> tuple[bool, float]:
    return booking.goal.hopeless, booking.start


def by_deadline(booking: Booking) -> tuple[bool, float]:
    return booking.goal.hopeless, booking.ends_by - booking.seconds


def plain_starts(
    bookings: list[Booking], running: Iterable[Running], size: Callable[[Limit], float]
) -> dict[Booking, float]:
    """When each would start, if among the ready they go in the order given."""
    waiting = bookings
    time = min((booking.earliest for booking in waiting), default=NEVER)
    used: defaultdict[Limit, float] = defaultdict(float)
    ends: list[tuple[float, Needs]] = []
    starts: dict[Booking, float] = {}
    included = set(bookings)

    def take(end: float, needs: Needs) -> None:
        heapq.heappush(ends, (end, needs))
        for limit, amount in needs:
            used[limit] += amount

    def can_start(booking: Booking) -> bool:
        soon = time + TOUCHING_SECONDS
        before = (each for each in booking.after if each in included)
        return (
            booking.earliest <= soon
            and all(starts.get(each, NEVER) + each.seconds <= soon for each in before)
            and all(used[limit] + n <= max(size(limit), n) + 1e-9 for limit, n in booking.needs)
        )

    for _, end, needs in running:
        take(end, needs)
    while waiting and time < NEVER:
        while ends and ends[0][0] <= time + TOUCHING_SECONDS:
            for limit, amount in heapq.heappop(ends)[1]:
                used[limit] -= amount
        for booking in waiting:
            if can_start(booking):
                starts[booking] = time
                take(time + booking.seconds, booking.needs)
        waiting = [booking for booking in waiting if booking not in starts]
        later = (each.earliest for each in waiting if each.earliest > time + TOUCHING_SECONDS)
        time = min(ends[0][0] if ends else NEVER, min(later, default=NEVER))
    return starts
