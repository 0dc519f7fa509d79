"""The projects that a term runs: each one's last good graph, and how a load changes them."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from headwater.ledger import Holder, Ledger
from headwater.model.deployments import MAX_EARLIER, SINGLE, Deployment, Served
from headwater.model.errors import DefinitionError
from headwater.model.graph import Graph, Origin
from headwater.model.recoding import new_versions
from headwater.model.renames import declared_renames
from headwater.model.storage import Changes
from headwater.model.topology import Topology
from headwater.scheduler.projects.lineup import admit_offers
from headwater.scheduler.projects.load import Load


class Change(NamedTuple):
    """What some finished loads come to. Each that was refused has an error by now."""

    loads: Sequence[Load]
    names: Collection[str]  # of all the projects that there are from now on
    graphs: dict[str, Graph]
    topology: Topology | None  # None if the merged graph stays as it is
    versions: Mapping[str, str] = {}  # by job, the new `code_version`s of a graph that so stays

    @property
    def taken(self) -> list[Load]:
        return [load for load in self.loads if load.loaded]


def outdated(load: Load, stored: Deployment | None) -> DefinitionError | None:
    """Why a load that nobody asked for must not take the place of what was deployed."""
    if stored is None or load.origin is None or load.version in (None, stored.version):
        return None
    if load.must_be is None and not (load.inherited and load.version in stored.earlier):
        return None
    return DefinitionError(
        f"{load.origin.target} is version {load.version} on this machine, but version "
        f"{stored.version} was deployed, and a takeover never goes back. Put the deployed code "
        "here, then run `headwater reload`."
    )


class Roster:
    """One thread at a time may use it."""

    def __init__(self, ledger: Ledger, holder: Holder) -> None:
        self._ledger = ledger
        self._server = holder.host if holder.command == "serve" else None
        self._workspace: Origin | None = None
        self.graphs: dict[str, Graph] = {}
        self.deployments: dict[str, Deployment] = {}
        self.topology: Topology | None = None
        self.running: set[str] = set()  # the projects whose code this term has

    def begin(self, origin: Origin) -> None:
        self._workspace = origin if origin.kind == "workspace" else None
        self.graphs = self._ledger.project_graphs()
        self.deployments = self._ledger.deployments()

    def weigh(self, loads: Sequence[Load], names: Collection[str]) -> Change:
        """Decide which loads fit. It changes nothing here, so the loop need not wait for it."""
        for load in loads:
            if refusal := outdated(load, self.deployments.get(load.name)):
                load.fail(refusal)
        good = {name: graph for name, graph in self.graphs.items() if name in names}
        offers = {load.name: load.loaded.graph for load in loads if load.loaded}
        if self.topology is not None:
            offers = {name: graph for name, graph in offers.items() if graph != good.get(name)}
            # Most deploys change no arrow or option. Those cost nothing for the other projects.
            found = [new_versions(good.get(name), graph) for name, graph in offers.items()]
            if None not in found and len(good) == len(self.graphs):
                versions = {job: each[job] for each in filter(None, found) for job in each}
                return Change(loads, names, good | offers, None, versions)
        admitted = admit_offers(good, offers, names)
        for load in loads:
            if refusal := admitted.refused.get(load.name):
                load.fail(refusal)
        same = len(admitted.refused) == len(offers) and len(good) == len(self.graphs)
        topology = None if same and self.topology else admitted.topology
        return Change(loads, names, dict(admitted.graphs), topology)

    def without_renames(self, change: Change, refusal: DefinitionError) -> Change:
        """Weigh again, once the ledger has said that it cannot follow a rename."""
        blamed = [x for x in change.loads if x.loaded and declared_renames(x.loaded.graph)]
        if not (blamed := blamed or change.taken):
            raise refusal
        for load in blamed:
            load.fail(refusal)
        return self.weigh(change.loads, change.names)

    def take(self, change: Change) -> Changes:
        """Follow a change, and return what to store of it."""
        stored = Changes()
        for name in (self.deployments.keys() | self.graphs.keys()) - set(change.names):
            stored.deployments[name] = None
            self.deployments.pop(name, None)
            self.running.discard(name)
        for load in change.loads:
            self.deployments[load.name] = stored.deployments[load.name] = self._after(load)
            if load.loaded:
                self.running.add(load.name)
                graph, before = change.graphs[load.name], self.graphs.get(load.name)
                if graph is not before and graph != before:
                    stored.graphs[load.name] = graph
                if load.name == SINGLE:
                    stored.origin = load.origin
        if self.topology is None:
            stored.origin = stored.origin or self._workspace
            for name in set(change.names) - stored.deployments.keys():
                slow = replace(self.deployments.get(name, Deployment()), loading=True, down=True)
                self.deployments[name] = stored.deployments[name] = slow
        self.graphs, self.topology = change.graphs, change.topology or self.topology
        return stored

    def note_loading(self, loads: Sequence[Load]) -> Changes:
        """Return what to store of loads that have begun."""
        stored = Changes()
        for load in loads:
            self.deployments[load.name] = stored.deployments[load.name] = replace(
                self.deployments.get(load.name, Deployment()),
                tried=(load.instead_of or load).origin,
                loading=True,
                down=load.name not in self.running,
            )
        return stored

    def _after(self, load: Load) -> Deployment:
        before = self.deployments.get(load.name, Deployment())
        failed = load.instead_of or load
        if load.version is None or load.instead_of:
            down = load.version is None and load.name not in self.running
            return replace(
                before, tried=failed.origin, loading=False, error=str(failed.error), down=down
            )
        earlier = [each for each in (*before.earlier, before.version) if each != load.version]
        served, origin = before.served, self._workspace or load.origin
        if self._server and origin:
            served = Served(self._server, origin)
        return Deployment(
            served=served,
            origin=load.origin,
            python=load.spawner.python,
            version=load.version,
            loaded=load.began,
            reloads=before.reloads + load.asked,
            earlier=tuple(filter(None, earlier[-MAX_EARLIER:])),
        )
