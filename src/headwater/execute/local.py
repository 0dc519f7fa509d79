"""Run attempts on this machine."""

import math
import os
import threading
from collections.abc import Callable

from msgspec.structs import replace

from headwater.execute.host import Host
from headwater.execute.pools import Health, Pools
from headwater.execute.store import Store
from headwater.model.deployments import SINGLE
from headwater.model.errors import UsageError
from headwater.model.facts import Worker, Workforce
from headwater.model.questions import Desk
from headwater.model.work import Assignment, Report, Result

MAX_WORKERS = 1024
_NAME = "local"


def read_provides() -> dict[str, float]:
    """Return the tags in HEADWATER_PROVIDES. One with no amount has no limit."""
    provides = {}
    for item in filter(str.strip, os.environ.get("HEADWATER_PROVIDES", "").split(",")):
        tag, counted, text = (part.strip() for part in item.partition("="))
        try:
            amount = float(text) if counted else float(MAX_WORKERS)
        except ValueError:
            amount = math.nan
        if not tag or not 0 <= amount < math.inf:
            raise UsageError(
                f"HEADWATER_PROVIDES has {item.strip()!r}. "
                "Write tags, each with an optional amount, as in 'gpu=1,big'."
            )
        provides[tag] = amount
    return provides


class LocalExecutor:
    """It takes over its hosts, and closes them.

    The processes are reported as one worker with a slot each, because they share what the
    machine provides.
    """

    lease_seconds = 0.0  # its workers die with this process

    def __init__(
        self, store_url: str, report: Callable[[Report], None], workers: int, desk: Desk
    ) -> None:
        if not 1 <= workers <= MAX_WORKERS:
            raise UsageError(f"--workers must be from 1 to {MAX_WORKERS}.", "workers")
        self._report = report
        self._size = workers
        self._provides = read_provides()
        self._lock = threading.Lock()
        self._absent: dict[str, str] = {}  # why a project has no workers
        self._limits: dict[str, int | None] = {}
        self._reported: Workforce | None = None
        self._pools = Pools(
            Store(store_url), workers, self._on_result, self._review, self._provides, desk
        )

    def start(self, assignment: Assignment) -> None:
        self._pools.start(assignment)

    def stop(self, attempt: int) -> None:
        self._pools.stop(attempt)

    def reload(self, host: Host) -> None:
        """Run a project's next attempts on this code. Those under way finish on the old."""
        with self._lock:
            self._absent.pop(host.origin.project, None)
            self._limits[host.origin.project] = host.spawner.workers
        self._pools.load(host)

    def withdraw(self, project: str, why: str | None) -> None:
        """Have no workers for a project: for this reason, or with None because it is gone."""
        self._pools.drop(project)
        with self._lock:
            self._limits.pop(project, None)
            self._absent.pop(project, None)
            if why is not None:
                self._absent[project] = why
        self._review()

    def renew(self, until: float) -> bool:
        """Put the workers under a lease, which holds even if this process is frozen.

        They are killed at this `time.monotonic()` unless it is renewed. False means too late.
        """
        return self._pools.renew(until)

    def close(self) -> None:
        self._pools.close()

    def _on_result(self, result: Result) -> None:
        self._report(replace(result, worker=_NAME))

    def _review(self) -> None:
        with self._lock:
            health = self._pools.health() | {name: (0, why) for name, why in self._absent.items()}
            if SINGLE in health:
                workforce = self._of_single(*health[SINGLE])
            else:
                workforce = self._of_workspace(dict(sorted(health.items())))
            if workforce != self._reported:
                self._reported = workforce
                self._report(workforce)

    def _of_single(self, usable: int, problem: str | None) -> Workforce:
        workers = [Worker(_NAME, usable, self._provides)] if usable else []
        if usable < self._size:
            workers.append(Worker(f"{_NAME}-new", self._size - usable, self._provides, problem))
        return Workforce(tuple(workers))

    def _of_workspace(self, health: dict[str, Health]) -> Workforce:
        served = tuple(name for name, (usable, _) in health.items() if usable)
        workers = [Worker(_NAME, self._size, self._provides, projects=served)] if served else []
        workers += [
            Worker(f"{_NAME}:{name}", self._size, problem=problem, projects=(name,))
            for name, (_, problem) in health.items()
            if problem
        ]
        limits = {name: limit for name, limit in self._limits.items() if limit}
        # While some of a project's workers cannot be started, the others are all that it has.
        limits |= {name: usable for name, (usable, problem) in health.items() if usable and problem}
        return Workforce(tuple(workers), self._size, limits)
