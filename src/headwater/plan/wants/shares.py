"""How the backfills of a workspace's projects share the room that all backfills have."""

from collections import Counter
from collections.abc import Iterable

from headwater.model.records import RequestState
from headwater.model.topology import Topology
from headwater.plan.memory.state import State
from headwater.plan.wants.demand import Demand, Order

_Team = frozenset[str]  # the projects whose jobs a backfill names


class BackfillShares:
    def __init__(self, topology: Topology, state: State, demand: Demand) -> None:
        self._topology = topology
        self._state = state
        self._demand = demand
        self._teams: dict[Order, _Team] = {}

    def runs(self) -> Counter[_Team]:
        """The live runs of the backfills that are not paused, a batch being one."""
        riding, found = self._state.seats.riding_runs, Counter[_Team]()
        bulk = (order for order in self._demand.orders.values() if order.kind.bulk)
        self._teams = {o: self._team(o) for o in bulk if o.request.state is RequestState.OPEN}
        for order, team in self._teams.items():
            found[team] += order.live_runs - riding.get(order.request.id, 0)
        return found

    def stranded(self) -> int:
        """How many of those cannot get a worker of their project, and so take nobody's room."""
        return sum(max(n - self._capacity(team), 0) for team, n in self.runs().items())

    def is_next(self, order: Order, rivals: Iterable[Order]) -> bool:
        """Whether its projects can take a run more, and no rival's that can have fewer."""
        runs = self.runs()
        able = [t for t in map(self._team, (order, *rivals)) if runs[t] < self._capacity(t)]
        own = self._team(order)
        return own in able and all(runs[own] <= runs[team] for team in able)

    def _team(self, order: Order) -> _Team:
        if (team := self._teams.get(order)) is None:
            nodes = filter(None, map(self._topology.jobs.get, order.request.jobs))
            team = frozenset(node.job.project for node in nodes)
        return team

    def _capacity(self, team: _Team) -> int:
        return sum(map(self._state.capacity_of, team))
