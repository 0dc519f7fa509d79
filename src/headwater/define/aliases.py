"""Other tools' module names, which resolve only while definitions load or run."""

import importlib
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

# Airflow files take this for granted, since Airflow installs it. The real one wins.
_IF_MISSING = "pendulum"


class _Aliases:
    """An import hook that is installed while anything is inside `active`."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.providers: dict[str, Callable[[str], ModuleType]] = {}
        self.for_children: list[str] = []
        self.users = 0
        self.served: set[str] = set()
        self.hidden: dict[str, ModuleType] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        root = name.partition(".")[0]
        # Python takes a name that `from airflow import` does not find for a module.
        if root not in self.providers or name.rpartition(".")[2].startswith("__"):
            return None
        if root == _IF_MISSING and root not in self.served:
            elsewhere = [entry for entry in sys.path if entry not in self.for_children]
            if real := PathFinder.find_spec(root, elsewhere):
                return real if name == root else None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        module = self.providers[spec.name.partition(".")[0]](spec.name)
        self.served.add(spec.name)
        return module

    def exec_module(self, module: ModuleType) -> None:
        """An alias is complete once it is made."""

    def install(self) -> None:
        roots = [root for root in self.providers if root != _IF_MISSING and root in sys.modules]
        if roots:
            names = [name for name in list(sys.modules) if name.partition(".")[0] in roots]
            self.hidden = {name: sys.modules.pop(name) for name in names}
        sys.meta_path.insert(0, self)
        sys.path[:0] = self.for_children

    def remove(self) -> None:
        sys.meta_path.remove(self)
        for folder in self.for_children:
            with suppress(ValueError):
                sys.path.remove(folder)
        while self.served:
            sys.modules.pop(self.served.pop(), None)
        sys.modules.update(self.hidden)
        self.hidden = {}


_aliases = _Aliases()


def provide(providers: dict[str, Callable[[str], ModuleType]], for_children: str) -> None:
    """Name what makes the modules under each top-level name. That builds on this package.

    A child that `multiprocessing` spawns gets its parent's `sys.path` and none of its import
    hooks, so the folder `for_children` has a file for each name, which calls `adopt`.
    """
    _aliases.providers |= providers
    _aliases.for_children.append(for_children)


def were_imported() -> bool:
    """Whether anything has imported an alias since they became active."""
    return bool(_aliases.served)


def adopt(name: str) -> None:
    """In a spawned child, make the aliases active for good, and import one in place of its file."""
    del sys.modules[name]
    _enter()
    importlib.import_module(name)


def _enter() -> None:
    with _aliases.lock:
        if not _aliases.users:
            _aliases.install()
        _aliases.users += 1


@contextmanager
def active() -> Iterator[None]:
    _enter()
    try:
        yield
    finally:
        with _aliases.lock:
            _aliases.users -= 1
            if not _aliases.users:
                _aliases.remove()
