"""The one place where a wanted slot becomes a run, whoever wants it."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable
from functools import partial

from headwater.model.records import Run, Slot
from headwater.model.topology import JobNode
from headwater.plan.agenda import Agenda
from headwater.plan.changes.waking import runs_when_woken
from headwater.plan.control.pacing import Pacing
from headwater.plan.joins.rounds import Rounds
from headwater.plan.memory import per_update
from headwater.plan.memory.state import Ref
from headwater.plan.memory.timers import Timers
from headwater.plan.rules.freshness import Freshness, has_old_code
from headwater.plan.rules.frozen import is_frozen
from headwater.plan.rules.inputs import Inputs, Place, is_missing_or_failed
from headwater.plan.rules.relations import Relations
from headwater.plan.running.runs import Runs
from headwater.plan.wants.demand import Demand, Order, Want, was_overtaken
from headwater.plan.wants.kinds import ALIGNING, FOLLOWER
from headwater.plan.wants.lines import Lines
from headwater.plan.wants.obstacles import Obstacles
from headwater.plan.wants.ownership import disown, has_woken
from headwater.plan.wants.requests import Requests


class Admission:
    """With `runs` None it finds each want's obstacle, and starts and writes nothing."""

    pacing: Pacing

    def __init__(
        self,
        relations: Relations,
        freshness: Freshness,
        demand: Demand,
        requests: Requests,
        timers: Timers,
        agenda: Agenda,
        lines: Lines,
        runs: Runs | None,
        rounds: Rounds,
    ) -> None:
        self._relations = relations
        self._state = relations.state
        self._freshness = freshness
        self._demand = demand
        self._requests = requests
        self._timers = timers
        self._agenda = agenda
        self._lines = lines
        self._runs = runs
        self._rounds = rounds
        self._obstacles = Obstacles(relations, demand)
        self._waiting: defaultdict[Place, dict[Ref, None]] = defaultdict(dict)

    def touched(self, place: tuple[str, str]) -> None:
        """Have the slots that waited for a change there looked at again."""
        if self._waiting:
            for each in (place, (place[0], None)):
                for ref in self._waiting.pop(each, ()):
                    self._agenda.look_at(ref)

    def open_lines(self, gates: Iterable[Hashable]) -> None:
        assert self._runs is not None
        for waiter in self._lines.let_through(gates):
            if not isinstance(waiter, int):
                # A batch may have taken it out of its turn.
                if not ((run := self._state.live(*waiter)) and run.batch):
                    self._admit(waiter, at_front=True)
            elif run := self._state.runs.get(waiter):
                self._runs.advance(run)

    def admit_ad_hoc(self, node: JobNode, order: Order, key: str, *, unpublished: bool) -> None:
        """A run with no slot has no obstacles, so it is made at once. It still waits for room."""
        assert self._runs is not None
        self._runs.advance(self._runs.create_ad_hoc(node, order, key, unpublished))

    def admit(self, refs: Collection[Ref]) -> None:
        if len(refs) > 1:
            self._relations.fetch_around(refs)
        for ref in refs:
            self._admit(ref, at_front=False)

    def ready(self, ref: Ref) -> list[Want]:
        """Judge a slot that has no run, and return the wants that a run made now would serve."""
        if ref not in self._demand.wants:
            return []
        slot = self._state.slot(*ref)
        ready = self._judge(ref, slot, None)
        if ready and self._is_empty_unrun(ready, slot):
            self._agenda.look_at(ref)
            return []
        return ready

    def _judge(self, ref: Ref, slot: Slot, run: Run | None) -> list[Want]:
        """Find what becomes of each want of a slot, and return those that are ready."""
        demand, state = self._demand, self._state
        ready = []
        frozen = is_frozen(state, *ref)
        for want in list(demand.wants.get(ref, ())):
            if want.run is not None:
                continue
            if frozen:
                self._leave_out(want, run)
            elif want.is_wake and not slot.woken:
                demand.remove(want, None)
            elif self._was_not_woken(want, run):
                demand.remove(want, self._counts_as_done(ref))
            elif run is not None and (run.position or not can_share(want, run.params)):
                self._wait_for(run, want)
            elif not self._is_blocked(want, slot):
                if run is None and not self._can_gain(want, slot):
                    self._dismiss(want, slot)
                else:
                    ready.append(want)
        if ref[0].job.batch:
            self.pacing.judged(ref)
        return ready

    def _admit(self, ref: Ref, *, at_front: bool) -> None:
        """Make or find a run for the wants of a slot that are ready."""
        slot, run = self._state.slot(*ref), self._state.live(*ref)
        if not (ready := self._judge(ref, slot, run)) or self._runs is None:
            return
        first = leading(ready)
        if run is None:
            if self._is_empty_unrun(ready, slot):
                self._runs.complete_empty(ref, first)
                return
            limit = self._lines.holds_up(first, at_front=at_front)
            if limit is None and ref[0].job.batch:
                limit = self.pacing.holds_up(first)
            if limit:
                for want in ready:
                    want.obstacle = limit
                return
            run = self._runs.create(ref, first)
        for want in ready:
            # A resumed run keeps its old inputs, so it answers only the retry that it was made for.
            if can_share(want, run.params) and (want is first or not run.position):
                self._runs.serve(run, want)
            else:
                self._wait_for(run, want)

    def _leave_out(self, want: Want, run: Run | None) -> None:
        """The slot is frozen. A request still follows a run that it started before that."""
        request = want.order.request if want.order else None
        if run is not None and request is not None and run.request == request.id:
            self._wait_for(run, want)
            return
        if request is not None:
            request.frozen += 1
        disown(self._state, want)
        self._demand.remove(want, None)

    def _was_not_woken(self, want: Want, run: Run | None) -> bool:
        """Whether it is a follower that its backfill's runs have all passed by."""
        if want.kind is not FOLLOWER or want.order is None or self._obstacles.feeder(want):
            return False
        if run is not None and run.request == want.order.request.id:
            return False
        return not has_woken(self._state, want)

    def _counts_as_done(self, ref: Ref) -> bool | None:
        """A follower that needed no run is done. One that a failure kept from running is not."""
        if not ref[0].has_slots or any(Inputs(self._relations).lacking(ref)):
            return None
        return True

    def _wait_for(self, run: Run, want: Want) -> None:
        """A run is live. It serves the want if the same request started it; else the want waits."""
        request = want.order.request if want.order else None
        serves = request is not None and run.request == request.id
        if self._runs is not None:
            if serves:
                self._runs.serve(run, want)
                return
            self._runs.hasten(run, want)
        want.obstacle = self._demand.held_by(run)
        self._demand.set_unblocked(want, want.obstacle is None)

    def _is_blocked(self, want: Want, slot: Slot) -> bool:
        node = want.ref[0]
        want.waits_up_to = want.waits_up_to or self._state.last_root
        pulls = want.is_wake and slot.pulls and node.inputs and not node.boundary
        if pulls and not want.asked_parents and not self._state.holds_back(node.name):
            want.asked_parents = True
            if want.ask_parents_at <= self._state.now:
                self._requests.pull_missing(want)
        obstacle = self._obstacles.find(want)
        if obstacle is None and node.job.consistent and self._can_gain(want, slot):
            obstacle = self._rounds.obstacle(want)
        want.obstacle = obstacle and obstacle.reason
        self._demand.set_unblocked(want, obstacle is None or obstacle.temporary)
        if obstacle is None:
            return False
        for place in obstacle.places:
            self._waiting[place][want.ref] = None
        if obstacle.until < self._timers.time(("admit", want.ref)):
            again = partial(self._agenda.look_at, want.ref)
            self._timers.set(("admit", want.ref), obstacle.until, again)
        if not obstacle.temporary:
            want.asked_parents = False  # a parent may fall due, or be resumed, and then be pulled
        return True

    def _can_gain(self, want: Want, slot: Slot) -> bool:
        """Whether a run would bring this want anything.

        Staleness that the slot only inherits does not count, as its inputs are the same as before.
        """
        node = want.ref[0]
        changed = slot.behind is not None or slot.owed is not None
        if want.kind is ALIGNING:
            return True
        if want.order is None or want.kind is FOLLOWER:
            if want.is_wake or want.kind is FOLLOWER:
                # A target that was woken during its first build waits for its deadline.
                if not runs_when_woken(node, slot):
                    return False
                return changed or not slot.complete or node.boundary
            return not (slot.complete or slot.outcome)
        request = want.order.request
        if per_update.update_id(node, slot.key):
            return changed  # no update is handled twice, whoever asks
        if want.force:
            if want.params is not None or request.resumes is not None:
                return True
            if slot.position < request.position or slot.behind is not None:
                return True
            last = self._state.run(slot.run) if node.job.params else None
            return last is not None and not can_share(want, last.params)
        if is_missing_or_failed(slot):
            return True
        if want.params is not None and was_overtaken(self._state, request, want.ref):
            return True
        if want.threshold is not None and self._freshness.direct(node, slot) < want.threshold:
            return True
        return request.asked and (changed or has_old_code(node, slot))

    def _dismiss(self, want: Want, slot: Slot) -> None:
        if want.is_wake and self._runs is not None:
            slot.woken = 0
            self._state.save_slot(slot)
        disown(self._state, want)
        self._demand.remove(want, True)

    def _is_empty_unrun(self, ready: list[Want], slot: Slot) -> bool:
        node, key = ready[0].ref
        if not node.needs or (slot.complete and not slot.empty):
            return False
        if any(want.force and want.asked for want in ready):
            return False
        return self._relations.inputs_empty(node, key)


def can_share(want: Want, params: object) -> bool:
    """Whether a run with these parameters gives a want what it asks for."""
    if want.params is None and want.force and want.ref[0].job.params:
        return not params  # to give no params is to ask for the defaults
    return want.params in (None, params)


def leading(wants: list[Want]) -> Want:
    """Which of several wants a run is made for, and takes its cause from."""
    return min(wants, key=_precedence) if len(wants) > 1 else wants[0]


def _precedence(want: Want) -> tuple[bool, bool, bool, bool]:
    return want.kind.bulk, not want.force, want.filling, want.order is None
