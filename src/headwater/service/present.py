"""The ledger's present state, read once for each change and shared by every query."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar, cast

from headwater.ledger import Ledger
from headwater.model.facts import Fact
from headwater.model.graph import Graph
from headwater.model.status import Status
from headwater.model.storage import Snapshot
from headwater.model.topology import Topology
from headwater.plan import Outlook

# A reading that was slow to make is reused, though the ledger has moved on, for this many times
# as long as it took. So a large, busy ledger costs its readers a bounded share of a core.
_REUSE_FACTOR = 10
_QUICK_SECONDS = 0.05
_MAX_REUSE_SECONDS = 5.0
_STATUSES_SECONDS = 1.0

F = TypeVar("F", bound=Fact)


class Reading:
    """The ledger at one revision."""

    def __init__(self, ledger: Ledger, topology: Topology, now: float) -> None:
        began = time.monotonic()
        self.revision = ledger.revision()  # first, so that it is never newer than the rows
        self.topology = topology
        self.snapshot: Snapshot = ledger.snapshot()
        self.outlook = Outlook(topology, self.snapshot, ledger.archive, now)
        self.now = now
        self._facts: dict[type, list[Fact]] = defaultdict(list)
        for fact in self.snapshot.facts:
            self._facts[type(fact)].append(fact)
        self._statuses: list[Status] = []
        self._statuses_until = float("-inf")
        self._made = time.monotonic()
        self._cost_seconds = self._made - began

    @property
    def worth_keeping(self) -> bool:
        age_seconds = time.monotonic() - self._made
        reuse_seconds = min(_REUSE_FACTOR * self._cost_seconds, _MAX_REUSE_SECONDS)
        return self._cost_seconds > _QUICK_SECONDS and age_seconds < reuse_seconds

    def advance(self, now: float) -> None:
        if now > self.now:
            self.now = now
            self.outlook.advance(now)

    def facts(self, kind: type[F]) -> list[F]:
        return cast(list[F], self._facts.get(kind, []))

    def statuses(self) -> list[Status]:
        if self.now >= self._statuses_until:
            began = time.monotonic()
            self._statuses = self.outlook.statuses()
            cost_seconds = time.monotonic() - began
            reuse_seconds = max(_STATUSES_SECONDS, _REUSE_FACTOR * cost_seconds)
            self._statuses_until = self.now + min(reuse_seconds, _MAX_REUSE_SECONDS)
        return self._statuses


class Present:
    """Thread-safe. With `graph`, it shows those definitions in place of the ledger's."""

    def __init__(self, ledger: Ledger, graph: Graph | None, clock: Callable[[], float]) -> None:
        self.ledger = ledger
        self.clock = clock
        self._given = graph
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
                    stored = self.ledger.definitions()
                    self._topology = Topology(stored[0] if stored else Graph())
                    self._graph_revision = revision
            return self._topology

    @contextmanager
    def read(self) -> Iterator[Reading]:
        """Lend the current reading to one thread at a time: an outlook fills in as it is used."""
        with self._reading_lock:
            topology, reading = self.topology, self._reading
            if (
                reading is None
                or reading.topology is not topology
                or (not reading.worth_keeping and reading.revision != self.ledger.revision())
            ):
                reading = self._reading = Reading(self.ledger, topology, self.clock())
            reading.advance(self.clock())
            yield reading

    def forget(self) -> None:
        """Make the next reading a new one, so that people see what they have just done."""
        with self._reading_lock:
            self._reading = None
