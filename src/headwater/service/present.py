"""The ledger's present state, read once for each change and shared by every query.

A small ledger is read again as soon as it moves. A large, busy one would take all of a core that
way, so a reading that was slow to make is kept for some multiple of the time that it took.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar, cast

from headwater.ledger import Ledger
from headwater.model.errors import HeadwaterError
from headwater.model.facts import Fact
from headwater.model.graph import Graph
from headwater.model.status import Status
from headwater.model.storage import Snapshot
from headwater.model.topology import Topology
from headwater.plan import Outlook
from headwater.plan.reading.outlook import EFFORT
from headwater.scheduler.settings import default_workers

QUICK_SECONDS = 0.05  # of this thread's processor time, so a loaded machine does not count
_KEEP_FACTOR = 10
_KEEP_SECONDS = 3.0  # at most, unless a reading takes over half of this
_STATUSES_SECONDS = 1.0  # lag grows while the ledger stands still
_EFFORT_OF_A_PAGE = 400  # how far a page looks ahead, so that it answers at once

F = TypeVar("F", bound=Fact)


class Reading:
    """The ledger at one revision."""

    def __init__(self, ledger: Ledger, topology: Topology, now: float, *, quick: bool) -> None:
        began = time.thread_time()
        self.revision = ledger.revision()  # first, so that it is never newer than the rows
        self.topology = topology
        self.snapshot: Snapshot = ledger.snapshot()
        self.outlook = Outlook(
            topology,
            self.snapshot,
            ledger.archive,
            now,
            workers=default_workers(),
            effort=_EFFORT_OF_A_PAGE if quick else EFFORT,
        )
        self.now = self.current_at = now
        self._facts: dict[type, list[Fact]] = defaultdict(list)
        for fact in self.snapshot.facts:
            self._facts[type(fact)].append(fact)
        self._statuses: list[Status] | None = None
        self._statuses_seconds = 0.0
        self._reading_seconds = time.thread_time() - began

    @property
    def keep_seconds(self) -> float:
        """How long after `current_at` it is used, whatever the ledger does."""
        cost_seconds = self._reading_seconds + self._statuses_seconds
        if cost_seconds <= QUICK_SECONDS:
            return 0.0
        return min(_KEEP_FACTOR * cost_seconds, max(_KEEP_SECONDS, 2 * cost_seconds))

    def advance(self, now: float) -> None:
        if now > self.now:
            self.now = now
            self.outlook.advance(now)

    def confirm(self, now: float) -> None:
        """Note that the ledger has not moved."""
        if abs(now - self.current_at) >= _STATUSES_SECONDS:
            self.current_at, self._statuses = now, None

    def facts(self, kind: type[F]) -> list[F]:
        return cast(list[F], self._facts.get(kind, []))

    def statuses(self) -> list[Status]:
        if self._statuses is None:
            began = time.thread_time()
            self._statuses = self.outlook.statuses()
            self._statuses_seconds = time.thread_time() - began
        return self._statuses


class Present:
    """Thread-safe. With `graph`, it shows those definitions in place of the ledger's.

    With `renew_ahead`, a slow reading that has just run out is lent a while longer, as a thread
    makes the next, so that steady readers never wait for one.
    """

    def __init__(
        self, ledger: Ledger, graph: Graph | None, clock: Callable[[], float], renew_ahead: bool
    ) -> None:
        self.ledger = ledger
        self.clock = clock
        self._given = graph
        self._renew_ahead = renew_ahead
        self._renewing = False
        self._topology = Topology(graph or Graph())
        self._graph_revision: int | None = None
        self._reading: Reading | None = None
        self._topology_lock = threading.Lock()
        self._reading_lock = threading.RLock()

    @property
    def topology(self) -> Topology:
        """The graph's arrows. It is empty until definitions have been loaded."""
        with self._topology_lock:
            if self._given is None:
                revision = self.ledger.graph_revision()
                if revision != self._graph_revision:
                    self._topology = self.ledger.topology()
                    self._graph_revision = revision
            return self._topology

    @contextmanager
    def read(self) -> Iterator[Reading]:
        """Lend the current reading to one thread at a time: an outlook fills in as it is used."""
        with self._reading_lock:
            topology, reading, now = self.topology, self._reading, self.clock()
            if not (reading and reading.topology is topology and self._serves(reading, now)):
                reading = self._reading = Reading(
                    self.ledger, topology, now, quick=self._renew_ahead
                )
            reading.advance(now)
            yield reading

    def forget(self) -> None:
        """Make the next reading a new one, so that people see what they have just done."""
        with self._reading_lock:
            self._reading = None

    def _serves(self, reading: Reading, now: float) -> bool:
        age_seconds = abs(now - reading.current_at)  # the clock may have been set back
        if age_seconds < reading.keep_seconds:
            return True
        if self._renew_ahead and age_seconds < 2 * reading.keep_seconds:
            if not self._renewing:
                self._renewing = True
                threading.Thread(target=self._renew, args=[reading], daemon=True).start()
            return True
        if reading.revision != self.ledger.revision():
            return False
        reading.confirm(now)
        return True

    def _renew(self, old: Reading) -> None:
        try:
            with suppress(HeadwaterError):  # a reader meets the fault once the old one runs out
                new = Reading(self.ledger, old.topology, self.clock(), quick=True)
                new.statuses()
                with self._reading_lock:
                    if self._reading is old:
                        self._reading = new
        finally:
            self._renewing = False
