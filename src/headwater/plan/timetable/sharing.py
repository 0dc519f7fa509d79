"""When a target must start, and how fresh a pull it should then make."""

from headwater.model.records import RunState
from headwater.model.times import NEVER
from headwater.plan.memory.state import JUST_AFTER, State
from headwater.plan.rules.freshness import deadline
from headwater.plan.timetable.cone import Cone, Effort

MIN_MARGIN_SECONDS = 1.0
_JITTERS_OF_MARGIN = 3.0
_SHARE_OF_SLACK = 0.1
_FIRST_BACKOFF_SECONDS = 30.0
_LONGEST_BACKOFF_SECONDS = 3600.0  # for a target with only `due_by`


def lead_seconds(effort: Effort) -> float:
    """How long before its deadline a pull must start when it need not wait for a worker."""
    return effort.path_seconds + MIN_MARGIN_SECONDS + _JITTERS_OF_MARGIN * effort.jitter_seconds


def affordable(seconds: float, slack_seconds: float) -> float:
    """Limit an allowance to a share of the time that a target has between its pulls."""
    return max(min(seconds, _SHARE_OF_SLACK * slack_seconds), 0.0)


def due(state: State, cone: Cone, horizon: float) -> float:
    node, key = cone.top.ref
    return deadline(node, state.slot(node, key), horizon)


def backoff_seconds(cone: Cone, failures: int) -> float:
    lag = cone.top.ref[0].job.max_lag_seconds or _LONGEST_BACKOFF_SECONDS
    return float(min(min(_FIRST_BACKOFF_SECONDS, lag / 4) * 2 ** min(failures - 1, 40), lag))


def retry_time(state: State, cone: Cone) -> float:
    """The earliest moment at which the failed or cancelled slots of a cone may be tried again."""
    time = -NEVER
    for member in cone.below(NEVER):
        slot = state.slot(*member.ref)
        if slot.failures and slot.outcome is not RunState.SUCCEEDED:
            time = max(time, slot.ended + backoff_seconds(cone, slot.failures))
    return time


def threshold(state: State, cone: Cone, start: float, lead: float) -> float:
    """Choose, among the data times upstream and `start`, the least work per second gained."""
    newest = start + JUST_AFTER
    before = due(state, cone, cone.top.will)
    best, least = newest, NEVER
    members = sorted(cone.below(newest), key=lambda member: member.will)
    work = 0.0
    for index, member in enumerate(members):
        work += member.seconds if member.will < newest else 0.0
        candidate = min(members[index + 1].will, newest) if index + 1 < len(members) else newest
        if candidate <= max(member.will, cone.top.will):
            continue
        after = due(state, cone, candidate)
        # A pull that leaves no time for the next one would only have to be made again.
        if after > before and after - lead > start and work / (after - before) <= least:
            best, least = candidate, work / (after - before)
    return best
