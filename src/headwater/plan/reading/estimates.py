"""How long a backfill will take."""

from collections import Counter, defaultdict

from headwater.model.commands import Backfill
from headwater.model.times import NEVER
from headwater.model.topology import JobNode, Topology
from headwater.plan.memory.durations import step_timing
from headwater.plan.memory.state import State
from headwater.plan.reading.rehearsal import Rehearsal
from headwater.plan.timetable.limits import WORKERS, Limit, Limits, booked_needs
from headwater.plan.wants.lines import room_for_backfills

_REHEARSED_RUNS = 2000

Calls = dict[JobNode, tuple[int, float]]  # how many each job makes, and the seconds of them all


def backfill_seconds(
    topology: Topology, state: State, command: Backfill, runs: Counter[JobNode], calls: Calls
) -> float:
    """It takes over the `state`. `runs` are those that the backfill is expected to make."""
    least = _busiest_limit_seconds(topology, state, command, calls)
    if not 0 < runs.total() <= _REHEARSED_RUNS or len(topology.jobs) > _REHEARSED_RUNS:
        return least  # with many runs, how they pack at the end is lost in the whole
    rehearsal = Rehearsal(topology, state, 4 * _REHEARSED_RUNS)
    id = rehearsal.planner.apply(command).request or 0
    orders = rehearsal.planner.parts.demand.orders

    def is_over() -> bool:
        order = orders.get(id)
        return order is None or not (order.unblocked_wants or order.live_runs)

    rehearsal.play(NEVER, is_over)
    seconds = state.now - rehearsal.began
    return seconds if is_over() and id not in orders else max(seconds, least)


def _busiest_limit_seconds(
    topology: Topology, state: State, command: Backfill, calls: Calls
) -> float:
    limits, seconds = Limits(topology, state), 0.0
    work: defaultdict[Limit, float] = defaultdict(float)
    for node, (count, total) in calls.items():
        seconds = max(seconds, total if node.job.depends_on_past else total / max(count, 1))
        for step in node.job.steps:
            busy = count * step_timing(state, node, step).mean if node.job.kind == "dag" else total
            for limit, amount in booked_needs(state, node, step):
                if limit.kind != "group" or step.exclusive:
                    work[limit] += amount * busy
    at_once = min(room_for_backfills(state), command.concurrency or NEVER)
    sizes = {limit: at_once if limit == WORKERS else limits.size(limit) for limit in work}
    return max([seconds, *(work[limit] / (sizes[limit] or NEVER) for limit in work)])
