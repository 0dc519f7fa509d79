"""How long the calls of batches take: as measured, else as declared."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache

from headwater.model.ranges import ranges
from headwater.model.records import Attempt, Run, RunState
from headwater.model.topology import JobNode, Topology
from headwater.model.work import Result
from headwater.plan.memory.durations import timing, updated
from headwater.plan.memory.state import Ref, State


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


def added_seconds(topology: Topology, state: State, node: JobNode) -> float:
    """How much longer than its own duration a slot may take for being in a batch."""
    if node.job.group:
        # Three start-ups: its own call's, that of a call which has just taken the group, the worker
        # or a parent, and one for pulls that are made early to share a call. Members that wait for
        # a job outside the group miss the call of the rest, and need more.
        calls = 3 + _waits_outside(topology, node.job.group)
        return calls * startup_seconds(topology, state, node)
    size = min(max(len(state.book(node).pending), 1), node.job.batch)
    return max(range_seconds(state, node, size) - timing(state, node).mean, 0.0)


@lru_cache(maxsize=64)
def _waits_outside(topology: Topology, group: str) -> bool:
    return any(p.job.group != group for node in topology.grouped[group] for p in node.parents())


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
        # The next has been at work since the last report, and it is not over yet.
        since = _last_report(topology, state, known[0].job.group, first.started)
        end = max(since, state.now - (timing(state, nodes[0]).mean if nodes[0] else 0.0))
    for attempt, node in zip(attempts, nodes, strict=True):
        yield attempt, (end := end + (timing(state, node).mean if node else 0.0))


def _last_report(topology: Topology, state: State, group: str, started: float) -> float:
    """When a call last built an unpartitioned job, or else the present."""
    slots = (state.slot(node, "") for node in topology.grouped.get(group, ()) if not node.scheme)
    return max((slot.made for slot in slots if slot.started == started), default=state.now)


def calls_for(
    topology: Topology, state: State, refs: Iterable[Ref]
) -> dict[JobNode, tuple[int, float]]:
    """For each job with batches, the fewest calls for these slots and the seconds of their work.

    The calls of a group are put down to the job of it that needs the most.
    """
    keys: defaultdict[JobNode, list[str]] = defaultdict(list)
    for node, key in refs:
        if node.job.batch or node.job.group:
            keys[node].append(key)
    found: dict[JobNode, tuple[int, float]] = {}
    most: dict[str, tuple[int, JobNode]] = {}
    for node, own in keys.items():
        parts = ranges(node.partitions, own, max(node.job.batch, 1), state.names(node.name))
        if not (group := node.job.group):
            found[node] = len(parts), sum(range_seconds(state, node, len(p)) for p in parts)
            continue
        found[node] = 0, len(own) * timing(state, node).mean
        if group not in most or len(parts) > most[group][0]:
            most[group] = len(parts), node
    for calls, node in most.values():
        found[node] = calls, found[node][1] + calls * startup_seconds(topology, state, node)
    return found


class Stopwatch:
    """Times one call, and learns from it if all of it succeeds."""

    def __init__(self, state: State, size: int) -> None:
        self._state = state
        self._size = size
        self._started = state.now
        self._jobs: dict[JobNode, None] = {}  # those that did some work
        self._work_seconds = 0.0
        self._first_wait: float | None = None
        self._spoilt = False

    def reported(self, node: JobNode, run: Run, result: Result) -> None:
        self._spoilt |= run.mistimed or run.state is not RunState.SUCCEEDED
        if result.seconds or not node.job.group:
            self._jobs[node] = None
            self._work_seconds += result.seconds or 0.0
            if self._first_wait is None:
                self._first_wait = self._state.now - self._started - self._work_seconds

    def stop(self) -> None:
        state, seconds = self._state, self._state.now - self._started
        for node in () if self._spoilt or seconds < 0 else self._jobs:
            progress = state.progress[node.name, node.scheme]
            if node.job.group:
                # Where members work side by side, their times add up to more than the call's.
                fixed = max(seconds - self._work_seconds, self._first_wait or 0.0, 0.0)
                progress.startup = updated(progress.startup, None, fixed)
            elif self._size == 1:
                declared = node.job.steps[0].expected_seconds
                progress.duration = updated(progress.duration, declared, seconds)
            elif progress.range is None or 2 * self._size >= min(progress.range[0], node.job.batch):
                progress.range = self._size, seconds  # a short range says little about a full one
            state.save(progress)
