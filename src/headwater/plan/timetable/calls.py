"""The calls of batches, as the timetable sees them."""

from headwater.model.topology import Topology
from headwater.plan.memory.call_times import member_ends
from headwater.plan.memory.state import State
from headwater.plan.timetable.limits import WORKERS, Limit, needs_of
from headwater.plan.timetable.placement import Running


def running_in_batches(topology: Topology, state: State) -> dict[tuple[int, str], Running]:
    """By run and step. A call holds its limits once, until its last member is reported."""
    found = {}
    for batch in state.seats.batches:
        ends = list(member_ends(topology, state, batch))
        needs: dict[Limit, float] = {WORKERS: 1.0}
        for name in {state.runs[attempt.run].job for attempt, _ in ends}:
            if (node := topology.jobs.get(name)) is not None:
                needs.update(needs_of(node, node.job.steps[0]))
        for attempt, end in ends:
            end += 2 * max(state.now - end, 0.0)  # it may well overrun by as much again
            held = tuple(needs.items()) if attempt is ends[-1][0] else ()
            found[attempt.run, attempt.step] = Running(attempt.started, end, held)
    return found
