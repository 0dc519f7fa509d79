"""Keeps the timetable current: which targets are near enough to plan, and when to plan again.

A small timetable is planned again after every change, so it follows from the ledger alone. A large
one is planned again when a share of it has changed or a little time has passed, which keeps the
cost of a change constant. Until then a target that has changed keeps the head start that it had.
"""

import heapq
from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterator

from headwater.model.facts import Booked, Bookings
from headwater.model.times import NEVER
from headwater.model.topology import JobNode, Topology
from headwater.plan.memory.state import Ref, State
from headwater.plan.rules.freshness import Freshness
from headwater.plan.timetable.limits import Limits
from headwater.plan.timetable.placement import Running
from headwater.plan.timetable.planning import Planning, Pull, Tick
from headwater.plan.timetable.table import Table
from headwater.plan.timetable.workload import Workload
from headwater.plan.wants.cone import Cones, Member
from headwater.plan.wants.demand import Demand

SMALL = 150  # bookings, or members of one cone
_SHARE_OF_LAG = 1 / 8  # for which a change to a large timetable may go unplanned
_MOST_TICKS = 32

_Entry = tuple[float, str, str]  # a time, a job and a key


class Timetable:
    def __init__(
        self,
        topology: Topology,
        state: State,
        freshness: Freshness,
        demand: Demand,
        cones: Cones,
        limits: Limits,
        workload: Workload,
        running: Callable[[], dict[tuple[int, str], Running]],
    ) -> None:
        self._topology = topology
        self._state = state
        self._freshness = freshness
        self._cones = cones
        self._workload = workload
        self._running = running
        self.planning = Planning(state, freshness, demand, limits, workload)
        self.table = Table()
        self.placed = 0  # bookings, over all times that it was planned
        self.pulls: dict[Ref, Pull] = {}
        self._starts: list[_Entry] = []  # a heap, with some that are no longer in `pulls`
        self.needed: dict[Ref, float] = {}  # when each target with work ahead needs it done
        self.order: list[_Entry] = []  # the same, sorted
        self._until = -NEVER  # the table covers the targets that are needed up to here
        self._size = 0
        self._changes = 0
        self._outdated = False
        self._tops: list[Member] = []  # of the targets that the table covers
        self._plan_by = NEVER
        self._began_with: tuple[float, tuple[Booked, ...]] = -NEVER, ()
        self._crons: list[JobNode] | None = None
        self._ticks: list[tuple[float, str]] = []

    @property
    def is_small(self) -> bool:
        return self._size <= SMALL

    @property
    def next_time(self) -> float:
        """When a pull is to be made, or the table must be planned again."""
        starts = self._starts
        while starts and self._pull_at(starts[0]) is None:
            heapq.heappop(starts)
        return min(starts[0][0] if starts else NEVER, self._plan_by, self._next_in_reach())

    def update(self, top: Member) -> None:
        """Take note of how a target stands."""
        ref, pull = top.ref, self.planning.alone(top)
        needed, before = self._needed_by(top), self.pulls.get(ref)
        moved = self._file(ref, needed) or (before and before.deadline) != (pull and pull.deadline)
        if pull is not None and before is not None and self._workload.can_bind:
            start = pull.deadline - (before.deadline - before.start)
            # Only a plan takes a head start back, and none covers a target that is out of reach.
            start = max(start, min(needed, pull.deadline) - self._workload.reach_seconds)
            pull = before._replace(
                deadline=pull.deadline, start=min(pull.start, start), pressed=False, at_once=False
            )
        self._set(ref, pull)
        if (moved and self._workload.can_bind) or self.table.crowded:
            self.changed(ref[0], counts=bool(moved))

    def changed(self, node: JobNode | None = None, *, counts: bool = True) -> None:
        """Something has changed that the table may rest on."""
        self._changes += counts
        now = self._state.now
        if node is None or self.is_small or 2 * self._changes >= self._size:
            self._plan_by = now
        elif counts:
            self._plan_by = min(self._plan_by, now + self.grace_seconds(node))

    def grace_seconds(self, node: JobNode) -> float:
        """How long a change to a job may go unplanned, where planning is dear."""
        lag = min(self._cones.tightest_lags.get(node, NEVER), self._workload.reach_seconds)
        return _SHARE_OF_LAG * lag

    def progressed(self, node: JobNode) -> None:
        """A run has been asked for, has started or has ended."""
        if self.table.crowded and self.is_small and not self.table.overloaded:
            self.changed(node, counts=False)
        elif node.feeds_target and self.is_small:
            self._outdated = True  # with no limit in the way, that can only make a pull later

    def slack_with(self, top: Member, threshold: float) -> float:
        """How long the most pressed step could wait if a target pulled up to a threshold now."""
        self.placed += len(self.table.bookings)
        running, before = self._running(), self._places()
        return self.planning.slack_with(top, threshold, self._tops, self._until, running, before)

    @property
    def can_try_sizes(self) -> bool:
        """Whether it is small, and near enough to fitting for a smaller pull to help."""
        return self.is_small and not self.table.overloaded

    def needed_by(self, ref: Ref) -> float:
        return self.needed.get(ref, NEVER)

    def postpone(self, ref: Ref, time: float) -> None:
        """A pull that is due may not be made before a time. It keeps its place in the table."""
        if time < NEVER:
            heapq.heappush(self._starts, (time, ref[0].name, ref[1]))

    def due(self) -> Iterator[Ref]:
        """Plan again if it is time to, and yield the targets whose pulls are due."""
        now = self._state.now
        if (self.next_time if self._outdated else min(self._plan_by, self._next_in_reach())) <= now:
            self._plan()
        while self._starts and self._starts[0][0] <= now:
            if ref := self._pull_at(heapq.heappop(self._starts)):
                yield ref

    def _pull_at(self, entry: _Entry) -> Ref | None:
        ref = self._topology.jobs[entry[1]], entry[2]
        pull = self.pulls.get(ref)
        return ref if pull is not None and (pull.at_once or pull.start <= entry[0]) else None

    def _set(self, ref: Ref, pull: Pull | None) -> None:
        if pull is None:
            self.pulls.pop(ref, None)
            return
        self.pulls[ref] = pull
        time = min(pull.start, self._state.now) if pull.at_once else pull.start
        heapq.heappush(self._starts, (time, ref[0].name, ref[1]))
        if len(self._starts) > 4 * len(self.pulls) + 64:
            live = (entry for entry in self._starts if self._pull_at(entry))
            self._starts = sorted(set(live))

    def _needed_by(self, top: Member) -> float:
        deadline = self._freshness.deadline_at(top.ref, min(top.horizon, top.expected))
        retries = top.path_with_retries_seconds - top.path_seconds
        return deadline - retries if top.ref[0].job.max_lag_seconds is None else deadline

    def _file(self, ref: Ref, needed: float) -> bool:
        """Keep a target in the order of the times at which they are needed. Says if it moved."""
        before = self.needed.get(ref, NEVER)
        if before == needed:
            return False
        if before < NEVER:
            del self.order[bisect_left(self.order, (before, ref[0].name, ref[1]))]
            del self.needed[ref]
        if needed < NEVER:
            insort(self.order, (needed, ref[0].name, ref[1]))
            self.needed[ref] = needed
        return True

    def _next_in_reach(self) -> float:
        """When the first target that the table leaves out could begin to matter."""
        index = bisect_right(self.order, self._until, key=lambda entry: entry[0])
        if index == len(self.order):
            return NEVER
        return self.order[index][0] - self._workload.reach_seconds

    def _plan(self) -> None:
        self._workload.refresh()
        now, reach, jobs = self._state.now, self._workload.reach_seconds, self._topology.jobs
        self._changes, self._plan_by, self._until = 0, NEVER, -NEVER
        self._outdated = False
        tops: dict[Ref, Member] = {}
        # A filed time may be too early, if a run upstream has since found nothing new.
        while self.order and self.order[0][0] - reach <= now:
            self._until = max(self.order[0][0], now) + 1.5 * reach
            near = self.order[: bisect_right(self.order, self._until, key=lambda e: e[0])]
            tops = {(jobs[name], key): self._cones.of((jobs[name], key)) for _, name, key in near}
            if not sum(self._file(ref, self._needed_by(top)) for ref, top in tops.items()):
                break
            for ref, top in tops.items():
                self._set(ref, self.planning.alone(top))
            tops, self._until = {}, -NEVER
        self._tops = list(tops.values())
        self._size = max((top.width for top in self._tops), default=0)
        if not tops:
            self.table = Table()
            self._store()
            return
        ticks = self._next_ticks()
        before = self._places_to_recall()
        self.table, pulls = self.planning.plan(
            tops.values(), self._until, self._running(), ticks, before, not self.table.crowded
        )
        self._size = max(self._size, len(self.table.bookings))
        self.placed += self._size
        self._store()
        for ref, top in tops.items():
            self._set(ref, pulls.get(ref) or self.planning.alone(top))
        if ticks and self.table.bookings and self.is_small:
            self._plan_by = ticks[0].time

    def _places_to_recall(self) -> tuple[Booked, ...]:
        """Pulls that share runs are made one by one, and the tables in between do not fit.

        Those must not erase the order with which this moment began.
        """
        now, places = self._state.now, self._state.bookings.places
        if self.table.pressed and self._began_with[0] == now:
            return self._began_with[1]
        places = self._places() if self.table.crowded else places
        if self._began_with[0] != now:
            self._began_with = now, places
        return places

    def _places(self) -> tuple[Booked, ...]:
        unstarted = (booking for booking in self.table.bookings if not booking.started)
        return tuple((b.ref[0].name, b.ref[1], b.step, b.start) for b in unstarted)

    def _store(self) -> None:
        places = self._places() if self.table.crowded and self.is_small else ()
        if places != self._state.bookings.places and self._state.capacity:
            self._state.save(Bookings(places))

    def _next_ticks(self) -> list[Tick]:
        """The next tick of each cron, of the soonest."""
        now, jobs = self._state.now, self._topology.jobs
        if self._crons is None:
            self._crons = [node for node in self._topology.order if node.crons]
            self._ticks = [(-NEVER, node.name) for node in self._crons]
            self._ticks.sort()
        while self._ticks and self._ticks[0][0] <= now:
            name = self._ticks.pop(0)[1]
            insort(self._ticks, (min(cron.after(now) for cron in jobs[name].crons), name))
        soonest = ((time, jobs[name]) for time, name in self._ticks[:_MOST_TICKS])
        return [
            Tick(time, node, self._pulled_at_tick(node))
            for time, node in soonest
            if time <= self._until and not self._state.holds_back(node.name)
        ]

    def _pulled_at_tick(self, node: JobNode) -> Member | None:
        if not (node.job.cron and self._workload.can_bind and self.is_small) or node.scheme:
            return None
        top = self._cones.of((node, ""))
        return None if top.stuck or top.width > SMALL else top
