"""Run attempts on this machine."""

import math
import os
from collections.abc import Callable

from msgspec.structs import replace

from headwater.execute.host import Host
from headwater.execute.pool import WorkerPool
from headwater.execute.store import Store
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
        self, host: Host, store_url: str, report: Callable[[Report], None], workers: int, desk: Desk
    ) -> None:
        if not 1 <= workers <= MAX_WORKERS:
            raise UsageError(f"--workers must be from 1 to {MAX_WORKERS}.", "workers")
        self._report = report
        self._size = workers
        self._provides = read_provides()
        host.wait()
        self._on_health(workers, None)
        self._pool = WorkerPool(
            host, Store(store_url), workers, self._on_result, self._on_health, self._provides, desk
        )

    def start(self, assignment: Assignment) -> None:
        self._pool.start(assignment)

    def stop(self, attempt: int) -> None:
        self._pool.stop(attempt)

    def reload(self, host: Host) -> None:
        self._pool.reload(host)

    def renew(self, until: float) -> bool:
        """Put the workers under a lease, which holds even if this process is frozen.

        They are killed at this `time.monotonic()` unless it is renewed. False means too late.
        """
        return self._pool.renew(until)

    def close(self) -> None:
        self._pool.close()

    def _on_result(self, result: Result) -> None:
        self._report(replace(result, worker=_NAME))

    def _on_health(self, usable: int, problem: str | None) -> None:
        workers = [Worker(_NAME, usable, self._provides)] if usable else []
        if usable < self._size:
            workers.append(Worker(f"{_NAME}-new", self._size - usable, self._provides, problem))
        self._report(Workforce(tuple(workers)))
