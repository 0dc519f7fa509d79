"""Limits on live runs, a job's and a backfill's, and the lines in which ready work waits for room.

A *gate* is a job or a backfill, seen as such a limit. What waits is usually a slot, which has no
run yet and so costs no row. A run that exists before it has room waits in the same line: an ad hoc
run, or one that a restart or a reload found queued.
"""

import heapq
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from itertools import count

from headwater.model.reasons import Reason, Why
from headwater.model.records import RequestState, Run
from headwater.model.times import NEVER
from headwater.model.topology import JobNode, Topology
from headwater.plan.agenda import Agenda
from headwater.plan.memory import per_update
from headwater.plan.memory.state import Ref, State
from headwater.plan.wants.demand import Demand, Order, Want
from headwater.plan.wants.kinds import ALIGNING
from headwater.plan.wants.shares import BackfillShares

# Without `max_active_runs`, this many runs of a job may be live, or twice the workers if that is
# more.
_LIVE_RUNS = 64

Gate = JobNode | Order
Waiter = Ref | int  # a slot, or the id of a run


class _Line:
    __slots__ = ("formed", "heap", "members")

    def __init__(self, formed: int) -> None:
        self.formed = formed  # the older of two lines is served first
        self.heap: list[tuple[tuple[float, ...], int, Waiter]] = []
        self.members: set[Waiter] = set()


class Lines:
    def __init__(self, topology: Topology, state: State, demand: Demand, agenda: Agenda) -> None:
        self._shares = BackfillShares(topology, state, demand) if topology.graph.partial else None
        self._state = state
        self._demand = demand
        self._agenda = agenda
        #: The live runs that have been let through, with their jobs, and how many each job has.
        self.admitted: dict[int, str] = {}
        self.admitted_of: Counter[str] = Counter()
        self.lines: dict[Gate, _Line] = {}
        self.backfills: dict[Order, None] = {}  # those that have a line
        self._serial = count()

    def holds_up(self, want: Want, *, at_front: bool) -> Reason | None:
        """Put a ready want in line, unless it comes from the front of one and there is room.

        It lines up even where there is room, so that slots start in a useful order.
        """
        node, key = want.ref
        if want.kind is ALIGNING and not node.job.max_active_runs:
            return None  # the runs that fill the job's room may be held until this one is over
        order = want.order if want.kind.bulk else None
        gate: Gate
        if order is not None and not (at_front and self.has_room(order)):
            gate = order
        elif node.scheme and not (at_front and self.has_room(node)):
            gate = node
        else:
            return None
        when: float | None = per_update.update_id(node, key)
        if when is None:
            due = node.partitions.falls_due(key)
            when = due if want.order is not None and want.order.oldest_first else -due
        self._join(gate, want.ref, (want.filling, want.start_by or NEVER, when, -node.level))
        return limit_reason(gate)

    def lets_in(self, node: JobNode, run: Run) -> bool:
        """Admit a run that exists already, or else put it in line ahead of the slots."""
        if node.job.max_active_runs and not self.has_room(node):
            self._join(node, run.id, (-1, not run.asked, run.filling, run.id))
            return False
        self.enter(run)
        return True

    def enter(self, run: Run) -> None:
        self.admitted[run.id] = run.job
        self.admitted_of[run.job] += 1

    def leave(self, run: Run, node: JobNode | None, order: Order | None) -> None:
        """A run has ended, or rests. `node` is the job of its name, and `order` what started it."""
        if self.admitted.pop(run.id, None) is not None:
            self.admitted_of[run.job] -= 1
        self._free_room(node, order)

    def attempt_ended(self, run: Run) -> None:
        """The runs of a paused backfill take room from the others only while they have a worker."""
        order = self._demand.orders.get(run.request or 0)
        if order is not None and order.request.state is RequestState.PAUSED:
            self._free_room(None, order)

    def make_way(self, node: JobNode, request: int | None) -> None:
        """Runs of a job and a request have joined a batch, where they take one place together."""
        self._free_room(node, self._demand.orders.get(request or 0))

    def reopen_all(self) -> None:
        """The number of workers has changed, and with it the limits that follow from it."""
        self._agenda.gates.update(dict.fromkeys(self.lines))

    def let_through(self, changed: Iterable[Hashable]) -> Iterator[Waiter]:
        """Yield the front of each line for as long as its gate has room."""
        gates = {gate for gate in changed if isinstance(gate, JobNode | Order)}
        if self.backfills and self._backfills_have_room():
            gates.update(self.backfills)  # they share one allowance of workers
        lines = sorted([(self.lines[gate].formed, gate) for gate in gates if gate in self.lines])
        for _, gate in lines:
            line = self.lines[gate]
            while line.heap and self.has_room(gate):
                if self._shares and isinstance(gate, Order):
                    self._agenda.gates[gate] = None  # its turn may give another project one
                waiter = heapq.heappop(line.heap)[2]
                line.members.remove(waiter)
                yield waiter
            if not line.heap or (isinstance(gate, Order) and not gate.request.live):
                del self.lines[gate]
                if isinstance(gate, Order):
                    del self.backfills[gate]

    def has_room(self, gate: Gate) -> bool:
        state, riding = self._state, self._state.seats.riding_runs.get
        if isinstance(gate, JobNode):
            if limit := gate.job.max_active_runs:
                return self.admitted_of[gate.name] - riding(gate.name, 0) < limit
            calls = len(state.book(gate).live) - riding(gate.name, 0)
            return calls < max(_LIVE_RUNS, 2 * state.capacity)
        if not self._has_own_room(gate):
            return False
        if not gate.live_runs:
            return True
        rivals = (o for o in self.backfills if self.lines[o].heap and self._has_own_room(o))
        return self._backfills_have_room() and (
            self._shares is None or self._shares.is_next(gate, rivals)
        )

    def _free_room(self, node: JobNode | None, order: Order | None) -> None:
        if node in self.lines:
            self._agenda.gates[node] = None
        if order is not None and order.kind.bulk:  # with or without a line: backfills share room
            self._agenda.gates[order] = None

    def _has_own_room(self, order: Order) -> bool:
        request = order.request
        calls = order.live_runs - self._state.seats.riding_runs.get(request.id, 0)
        return request.state is RequestState.OPEN and calls < (request.concurrency or NEVER)

    def _backfills_have_room(self) -> bool:
        stranded = self._shares.stranded() if self._shares else 0
        return self._demand.room_taken_by_backfills() - stranded < room_for_backfills(self._state)

    def _join(self, gate: Gate, waiter: Waiter, rank: tuple[float, ...]) -> None:
        if (line := self.lines.get(gate)) is None:
            line = self.lines[gate] = _Line(next(self._serial))
            if isinstance(gate, Order):
                self.backfills[gate] = None
        if waiter not in line.members:
            line.members.add(waiter)
            heapq.heappush(line.heap, (rank, next(self._serial), waiter))
            self._agenda.gates[gate] = None


def room_for_backfills(state: State) -> int:
    """All backfills together leave one worker for live work, where there can be any."""
    return max(state.capacity - (not state.asked_only), 1)


def limit_reason(gate: Gate) -> Reason:
    if isinstance(gate, Order):
        return Reason(Why.LIMIT, detail=f"the concurrency of backfill {gate.request.id}")
    return Reason(Why.LIMIT, detail=f"the max_active_runs of {gate.name}")
