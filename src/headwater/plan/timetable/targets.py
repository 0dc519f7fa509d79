"""Keeps targets on time: tells the timetable what has changed, and makes the pulls that are due."""

from collections import defaultdict
from functools import partial

from headwater.model.reasons import Reason, Why
from headwater.model.times import NEVER
from headwater.model.topology import Mode, Topology
from headwater.plan.memory.state import JUST_AFTER, Ref
from headwater.plan.memory.timers import Timers
from headwater.plan.rules.freshness import Freshness, due_by_alone
from headwater.plan.rules.relations import Relations
from headwater.plan.running.dispatch import Queue
from headwater.plan.timetable.cone import MIN_MARGIN_SECONDS, Cones, Member, end_of_pull
from headwater.plan.timetable.lateness import Lateness
from headwater.plan.timetable.load import Load
from headwater.plan.timetable.planning import Pull
from headwater.plan.timetable.sharing import Room, choose_threshold
from headwater.plan.timetable.timetable import SMALL, Timetable
from headwater.plan.wants.demand import Demand
from headwater.plan.wants.requests import Requests

_ON_TIME_SECONDS = MIN_MARGIN_SECONDS / 2  # a real timer fires a little late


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
        self._requests = requests
        self._queue = queue
        self._timers = timers
        self._load = Load(topology, relations, cones, queue.limits)
        self._lateness = Lateness(state, freshness, timers)
        self.timetable = Timetable(
            topology, state, freshness, demand, cones, queue.limits, self._load, queue.running
        )
        self.active = False  # it has been started, and there are targets
        self._changed: dict[Ref, None] = {}
        self._wide: dict[Ref, int] = {}  # the targets with wide cones, and how wide
        self._put_off: dict[Ref, int] = {}  # those of them that have changed, and how often
        self._hurried: dict[Ref, None] = {}
        self._made: dict[Ref, tuple[float, float, int]] = {}  # time, horizon, pulls in vain

    def start(self) -> None:
        targets = [node for node in self._topology.order if node.targeted]
        self.active = bool(targets)
        for node in targets:
            late = self._state.incidents.get(("late", node.name), {})
            for key in dict.fromkeys((*self._relations.unsettled(node), *late)):
                if self._relations.is_due(node, key):
                    self._changed[node, key] = self._lateness.to_check[node, key] = None
        self._queue.on_held = self._hurry
        self.restaffed()

    def restaffed(self) -> None:
        if self.active:
            self._load.work_out()
            self.timetable.changed()

    def lagging(self, changes: dict[Ref, float]) -> None:
        """Some slots have changes to absorb, from these times."""
        seen: set[Ref] = set()
        for ref, time in sorted(changes.items(), key=lambda item: item[1]) if self.active else ():
            for target in self._targets_below(ref, seen):
                if not self._relations.is_due(*target):
                    continue
                deadline = self._freshness.deadline_at(target, time)
                self._lateness.expect(target, deadline)
                if deadline < self.timetable.needed_by(target) or self.timetable.is_small:
                    self._changed[target] = None
                self.timetable.changed(target[0])
        for node, _ in seen:
            if node.scheme:
                self._load.lags(node)

    def eased(self, refs: dict[Ref, None]) -> None:
        """Some slots have absorbed changes, perhaps with no update for those below to react to."""
        seen: set[Ref] = set()
        for ref in refs if self.active else ():
            if ref[0].targeted:
                self._lateness.to_check[ref] = None
                self._look_at_once(ref)
            if self._lateness.late or ref[0].boundary:
                for target in self._targets_below(ref, seen):
                    self._lateness.eased(target)
                    if ref[0].boundary:
                        self._changed[target] = None

    def touched(self, place: tuple[str, str]) -> None:
        if not self.active:
            return
        if (node := self._topology.jobs.get(place[0])) is not None:
            if node.targeted and self._relations.is_due(node, place[1]):
                self._changed[node, place[1]] = None
            if self._load.ran(node):
                self.timetable.changed(node)
            self.timetable.progressed(node)
        for ref in self._cones.waiting.pop(place, ()):
            self._state.note_change(ref[0].name)
            self._changed.update(dict.fromkeys(self._targets_below(ref, set())))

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
            self._pass_over_last_minute_change(top)
            timetable.update(top)
        self._lateness.check()
        table, hurried, self._hurried = timetable.table, self._hurried, {}
        due = {**dict.fromkeys(timetable.due()), **hurried}
        if timetable.table is not table:
            self._queue.follow(timetable.table)
        made = self._make([ref for ref in due if ref in timetable.pulls]) if due else False
        self._timers.set("timetable", max(timetable.next_time, now), _nothing)
        return made or bool(self._changed) or timetable.next_time <= now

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
            if top.promised <= top.horizon and self._not_before(top) <= self._state.now:
                self._hurried[ref] = None
                self._timers.set("hurry", self._state.now, _nothing)

    def _targets_below(self, ref: Ref, seen: set[Ref]) -> list[Ref]:
        found, frontier = [], [ref]
        while frontier:
            node, key = each = frontier.pop()
            if each in seen or not node.feeds_target:
                continue
            seen.add(each)
            if node.targeted:
                found.append(each)
            if node.boundary and each != ref:
                continue
            if node.job.cascades and not node.boundary:
                frontier += self._relations.cascades.last_reached(each)
            for asset in node.outputs:
                for arrow in asset.readers if asset.owner or not asset.scheme else ():
                    if arrow.reader.feeds_target and arrow.reader.has_slots:
                        keys = self._relations.readers(arrow, key if asset.owner else "")
                        frontier += [(arrow.reader, child) for child in keys]
        return found

    def _pass_over_last_minute_change(self, top: Member) -> None:
        """With `due_by` alone, a change that comes too late for a deadline is for the next one."""
        ref, horizon = top.ref, top.promised
        if ref[0].mode is not Mode.TARGET or not due_by_alone(ref[0]) or horizon == NEVER:
            return
        deadline = self._freshness.deadline_at(ref, horizon)
        if horizon + top.path_seconds + top.margin_seconds > deadline >= self._state.now:
            seconds = end_of_pull(top, horizon + JUST_AFTER, self._state.now) - self._state.now
            if horizon + seconds > deadline and top.horizon == horizon:
                self._cut_off(ref, horizon, deadline)

    def _can_skip(self, top: Member, pull: Pull) -> bool:
        """With `due_by` alone: whether limits leave no time for all that it lacks, which is new."""
        if not due_by_alone(top.ref[0]) or top.promised > pull.deadline:
            return False
        just_ran = top.promised > top.horizon or (
            self._state.slot(*top.ref).started > self._state.now - self._load.rebuild_seconds
        )
        recent = top.promised > self._state.now - 2 * self._load.rebuild_seconds
        return pull.start + _ON_TIME_SECONDS < top.promised or (
            pull.pressed and just_ran and recent
        )

    def _cut_off(self, ref: Ref, time: float, deadline: float) -> bool:
        slot = self._state.slot(*ref)
        if is_new := slot.cutoff is None or slot.cutoff[1] != deadline:
            slot.cutoff = time, deadline
            self._state.save_slot(slot)
        return is_new

    def _make(self, due: list[Ref]) -> bool:
        """Make these pulls. Those that choose the same threshold become one request."""
        now, pulls = self._state.now, self.timetable.pulls
        reached: dict[Member, float] = {}  # by the pulls that are chosen so far
        chosen: defaultdict[float, list[Ref]] = defaultdict(list)

        def promised(member: Member) -> float:
            return max(member.promised, reached.get(member, -NEVER))

        due.sort(key=lambda ref: (-ref[0].job.priority, pulls[ref].start, -ref[0].level))
        for ref in due:
            top, pull = self._cones.of(ref), pulls[ref]
            alone = self.timetable.planning.alone(top)
            if alone is None or alone.deadline != pull.deadline:
                self.timetable.update(top)  # a run upstream has found nothing new
            elif self._can_skip(top, pull) and self._cut_off(ref, top.promised, pull.deadline):
                self._changed[ref] = None
            elif top in reached or (
                pull.at_once and pull.start > now and top.promised > top.horizon
            ):
                continue
            elif (time := self._not_before(top)) > now:
                self.timetable.postpone(ref, time)
            elif chosen and pull.pressed and self.timetable.can_try_sizes:
                self.timetable.postpone(ref, now)  # until the table has been planned with those
            else:
                room = self._room(top, pull)
                threshold = choose_threshold(top, now, room, promised, self._load.periods)
                chosen[threshold].append(ref)
                self._note_made(top)
                frontier = [top]
                while frontier:
                    reached[member := frontier.pop()] = threshold
                    frontier += [p for p in member.parents if promised(p) < threshold]
        for threshold, refs in chosen.items():
            self._request(refs, threshold)
        return bool(chosen)

    def _request(self, refs: list[Ref], threshold: float) -> None:
        (node, key), deadline = refs[0], min(self.timetable.pulls[ref].deadline for ref in refs)
        request = self._requests.open(
            "target",
            Reason(Why.TARGET, node.name, key, deadline),
            tuple(ref[0].name for ref in refs),
            keys=tuple(ref[1] for ref in refs),
            threshold=threshold,
            deadline=deadline,
        )
        self._requests.expand(request)
        for ref in refs:
            if due_by_alone(ref[0]):
                self._cut_off(ref, threshold, self.timetable.pulls[ref].deadline)

    def _room(self, top: Member, pull: Pull) -> Room:
        now, rebuild = self._state.now, self._load.rebuild_seconds
        ends_by, work = pull.deadline - _ON_TIME_SECONDS / 2, pull.work_seconds + _ON_TIME_SECONDS
        slack_with = None
        if pull.pressed and self.timetable.can_try_sizes:
            work, slack_with = NEVER, partial(self.timetable.slack_with, top)
        if due_by_alone(top.ref[0]):
            oldest = min(pull.start, now) - max(top.path_seconds, pull.pressed * rebuild)
            return Room(ends_by, work, lambda threshold: threshold >= oldest, True, slack_with)
        # The next pull starts after this one has ended, and may have to wait for all the others.
        lag = top.ref[0].job.max_lag_seconds or 0.0
        both = 2 * top.path_seconds + top.margin_seconds
        both = max(both, min(2 * rebuild, lag / 2)) if self.timetable.table.crowded else both
        next_by = max(max(now, pull.start) + both, pull.deadline + JUST_AFTER)
        deadline_at = partial(self._freshness.deadline_at, top.ref)
        return Room(
            ends_by, work, lambda threshold: deadline_at(threshold) >= next_by, False, slack_with
        )

    def _note_made(self, top: Member) -> None:
        time, horizon, in_vain = self._made.get(top.ref, (0.0, -NEVER, 0))
        in_vain = in_vain + 1 if top.promised <= horizon and top.retry_at <= time else 0
        self._made[top.ref] = self._state.now, top.promised, in_vain

    def _not_before(self, top: Member) -> float:
        """Pace the pulls of a target that is behind, so that it does not spin."""
        lag, slowest = top.ref[0].job.max_lag_seconds or NEVER, top.slowest_seconds
        time, horizon, in_vain = self._made.get(top.ref, (-NEVER, -NEVER, 0))
        earliest = top.retry_at
        # A back-off that was over before the last pull no longer sets the pace.
        if top.promised <= horizon and top.retry_at <= time:
            earliest = time + min(2.0 ** min(in_vain, 12), lag)
        elif top.promised <= horizon and top.held_seconds:
            earliest = max(earliest, time + min(lag / 8, 60.0))  # a join may have refused to run
        possible = top.path_seconds + slowest <= lag
        if top.promised > top.horizon:
            # Pulls overlap only if the path is too long for them to take turns, and only as
            # planned. Otherwise the second would just lengthen the queue.
            overlaps = possible and lag < 2 * top.path_seconds + top.margin_seconds
            on_time = self.timetable.pulls[top.ref].start >= self._state.now - _ON_TIME_SECONDS
            return max(earliest, top.promised + slowest) if overlaps and on_time else NEVER
        if not possible:
            earliest = max(earliest, top.promised + min(lag / 4, max(slowest, MIN_MARGIN_SECONDS)))
        return earliest


def _nothing() -> None:
    """A timer that only makes the planner look."""
