"""What a worker must be told in a workspace, since it knows only its own project."""

from msgspec.structs import replace

from headwater.model.graph import Asset
from headwater.model.questions import Answer
from headwater.model.topology import Topology
from headwater.model.work import Assignment


def all_assets(topology: Topology) -> Answer:
    """Most assets have no place, and go by their names alone."""
    assets = topology.graph.assets
    return Answer(
        assets=[
            Asset(each.name, each.uri, each.partitions, watches=each.watches)
            for each in assets
            if each.uri or each.watches or "://" in each.name
        ],
        keys=[each.name for each in assets if not (each.uri or each.watches or "://" in each.name)],
    )


def placed(topology: Topology, assignment: Assignment, deploys: int) -> Assignment:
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
    members = tuple(placed(topology, member, deploys) for member in assignment.members)
    return replace(assignment, project=project, deploys=deploys, makers=makers, members=members)
