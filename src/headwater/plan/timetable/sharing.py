"""How much a pull rebuilds: of the sizes that fit, the one that wastes least.

Each slot has to run once in every *period* of the tightest target below it. A run that brings its
data forward by only half of that period wastes half of its work. So a loose target reuses what a
tight one has just fetched, and fetches again itself when the tight one is about to anyway.
"""

import heapq
from collections.abc import Callable, Iterator, Mapping
from enum import Enum, auto
from functools import cache, partial
from itertools import count
from typing import NamedTuple

from headwater.model.times import NEVER
from headwater.model.topology import JobNode
from headwater.plan.memory.state import JUST_AFTER
from headwater.plan.timetable.skyline import TOUCHING_SECONDS
from headwater.plan.wants.cone import Member, end_of_pull

_FITS_SECONDS = 0.1
_SIZES_TRIED = 4  # on the timetable, where limits bind


class Room(NamedTuple):
    """What the timetable leaves to a pull."""

    ends_by: float
    work_seconds: float
    #: Whether a threshold leaves time for the pull after it or, with `due_by` alone, is new enough.
    suffices: Callable[[float], bool]
    newest: bool  # it takes all that fits, whatever that wastes
    #: Limits spread its runs out. Their ages then differ by that alone, which is no waste.
    spread: bool
    #: Where limits bind: how long the most pressed step could wait, given a threshold.
    slack_with: Callable[[float], float] | None


class _Stage(Enum):
    """What a member becomes as the threshold passes a time."""

    WAITED_FOR = auto()
    RUNS_AGAIN = auto()  # after the run under way, as others have asked already
    RUNS = auto()  # for this pull alone


class _Size(NamedTuple):
    threshold: float | None  # None while it gains nothing, or others as old are still to come
    work_seconds: float
    waste_seconds: float
    least_waste_seconds: float  # of this and of every larger size


def choose_threshold(
    top: Member,
    now: float,
    room: Room,
    promised: Callable[[Member], float],
    periods: Mapping[JobNode, float],
) -> float:
    """Choose among the data times upstream and the present."""
    present, least = now + JUST_AFTER, NEVER
    ranked: list[tuple[bool, float, float]] = []
    too_small: list[float] = []
    for threshold, work, waste, least_from_here in _sizes(top, present, promised, periods):
        if room.spread:  # so it goes by the work for each second that it gains
            least_from_here = work / (present - promised(top))
            waste = work / ((threshold or present) - promised(top))
        if least_from_here > least + TOUCHING_SECONDS:
            break
        if threshold is not None and not room.suffices(threshold):
            too_small.append(threshold)
        elif threshold is not None:
            over = work > room.work_seconds + TOUCHING_SECONDS
            cost = work if over else 0.0 if room.newest else round(waste, 6)
            ranked.append((over, cost, -threshold))
            if not room.newest and room.slack_with is None:
                least = min(least, waste)
    enough = [-negated for *_, negated in sorted(ranked)]
    end = cache(partial(end_of_pull, top, now=now))
    in_time = (each for each in enough if end(each) <= room.ends_by + TOUCHING_SECONDS)
    if (best := next(in_time, None)) is not None:
        return best if room.slack_with is None else _best_fit([best, *in_time], room.slack_with)
    if room.newest:
        return enough[0] if enough else present
    # Time is short, so take the size that leaves the least lag when it ends. One that is on time
    # comes first.
    sizes = [*too_small[:1], *too_small[-_SIZES_TRIED:], *enough[:1]] or [present]
    return min(
        sizes,
        key=lambda each: (
            end(each) > room.ends_by + TOUCHING_SECONDS,
            round(end(each) - each, 3),
            -each,
        ),
    )


def _best_fit(thresholds: list[float], slack_with: Callable[[float], float]) -> float:
    """The first that the timetable has room for, or else the one that comes nearest."""
    tried = list(dict.fromkeys([*thresholds[: _SIZES_TRIED - 2], max(thresholds), min(thresholds)]))
    best, most = tried[0], -NEVER
    for threshold in tried if len(tried) > 1 else ():
        if (slack := slack_with(threshold)) >= -_FITS_SECONDS:
            return threshold
        if slack > most + _FITS_SECONDS:
            best, most = threshold, slack
    return best


def _sizes(
    top: Member,
    present: float,
    promised: Callable[[Member], float],
    periods: Mapping[JobNode, float],
) -> Iterator[_Size]:
    """Raise the threshold past one data time after another.

    A member is waited for once the threshold passes its horizon, and costs a run of its own once
    it passes what is promised. In between, a run under way may do without the one asked after it.
    """
    seen, serial = {top}, count()
    ahead = [(top.horizon, next(serial), top, _Stage.WAITED_FOR)]
    work = waste_at_present = waste_per_second = 0.0
    while ahead and ahead[0][0] < present:
        time, _, member, stage = heapq.heappop(ahead)
        if stage is _Stage.RUNS:
            period = periods.get(member.ref[0], NEVER)
            work += member.seconds
            waste_at_present += member.seconds * max(1 - (present - time) / period, 0.0)
            waste_per_second += member.seconds / period
        elif stage is _Stage.WAITED_FOR:
            heapq.heappush(ahead, (max(promised(member), time), next(serial), member, _Stage.RUNS))
            if time < member.after_run < promised(member):
                heapq.heappush(ahead, (member.after_run, next(serial), member, _Stage.RUNS_AGAIN))
            for parent in member.parents:
                if parent not in seen:
                    seen.add(parent)
                    joins = time if parent in member.needs else max(parent.horizon, time)
                    heapq.heappush(ahead, (joins, next(serial), parent, _Stage.WAITED_FOR))
        following = min(ahead[0][0], present) if ahead else present
        waste = waste_at_present + waste_per_second * (present - following)
        gains = following > max(time, promised(top))
        yield _Size(following if gains else None, work, waste, waste_at_present)
