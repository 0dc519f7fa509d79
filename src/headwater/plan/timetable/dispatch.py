"""The steps that are ready, in the order in which they get workers."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from headwater.model.graph import Step
from headwater.model.reasons import Reason, Why
from headwater.model.records import Attempt, Run
from headwater.model.times import NEVER
from headwater.model.topology import JobNode, Topology
from headwater.plan.memory.durations import step_timing, timing, work_began
from headwater.plan.memory.state import Ref, State
from headwater.plan.memory.timers import Timers
from headwater.plan.timetable.calls import running_in_batches
from headwater.plan.timetable.giving_way import PATIENCE_SECONDS, Claim
from headwater.plan.timetable.limits import (
    WORKERS,
    Limit,
    Limits,
    Needs,
    held_by,
    needs_beside_worker,
    needs_of,
)
from headwater.plan.timetable.placement import Booking, Running
from headwater.plan.timetable.skyline import TOUCHING_SECONDS
from headwater.plan.timetable.table import Table, kept_from
from headwater.plan.timetable.trimming import Trimming
from headwater.plan.wants.cone import planned_seconds

# Behind a step that is held back, this many others of its kind are tried for the gap.
_TRIED_FOR_A_GAP = 8
# A step whose wait is over lets work that arrives this much later go first, so that hundreds of
# them do not hold up a job, and a busy day does not hold them up for ever.
_COURTESY_SECONDS = 300.0
_ITEM_ORDER_SECONDS = 1e-5  # the least that keeps items in order


class _Entry(NamedTuple):
    urgency: int  # the priority, negated
    filling: bool
    start_by: float
    slot: tuple[str, str]  # of a booked step, so that ties go alike after a restart
    run: int
    step: str


_Kind = tuple[str, str | None, tuple[tuple[str, float], ...], str, int, bool]


class Queue:
    def __init__(self, topology: Topology, state: State, timers: Timers) -> None:
        self.limits = Limits(topology, state)
        #: Told of a target whose next pull is all that keeps other work from starting.
        self.on_held: Callable[[Ref], None] = lambda ref: None
        #: Whether a consistent join holds other work back until a run is over.
        self.is_awaited: Callable[[Run], bool] = lambda run: False
        self._topology = topology
        self._state = state
        self._timers = timers
        self._table = Table()
        self._newly_held = False
        self._served: dict[str, int] = {}  # by project, the last attempt that it was given
        # One heap for each kind of step, so that a full pool holds up nothing else.
        self._heaps: dict[_Kind, list[_Entry]] = {}
        self.queued: dict[tuple[int, str], _Entry] = {}
        self.occupied: dict[int, Needs] = {}  # by attempt or batch, beyond its worker
        self.use: defaultdict[Limit, float] = defaultdict(float)

    def follow(self, table: Table) -> None:
        """Take up a new timetable, and put the queued steps in its order."""
        before, self._table = self._table, table
        for booking in (*before.bookings, *table.bookings) if self.queued else ():
            run = self._state.live(*booking.ref)
            if run is not None and (run.id, booking.step) in self.queued:
                step = booking.ref[0].step(booking.step)
                assert step is not None
                self.add(run, step)

    def add(self, run: Run, step: Step) -> None:
        """Queue a step, or move it to the place that its run now deserves."""
        start_by, filling = run.start_by, run.filling
        if start_by is None or run.asked:
            start_by = min(start_by or NEVER, run.created + (0 if run.asked else PATIENCE_SECONDS))
        if booking := self._booking(run, step):
            pulled = run.start_by is not None and not run.asked
            start_by, filling = booking.start if pulled else min(start_by, booking.start), False
        elif step.item is not None or step.name in run.steps:
            start_by = self._later_place(run, step, start_by)
        slot = (run.job, run.key) if booking else ("", "")
        entry = _Entry(-run.priority, filling, start_by, slot, run.id, step.name)
        if self.queued.get((run.id, step.name)) != entry:
            self.queued[run.id, step.name] = entry
            urgent = booking is not None or run.asked
            kind = (
                self._project(run),
                step.pool,
                step.requires,
                step.exclusive,
                run.priority,
                urgent,
            )
            heapq.heappush(self._heaps.setdefault(kind, []), entry)

    def discard(self, run: Run, step: Step) -> None:
        self.queued.pop((run.id, step.name), None)

    def pop(self) -> tuple[int, str] | None:
        """Take the most urgent step that can start now: its run's id and its name."""
        if not self.queued or self._state.busy_workers >= self._state.capacity:
            return None
        best, self._newly_held = None, True
        # Some may have given way to a step that then turned out to be held itself.
        while best is None and self._newly_held:
            self._newly_held = False
            best = self._best()
        if best is None:
            return None
        del self.queued[best.run, best.step]
        if self._table.bookings and (booking := self._booking(*self._step_of(best))):
            self._table.begin(booking)
        return best.run, best.step

    def take(self, run: Run, step: Step) -> None:
        """Take a step out of its turn, for a batch that has a worker."""
        if self.queued.pop((run.id, step.name), None) and (booking := self._booking(run, step)):
            self._table.begin(booking)

    def left_out(self, lead: Run, members: Mapping[JobNode, Collection[str]]) -> set[JobNode]:
        """The jobs that would make a call of a group too long for the timetable."""
        state, table, node = self._state, self._table, self._topology.jobs[lead.job]
        if not table.bookings or table.overloaded or (lead.asked and not lead.filling):
            return set()
        step = node.job.steps[0]
        needs = needs_beside_worker(node.job.project, step, step.exclusive)
        filled = {limit for limit, amount in needs if self._is_full(limit, 2 * amount)}
        if state.busy_workers + 1 >= state.capacity:
            filled.add(WORKERS)
        return Trimming(self._topology, state, table, node, members).left_out(filled)

    def is_pool_full(self, pool: str | None) -> bool:
        return pool is not None and self._is_full(Limit("pool", pool), 1.0)

    def occupy(self, attempt: Attempt, step: Step | None) -> None:
        """Count an attempt under the limits that it started with, and those of its step today.

        The members of a batch hold together as much of each limit as any one of them needs.
        """
        project = self._project(self._state.runs[attempt.run])
        today = needs_beside_worker(project, step, step.exclusive) if step else ()
        if needs := held_by(attempt) + today:
            self._served[project] = max(attempt.id, self._served.get(project, 0))
            holder = attempt.batch.id if attempt.batch else attempt.id
            held = dict(self.occupied.get(holder, ()))
            for limit, amount in needs:
                self.use[limit] += max(amount - held.get(limit, 0.0), 0.0)
                held[limit] = max(amount, held.get(limit, 0.0))
            self.occupied[holder] = tuple(held.items())

    def begin(self, attempt: Attempt, step: Step) -> None:
        """A new attempt records its limits, since a load may take away the step that names them."""
        project = self._project(self._state.runs[attempt.run])
        if needs := needs_beside_worker(project, step, step.exclusive):
            attempt.holds = tuple((*limit, amount) for limit, amount in needs)
            self.occupy(attempt, None)

    def release(self, attempt: int) -> None:
        for limit, amount in self.occupied.pop(attempt, ()):
            self.use[limit] -= amount

    def running(self) -> dict[tuple[int, str], Running]:
        """The attempts under way, by run and step, with when they should end."""
        state, found = self._state, {}
        for attempt in state.attempts.values():
            if attempt.batch is not None:
                continue
            run = state.runs[attempt.run]
            node = self._topology.jobs.get(run.job)
            step = node.step(attempt.step) if node and node.scheme == run.scheme else None
            end = state.now
            needs: Needs = ((WORKERS, 1.0),)
            if node is not None and step is not None:
                began = work_began(run, attempt.step) or attempt.started
                end = max(began + planned_seconds(step_timing(state, node, step)), attempt.started)
                needs = needs_of(node, step)
            if end < state.now - TOUCHING_SECONDS:
                end += 2 * (state.now - end)  # it may well overrun by as much again
            found[run.id, attempt.step] = Running(attempt.started, end, needs)
        return found | running_in_batches(self._topology, state) if state.seats.batches else found

    def waiting(self, run: Run, step: Step) -> Reason:
        """Why a queued step has no worker."""
        state, project = self._state, self._project(run)
        if not state.capacity_of(project):
            own = (worker for worker in state.workforce.workers if worker.serves(project))
            problem = next((each.problem for each in own if each.problem), "none is running.")
            whose = f"the project {project} has no workers: " if project else ""
            return Reason(Why.NO_WORKER, detail=whose + problem)
        if lack := self._lack(project, step.pool, step.requires, step.exclusive):
            return lack
        if state.busy_workers < state.capacity and (booking := self._in_the_way(run, step)):
            target = booking.goal.ref
            return Reason(Why.KEPT_FREE, target[0].name, target[1], kept_from(booking))
        return Reason(Why.WORKERS_BUSY)

    def _later_place(self, run: Run, step: Step, start_by: float) -> float:
        """Waits and items go on for long, so they do not keep the place of their run in line."""
        progress, hurried = run.steps.get(step.name), run.start_by is not None
        if progress and progress.resting and not (hurried or progress.resting.last):
            return (progress.due or 0.0) + PATIENCE_SECONDS + _COURTESY_SECONDS
        if not step.item:
            return start_by
        seconds = step_timing(self._state, self._topology.jobs[run.job], step).mean
        return start_by + step.item * max(0.0 if hurried else seconds, _ITEM_ORDER_SECONDS)

    def _best(self) -> _Entry | None:
        firsts: dict[str, _Entry] = {}  # by project
        for (project, pool, requires, group, *_), heap in self._heaps.items():
            best = firsts.get(project)
            if self._front(heap) and (best is None or heap[0] < best):
                lack = self._lack(project, pool, requires, group)
                if found := None if lack else self._first_allowed(heap):
                    firsts[project] = min(best or found, found)
        if len(firsts) < 2:
            return next(iter(firsts.values()), None)
        # Deadlines come first. Else the project that has the fewest workers, and then by turns.
        if due := [entry for entry in firsts.values() if self._is_due(entry)]:
            return min(due)
        use, served = self.use, self._served
        return firsts[min(firsts, key=lambda p: (use[Limit("project", p)], served.get(p, 0), p))]

    def _is_due(self, entry: _Entry) -> bool:
        """Whether the time that the timetable keeps for a step has come."""
        booking = None if self._table.overloaded else self._booking(*self._step_of(entry))
        return booking is not None and kept_from(booking) <= self._state.now + TOUCHING_SECONDS

    def _project(self, run: Run) -> str:
        node = self._topology.jobs.get(run.job)
        return node.job.project if node else ""

    def _front(self, heap: list[_Entry]) -> bool:
        while heap and self.queued.get((heap[0].run, heap[0].step)) != heap[0]:
            heapq.heappop(heap)
        return bool(heap)

    def _first_allowed(self, heap: list[_Entry]) -> _Entry | None:
        if not self._table.bookings:
            return heap[0]
        held: list[_Entry] = []
        found = None
        while found is None and len(held) < _TRIED_FOR_A_GAP and self._front(heap):
            run, step = self._step_of(heap[0])
            if (booking := self._in_the_way(run, step)) is None:
                found = heap[0]
                continue
            held.append(heapq.heappop(heap))
            own = self._booking(run, step)
            can_wait = run.filling or (run.start_by is not None and not (own and own.goal.hopeless))
            if not (can_wait or booking.wanted):
                self.on_held(booking.goal.ref)
            if own is not None and own.held_at != self._state.now:
                own.held_at, self._newly_held = self._state.now, True
            again = max(kept_from(booking) + booking.seconds, self._state.now + TOUCHING_SECONDS)
            if own is not None and self._state.now + TOUCHING_SECONDS < own.start < again:
                again = own.start
            if again < self._timers.time("dispatch"):
                self._timers.set("dispatch", again, lambda: None)
        for entry in held:
            heapq.heappush(heap, entry)
        return found

    def _in_the_way(self, run: Run, step: Step) -> Booking | None:
        """The booking that a step would make late by starting now, if it must give way to it."""
        if (run.asked and not run.filling) or self.is_awaited(run):
            return None
        state, node, own = self._state, self._topology.jobs[run.job], self._booking(run, step)
        # A step that waits soon gives its worker back, and items use the place of their step.
        if step.base in state.progress[node.name, node.scheme].waits or (
            run.start_by is not None and work_began(run, step.base) is not None
        ):
            return None
        seconds = planned_seconds(step_timing(state, node, step))
        request = state.requests.get(run.request or 0) if run.start_by is not None else None
        since = request.created if request else run.started or run.created
        counts = Claim(run, node, own, seconds, since, state.now, self._table).gives_way_to
        if run.started is None and not run.ad_hoc:
            # A run that a pull is about to repeat would keep its slot from that second run.
            end = state.now + planned_seconds(timing(state, node)) - TOUCHING_SECONDS
            first = step if own else node.job.steps[0]
            for coming in self._table.unstarted((node, run.key), first.name):
                time = kept_from(coming)
                does_for_both = own is None or (coming.wanted and time <= own.start)
                if (
                    coming is not own
                    and state.now < time < end
                    and does_for_both
                    and counts(coming)
                ):
                    return coming
        return self._table.in_the_way(
            own,
            needs_of(node, step),
            (state.now, state.now + seconds),
            lambda: self.running().values(),
            self.limits.size,
            counts,
        )

    def _booking(self, run: Run, step: Step) -> Booking | None:
        """A queued step's booking, unless that is for a run after parents that have yet to run."""
        if not self._table.bookings or run.ad_hoc or work_began(run, step.name) is not None:
            return None
        bookings = self._table.unstarted((self._topology.jobs[run.job], run.key), step.name)
        if run.started is not None:
            return next(iter(bookings), None)
        ready = (each for each in bookings if each.wanted and not self._awaits_parents(each))
        return next(ready, bookings[0] if bookings and run.start_by is not None else None)

    def _awaits_parents(self, booking: Booking) -> bool:
        state = self._state
        if any(not each.started or state.live(*each.ref) for each in booking.after):
            return True
        # A parent that was running when the table was planned has no booking.
        parents = (
            booking.ref[0].parents() if booking.earliest > state.now + TOUCHING_SECONDS else ()
        )
        return any(state.book(parent).live for parent in parents)

    def _step_of(self, entry: _Entry) -> tuple[Run, Step]:
        run = self._state.runs[entry.run]
        step = self._topology.jobs[run.job].step(entry.step)
        assert step is not None
        return run, step

    def _lack(
        self, project: str, pool: str | None, requires: tuple[tuple[str, float], ...], group: str
    ) -> Reason | None:
        if project and self._is_full(Limit("project", project), 1.0):
            most = self._state.workforce.limits.get(project, NEVER)
            if most > self._state.capacity_of(project):
                return Reason(Why.WORKERS_BUSY)
            return Reason(
                Why.LIMIT, detail=f"the limit of the project {project} (workers = {most})"
            )
        if pool is not None and self.is_pool_full(pool):
            return Reason(Why.POOL_FULL, detail=pool)
        if group and self._is_full(Limit("group", group), 1.0):
            return Reason(Why.GROUP_BUSY, detail=group)
        if not requires:
            return None
        workers = [w for w in self._state.workforce.workers if w.serves(project) and not w.problem]
        if not any(all(w.provides.get(tag, 0) >= n for tag, n in requires) for w in workers):
            wanted = ", ".join(f"{tag}={amount:g}" for tag, amount in requires)
            return Reason(Why.NO_WORKER, detail=f"none provides {wanted}, which it requires.")
        if any(self._is_full(Limit("tag", tag), amount) for tag, amount in requires):
            return Reason(Why.WORKERS_BUSY)
        return None

    def _is_full(self, limit: Limit, amount: float) -> bool:
        return self.use[limit] + amount > self.limits.size(limit) + 1e-9
