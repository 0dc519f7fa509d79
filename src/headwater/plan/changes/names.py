"""The planner's part in renaming and forgetting. The ledger moves the rows."""

from headwater.model.errors import NotFoundError, UsageError, suggest
from headwater.model.facts import Renamed
from headwater.model.renames import declared_renames
from headwater.model.topology import Topology, checker_name
from headwater.plan.memory.state import State


def note_renames(topology: Topology, state: State) -> None:
    """Once loaded, a `renamed_from` is spent, whatever happens to the old name later."""
    for each in declared_renames(topology.graph):
        if (each.renamed_from, each.name) not in state.renamed:
            state.save(Renamed(each.renamed_from, each.name))


def check_undefined(topology: Topology, name: str) -> None:
    node, asset = topology.jobs.get(name), topology.find_asset(name)
    if node is None and asset is None:
        return
    reads = (asset.readers or asset.latest) if asset else []
    if node is None and asset and reads and not (asset.writers or asset.asset.declared):
        reader = reads[0].reader
        problem, fix = f"read by {reader.name} ({reader.job.location})", "Remove that read"
    else:
        location = node.job.location if node else asset.asset.location if asset else ""
        problem, fix = f"defined at {location}", "Remove it from the definitions"
    raise UsageError(
        f"{name} is still {problem}, so nothing was removed. {fix}, have any running scheduler "
        "load that, and then forget it.",
        "name",
    )


def check_forgettable(topology: Topology, state: State, name: str) -> None:
    check_undefined(topology, name)
    known = {job for job, _ in state.progress} | state.updated_assets()
    if name not in known:
        gone = known - topology.jobs.keys() - topology.assets.keys()
        raise NotFoundError(f"Nothing is stored under {name!r}.{suggest(name, gone)}", "name")
    if run := next(
        (run for run in state.runs.values() if run.job in (name, checker_name(name))), None
    ):
        raise UsageError(
            f"Run {run.id} of {name} is still under way. Wait for it, or stop it with "
            f"`headwater runs cancel {run.id}`.",
            "name",
        )
