"""What steps compete for: workers, a project's share of them, pools, tags and `max_active_runs`."""

from functools import cache
from typing import Literal, NamedTuple

from headwater.model.graph import Step
from headwater.model.records import Attempt
from headwater.model.times import NEVER
from headwater.model.topology import JobNode, Topology
from headwater.plan.memory.state import State


class Limit(NamedTuple):
    kind: Literal["workers", "pool", "tag", "job", "group", "project"]
    name: str = ""


WORKERS = Limit("workers")

Needs = tuple[tuple[Limit, float], ...]  # how much of each limit a step holds while it runs


@cache
def _worker_of(project: str) -> Needs:
    return ((WORKERS, 1.0), (Limit("project", project), 1.0)) if project else ((WORKERS, 1.0),)


def needs_beside_worker(project: str, step: Step, group: str) -> Needs:
    """What an attempt holds while it runs, apart from its worker."""
    needs = [(Limit("project", project), 1.0)] if project else []
    needs += [(Limit("tag", tag), amount) for tag, amount in step.requires]
    needs += [(Limit("pool", step.pool), 1.0)] if step.pool else []
    needs += [(Limit("group", group), 1.0)] if group else []
    return tuple(needs)


def held_by(attempt: Attempt) -> Needs:
    """What an attempt took when it started, apart from its worker."""
    return tuple((Limit._make((kind, name)), amount) for kind, name, amount in attempt.holds)


def needs_of(node: JobNode, step: Step) -> Needs:
    """What the timetable plans for a step."""
    # The members of a call may well take turns, so a group is planned as one worker.
    group = node.job.group or step.exclusive
    limited = node.job.max_active_runs and node.scheme
    if not (step.pool or step.requires or group or limited):
        return _worker_of(node.job.project)
    needs = ((WORKERS, 1.0), *needs_beside_worker(node.job.project, step, group))
    return (*needs, (Limit("job", node.name), 1.0)) if limited else needs


def booked_needs(state: State, node: JobNode, step: Step) -> Needs:
    """What a step holds for the whole of its measured time. One that waits holds no worker."""
    needs = needs_of(node, step)
    if step.base in state.progress[node.name, node.scheme].waits:
        return tuple(need for need in needs if need[0].kind == "job")
    return needs


class Limits:
    def __init__(self, topology: Topology, state: State) -> None:
        self._topology = topology
        self._state = state

    def size(self, limit: Limit) -> float:
        """How much there is of a limit. Zero means that no worker provides it."""
        if limit.kind == "pool":
            return self._topology.graph.pools.get(limit.name, 1)
        if limit.kind == "job":
            return self._topology.jobs[limit.name].job.max_active_runs or NEVER
        if limit.kind == "group":
            return 1
        if limit.kind == "project":
            return self._state.capacity_of(limit.name)
        if limit.kind == "workers":
            return self._state.capacity
        workers = self._state.workforce.workers
        return sum(worker.provides.get(limit.name, 0) for worker in workers if not worker.problem)
