"""What an actor who is limited to one project, or to some assets, may command.

It is judged here, on the jobs that a command comes to, so that no route or selection gets around
it and no reload can come in between. Roles do not depend on the graph, and the routes check them.
"""

from collections.abc import Iterable

from headwater.model import commands
from headwater.model.access import Actor
from headwater.model.commands import Command
from headwater.model.errors import ForbiddenError
from headwater.model.topology import AssetNode, JobNode, Topology, reach
from headwater.plan.memory.state import State
from headwater.plan.wants.demand import Demand


def authorise(command: Command, topology: Topology, state: State, demand: Demand) -> None:
    """Raise `ForbiddenError` if a command goes beyond its actor's limits."""
    if (actor := command.actor) is None:
        return
    if actor.assets:
        _only_updates(command, actor, topology)
    if actor.project:
        _Within(actor, topology, state, demand).check(command)


def _only_updates(command: Command, actor: Actor, topology: Topology) -> None:
    if not isinstance(command, commands.RecordUpdates):
        return actor.require("operator")
    allowed = set(map(topology.find_asset, actor.assets))
    for update in command.updates:
        if (asset := topology.asset(update.asset)) not in allowed:
            raise ForbiddenError(
                f"An update to {asset.name!r} needs the role operator. The token {actor.name!r} "
                f"may only post updates to {', '.join(actor.assets)}.",
                "asset",
            )


class _Within:
    def __init__(self, actor: Actor, topology: Topology, state: State, demand: Demand) -> None:
        self._actor = actor
        self._topology = topology
        self._state = state
        self._demand = demand

    def check(self, command: Command) -> None:
        match command:
            case commands.RecordUpdates():
                for update in command.updates:
                    self._name(update.asset)
            case commands.Trigger() | commands.Carry() | commands.SetFrozen():
                self._jobs([self._topology.job(command.job)])
            case commands.Build() | commands.Backfill() | commands.SetPaused():
                if not command.jobs:
                    raise self._refusal("with no selection it concerns every project")
                self._jobs(map(self._topology.job, command.jobs))
            case commands.Mark():
                self._name(command.name)
            case commands.Accept():
                self._name(command.asset)
            case commands.SetRetired():
                below = reach(self._name(command.name), upstream=False)
                self._jobs(node for node in below if node.partitions.keyed)
            case commands.CancelRun() | commands.RetryRun():
                if run := self._state.run(command.run):
                    self._jobs([self._topology.jobs.get(run.job) or self._gone(run.job)])
            case commands.SteerRequest():
                self._request(command.request)
            case _:
                raise self._refusal("the command belongs to no one project")

    def _request(self, id: int) -> None:
        """One that was made within the project holds no other's work. Any other may."""
        request = self._state.request(id)
        if request is None or not request.live or request.project == self._actor.project:
            return
        if not request.jobs:
            raise self._refusal(f"{request.kind} {id} was not made within the project")
        self._jobs(self._topology.jobs.get(name) or self._gone(name) for name in request.jobs)
        self._jobs(node for node, _ in self._demand.order(request).wants)

    def _name(self, name: str) -> list[JobNode]:
        """Return the jobs where a command on a job or an asset begins."""
        asset = self._topology.find_asset(name)
        if asset is not None and not asset.writers:
            return self._external(asset)
        nodes = list(asset.writers) if asset else [self._topology.job(name)]
        self._jobs(nodes)
        return nodes

    def _external(self, asset: AssetNode) -> list[JobNode]:
        """It is the project's that watches it, or else the one project's that reads it."""
        readers = [arrow.reader for arrow in asset.readers]
        owners = set(asset.asset.watched_by) or {node.job.project for node in readers}
        if owners != {self._actor.project}:
            raise self._actor.outside(
                "operator",
                f"the asset {asset.name!r} is not this project's alone",
                "A token made with --asset can post its updates.",
            )
        return readers

    def _jobs(self, nodes: Iterable[JobNode]) -> None:
        for node in nodes:
            if (project := node.job.project) != self._actor.project:
                place = f"the project {project!r}" if project else "no project of a workspace"
                raise self._refusal(f"the job {node.name!r} belongs to {place}")

    def _gone(self, name: str) -> JobNode:
        raise self._refusal(f"the job {name!r} is in no project now")

    def _refusal(self, why: str) -> ForbiddenError:
        fix = f"project:{self._actor.project} selects its jobs."
        return self._actor.outside("operator", why, fix)
