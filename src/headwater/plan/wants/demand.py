"""Who wants which slots, and which slots have work under way.

A *want* is one request's, or one wake's, claim on one slot. Wants are not stored: they are worked
out again from the requests and the woken slots whenever the planner starts.
"""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from copy import copy
from typing import Any, NamedTuple

import msgspec

from headwater.model.params import share
from headwater.model.reasons import Reason, Why
from headwater.model.records import Request, RequestState, Run, RunState
from headwater.model.times import NEVER
from headwater.model.topology import JobNode, Topology
from headwater.plan.agenda import Agenda
from headwater.plan.memory.state import Ref, State
from headwater.plan.rules.inputs import Place
from headwater.plan.wants.earlier import EarlierWork
from headwater.plan.wants.kinds import KINDS, WAKE

_CROWD = 8  # wants on one slot


class Order:
    """An open request, with its wants."""

    __slots__ = (
        "absent", "kind", "live_runs", "oldest_first", "request", "seen", "unblocked_wants",
        "wants",
    )  # fmt: skip

    def __init__(self, request: Request) -> None:
        self.request = request
        self.kind = KINDS[request.kind]
        self.wants: dict[Ref, Want] = {}
        self.unblocked_wants = 0
        self.live_runs = 0  # of those that it started
        self.oldest_first = False
        self.absent: str | None = None  # a job that it names, and waits for, has left the graph
        # If it looks again for work when it is done: the slots that it has wanted already. It
        # takes none of them a second time, or one that keeps failing would keep it open for ever.
        self.seen: set[Ref] = set()


class Want:
    """One claim on one slot: of a request, of a wake, or of a woken slot below that lacks it."""

    __slots__ = (
        "ask_parents_at", "asked", "asked_parents", "cause", "feeders", "filling", "force",
        "is_wake", "kind", "obstacle", "order", "priority", "ref", "root", "run", "search",
        "start_by", "threshold", "unblocked", "waits_up_to", "yields_up_to",
    )  # fmt: skip

    def __init__(self, ref: Ref, cause: Reason, root: int, order: Order | None = None) -> None:
        self.ref = ref
        self.cause = cause
        self.root = root  # the position of its first cause
        self.order = order
        self.kind = order.kind if order else WAKE
        # By a person. One who is limited to another project does not get past this one's pause.
        self.asked = bool(order and order.request.has_say_over(ref[0].job.project))
        self.is_wake = False  # it is the woken slot's own, and ends when the wake does
        self.force = False  # it wants a run even of a fresh slot
        self.filling = False  # it builds history, which live work does not wait for
        self.feeders: list[Ref] = []  # slots of its backfill that write what it reads
        self.threshold: float | None = None  # absorb every change older than this
        self.priority = ref[0].job.priority
        self.start_by: float | None = None
        self.waits_up_to = 0  # it waits for upstream work caused up to this position
        self.yields_up_to = 0  # and, if it reads `Previous()`, for such work in earlier periods
        self.asked_parents = False  # a wake has asked for its missing parents
        self.ask_parents_at = -NEVER  # asking again before this time would find no more
        self.unblocked = True  # as far as is known, it will run with nobody's help
        self.obstacle: Reason | None = None
        self.search: Iterator[Obstacle] | None = None  # for obstacles, stopped at the last found
        self.run: Run | None = None  # the live run that serves it

    @property
    def backfills(self) -> tuple[int, ...]:
        """The id of its request, if that is a backfill, which then owns the run."""
        return (self.order.request.id,) if self.order and self.kind.bulk else ()

    @property
    def params(self) -> dict[str, Any] | None:
        """Those that its run must have, if it insists on any."""
        if self.order is None or not (self.force or self.kind.bulk):
            return None
        return params_for(self.order.request, self.ref[0])


def params_for(request: Request, node: JobNode) -> dict[str, Any] | None:
    """The params that a request has for a job that it names."""
    if request.params is None or not request.takers:
        return request.params
    return share(node.job.params, request.params) if node.name in request.takers else None


def was_overtaken(state: State, request: Request, ref: Ref) -> bool:
    """Whether another run, such as a wake's, has since made a slot without a request's params."""
    if not params_for(request, ref[0]) or (slot := state.slot(*ref)).tried < request.position:
        return False
    last = state.run(slot.run)
    return last is not None and not last.params


def overtaken_by(run: Run, wants: Iterable[Want]) -> tuple[int, ...]:
    """The backfills whose `only` would, after a restart, pass over what a run has made."""
    orders = (want.order for want in wants if want.params and want.run is not run)
    return tuple(order.request.id for order in orders if order and order.request.only)


