"""What a worker must be told in a workspace, since it knows only its own project."""

from msgspec.structs import replace

from headwater.model.topology import Topology
from headwater.model.work import Assignment


def placed(topology: Topology, assignment: Assignment) -> Assignment:
    project = topology.jobs[assignment.job].job.project
    if not project:
        return assignment
    trials = (each for trial in assignment.trials for each in trial.inputs.values())
    names = {each.asset for inputs in (assignment.inputs, *trials) for each in inputs.values()}
    makers = {
        name: " or ".join(others)
        for name in names | {trial.asset for trial in assignment.trials}
        if (
            others := sorted({job.job.project for job in topology.assets[name].writers} - {project})
        )
    }
    members = tuple(placed(topology, member) for member in assignment.members)
    return replace(assignment, project=project, makers=makers, members=members)
