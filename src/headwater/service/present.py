"""The ledger's present state, read once and then kept up to date for every query to share."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from headwater.ledger import Ledger
from headwater.model.deployments import SINGLE
from headwater.model.graph import Graph
from headwater.model.merging import merge
from headwater.model.topology import Topology
from headwater.plan.reading.outlook import EFFORT
from headwater.service.reading import Reading as Reading

_EFFORT_OF_A_PAGE = 400  # how far a page looks ahead, so that it answers at once
# Where changes reach most of a large graph, to catch up for each query would take all of a core.
SLOW_SECONDS = 0.05  # of this thread's processor time, so a loaded machine does not count
REST_SECONDS = 0.4


class _Moment(threading.local):
    """Whether this thread is within `one_moment`, and has caught up there."""

    entered = False
    caught_up = False


class Present:
    """Thread-safe. With `graph`, it shows those definitions in place of the ledger's.

    One that is `serving` keeps every status worked out, and rests after a slow catching up.
    """

    def __init__(
        self, ledger: Ledger, graph: Graph | None, clock: Callable[[], float], serving: bool
    ) -> None:
        self.ledger = ledger
        self.clock = clock
        self._given = graph
        self._serving = serving
        self._topology = Topology(graph or Graph())
        self._graphs: dict[str, Graph] = {}
        self._graph_revision = -1
        self._reading: Reading | None = None
        self._slow_at: float | None = None
        self._moment = _Moment()
        self._topology_lock = threading.Lock()
        self._reading_lock = threading.RLock()

    @property
    def topology(self) -> Topology:
        """The graph's arrows. It is empty until definitions have been loaded."""
        return self._definitions()[0]

    @contextmanager
    def read(self) -> Iterator[Reading]:
        """Lend the current reading to one thread at a time: an outlook fills in as it is used."""
        with self._reading_lock:
            if self._reading is None or not self._moment.caught_up:
                self._reading = self._current()
                self._moment.caught_up = self._moment.entered
            yield self._reading

    @contextmanager
    def one_moment(self) -> Iterator[None]:
        """Have this thread catch up only once, however many queries make up its answer."""
        self._moment.entered = True
        try:
            yield
        finally:
            self._moment.entered = self._moment.caught_up = False

    def forget(self) -> None:
        """Have the next query catch up, so that people see what they have just done."""
        with self._reading_lock:
            self._slow_at, self._moment.caught_up = None, False

    def _definitions(self) -> tuple[Topology, int]:
        with self._topology_lock:
            if self._given is None:
                revision = self.ledger.graph_revision()
                if revision != self._graph_revision:
                    # Each start stores the graph again, and mostly it is the same.
                    if (graphs := self.ledger.project_graphs()) != self._graphs:
                        self._topology = merge(graphs or {SINGLE: Graph()})
                    self._graphs, self._graph_revision = graphs, revision
            return self._topology, self._graph_revision

    def _current(self) -> Reading:
        topology, graph_revision = self._definitions()
        reading = self._reading if self._reading and self._reading.topology is topology else None
        if reading and (self._rests() or reading.stands(self.ledger.revision(), self.clock())):
            return reading
        self._reading = None  # or a fault on the way would leave it half up to date
        began, now = time.thread_time(), self.clock()
        if not (reading and self._given is None and reading.catch_up(graph_revision, now)):
            effort = _EFFORT_OF_A_PAGE if self._serving else EFFORT
            reading = Reading(self.ledger, topology, now, effort)
        if self._serving:
            reading.kept.settle()
            self._slow_at = now if time.thread_time() - began > SLOW_SECONDS else None
        return reading

    def _rests(self) -> bool:
        return self._slow_at is not None and 0 <= self.clock() - self._slow_at < REST_SECONDS
