"""Makes the pulls that are due: whether each may go now, and with how much room."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from operator import le

from headwater.model.reasons import Reason, Why
from headwater.model.times import NEVER
from headwater.model.topology import Mode, Topology
from headwater.plan.memory.state import JUST_AFTER, Ref, State
from headwater.plan.rules.freshness import Freshness, due_by_alone
from headwater.plan.timetable.planning import Pull
from headwater.plan.timetable.sharing import Room, choose_threshold
from headwater.plan.timetable.timetable import Timetable
from headwater.plan.timetable.together import Together
from headwater.plan.timetable.workload import Workload
from headwater.plan.wants.cone import (
    MIN_MARGIN_SECONDS,
    Cones,
    Member,
    end_of_pull,
    ends_in_pull,
)
from headwater.plan.wants.demand import Demand
from headwater.plan.wants.requests import Requests

_ON_TIME_SECONDS = MIN_MARGIN_SECONDS / 2  # a real timer fires a little late


class Pulling:
    def __init__(
        self,
        topology: Topology,
        state: State,
        freshness: Freshness,
        demand: Demand,
        cones: Cones,
        requests: Requests,
        workload: Workload,
        timetable: Timetable,
    ) -> None:
        self._topology = topology
        self._state = state
        self._freshness = freshness
        self._demand = demand
        self._cones = cones
        self._requests = requests
        self._workload = workload
        self._timetable = timetable
        # Of each target's last pull: when, from what horizon, and how many in a row gained nothing.
        self._made: dict[Ref, tuple[float, float, int]] = {}

    def pass_over_last_minute_change(self, top: Member) -> None:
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
            self._state.slot(*top.ref).started > self._state.now - self._workload.rebuild_seconds
        )
        recent = top.promised > pull.deadline - 2 * self._workload.rebuild_seconds
        return pull.start + _ON_TIME_SECONDS < top.promised or (
            pull.pressed and just_ran and recent
        )

    def _cut_off(self, ref: Ref, time: float, deadline: float) -> bool:
        slot = self._state.slot(*ref)
        if is_new := slot.cutoff is None or slot.cutoff[1] != deadline:
            slot.cutoff = time, deadline
            self._state.save_slot(slot)
        return is_new

    def make(self, due: list[Ref]) -> bool:
        """Make these pulls, and say if there were any. Those of one threshold share a request."""
        now, pulls = self._state.now, self._timetable.pulls
        reached: dict[Member, float] = {}  # by the pulls that are chosen so far
        chosen: defaultdict[float, list[Ref]] = defaultdict(list)

        def promised(member: Member) -> float:
            return max(member.promised, reached.get(member, -NEVER))

        def choose(top: Member, threshold: float) -> None:
            chosen[threshold].append(top.ref)
            self._note_made(top)
            frontier = [top]
            while frontier:
                reached[member := frontier.pop()] = threshold
                frontier += [p for p in member.parents if promised(p) < threshold]

        due.sort(key=lambda ref: (-ref[0].job.priority, pulls[ref].start, -ref[0].level))
        for ref in due:
            top, pull = self._cones.of(ref), pulls[ref]
            alone = self._timetable.planning.alone(top)
            if alone is None or alone.deadline != pull.deadline:
                self._timetable.update(top)  # a run upstream has found nothing new
            elif self._can_skip(top, pull) and self._cut_off(ref, top.promised, pull.deadline):
                self._timetable.update(self._cones.of(ref))
            elif top in reached:
                continue  # another of these pulls takes it along
            elif pull.start > now and pull.at_once and top.promised > top.horizon:
                continue  # the runs that it would share are its own
            elif (time := self.not_before(top)) > now:
                self._timetable.postpone(ref, time)
            elif chosen and pull.pressed and self._timetable.can_try_sizes:
                self._timetable.postpone(ref, now)  # until the table has been planned with those
            else:
                choose(top, self._threshold(top, self._room(top, pull), promised))
        if chosen and self._topology.groups:
            tops = {self._cones.of(ref): pulls[ref] for refs in chosen.values() for ref in refs}
            together = Together(self._topology, self._state, self._workload.periods, tops, reached)
            for ref in together.candidates(pulls) if together.groups else ():
                top, pull = self._cones.of(ref), pulls[ref]
                if top in reached or top.promised != top.horizon or top.horizon > now:
                    continue
                if top.call_seconds and self.not_before(top) <= now:
                    room = self._room(top, pull)._replace(slack_with=None)
                    threshold = self._threshold(top, room, promised)
                    if together.takes(top, pull, threshold, promised):
                        choose(top, threshold)
        for threshold, refs in chosen.items():
            self._request(refs, threshold)
        return bool(chosen)

    def _threshold(self, top: Member, room: Room, promised: Callable[[Member], float]) -> float:
        """A slot has one run at a time, so a pull must also do for the targets that it holds up."""
        now, periods = self._state.now, self._workload.periods
        threshold = choose_threshold(top, now, room, promised, periods)
        if threshold > now:
            return threshold
        ends = ends_in_pull(top, threshold, now)
        others = [each.suffices for each in self._held_up(top, ends, threshold, promised)]
        if not self._workload.can_bind:  # or else the timetable keeps the slot free
            others += [partial(le, each) for each in self._asked_behind(ends, threshold)]
        if all(suffices(threshold) for suffices in others):
            return threshold
        tests = [room.suffices, *others]
        room = room._replace(suffices=lambda each: all(suffices(each) for suffices in tests))
        return choose_threshold(top, now, room, promised, periods)

    def _asked_behind(self, ends: dict[Member, float], threshold: float) -> Iterator[float]:
        """The thresholds of pulls under way that would find a slot taken, and could not wait."""
        for member, end in ends.items():
            for want in self._demand.on(member.ref) if member.after_run < threshold else ():
                asked, cannot_wait = want.threshold, (want.start_by or NEVER) < end
                if asked and cannot_wait and end_of_pull(member, asked, self._state.now) > end:
                    yield asked

    def _held_up(
        self,
        top: Member,
        ends: dict[Member, float],
        threshold: float,
        promised: Callable[[Member], float],
    ) -> Iterator[Room]:
        """The rooms of the pulls that would find a slot taken, and that newer data would serve."""
        now, pulls = self._state.now, self._timetable.pulls
        # A pull that begins before this time gets to the slot while it is taken.
        taken_until = {
            member: end - (member.path_seconds - member.seconds)
            for member, end in ends.items()
            if promised(member) < threshold
        }
        seen: set[Ref] = set()
        for member in sorted(taken_until, key=lambda member: -taken_until[member]):
            for ref in self._cones.targets_below(member.ref, seen):
                if ref != top.ref and ref in pulls and pulls[ref].start < taken_until[member]:
                    room = self._room(self._cones.of(ref), pulls[ref])
                    if room.suffices(now + JUST_AFTER):
                        yield room

    def _request(self, refs: list[Ref], threshold: float) -> None:
        (node, key), deadline = refs[0], min(self._timetable.pulls[ref].deadline for ref in refs)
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
                self._cut_off(ref, threshold, self._timetable.pulls[ref].deadline)

    def _room(self, top: Member, pull: Pull) -> Room:
        now, rebuild = self._state.now, self._workload.rebuild_seconds
        ends_by, work = pull.deadline - _ON_TIME_SECONDS / 2, pull.work_seconds + _ON_TIME_SECONDS
        ends_by -= top.call_seconds
        spread = (
            pull.deadline - pull.start > top.path_seconds + top.margin_seconds + _ON_TIME_SECONDS
        )
        slack_with = None
        # Even a smaller pull may not fit: others that would have shared it must then run again.
        if self._timetable.table.crowded and self._timetable.can_try_sizes:
            slack_with = partial(self._timetable.slack_with, top)
            work = NEVER if pull.pressed else work
        if due_by_alone(top.ref[0]):
            oldest = min(pull.start, now) - max(top.path_seconds, pull.pressed * rebuild)
            return Room(
                ends_by, work, lambda threshold: threshold >= oldest, True, spread, slack_with
            )
        # The next pull starts after this one has ended, and may have to wait for all the others.
        lag = top.ref[0].job.max_lag_seconds or 0.0
        both = 2 * top.path_seconds + top.margin_seconds
        both = max(both, min(2 * rebuild, lag / 2)) if self._timetable.table.crowded else both
        begins = now if pull.at_once else max(now, pull.start)
        next_by = max(begins + both, pull.deadline + JUST_AFTER)
        deadline_at = partial(self._freshness.deadline_at, top.ref)
        return Room(
            ends_by,
            work,
            lambda threshold: deadline_at(threshold) >= next_by,
            False,
            spread,
            slack_with,
        )

    def _note_made(self, top: Member) -> None:
        time, horizon, in_vain = self._made.get(top.ref, (0.0, -NEVER, 0))
        in_vain = in_vain + 1 if top.promised <= horizon and top.retry_at <= time else 0
        self._made[top.ref] = self._state.now, top.promised, in_vain

    def not_before(self, top: Member) -> float:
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
            # Pulls overlap only as planned, and under overload only if the path is too long for
            # them to take turns. Otherwise the second would just lengthen the queue.
            long = lag < 2 * top.path_seconds + top.margin_seconds
            overlaps = possible and (long or self._timetable.can_try_sizes)
            on_time = self._timetable.pulls[top.ref].start >= self._state.now - _ON_TIME_SECONDS
            return max(earliest, top.promised + slowest) if overlaps and on_time else NEVER
        if not possible:
            earliest = max(earliest, top.promised + min(lag / 4, max(slowest, MIN_MARGIN_SECONDS)))
        return earliest
