"""How long a backfill will take."""

from collections import Counter, defaultdict

from headwater.model.commands import Backfill
from headwater.model.times import NEVER
from headwater.model.topology import JobNode, Topology
from headwater.plan.memory.durations import step_timing, timing
from headwater.plan.memory.state import State
from headwater.plan.reading.rehearsal import Rehearsal
from headwater.plan.timetable.limits import WORKERS, Limit, Limits, needs_of
from headwater.plan.wants.lines import room_for_backfills

_REHEARSED_RUNS = 2000


def backfill_seconds(
    topology: Topology, state: State, command: Backfill, runs: Counter[JobNode]
) -> float:
    """It takes over the `state`. `runs` are those that the backfill is expected to make."""
    least = _busiest_limit_seconds(topology, state, command, runs)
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
    topology: Topology, state: State, command: Backfill, runs: Counter[JobNode]
) -> float:
    limits, seconds = Limits(topology, state), 0.0
    work: defaultdict[Limit, float] = defaultdict(float)
    for node, count in runs.items():
        in_turn = count if node.job.depends_on_past else 1
        seconds = max(seconds, in_turn * timing(state, node).mean)
        for step in node.job.steps:
            for limit, amount in needs_of(node, step):
                work[limit] += count * amount * step_timing(state, node, step).mean
    at_once = min(room_for_backfills(state), command.concurrency or NEVER)
    sizes = {limit: at_once if limit == WORKERS else limits.size(limit) for limit in work}
    return max([seconds, *(work[limit] / (sizes[limit] or NEVER) for limit in work)])
