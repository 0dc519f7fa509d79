"""The workers of one machine: a pool for each project, and those of old versions as they finish."""

import math
import threading
from collections.abc import Callable, Mapping

from headwater.execute.host import Host
from headwater.execute.pool import WorkerPool
from headwater.execute.store import Store
from headwater.model.questions import Desk
from headwater.model.records import Outcome
from headwater.model.work import Assignment, Result

Health = tuple[int, str | None]  # how many workers are usable, and what is wrong with the others


class Pools:
    """Any thread may use it. `on_health` is called whenever `health` may have changed."""

    def __init__(
        self,
        store: Store,
        size: int,
        on_result: Callable[[Result], None],
        on_health: Callable[[], None],
        provides: Mapping[str, float],
        desk: Desk,
    ) -> None:
        self._store = store
        self._size = size
        self._on_result = on_result
        self._on_health = on_health
        self._provides = provides
        self._desk = desk
        self._lock = threading.Lock()  # taken before a pool's own, and never by its callbacks
        self._current: dict[str, WorkerPool] = {}
        self._retiring: list[WorkerPool] = []
        self._lease = math.inf
        self._closed = False

    def health(self) -> dict[str, Health]:
        return {project: pool.health for project, pool in self._current.copy().items()}

    def load(self, host: Host) -> None:
        """Take over a host, whose code runs all that is started for its project from now on."""
        host.wait()
        with self._lock:
            if not (closed := self._closed):
                size = min(self._size, host.spawner.workers or self._size)
                pool = WorkerPool(
                    host,
                    self._store,
                    size,
                    self._on_result,
                    self._on_health,
                    self._provides,
                    self._desk,
                )
                if self._lease < math.inf:
                    pool.renew(self._lease)
                self._retire(self._current.get(host.origin.project))
                self._current[host.origin.project] = pool
        if closed:
            host.close()
        self._on_health()

    def drop(self, project: str) -> None:
        """Let a project's workers go once they have finished."""
        with self._lock:
            self._retire(self._current.pop(project, None))

    def start(self, assignment: Assignment) -> None:
        with self._lock:
            if pool := self._current.get(assignment.project):
                pool.start(assignment)
            else:
                self._on_result(Result(assignment.attempt, Outcome.LOST))

    def stop(self, attempt: int) -> None:
        for pool in self._all():
            pool.stop(attempt)

    def renew(self, until: float) -> bool:
        self._lease = until
        return all([pool.renew(until) for pool in self._all()])  # noqa: C419  every one must hear

    def close(self) -> None:
        self._closed = True
        for pool in (pools := self._all()):
            pool.begin_closing()
        for pool in pools:
            pool.close()

    def _retire(self, pool: WorkerPool | None) -> None:
        if pool is not None:
            pool.retire()
            self._retiring = [each for each in (*self._retiring, pool) if not each.ended]

    def _all(self) -> list[WorkerPool]:
        with self._lock:
            return [*self._current.values(), *(pool for pool in self._retiring if not pool.ended)]
