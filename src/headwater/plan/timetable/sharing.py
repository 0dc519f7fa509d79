"""How much a pull rebuilds: the least work for the time that it gains, of what fits."""

import heapq
from collections.abc import Callable, Iterator
from itertools import count
from typing import NamedTuple

from headwater.model.times import NEVER
from headwater.plan.memory.state import JUST_AFTER
from headwater.plan.timetable.cone import Member, end_of_pull
from headwater.plan.timetable.skyline import TOUCHING_SECONDS


class Room(NamedTuple):
    """What the timetable leaves to a pull."""

    ends_by: float
    work_seconds: float
    next_by: float  # the earliest deadline that the pull after this one could meet


def choose_threshold(
    top: Member,
    now: float,
    room: Room,
    deadline_at: Callable[[float], float],
    promised: Callable[[Member], float],
    *,
    newest: bool,
) -> float:
    """Choose among the data times upstream and the present. `newest` takes all that fits."""
    before, present = deadline_at(promised(top)), now + JUST_AFTER
    most_gain = deadline_at(present) - before
    options: list[tuple[float, float, float]] = []  # the cost of a second, the threshold, the work
    least = NEVER
    for threshold, work in _pulls(top, present, promised):
        if threshold is None:
            if work > least * most_gain:
                break  # no larger pull can be as good as one that was found
            continue
        after = deadline_at(threshold)
        useful = after > before and after >= room.next_by and not newest
        options.append((work / (after - before) if useful else NEVER, threshold, work))
        least = min(least, options[-1][0])
    ranked = sorted(options, key=lambda option: (option[0], -option[1]))
    for _, threshold, work in ranked:
        fits = work <= room.work_seconds + TOUCHING_SECONDS or threshold == options[0][1]
        if fits and end_of_pull(top, threshold, now) <= room.ends_by + TOUCHING_SECONDS:
            return threshold
    return ranked[0][1] if ranked else present  # it is late whatever it does


def _pulls(
    top: Member, present: float, promised: Callable[[Member], float]
) -> Iterator[tuple[float | None, float]]:
    """Raise the threshold past one data time after another, and yield the work so far after each.

    With it comes the threshold, or None while it gains nothing or others as old are still to come.
    A member is waited for once the threshold passes its horizon, and costs a run of its own once
    it passes what is promised.
    """
    least, seen, work, serial = promised(top), {top}, 0.0, count()
    ahead = [(top.horizon, next(serial), top, False)]
    while ahead and ahead[0][0] < present:
        time, _, member, runs = heapq.heappop(ahead)
        if runs:
            work += member.seconds
        else:
            heapq.heappush(ahead, (max(promised(member), time), next(serial), member, True))
            for parent in member.parents:
                if parent not in seen:
                    seen.add(parent)
                    joins = time if parent in member.needs else max(parent.horizon, time)
                    heapq.heappush(ahead, (joins, next(serial), parent, False))
        following = min(ahead[0][0], present) if ahead else present
        yield following if following > max(time, least) else None, work
