"""One project on one Dask worker, kept loaded at the version that the scheduler runs."""

import os
import threading
import time
from dataclasses import replace
from pathlib import Path

from msgspec import Struct

from headwater.execute.files import LocalFiles
from headwater.execute.fitness import mismatch
from headwater.execute.host import Host
from headwater.execute.pools import Pools
from headwater.execute.spawner import PLAIN, Spawner, locate, spawner_of
from headwater.execute.store import Store
from headwater.model.errors import DefinitionError, UsageError
from headwater.model.graph import Origin
from headwater.processes.pulse import Backoff
from headwater.project.workspace import read_workspace

WORKSPACE_VARIABLE = "HEADWATER_WORKSPACE"


class Wanted(Struct, frozen=True):
    """One load by the scheduler. Each has a new `serial`, since its variables may have changed."""

    serial: int
    origin: Origin
    digest: str
    python: str | None = None
    workspace: str | None = None


class Served(Struct, frozen=True):
    """How a worker stands with a `Wanted`. With no workers and no problem, it is loading."""

    serial: int
    usable: int = 0
    problem: str | None = None
    absent: bool = False  # the problem is that this machine does not have the project


class Bay:
    def __init__(self, wanted: Wanted, pools: Pools, store: Store, lease: float) -> None:
        self._project = wanted.origin.project
        self._wanted: Wanted | None = wanted
        self._pools = pools
        self._store = store
        self._lease = lease
        self._changed = threading.Condition()
        self._loading: Host | None = None
        self._refusal: Served | None = None
        self.loaded: int | None = None  # the serial that its pool runs
        self._thread = threading.Thread(target=self._tend, name="headwater-bay", daemon=True)
        self._thread.start()

    def want(self, wanted: Wanted | None, lease: float) -> None:
        """With None it ends, and its workers go once they have finished."""
        with self._changed:
            if self._loading and wanted != self._wanted:
                self._loading.keeper.lease(0.0)  # an import that hangs yields to the next
            elif self._loading:
                self._loading.keeper.lease(lease)
            self._wanted, self._lease = wanted, lease
            if wanted is None:
                self._pools.drop(self._project)
            self._changed.notify()

    def join(self) -> None:
        self._thread.join()

    def served(self, serial: int) -> Served:
        if self.loaded == serial and (health := self._pools.health().get(self._project)):
            return Served(serial, health[0], None if health[0] else health[1])
        refusal = self._refusal
        return refusal if refusal and refusal.serial == serial else Served(serial)

    def _tend(self) -> None:
        retry_at, backoff = 0.0, Backoff(1.0, 60.0)
        while True:
            with self._changed:
                if (wanted := self._wanted) is None:
                    return
                refused = self._refusal is not None and self._refusal.serial == wanted.serial
                rest_seconds = retry_at - time.monotonic() if refused else 0.0
                if rest_seconds > 0 or wanted.serial == self.loaded:
                    self._changed.wait(rest_seconds if rest_seconds > 0 else None)
                    continue
            if not refused:
                backoff.reset()
            self._refusal = self._load(wanted)
            retry_at = time.monotonic() + backoff.next()

    def _load(self, wanted: Wanted) -> Served | None:
        files = self._store.files
        if isinstance(files, LocalFiles) and not os.path.isdir(files.root):
            problem = f"it cannot see the value store {files.root}"
            return Served(wanted.serial, 0, f"{problem}; set HEADWATER_STORE to a shared one")
        try:
            origin, spawner = _find(wanted)
            spawner.vet()
            host = Host(origin, spawner)
        except UsageError as error:
            return Served(wanted.serial, 0, f"it does not have the project: {error}", absent=True)
        except (DefinitionError, OSError) as error:
            return Served(wanted.serial, 0, f"it cannot start a process ({error})")
        with self._changed:
            self._loading = host
            host.keeper.lease(self._lease if self._wanted == wanted else 0.0)
        difference = mismatch(host, wanted.digest)
        with self._changed:
            self._loading = None
            if difference is None and self._wanted == wanted:
                self._pools.load(host)
                self.loaded = wanted.serial
                return None
        host.close()
        return Served(wanted.serial, 0, difference)


def _find(wanted: Wanted) -> tuple[Origin, Spawner]:
    """A worker has a project where the scheduler does, unless it has its own workspace file."""
    if wanted.workspace is None:
        return wanted.origin, PLAIN
    name, own = wanted.origin.project, os.environ.get(WORKSPACE_VARIABLE, "").strip()
    workspace = read_workspace(Path(own or wanted.workspace))
    origin, python = locate(workspace.entry(name)) if own else (wanted.origin, wanted.python)
    for path in (python, origin.target if origin.kind == "file" else origin.directory):
        if path and not os.path.exists(path):
            raise UsageError(f"{path} does not exist there.")
    return origin, replace(spawner_of(workspace, name), python=python)
