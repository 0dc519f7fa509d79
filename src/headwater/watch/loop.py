"""The one loop that all watchers share.

A waiting watcher is an entry in a heap and holds no thread. Each look gets a thread of its own,
so one that is slow or hangs holds up no other.
"""

import heapq
import itertools
import math
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from headwater.model.graph import Asset
from headwater.model.watch import WatchSpec
from headwater.watch.api import Site
from headwater.watch.follower import MAX_BACKOFF_SECONDS, Follower
from headwater.watch.sharing import Commons
from headwater.watch.sink import Sink

# A burst of due looks starts a few at a time. One that outlasts the grace is waiting on the
# outside, and no longer counts.
MAX_FRESH_LOOKS = 8
GRACE_SECONDS = 0.05
PATIENCE_CHECK_SECONDS = 1.0
STOP_SECONDS = 0.2


@dataclass(eq=False)
class _Turn:
    follower: Follower
    due: float = math.inf  # heap entries with another time are obsolete
    started: float = 0.0
    woken: bool = False  # during the look under way
    stuck: bool = False


class WatcherLoop:
    def __init__(
        self,
        watchers: Iterable[tuple[str, Asset, WatchSpec]],
        sink: Sink,
        clock: Callable[[], float] = time.time,
    ) -> None:
        """Each of `watchers` is an id, an asset and its spec. Nothing is opened before `run`."""
        self._changed = threading.Condition()
        self._heap: list[tuple[float, int, _Turn]] = []
        self._order = itertools.count()
        self._looking: set[_Turn] = set()
        self._stopped = False
        self._commons = Commons()
        self._turns: dict[str, _Turn] = {}
        for id, asset, spec in watchers:
            site = Site(asset.name, asset.partitions, clock, partial(self._wake, id), self._commons)
            self._turns[id] = _Turn(Follower(id, spec, site, sink))

    def run(self) -> None:
        """Watch until `stop`. Looks that are under way then are abandoned, which loses nothing."""
        with self._changed:
            for turn in self._turns.values():
                self._plan(turn, time.monotonic())
            while not self._stopped:
                now = time.monotonic()
                self._check_patience(now)
                wait = self._start_due(now)
                if self._looking:
                    wait = min(wait, PATIENCE_CHECK_SECONDS)
                self._changed.wait(min(wait, threading.TIMEOUT_MAX))
            self._changed.wait_for(lambda: not self._looking, STOP_SECONDS)
            resting = [turn for turn in self._turns.values() if turn not in self._looking]
        for turn in resting:
            turn.follower.close()
        self._commons.close()

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify_all()

    def _wake(self, id: str) -> None:
        with self._changed:
            turn = self._turns.get(id)
            if turn in self._looking:
                turn.woken = True
            elif turn is not None and not turn.follower.failures:
                self._plan(turn, time.monotonic())

    def _plan(self, turn: _Turn, due: float) -> None:
        if due < turn.due:
            turn.due = due
            if len(self._heap) > 2 * len(self._turns):
                self._heap = [entry for entry in self._heap if entry[0] == entry[2].due]
                heapq.heapify(self._heap)
            heapq.heappush(self._heap, (due, next(self._order), turn))
        self._changed.notify_all()

    def _start_due(self, now: float) -> float:
        """Start the looks that are due, and return the seconds until more can be."""
        fresh = sum(now - turn.started < GRACE_SECONDS for turn in self._looking)
        while self._heap and self._heap[0][0] <= now:
            if fresh >= MAX_FRESH_LOOKS:
                return GRACE_SECONDS
            due, _, turn = heapq.heappop(self._heap)
            if due == turn.due:
                turn.due, turn.started, turn.woken, turn.stuck = math.inf, now, False, False
                self._looking.add(turn)
                fresh += 1
                threading.Thread(target=self._look, args=(turn,), daemon=True).start()
        return self._heap[0][0] - now if self._heap else math.inf

    def _check_patience(self, now: float) -> None:
        for turn in self._looking:
            if not turn.stuck and now - turn.started > turn.follower.patience_seconds:
                turn.stuck = True
                turn.follower.report_stuck()

    def _look(self, turn: _Turn) -> None:
        wait = MAX_BACKOFF_SECONDS
        try:
            wait = turn.follower.run_once()
        finally:
            with self._changed:
                self._looking.remove(turn)
                hurry = turn.woken and not turn.follower.failures
                self._plan(turn, time.monotonic() + (0.0 if hurry else wait))
