"""A sidecar for each project, and the delivery of alerts to their handlers."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from headwater.execute.spawner import Spawner
from headwater.model.graph import Graph, Origin
from headwater.model.merging import share_of
from headwater.model.records import Alert
from headwater.scheduler.alerts import Deliver, Dispatch
from headwater.scheduler.projects.roster import Change
from headwater.scheduler.sidecar.supervisor import Sidecar

if TYPE_CHECKING:
    from headwater.ledger import Ledger
    from headwater.scheduler.core import Scheduler

_Following = tuple[Origin, Graph, Spawner]


class Sidecars:
    """`on_trouble` is given a helper's name and why it is down, or None once that is over."""

    def __init__(
        self,
        scheduler: "Scheduler",
        ledger: "Ledger",
        on_trouble: Callable[[str, str | None], None],
    ) -> None:
        self._scheduler = scheduler
        self._ledger = ledger
        self._on_trouble = on_trouble
        self._dispatch = Dispatch(scheduler, ledger)
        self._sidecars: dict[str, Sidecar] = {}
        self._following: dict[str, _Following] = {}
        self._graphs: dict[str, Graph] = {}

    def follow(self, change: Change) -> None:
        """Start again those whose code or share of the watchers is new. On the loop's thread."""
        before, self._graphs = self._graphs, change.graphs
        for name in self._following.keys() - change.graphs.keys():
            origin, _, spawner = self._following.pop(name)
            self._sidecars[name].load(origin, Graph(), spawner)
        for load in change.taken:
            assert load.origin is not None
            self._load(load.name, (load.origin, self._share(load.name), load.spawner))
        # A watcher that two projects define runs in one, so it may have passed to the other.
        changed = [
            n for n in {*before, *change.graphs} if before.get(n) is not change.graphs.get(n)
        ]
        watched = {
            asset
            for name in changed
            for graphs in (before, change.graphs)
            for asset in _watched(graphs.get(name, Graph()))
        }
        for name, (origin, share, spawner) in list(self._following.items()) if watched else ():
            concerned = name not in changed and watched & _watched(change.graphs[name])
            if concerned and (new := self._share(name)) != share:
                self._load(name, (origin, new, spawner))
        handlers: dict[str, Deliver] = {
            f"{name}/{handler}" if name else handler: partial(self._handle, name, handler)
            for name, (_, share, _) in self._following.items()
            for handler in share.alert_handlers
        }
        self._dispatch.load(handlers)

    def close(self) -> None:
        self._dispatch.close()
        for sidecar in self._sidecars.values():
            sidecar.close()

    def _share(self, name: str) -> Graph:
        own = self._graphs[name]
        if not name:
            return own
        merged = self._scheduler.planner.topology.graph
        share = share_of(merged, name) if _watched(own) else Graph()
        return replace(share, alert_handlers=own.alert_handlers)

    def _load(self, name: str, following: _Following) -> None:
        if name not in self._sidecars:
            report = partial(self._on_trouble, f"sidecar:{name}" if name else "sidecar")
            report(None)
            self._sidecars[name] = Sidecar(self._scheduler, self._ledger, report)
        self._following[name] = following
        self._sidecars[name].load(*following)

    def _handle(self, project: str, handler: str, alert: Alert) -> None:
        if not project or project in (self._concerned(alert.asset) or {project}):
            self._sidecars[project].handle(handler, alert)

    def _concerned(self, name: str) -> set[str]:
        """The projects that make a job or an asset, or for an external one, all that name it."""
        topology = self._scheduler.planner.topology
        if node := topology.jobs.get(name):
            return {node.job.project}
        if (asset := topology.assets.get(name)) and asset.writers:
            return {writer.job.project for writer in asset.writers}
        graphs = self._graphs.items()
        return {project for project, graph in graphs if any(a.name == name for a in graph.assets)}


def _watched(graph: Graph) -> set[str]:
    return {asset.name for asset in graph.assets if asset.watches}
