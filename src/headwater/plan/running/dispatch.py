"""The steps that are ready, in the order in which they get workers."""

import heapq
from collections import Counter

from headwater.model.graph import Step
from headwater.model.reasons import Reason, Why
from headwater.model.records import Run
from headwater.plan.memory.state import State

# Work with no deadline gives way, for this long, to work that has one.
_PATIENCE_SECONDS = 300.0

_Needs = tuple[str | None, tuple[tuple[str, float], ...]]  # a pool, and what a worker must provide
_Entry = tuple[int, bool, float, int, str]


class Queue:
    def __init__(self, state: State, pools: dict[str, int]) -> None:
        self._state = state
        self._pools = pools
        # One heap for each kind of need, so that a full pool holds up nothing else.
        self._heaps: dict[_Needs, list[_Entry]] = {}
        self._queued: dict[tuple[int, str], _Entry] = {}
        self._held: dict[int, _Needs] = {}  # by attempt
        self._pool_use: Counter[str | None] = Counter()
        self._tag_use: dict[str, float] = {}

    def add(self, run: Run, step: Step) -> None:
        """Queue a step, or move it to the place that its run now deserves."""
        start_by = run.start_by
        if start_by is None:
            start_by = run.created + (0.0 if run.asked else _PATIENCE_SECONDS)
        entry = -run.priority, run.filling, start_by, run.id, step.name
        if self._queued.get((run.id, step.name)) != entry:
            self._queued[run.id, step.name] = entry
            heapq.heappush(self._heaps.setdefault((step.pool, step.requires), []), entry)

    def discard(self, run: Run, step: Step) -> None:
        self._queued.pop((run.id, step.name), None)

    def pop(self) -> tuple[int, str] | None:
        """Take the most urgent step that can start now: its run's id and its name."""
        if not self._queued or len(self._state.attempts) >= self._state.capacity:
            return None
        best: list[_Entry] | None = None
        for needs, heap in self._heaps.items():
            while heap and self._queued.get(heap[0][3:]) != heap[0]:
                heapq.heappop(heap)
            if heap and (best is None or heap[0] < best[0]) and not self._lack(needs):
                best = heap
        if best is None:
            return None
        taken = heapq.heappop(best)[3:]
        del self._queued[taken]
        return taken

    def hold(self, attempt: int, step: Step) -> None:
        if step.pool or step.requires:
            self._held[attempt] = step.pool, step.requires
            self._count(self._held[attempt], 1)

    def release(self, attempt: int) -> None:
        if needs := self._held.pop(attempt, None):
            self._count(needs, -1)

    def waiting(self, step: Step) -> Reason:
        """Why a queued step has no worker."""
        workers = self._state.workforce.workers
        if not self._state.capacity:
            problem = next((worker.problem for worker in workers if worker.problem), None)
            return Reason(Why.NO_WORKER, detail=problem or "none is running.")
        return self._lack((step.pool, step.requires)) or Reason(Why.WORKERS_BUSY)

    def _count(self, needs: _Needs, sign: int) -> None:
        self._pool_use[needs[0]] += sign
        for tag, amount in needs[1]:
            self._tag_use[tag] = self._tag_use.get(tag, 0.0) + sign * amount

    def _lack(self, needs: _Needs) -> Reason | None:
        pool, requires = needs
        if pool is not None and self._pool_use[pool] >= self._pools.get(pool, 1):
            return Reason(Why.POOL_FULL, detail=pool)
        if not requires:
            return None
        workers = [worker for worker in self._state.workforce.workers if not worker.problem]
        if not any(all(w.provides.get(tag, 0) >= n for tag, n in requires) for w in workers):
            wanted = ", ".join(f"{tag}={amount:g}" for tag, amount in requires)
            return Reason(Why.NO_WORKER, detail=f"none provides {wanted}, which it requires.")
        for tag, amount in requires:
            provided = sum(worker.provides.get(tag, 0) for worker in workers)
            if self._tag_use.get(tag, 0.0) + amount > provided + 1e-9:
                return Reason(Why.WORKERS_BUSY)
        return None
