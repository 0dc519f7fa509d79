"""Attempts that run no user code."""

from headwater.model.graph import Step
from headwater.model.records import Outcome
from headwater.model.topology import Topology
from headwater.model.work import Assignment, Produced, Result
from headwater.plan.memory.durations import DEFAULT_STEP_SECONDS


def step_of(topology: Topology, assignment: Assignment) -> Step:
    step = topology.jobs[assignment.job].step(assignment.step)
    assert step is not None
    return step


def expected_seconds(step: Step) -> float:
    return DEFAULT_STEP_SECONDS if step.expected_seconds is None else step.expected_seconds


def pretend(topology: Topology, assignment: Assignment) -> Result:
    """Succeed, with a new version of each asset that the step writes for its own partition."""
    scheme = topology.jobs[assignment.job].partitions.scheme
    outputs = tuple(
        Produced(name, assignment.partition or "" if topology.assets[name].scheme else "")
        for name in step_of(topology, assignment).writes
        if topology.assets[name].scheme in (scheme, "")
    )
    return Result(assignment.attempt, Outcome.SUCCEEDED, outputs)
