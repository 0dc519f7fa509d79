"""How long the calls of batches take: as measured, else as declared."""

from collections.abc import Iterator

from headwater.model.records import Attempt
from headwater.model.topology import JobNode, Topology
from headwater.plan.memory.durations import timing, updated
from headwater.plan.memory.state import State


def range_seconds(state: State, node: JobNode, size: int) -> float:
    """One call for so many partitions, on the line through a call for one and a larger call."""
    progress, one = state.progress[node.name, node.scheme], timing(state, node).mean
    if progress.range is None:
        return one
    known_size, known = progress.range
    if progress.duration is None or known < one:
        one = known  # nothing says how much of that was the fixed cost
    return one + (known - one) * (size - 1) / (known_size - 1)


def startup_seconds(topology: Topology, state: State, node: JobNode) -> float:
    """The fixed cost of a call of a job's group."""
    if not node.job.group:
        return 0.0
    known = state.progress[node.name, node.scheme].startup
    return known.mean if known else topology.groups[node.job.group].startup_seconds


def member_ends(topology: Topology, state: State, batch: int) -> Iterator[tuple[Attempt, float]]:
    """When each open member of a call should be reported. Those of a group take turns."""
    attempts = [state.attempts[id] for id in state.seats.batches[batch]]
    first, nodes = attempts[0], [topology.jobs.get(state.runs[a.run].job) for a in attempts]
    assert first.batch is not None
    known = [node for node in dict.fromkeys(nodes) if node is not None]
    if not any(node.job.group for node in known):
        seconds = range_seconds(state, known[0], first.batch.size) if known else 0.0
        yield from ((attempt, first.started + seconds) for attempt in attempts)
        return
    end = first.started + max(startup_seconds(topology, state, node) for node in known)
    if len(attempts) < first.batch.size:
        end = max(end, state.now)
    for attempt, node in zip(attempts, nodes, strict=True):
        yield attempt, (end := end + (timing(state, node).mean if node else 0.0))


def measure_range(state: State, node: JobNode, size: int, seconds: float) -> None:
    progress = state.progress[node.name, node.scheme]
    if size == 1:
        step = node.job.steps[0]
        progress.duration = updated(progress.duration, step.expected_seconds, seconds)
    elif progress.range is None or 2 * size >= min(progress.range[0], node.job.batch):
        progress.range = size, seconds  # a much shorter range says little about a full one
    state.save(progress)


def measure_startup(state: State, node: JobNode, seconds: float) -> None:
    progress = state.progress[node.name, node.scheme]
    progress.startup = updated(progress.startup, None, seconds)
    state.save(progress)
