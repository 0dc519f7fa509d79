"""Attempts that run no user code."""

from headwater.model.graph import Step
from headwater.model.topology import Topology
from headwater.model.work import Assignment, Result
from headwater.plan.reading.rehearsal import pretended


def step_of(topology: Topology, assignment: Assignment) -> Step:
    step = topology.jobs[assignment.job].step(assignment.step)
    assert step is not None
    return step


def pretend(topology: Topology, assignment: Assignment) -> Result:
    node, key = topology.jobs[assignment.job], assignment.partition or ""
    return pretended(topology, node, assignment.step, key, assignment.attempt)