def forces(request: Request, node: JobNode) -> bool:
    """Whether a request runs the slots that it names of a job, even where they are fresh.

    Whoever builds with params wants a result made with them. A backfill has `force` to say so.
    """
    return request.force or (node.name in request.takers and not KINDS[request.kind].bulk)


class Obstacle(NamedTuple):
    reason: Reason
    temporary: bool  # it will clear with nobody's help
    places: tuple[Place, ...] = ()  # look again when one of these changes
    until: float = NEVER  # or at this time


class Work(NamedTuple):
    """The earliest causes of what is under way in a slot."""

    root: float
    live_root: float  # leaving out what only fills in history


class Demand:
    def __init__(self, topology: Topology, state: State, agenda: Agenda, *, deciding: bool) -> None:
        self._topology = topology
        self._deciding = deciding
        self._state = state
        self._agenda = agenda
        self.wants: dict[Ref, list[Want]] = {}
        # Triggers with different params each need a run of their own, one after another. Beyond
        # the first few they wait here, by params, or every run would have them all looked at.
        self.backlog: dict[Ref, dict[bytes, list[Want]]] = {}
        self.orders: dict[int, Order] = {}
        self.work: dict[JobNode, dict[str, Work]] = {}
        self.earlier = EarlierWork()
        self.busy_levels: Counter[int] = Counter()  # how many slots of each level have work
        self._levels: list[int] = []  # a heap of the keys of `busy_levels`
        self.unblockings = 0  # how many times a blocked want has come free
        self.bulk_runs = 0  # the live runs of all open backfills
        self._paused: dict[int, Order] = {}

    def order(self, request: Request) -> Order:
        """Return a request's order, and have the request brought up to date in this pass."""
        if (order := self.orders.get(request.id)) is None:
            # An order keeps count on its request, and one who only explains must change no row.
            order = self.orders[request.id] = Order(request if self._deciding else copy(request))
            self._note_pause(order)
        self._agenda.requests[request.id] = None
        return order

    def reconsider(self, order: Order) -> None:
        """A request was paused or resumed."""
        self._note_pause(order)
        self._agenda.gates[order] = None
        for ref in order.wants:
            self._agenda.look_at(ref)

    def _note_pause(self, order: Order) -> None:
        if order.kind.bulk and order.request.state is RequestState.PAUSED:
            self._paused[order.request.id] = order
        else:
            self._paused.pop(order.request.id, None)

    def room_taken_by_backfills(self) -> int:
        """Their live runs, a batch being one. Those of a paused one count only with a worker."""
        state, paused, taken = self._state, self._paused, self.bulk_runs
        for gate, riding in state.seats.riding_runs.items():
            order = self.orders.get(gate) if isinstance(gate, int) else None
            if order is not None and order.kind.bulk and gate not in paused:
                taken -= riding
        if not paused:
            return taken
        finishing = {
            (each.batch, 0 if each.batch else each.run)
            for each in state.attempts.values()
            if state.runs[each.run].request in paused
        }
        return taken - sum(order.live_runs for order in paused.values()) + len(finishing)

    def count_runs(self, order: Order, change: int) -> None:
        order.live_runs += change
        self.bulk_runs += change * order.kind.bulk

    def close(self, order: Order) -> None:
        for want in list(order.wants.values()):
            self.remove(want, None)
        del self.orders[order.request.id]
        self._paused.pop(order.request.id, None)
        if order.kind.bulk:
            self.bulk_runs -= order.live_runs
            self._agenda.gates[order] = None

    def on(self, ref: Ref) -> Iterable[Want]:
        return self.wants.get(ref, ())

    def add(self, want: Want) -> None:
        wants = self.wants.setdefault(want.ref, [])
        params = want.params if len(wants) >= _CROWD else None
        if params is not None and all(each.params != params for each in wants):
            want.waits_up_to = self._state.last_root
            wants = self.backlog.setdefault(want.ref, {}).setdefault(_identity(params), [])
        wants.append(want)
        if (order := want.order) is not None:
            order.wants[want.ref] = want
            order.unblocked_wants += 1
        self._agenda.look_at(want.ref)
        self.refresh(want.ref)

    def remove(self, want: Want, succeeded: bool | None) -> None:
        """End a want, counting it for its request unless `succeeded` is None."""
        wants = self.wants[want.ref]
        if want.ref in self.backlog:
            self._remove_in_crowd(want, wants)
        else:
            wants.remove(want)
        if not wants:
            del self.wants[want.ref]
        if (order := want.order) is not None:
            del order.wants[want.ref]
            order.unblocked_wants -= want.unblocked
            order.request.done += succeeded is True
            order.request.failed += succeeded is False
            self._agenda.requests[order.request.id] = None
        self._agenda.touched[want.ref[0].name, want.ref[1]] = None
        self.refresh(want.ref)

    def _remove_in_crowd(self, want: Want, wants: list[Want]) -> None:
        backlog = self.backlog[want.ref]
        if want in wants:
            wants.remove(want)
            if len(wants) < _CROWD:
                wants += backlog.pop(next(iter(backlog)))
                self._agenda.look_at(want.ref)
        else:
            backlog[params := _identity(want.params)].remove(want)
            if not backlog[params]:
                del backlog[params]
        if not backlog:
            del self.backlog[want.ref]

    def set_unblocked(self, want: Want, unblocked: bool) -> None:
        if want.unblocked == unblocked:
            return
        want.unblocked = unblocked
        self.unblockings += unblocked
        if (order := want.order) is not None:
            order.unblocked_wants += 1 if unblocked else -1
            self._agenda.requests[order.request.id] = None
        self._agenda.touched[want.ref[0].name, want.ref[1]] = None
        self.refresh(want.ref)

    def is_held(self, run: Run) -> bool:
        """Whether a live run may start no attempt, because of a pause."""
        return self.held_by(run) is not None

    def held_by(self, run: Run) -> Reason | None:
        state, queued = self._state, run.state is RunState.QUEUED
        first = state.requests.get(run.backfills[0]) if run.backfills else None
        is_open = first is not None and first.state is RequestState.OPEN  # the usual case
        if run.backfills and not (is_open or self._must_finish(run)):
            owners = [state.requests[id] for id in run.backfills if id in state.requests]
            if owners and all(each.state is RequestState.PAUSED for each in owners):
                return Reason(Why.PAUSED, detail=f"Backfill {owners[0].id}")
        if run.asked:
            return None
        if (state.asked_only and not run.backfills) or (queued and state.is_paused(run.job)):
            return paused_reason(state.paused, run.job)
        return None

    def _must_finish(self, run: Run) -> bool:
        """Whether a run goes on though its backfill is paused."""
        if run.started is None:
            return False
        if run.state is RunState.QUEUED:  # an attempt that the pause would let finish was lost
            return True
        if (node := self._topology.jobs.get(run.job)) is None:
            return True
        job = node.job  # stopped halfway, these would keep live work out until the resume
        return job.consistent or (bool(job.max_active_runs) and len(job.steps) > 1)

    def lowest_busy_level(self) -> float:
        """No work is under way further upstream than this."""
        while self._levels and not self.busy_levels[self._levels[0]]:
            del self.busy_levels[heapq.heappop(self._levels)]
        return self._levels[0] if self._levels else NEVER

    def work_in(self, ref: Ref) -> Work | None:
        """What is under way in a slot: its unblocked wants, and its run unless that is paused."""
        root = live_root = NEVER
        for want in self.wants.get(ref, ()):
            if want.unblocked:
                root = min(root, want.root)
                if not want.filling:
                    live_root = min(live_root, want.root)
        if (run := self._state.live(*ref)) and not self.is_held(run):
            root = min(root, run.root)
            if not run.filling:
                live_root = min(live_root, run.root)
        return None if root == NEVER else Work(root, live_root)

    def refresh(self, ref: Ref) -> None:
        """Bring `work` up to date for a slot, and tell those who wait for it of any change."""
        self._state.note_change(ref[0].name)
        node, key = ref
        slots = self.work.get(node, {})
        before, after = slots.get(key), self.work_in(ref)
        if after == before:
            return
        if node.feeds_cascade and (before is None or after is None):
            self.earlier.note(ref, busy=before is None)
        if after is None:
            del slots[key]
            if not slots:
                del self.work[node]
            self.busy_levels[node.level] -= 1
        else:
            slots[key] = after
            self.work[node] = slots
            if node.level not in self.busy_levels:
                heapq.heappush(self._levels, node.level)
            self.busy_levels[node.level] += before is None
        self._agenda.touched[node.name, key] = None


def paused_reason(paused: set[str], job: str) -> Reason:
    return Reason(Why.PAUSED, detail=job if job in paused else "Scheduling")


def _identity(params: object) -> bytes:
    return msgspec.json.encode(params, order="sorted", enc_hook=repr)
