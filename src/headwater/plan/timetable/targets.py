"""Keeps targets on time: tells the timetable what has changed, and asks it what is due."""

from functools import partial

from headwater.model.times import NEVER
from headwater.model.topology import JobNode, Topology
from headwater.plan.memory.state import Ref
from headwater.plan.memory.timers import Timers
from headwater.plan.rules.freshness import Freshness
from headwater.plan.rules.relations import Relations
from headwater.plan.timetable.dispatch import Queue
from headwater.plan.timetable.lateness import Lateness
from headwater.plan.timetable.pulling import Pulling
from headwater.plan.timetable.timetable import SMALL, Timetable
from headwater.plan.timetable.workload import Workload
from headwater.plan.wants.cone import Cones
from headwater.plan.wants.demand import Demand
from headwater.plan.wants.requests import Requests


class Targets:
    def __init__(
        self,
        topology: Topology,
        relations: Relations,
        freshness: Freshness,
        demand: Demand,
        cones: Cones,
        requests: Requests,
        queue: Queue,
        timers: Timers,
    ) -> None:
        self._topology = topology
        self._relations = relations
        self._state = state = relations.state
        self._freshness = freshness
        self._cones = cones
        self._queue = queue
        self._timers = timers
        self._workload = Workload(topology, relations, cones, queue.limits)
        self._lateness = Lateness(state, freshness, timers)
        self.timetable = Timetable(
            topology, state, freshness, demand, cones, queue.limits, self._workload, queue.running
        )
        self._pulling = Pulling(
            topology, state, freshness, demand, cones, requests, self._workload, self.timetable
        )
        self.active = False  # it has been started, and there are targets
        self._changed: dict[Ref, None] = {}
        self._wide: dict[Ref, int] = {}  # the targets with wide cones, and how wide
        self._put_off: dict[Ref, int] = {}  # those of them that have changed, and how often
        self._hurried: dict[Ref, None] = {}

    def start(self) -> None:
        targets = [node for node in self._topology.order if node.targeted]
        self.active = bool(targets)
        for node in targets:
            late = self._state.incidents.get(("late", node.name), {})
            for key in dict.fromkeys((*self._relations.unsettled(node), *late)):
                if self._counts(node, key):
                    self._changed[node, key] = self._lateness.to_check[node, key] = None
        seen: set[Ref] = set()
        for node in (n for n in self._topology.order if n.job.cascades and n.feeds_target):
            for key in self._relations.unsettled(node):
                below = self._cones.targets_below((node, key), seen)
                self._changed.update({ref: None for ref in below if self._counts(*ref)})
        self._queue.on_held = self._hurry
        self.restaffed()

    def restaffed(self) -> None:
        if self.active:
            self._workload.work_out()
            self.timetable.changed()

    def lagging(self, changes: dict[Ref, float]) -> None:
        """Some slots have changes to absorb, from these times."""
        seen: set[Ref] = set()
        for ref, time in sorted(changes.items(), key=lambda item: item[1]) if self.active else ():
            for target in self._cones.targets_below(ref, seen):
                if not self._counts(*target):
                    continue
                deadline = self._freshness.deadline_at(target, time)
                self._lateness.expect(target, deadline)
                if deadline < self.timetable.needed_by(target) or self.timetable.is_small:
                    self._changed[target] = None
                self.timetable.changed(target[0])
        for node, _ in seen:
            if node.scheme:
                self._workload.lags(node)

    def eased(self, refs: dict[Ref, None]) -> None:
        """Some slots have absorbed changes, perhaps with no update for those below to react to."""
        seen: set[Ref] = set()
        for ref in refs if self.active else ():
            if ref[0].targeted and self._relations.exists(*ref):
                self._lateness.to_check[ref] = None
                self._look_at_once(ref)
            if self._lateness.late or ref[0].boundary:
                for target in self._cones.targets_below(ref, seen):
                    self._lateness.eased(target)
                    if ref[0].boundary:
                        self._changed[target] = None

    def touched(self, place: tuple[str, str]) -> None:
        if not self.active:
            return
        if (node := self._topology.jobs.get(place[0])) is not None:
            if node.targeted and self._counts(node, place[1]):
                self._changed[node, place[1]] = None
            if self._workload.ran(node):
                self.timetable.changed(node)
            self.timetable.progressed(node)
        for ref in (*self._cones.waiting.pop(place, ()), *self._cones.held_otherwise(*place)):
            self._state.note_change(ref[0].name)
            self._changed.update(dict.fromkeys(self._cones.targets_below(ref, set())))

    def review(self) -> bool:
        """Bring the timetable up to date and make what is due. Returns whether there was any."""
        timetable, now = self.timetable, self._state.now
        if not self.active:
            return False
        changed, self._changed = self._changed, {}
        if self._put_off and not self._state.runs:
            changed |= dict.fromkeys(self._put_off)
        for ref in changed:
            if self._wide and self._is_put_off(ref):
                continue
            top = self._cones.of(ref)
            if top.width > SMALL:
                self._wide[ref] = top.width
            self._pulling.pass_over_last_minute_change(top)
            timetable.update(top)
        self._lateness.check()
        table, hurried, self._hurried = timetable.table, self._hurried, {}
        due = {**dict.fromkeys(timetable.due()), **hurried}
        if timetable.table is not table:
            self._queue.follow(timetable.table)
        made = self._pulling.make([ref for ref in due if ref in timetable.pulls]) if due else False
        self._timers.set("timetable", max(timetable.next_time, now), _nothing)
        return made or bool(self._changed) or timetable.next_time <= now

    def _counts(self, node: JobNode, key: str) -> bool:
        return self._relations.is_due(node, key) and self._relations.exists(node, key)

    def _is_put_off(self, ref: Ref) -> bool:
        """A wide cone is dear to work out, so while runs go on it waits for more changes."""
        count = self._put_off[ref] = self._put_off.get(ref, 0) + 1
        if self._state.runs and 4 * count < self._wide.get(ref, 0):
            if count == 1:
                time = self._state.now + self.timetable.grace_seconds(ref[0])
                self._timers.set(("wide", ref), time, partial(self._look_at_once, ref))
            return True
        del self._put_off[ref]
        self._wide.pop(ref, None)
        self._timers.set(("wide", ref), NEVER, _nothing)
        return False

    def _look_at_once(self, ref: Ref) -> None:
        self._wide.pop(ref, None)
        self._put_off.pop(ref, None)
        self._changed[ref] = None

    def _hurry(self, ref: Ref) -> None:
        """Other work waits for this target's pull to be out of the way, so make it now."""
        if ref in self.timetable.pulls:
            top = self._cones.of(ref)
            if top.promised <= top.horizon and self._pulling.not_before(top) <= self._state.now:
                self._hurried[ref] = None
                self._timers.set("hurry", self._state.now, _nothing)


def _nothing() -> None:
    """A timer that only makes the planner look."""
