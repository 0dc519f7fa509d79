"""How long a pull will take when it has to share the workers."""

import heapq
from bisect import bisect_right, insort
from collections import defaultdict
from itertools import count

from headwater.model.times import NEVER
from headwater.plan.memory.durations import timing
from headwater.plan.memory.state import Ref, State
from headwater.plan.timetable.cone import Member
from headwater.plan.wants.demand import Demand

_COUNTED_RUNS = 2000  # of other pulls; beyond these the measured overruns take over


def makespan(members: list[Member], workers: int) -> float:
    """Play a pull through on idle workers, longest remaining path first. Parents come first."""
    children: defaultdict[Member, list[Member]] = defaultdict(list)
    unmet = dict.fromkeys(members, 0)
    for member in members:
        for parent in filter(unmet.__contains__, member.parents):
            children[parent].append(member)
            unmet[member] += 1
    rest: dict[Member, float] = {}
    for member in reversed(members):
        rest[member] = member.seconds + max((rest[c] for c in children[member]), default=0.0)
    serial = count()
    ready = sorted((-rest[m], next(serial), m) for m in members if not unmet[m])
    running: list[tuple[float, int, Member]] = []
    now = 0.0
    while ready or running:
        while ready and len(running) < workers:
            member = heapq.heappop(ready)[2]
            heapq.heappush(running, (now + member.seconds, next(serial), member))
        now, _, done = heapq.heappop(running)
        for child in children[done]:
            unmet[child] -= 1
            if not unmet[child]:
                heapq.heappush(ready, (-rest[child], next(serial), child))
    return now


class Bookings:
    """The pulls that targets mean to make, by deadline: the queue that is still to come."""

    def __init__(self, state: State, demand: Demand) -> None:
        self._state = state
        self._demand = demand
        self._order: list[tuple[float, int]] = []
        self._entries: dict[Ref, tuple[float, int]] = {}
        self._pulls: dict[int, tuple[int, list[Member]]] = {}  # with their priorities
        self._serial = count()

    def deadline(self, ref: Ref) -> float:
        return self._entries.get(ref, (NEVER,))[0]

    def book(self, ref: Ref, due: float, members: list[Member]) -> None:
        entry = self._entries[ref] = due, next(self._serial)
        self._pulls[entry[1]] = ref[0].job.priority, members
        insort(self._order, entry)

    def cancel(self, ref: Ref) -> None:
        if entry := self._entries.pop(ref, None):
            del self._order[bisect_right(self._order, entry) - 1]
            del self._pulls[entry[1]]

    def ahead(self, members: list[Member], due: float, seconds: float) -> dict[Ref, float]:
        """The other runs that will want workers while a pull of this length heads for `due`."""
        state, workers = self._state, max(self._state.capacity, 1)
        priority = members[-1].ref[0].job.priority
        own = {member.ref for member in members}
        found = self._under_way(due, priority) if due - state.now < 4 * seconds + 60 else {}
        found = {ref: left for ref, left in found.items() if ref not in own}
        work = sum(found.values())
        for index in reversed(range(bisect_right(self._order, (due, NEVER)))):
            other_due, serial = self._order[index]
            if other_due < due - seconds - work / workers or len(found) > _COUNTED_RUNS:
                break
            other_priority, others = self._pulls[serial]
            for member in others if other_priority >= priority else ():
                if member.ref not in own and member.ref not in found:
                    found[member.ref] = member.seconds
                    work += member.seconds
        return found

    def _under_way(self, due: float, priority: int) -> dict[Ref, float]:
        """What holds a worker now, and what is wanted already and will be served first."""
        state = self._state
        found: dict[Ref, float] = {}
        for order in self._demand.orders.values():
            if (order.request.deadline or NEVER) <= due and len(found) <= _COUNTED_RUNS:
                for ref, want in order.wants.items():
                    if want.unblocked and want.priority >= priority:
                        found[ref] = timing(state, ref[0]).mean
        running = {state.runs[a.run].job for a in state.attempts.values()}
        for node in (node for node in self._demand.work if node.name in running):
            mean = timing(state, node).mean
            for key, run in state.book(node).live.items():
                if run.started is not None:
                    found[node, key] = max(run.started + mean - state.now, 0.0)
        return found
