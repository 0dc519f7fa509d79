"""The one place where a wanted slot becomes a run, whoever wants it."""

import heapq
from collections import defaultdict
from functools import partial
from itertools import count

from headwater.model.reasons import Reason, Why
from headwater.model.records import RequestState, Run, Slot
from headwater.model.topology import JobNode
from headwater.plan.memory.state import Ref
from headwater.plan.memory.timers import Timers
from headwater.plan.rules.freshness import Freshness, has_old_code
from headwater.plan.rules.inputs import Place, is_missing_or_failed
from headwater.plan.rules.relations import Relations
from headwater.plan.running.runs import Runs
from headwater.plan.wants.demand import Demand, Order, Want
from headwater.plan.wants.obstacles import Obstacles, paused_reason
from headwater.plan.wants.requests import Requests

# Without `max_active_runs`, this many runs of a job may be live, or twice the workers if that is
# more. The slots beyond wait as wants, which cost no rows.
_LIVE_RUNS = 64

_Line = list[tuple[tuple[float, ...], int, Ref]]


class Admission:
    """With `runs` None it finds each want's obstacle and starts nothing."""

    def __init__(
        self,
        relations: Relations,
        freshness: Freshness,
        demand: Demand,
        requests: Requests,
        timers: Timers,
        runs: Runs | None,
    ) -> None:
        self._relations = relations
        self._state = relations.state
        self._freshness = freshness
        self._demand = demand
        self._requests = requests
        self._timers = timers
        self._runs = runs
        self._obstacles = Obstacles(relations, demand)
        self._waiting: defaultdict[Place, dict[Ref, None]] = defaultdict(dict)
        self._agenda: dict[int, dict[Ref, None]] = {}  # by level
        self._levels: list[int] = []
        # Slots that are ready, in line for room under a job's or a backfill's limit.
        self._lines: dict[JobNode | Order, _Line] = {}
        self._in_line: set[tuple[JobNode | Order, Ref]] = set()
        self._serial = count()

    def touched(self, place: tuple[str, str]) -> None:
        if self._waiting:
            for each in (place, (place[0], None)):
                if waiting := self._waiting.pop(each, None):
                    self._demand.changed_slots.update(waiting)

    def look(self) -> bool:
        """Look again at changed slots of the level furthest upstream, and say if there were any.

        One level at a time, so that a slot is looked at once, after all that it depends on.
        """
        refs, self._demand.changed_slots = self._demand.changed_slots, {}
        for ref in refs:
            if (level := ref[0].level) not in self._agenda:
                self._agenda[level] = {}
                heapq.heappush(self._levels, level)
            self._agenda[level][ref] = None
        if not self._levels:
            return False
        for ref in self._agenda.pop(heapq.heappop(self._levels)):
            self._admit(ref, at_front=False)
        return True

    def open_lines(self) -> bool:
        """Let slots through the limits that have room. Returns whether any was looked at."""
        moved = False
        for gate, line in list(self._lines.items()):
            while line and self._has_room(gate):
                ref = heapq.heappop(line)[2]
                self._in_line.remove((gate, ref))
                self._admit(ref, at_front=True)
                moved = True
            if not line or (isinstance(gate, Order) and not gate.request.live):
                self._in_line.difference_update((gate, entry[2]) for entry in line)
                del self._lines[gate]
        return moved

    def _admit(self, ref: Ref, *, at_front: bool) -> None:
        demand, state = self._demand, self._state
        slot, run = state.slot(*ref), state.live(*ref)
        ready = []
        for want in list(demand.on(ref)):
            if want.run is not None:
                continue
            if want.is_wake and not slot.woken:
                demand.remove(want, None)
            elif run is not None and (run.position or not _can_share(want, run.params)):
                self._wait_for(run, want)
            elif not self._is_blocked(want, slot):
                if run is None and not self._can_gain(want, slot):
                    self._dismiss(want, slot)
                else:
                    ready.append(want)
        if not ready or self._runs is None:
            return
        first = min(ready, key=_precedence)
        if run is None:
            if self._is_empty_unrun(ready, slot):
                self._runs.complete_empty(ref, first)
                return
            if gate := self._gate(first, at_front):
                self._join(gate, first)
                for want in ready:
                    want.obstacle = _limit(gate)
                return
            run = self._runs.create(ref, first)
        for want in ready:
            # A resumed run keeps its old inputs, so it answers only the retry that it was made for.
            if _can_share(want, run.params) and (want is first or not run.position):
                self._runs.serve(run, want)
            else:
                self._wait_for(run, want)

    def _wait_for(self, run: Run, want: Want) -> None:
        """A run is live. It serves the want if it began after the request; else look after it."""
        request = want.order.request if want.order else None
        serves = request is not None and run.request == request.id
        if self._runs is not None:
            if serves:
                self._runs.serve(run, want)
                return
            self._runs.hasten(run, want)
        held = self._demand.is_held(run)
        want.obstacle = paused_reason(self._state.paused, run.job) if held else None
        self._demand.set_unblocked(want, not held)

    def _is_blocked(self, want: Want, slot: Slot) -> bool:
        node = want.ref[0]
        want.waits_up_to = want.waits_up_to or self._state.last_root
        pulls = want.is_wake and slot.pulls and node.inputs and not node.boundary
        if pulls and not want.asked_parents and not self._state.holds_back(node.name):
            want.asked_parents = True
            self._requests.pull_missing(want)
        obstacle = self._obstacles.find(want)
        want.obstacle = obstacle and obstacle.reason
        self._demand.set_unblocked(want, obstacle is None or obstacle.temporary)
        if obstacle is None:
            return False
        for place in obstacle.places:
            self._waiting[place][want.ref] = None
        if obstacle.until < self._timers.time(("admit", want.ref)):
            self._timers.set(("admit", want.ref), obstacle.until, partial(self._again, want.ref))
        if not obstacle.temporary:
            want.asked_parents = False  # a parent may fall due, or be resumed, and then be pulled
        return True

    def _again(self, ref: Ref) -> None:
        self._demand.changed_slots[ref] = None

    def _can_gain(self, want: Want, slot: Slot) -> bool:
        """Whether a run would bring this want anything. What is only inherited never does."""
        node = want.ref[0]
        changed = slot.behind is not None or slot.owed is not None
        if want.order is None:
            if want.is_wake:
                return changed or not slot.complete or node.boundary
            return not (slot.complete or slot.outcome)
        request = want.order.request
        if node.job.per_update and slot.key:
            return changed  # no update is handled twice, whoever asks
        if want.force:
            own = request.params is not None or request.resumes is not None
            return own or slot.position < request.position or slot.behind is not None
        if is_missing_or_failed(slot):
            return True
        if want.threshold is not None and self._freshness.direct(node, slot) < want.threshold:
            return True
        return request.asked and (changed or has_old_code(node, slot))

    def _dismiss(self, want: Want, slot: Slot) -> None:
        if want.is_wake:
            slot.woken = 0
            self._state.save_slot(slot)
        self._demand.remove(want, True)

    def _is_empty_unrun(self, ready: list[Want], slot: Slot) -> bool:
        node, key = ready[0].ref
        if not node.inputs or node.job.per_update or (slot.complete and not slot.empty):
            return False
        if any(want.force and want.asked for want in ready):
            return False
        return self._relations.inputs_empty(node, key)

    def _gate(self, want: Want, at_front: bool) -> JobNode | Order | None:
        """The limit that a ready want must line up for, so that slots start in a useful order."""
        node = want.ref[0]
        order = want.order if want.kind == "backfill" else None
        if order is not None and not (at_front and self._has_room(order)):
            return order
        if node.scheme and not (at_front and self._has_room(node)):
            return node
        return None

    def _has_room(self, gate: JobNode | Order) -> bool:
        state = self._state
        if isinstance(gate, JobNode):
            limit = gate.job.max_active_runs or max(_LIVE_RUNS, 2 * state.capacity)
            return len(state.book(gate).live) < limit
        request = gate.request
        if request.state is not RequestState.OPEN:
            return False
        if request.concurrency is not None and gate.live_runs >= request.concurrency:
            return False
        # All backfills together leave one worker for live work, where there can be any.
        room = max(state.capacity - (not state.asked_only), 1)
        backfills = (o for o in self._demand.orders.values() if o.request.kind == "backfill")
        return not gate.live_runs or sum(order.live_runs for order in backfills) < room

    def _join(self, gate: JobNode | Order, want: Want) -> None:
        if (gate, want.ref) in self._in_line:
            return
        node, key = want.ref
        oldest_first = node.job.per_update or (want.order is not None and want.order.oldest_first)
        when = float(key or 0) if node.job.per_update else node.partitions.falls_due(key)
        rank = (want.filling, when if oldest_first else -when, -node.level)
        self._in_line.add((gate, want.ref))
        heapq.heappush(self._lines.setdefault(gate, []), (rank, next(self._serial), want.ref))


def _can_share(want: Want, params: object) -> bool:
    """Whether a run with these parameters gives a want what it asks for."""
    request = want.order.request if want.order and want.force else None
    return request is None or request.params is None or request.params == params


def _precedence(want: Want) -> tuple[bool, bool, bool, bool]:
    """Which of several wants a run is made for, and takes its cause from."""
    return want.kind == "backfill", not want.force, want.filling, want.order is None


def _limit(gate: JobNode | Order) -> Reason:
    if isinstance(gate, Order):
        return Reason(Why.LIMIT, detail=f"the concurrency of backfill {gate.request.id}")
    return Reason(Why.LIMIT, detail=f"the max_active_runs of {gate.name}")
