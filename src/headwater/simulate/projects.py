"""The projects of a simulation: one with no name, or those of a workspace."""

import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from headwater.define.definitions import Definitions
from headwater.define.loading import collect
from headwater.model.deployments import SINGLE
from headwater.model.errors import NotFoundError, UsageError, suggest
from headwater.model.graph import Graph, Origin
from headwater.model.merging import admit, merge
from headwater.project import workspace
from headwater.project.loading import Given, load, take

#: One project, the path of a workspace file, or projects by name.
Projects = Given | Mapping[str, Given]
Stubs = Mapping[str, Callable[..., object]]


class Loaded:
    """Each project keeps definitions of its own, as its workers would."""

    def __init__(self, runtime: str | None, resources: Collection[str], stubs: Stubs) -> None:
        self.projects: dict[str, Definitions] = {}
        self.topology = merge({})
        self.limits: dict[str, int] = {}  # those of the workspace file
        self._runtime = runtime
        self._resources = resources
        self._stubs = stubs

    @property
    def graph(self) -> Graph:
        return self.topology.graph

    def take(
        self, given: Projects, vet: Callable[[Graph], object] | None
    ) -> dict[str, Definitions]:
        """Load all that are given, or none, and return them. Projects by name leave the others."""
        limits = self.limits
        kept = self.projects if isinstance(given, Mapping) else {}
        if isinstance(given, Mapping):
            found = {name: self._named(name, each) for name, each in given.items()}
        elif _is_workspace(given):
            listed = workspace.read_workspace(Path(str(given)))
            found = {name: self._load(entry.origin()) for name, entry in listed.entries.items()}
            limits = listed.limits
        elif set(self.projects) - {SINGLE}:
            raise UsageError(
                "Say which project of the workspace these definitions are, as in "
                f"reload({{{min(self.projects)!r}: definitions}}).",
                "definitions",
            )
        else:
            found = {SINGLE: take(given, self._runtime, self._resources)}
        found = self._stubbed(found)
        kept = {name: each for name, each in kept.items() if name != SINGLE}
        admitted = admit(_graphs(kept), _graphs(found))
        for error in admitted.refused.values():
            raise error
        if vet is not None:
            vet(admitted.topology.graph)
        self.projects, self.topology, self.limits = kept | found, admitted.topology, limits
        return found

    def _named(self, name: str, given: Given) -> Definitions:
        if not (isinstance(name, str) and name.strip()):
            raise UsageError(f"{name!r} is no name for a project. Use a word.", "definitions")
        if not isinstance(given, str | os.PathLike):
            return collect(given, resources=self._resources, partial=True)
        return self._load(Origin("file", os.path.abspath(given), os.getcwd(), None, name))

    def _load(self, origin: Origin) -> Definitions:
        return load(origin, resources=self._resources)

    def _stubbed(self, found: dict[str, Definitions]) -> dict[str, Definitions]:
        names = {
            project: {*each.topology.jobs, *map(".".join, each.bodies)}
            for project, each in found.items()
        }
        known = {name for each in names.values() for name in each}
        for name in () if self.projects else self._stubs:  # a reload may remove a job
            if name not in known:
                raise NotFoundError(f"There is no job or step {name!r}.{suggest(name, known)}")
        return {
            project: each.stubbed({n: s for n, s in self._stubs.items() if n in names[project]})
            for project, each in found.items()
        }


def _is_workspace(given: Given) -> bool:
    return isinstance(given, str | os.PathLike) and os.fspath(given).endswith(".toml")


def _graphs(projects: Mapping[str, Definitions]) -> dict[str, Graph]:
    return {name: each.graph for name, each in projects.items()}
