"""A load of each project, made before there is a scheduler to take them."""

import time
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Self

from headwater.execute.spawner import PLAIN, locate, spawner_of
from headwater.model.deployments import SINGLE
from headwater.model.errors import DefinitionError, UsageError
from headwater.model.graph import Graph, Origin
from headwater.model.merging import Admitted, admit
from headwater.project.workspace import Workspace, read_workspace
from headwater.scheduler.projects.load import Load, load_seconds

# Projects that load together go live together, so that an asset can move from one to another.
# One that takes longer than this holds up the others no further.
GATHER_SECONDS = 10.0


class Paths:
    """Where the projects are. `again` finds a single project anew, since its links may move."""

    def __init__(self, origin: Origin, again: Callable[[], Origin | None] | None = None) -> None:
        self.origin = origin
        self.is_workspace = origin.kind == "workspace"
        self._again = again
        self._last = Workspace(Path(origin.target), {})

    def read(self) -> dict[str, Callable[[], Load]]:
        """Return what makes a load of each project, or raise `UsageError` for a bad file."""
        if not self.is_workspace:
            return {SINGLE: partial(Load, SINGLE, PLAIN, self._locate_single)}
        workspace = self._last = read_workspace(Path(self.origin.target)).after(self._last)
        return {name: partial(_load, workspace, name) for name in workspace.entries}

    def maker(self, name: str) -> Callable[[], Load]:
        if make := self.read().get(name):
            return make
        raise UsageError(f"{self.origin.target} does not list it on this machine. Add it there.")

    def _locate_single(self) -> tuple[Origin, None]:
        found = self._again() if self._again else None
        return found if found and found.kind != "workspace" else self.origin, None


def _load(workspace: Workspace, name: str) -> Load:
    return Load(name, spawner_of(workspace, name), partial(locate, workspace.entries[name]))


class Lineup:
    """It starts to load at once, with no thread until `wait`."""

    def __init__(self, origin: Origin | Paths, only: Collection[str] | None = None) -> None:
        self.paths = origin if isinstance(origin, Paths) else Paths(origin)
        self.loads = {
            name: make() for name, make in self.paths.read().items() if only is None or name in only
        }
        for load in self.loads.values():
            load.begin()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @property
    def errors(self) -> dict[str, DefinitionError]:
        return {name: load.error for name, load in self.loads.items() if load.error}

    def wait(self, *, gather: bool = False) -> None:
        """With `gather`, those that are slow are left loading.

        Without it, a single project may take as long as it likes, since it holds up no other.
        """
        for load in self.loads.values():
            load.start(load_seconds() if gather or self.paths.is_workspace else None)
        deadline = time.monotonic() + GATHER_SECONDS
        for load in self.loads.values():
            load.done.wait(max(deadline - time.monotonic(), 0) if gather else None)

    def offers(self) -> dict[str, Graph]:
        """Wait, and return the graph of each project that loaded."""
        self.wait()
        return {name: load.loaded.graph for name, load in self.loads.items() if load.loaded}

    def require_some(self) -> None:
        """Wait, and raise their errors if none has loaded."""
        if not self.offers():
            raise joined(self.errors)

    def graph(self, stored: Callable[[], Mapping[str, Graph]], *, strict: bool = False) -> Graph:
        """Wait, and merge them. One that fails is in `errors`, and keeps its stored graph.

        The errors are raised if none loads, or with `strict` if any does not.
        """
        offers = self.offers()
        if offers and self.paths.is_workspace:
            good = {name: graph for name, graph in stored().items() if name in self.loads}
            admitted = admit_offers(good, offers, self.loads)
            for name, refusal in admitted.refused.items():
                self.loads[name].fail(refusal)
            if len(admitted.refused) < len(offers) and not (strict and self.errors):
                return admitted.topology.graph
        elif offers:
            return offers[SINGLE]
        raise joined(self.errors)

    def replace(self, load: Load) -> None:
        if earlier := self.loads.get(load.name):
            earlier.close()
        self.loads[load.name] = load

    def close(self) -> None:
        for load in list(self.loads.values()):
            load.close()


def admit_offers(
    good: Mapping[str, Graph], offers: Mapping[str, Graph], names: Iterable[str]
) -> Admitted:
    return admit(good, offers, complete=all(name in good or name in offers for name in names))


def described(name: str, error: object) -> str:
    return f"Project {name}: {error}" if name else str(error)


def joined(errors: Mapping[str, DefinitionError]) -> DefinitionError:
    if SINGLE in errors:
        return errors[SINGLE]
    return DefinitionError("\n".join(described(name, error) for name, error in errors.items()))
