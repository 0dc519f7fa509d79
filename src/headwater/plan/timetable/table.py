"""The timetable as it was last planned, and what it allows a step that is ready to start.

Every booking is as late as it can be, so a step may always start sooner if it is then out of the
way of the others. A step that has no booking is held to the same rule.
"""

import heapq
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from headwater.model.times import NEVER
from headwater.model.topology import JobNode
from headwater.plan.memory.state import Ref
from headwater.plan.timetable.limits import Limit, Needs
from headwater.plan.timetable.placement import Booking, Goal, Running
from headwater.plan.timetable.skyline import TOUCHING_SECONDS

_Held = tuple[float, float, Booking]  # from when, and how much


class Table:
    def __init__(
        self,
        bookings: Iterable[Booking] = (),
        goals: Iterable[Goal] = (),
        *,
        crowded: bool = False,
        pressed: bool = False,
        overloaded: bool = False,
    ) -> None:
        self.bookings = sorted(bookings, key=lambda booking: booking.start)
        self.goals = list(goals)
        self.crowded = crowded  # a limit has made some step start earlier
        self.pressed = pressed  # not all of it fits
        self.overloaded = overloaded  # by more than smaller pulls or another order could mend

    def unstarted(self, ref: Ref, step: str) -> list[Booking]:
        """The next bookings of a step. Those of runs which are asked for come first."""
        return [each for each in self._by_step.get((ref, step), ()) if not each.started]

    def in_call(self, ref: Ref, step: str, leads: bool) -> list[Booking]:
        """The booking, if any, that a step uses in a call. One that `leads` may have begun it."""
        begun = [each for each in self._by_step.get((ref, step), ()) if leads and each.started]
        return begun[-1:] or self.unstarted(ref, step)[:1]

    def begin(self, booking: Booking) -> None:
        booking.started = True
        node = booking.ref[0]
        if self.crowded and node.scheme and node.job.max_active_runs:
            # Its partitions get room in the order of their line. This one takes the first place.
            others = self._by_job[node, booking.step]
            while others and others[0].started:
                others.popleft()
            first = others[0] if others and others[0].wanted else booking
            if first.start < booking.start:
                first.start, booking.start = booking.start, first.start

    def in_the_way(
        self,
        own: Booking | None,
        needs: Needs,
        span: tuple[float, float],
        running: Callable[[], Iterable[Running]],
        size: Callable[[Limit], float],
        counts: Callable[[Booking], bool],
    ) -> Booking | None:
        """The first booking that `counts` and would lose its place if a step took this span."""
        now, end = span[0], span[1] - TOUCHING_SECONDS
        for limit, amount in needs:
            ends: list[tuple[float, float]] | None = None
            level = 0.0
            for start, taken, booking in self._held(limit, now):
                if start >= end:
                    break
                until = start + booking.seconds
                if booking is own or booking.started or until <= now or not counts(booking):
                    continue
                if booking.held_at == now and booking.start <= now:
                    continue  # it is overdue and cannot start either, so its place is of no use
                if ends is None:
                    ends = [(r.end, n) for r in running() for each, n in r.needs if each == limit]
                    heapq.heapify(ends)
                    level = amount + sum(n for _, n in ends)
                while ends and ends[0][0] <= max(start, now) + TOUCHING_SECONDS:
                    level -= heapq.heappop(ends)[1]
                level += taken
                if level > size(limit) + 1e-9:
                    return booking
                heapq.heappush(ends, (until, taken))
        return None

    def _held(self, limit: Limit, now: float) -> Iterator[_Held]:
        held = self._by_limit.get(limit)
        while held and (held[0][2].started or held[0][0] + held[0][2].seconds <= now):
            held.popleft()
        return iter(held or ())

    @cached_property
    def _by_step(self) -> dict[tuple[Ref, str], list[Booking]]:
        found: dict[tuple[Ref, str], list[Booking]] = {}
        for booking in sorted(self.bookings, key=lambda b: (not b.wanted, b.goal.hopeless)):
            found.setdefault((booking.ref, booking.step), []).append(booking)
        return found

    @cached_property
    def _by_job(self) -> dict[tuple[JobNode, str], deque[Booking]]:
        found: dict[tuple[JobNode, str], deque[Booking]] = {}
        for booking in self.bookings:
            found.setdefault((booking.ref[0], booking.step), deque()).append(booking)
        return found

    @cached_property
    def _by_limit(self) -> dict[Limit, deque[_Held]]:
        found: dict[Limit, deque[_Held]] = {}
        for booking in sorted(self.bookings, key=kept_from):
            for limit, amount in booking.needs if kept_from(booking) < NEVER else ():
                # A run that has room under its job's limit keeps it, whether it starts or not.
                if limit.kind != "job":
                    found.setdefault(limit, deque()).append((kept_from(booking), amount, booking))
        return found


def kept_from(booking: Booking) -> float:
    """When a booking's place begins. One that has fallen behind goes as soon as it can."""
    if booking.goal.hopeless:
        return NEVER
    return max(booking.start, booking.earliest) if booking.wanted else booking.start
