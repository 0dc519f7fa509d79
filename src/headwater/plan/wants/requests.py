"""Turns requests and wakes into wants, and follows each request to its end."""

from contextlib import suppress
from functools import partial
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from headwater.model.errors import UsageError
from headwater.model.params import takers
from headwater.model.reasons import Reason, Why, label
from headwater.model.records import Request, RequestKind, RequestState, RunState
from headwater.model.times import NEVER
from headwater.model.topology import JobNode, Mode, Topology
from headwater.plan.agenda import Agenda
from headwater.plan.memory.state import JUST_AFTER, Ref
from headwater.plan.memory.timers import Timers
from headwater.plan.memory.walks import parents_first
from headwater.plan.rules.freshness import Freshness
from headwater.plan.rules.relations import Relations
from headwater.plan.rules.sizes import tell
from headwater.plan.wants.cone import Cones, Member, below
from headwater.plan.wants.demand import Demand, Order, Want, forces
from headwater.plan.wants.holding import awaits_checks, refused_output
from headwater.plan.wants.kinds import Upstream
from headwater.plan.wants.left_out import left_out
from headwater.plan.wants.ownership import Ownership, disown
from headwater.plan.wants.scope import Scope
from headwater.plan.wants.turns import Turns

_MISSING = Reason(Why.MISSING)
_WANTS_FOR_EACH_MOVE = 32  # a larger pull is dear to expand, so it lets a cascade move further


class Requests:
    def __init__(
        self,
        topology: Topology,
        relations: Relations,
        freshness: Freshness,
        demand: Demand,
        timers: Timers,
        agenda: Agenda,
        cones: Cones,
    ) -> None:
        self.scope = Scope(topology, relations, freshness)
        self.ownership = Ownership(topology, relations, demand, agenda)
        self._topology = topology
        self._relations = relations
        self._state = relations.state
        self._freshness = freshness
        self._demand = demand
        self._timers = timers
        self._agenda = agenda
        self._cones = cones
        self._turns = Turns()
        # By cascading job: the pulls that follow it, and how often it has moved since they looked.
        self._following: dict[JobNode, dict[Order, int]] = {}
        self._moved_at: dict[JobNode, int] = {}  # the position of each one's last move

    def draft(
        self, kind: RequestKind, cause: Reason, jobs: tuple[str, ...], **details: Any
    ) -> Request:
        """Return the request that would be opened next, without opening it."""
        counters = self._state.counters
        id, position = counters.request + 1, counters.position + 1
        return Request(id, kind, position, self._state.now, cause, jobs, **details)

    def open(
        self, kind: RequestKind, cause: Reason, jobs: tuple[str, ...], **details: Any
    ) -> Request:
        return self.enter(self.draft(kind, cause, jobs, **details))

    def ask(self, request: Request) -> Request:
        """Open and expand a request that was just drafted for a person, unless it is too large."""
        self.scope.check_size(request, self.scope.named(request))
        self.expand(self.enter(request))
        return request

    def enter(self, request: Request) -> Request:
        """Open a request that was just drafted."""
        self._state.next("request")
        self._state.new_root()
        self._state.save_request(request)
        self._demand.order(request)
        return request

    def restore(self, request: Request) -> None:
        """Work out again what a stored request still wants, or end it if that is gone."""
        if not request.live:
            return
        order, total = self._demand.order(request), request.total
        if order.kind.bulk:
            order.absent = next((n for n in request.jobs if n not in self._topology.jobs), None)
        if order.absent:
            return
        if unfit := self.recall(request):
            request.stalled = unfit
            self.close(order, RequestState.CANCELLED)
        elif order.kind.bulk:
            # Slots that it no longer needs count as done, so that its total stays the same.
            gone = max(total - request.total, -request.vanished)
            request.vanished, request.done = request.vanished + gone, request.done + gone
            request.total += gone

    def recall(self, request: Request) -> Reason | None:
        """Make the wants of a stored request, or say why it no longer fits the definitions."""
        try:
            if any(name not in self._topology.jobs for name in request.jobs):
                raise UsageError("A job that it names is no longer defined.")
            if request.takers:  # or the rest would run with the default of a field since renamed
                declared = {name: self._topology.jobs[name].job.params for name in request.jobs}
                takers(declared, request.params or {})
            if request.keys is not None:
                for name, key in zip(request.jobs, request.keys, strict=True):
                    self._check_scheme(name, key, request)
            if request.asked and not request.done:  # an earlier version may have stored any size
                self.scope.check_size(request, self.scope.named(request))
            self.expand(request)
        except UsageError as error:
            return Reason(Why.UNFIT, detail=str(error))
        return None

    def expand(self, request: Request) -> None:
        """Add a want for each slot that a request needs and does not have one for."""
        order = self._demand.order(request)
        if order.kind.in_turn and not self._turns.join(order.request):
            return
        request, named = order.request, self.scope.named(request)
        if order.kind.from_cron:
            self._expand_ticked(order, named)
        elif order.kind.upstream is Upstream.PULLED:
            self._pull_for_targets(order, named)
        else:
            self._expand_asked(order, named)
        if order.kind.upstream is Upstream.PULLED:
            self._follow_cascades(order)
        if order.kind.bulk:
            self.ownership.expand(order)
        request.total = request.done + request.failed + len(order.wants)

    def wake(self, ref: Ref, root: int) -> None:
        slot = self._state.slot(*ref)
        if slot.backfills:
            self.ownership.woken(ref)
        want = next(filter(attrgetter("is_wake"), self._demand.on(ref)), None)
        if not slot.woken:
            if want is not None:
                self._demand.remove(want, None)
            return
        condition = ref[0].condition
        cause = slot.reason or _MISSING
        if condition is not None:
            cause = Reason(Why.CONDITION, detail=str(condition))
        if want is None:
            want = Want(ref, cause, root)
            want.is_wake, want.waits_up_to, want.filling = True, slot.woken, not slot.pulls
            self._demand.add(want)
        elif want.filling == slot.pulls or ref[0].job.debounce:
            want.filling = not slot.pulls
            self._agenda.look_at(ref)
            self._demand.refresh(ref)
        if want.cause.kind is Why.MISSING and slot.complete:
            want.cause = cause

    def cascade_moved(self, node: JobNode) -> None:
        """A pull knows a cascade by its two ends. It takes in the readers between as they lag."""
        # With no new position nothing has come to lag. It may be the pull's own want that was
        # dismissed, and to ask again for that would never end.
        if self._moved_at.get(node) == self._state.counters.position:
            return
        self._moved_at[node] = self._state.counters.position
        following = self._following.get(node, {})
        for order in list(following):
            following[order] += 1
            if not order.request.live:
                del following[order]
            elif following[order] * _WANTS_FOR_EACH_MOVE >= len(order.wants):
                del following[order]
                again = partial(self.restore, order.request)
                self._timers.set(("expand", order.request.id), self._state.now, again)

    def pull_missing(self, wake: Want) -> None:
        """Ask for the parents that a woken slot lacks and that nothing else would build."""
        node, key = wake.ref
        owners = (arrow.asset.owner for arrow in node.inputs)
        if all(o is None or not (o.scheme or o.mode is Mode.DOWNSTREAM) for o in owners):
            # Every parent either runs by itself or has no job to pull, so never ask again.
            wake.ask_parents_at = NEVER
            return
        if not self._may_pull(wake.ref):
            wake.ask_parents_at = NEVER
            return
        refs, _, undue = self.scope.of_wake(wake.ref, wake.root)
        # The parents are fixed unless it takes whichever exist, so only time can bring more.
        if not any(arrow.mapping.open for arrow in node.inputs):
            wake.ask_parents_at = _first_due(undue)
        for ref in refs:
            if not any(want.order is None for want in self._demand.on(ref)):
                want = Want(ref, Reason(Why.PULLED, node.name, key), wake.root)
                want.filling = self._relations.is_history(ref[0], self._state.slot(*ref))
                want.priority = max(want.priority, wake.priority)
                self._demand.add(want)

    def conclude(self, order: Order) -> bool:
        """Bring a request's row up to date, and return whether it has ended."""
        request = order.request
        if not request.live or self._turns.waits(request):
            return False
        if order.absent:
            request.stalled = Reason(Why.ABSENT, order.absent)
            self._state.save_request(request)
            return False
        if order.kind.looks_again and not order.wants and not order.live_runs:
            if awaits_checks(self._topology, self._state, request):
                request.total, request.stalled = request.done + request.failed, None
                self._state.save_request(request)
                return False
            self.expand(request)
        request.total = request.done + request.failed + len(order.wants)
        stuck = order.wants and not order.unblocked_wants and request.state is RequestState.OPEN
        if stuck and order.kind.bulk and self.ownership.hand_over(order):
            return False  # it is looked at again in this pass
        request.stalled = self._first_obstacle(order) if stuck else None
        if not order.wants and not order.live_runs:
            if order.kind.looks_again and (
                refusal := refused_output(self._topology, self._relations, request)
            ):
                request.stalled, request.failed, request.total = refusal, 1, request.done + 1
            if request.failed and order.kind.bulk and not self.ownership.has_failure_below(order):
                self._count_repairs(request)
            if order.kind.looks_again:
                request.left_out = left_out(
                    self._topology, self._relations, self._freshness, request
                )
            self.close(order, RequestState.FAILED if request.failed else RequestState.SUCCEEDED)
        elif stuck and order.kind.fails_when_blocked:
            self.close(order, RequestState.FAILED)
        elif order.kind.in_turn:
            self._go_on_with_launch(order)
        elif request.asked:
            self._state.save_request(request)
        return not request.live

    def close(self, order: Order, outcome: RequestState) -> None:
        for want in order.wants.values() if order.kind.bulk else ():
            disown(self._state, want)
        self._demand.close(order)
        order.request.state, order.request.ended = outcome, self._state.now
        self._state.save_request(order.request)
        for request in self._turns.leave(order.request):
            self.restore(request)

    def _go_on_with_launch(self, order: Order) -> None:
        request, stalled = order.request, order.request.stalled
        if stalled and request.failed:
            self.close(order, RequestState.FAILED)
            return
        # It names only what is left, or a restart would run its finished slots again.
        left = [(node.name, key) for (node, key), want in order.wants.items() if want.force]
        if left and len(left) < len(request.jobs):
            request.jobs, request.keys = zip(*left, strict=True)
            self._state.save_request(request)
        # A later launch may be the very one that mends what this one waits for.
        if stalled and stalled.kind is not Why.PAUSED:
            for each in self._turns.give_way(request):
                self.restore(each)

    def _expand_ticked(self, order: Order, named: list[Ref]) -> None:
        request = order.request
        untried = [ref for ref in named if self._is_untried(ref, request)]
        for ref in untried if order.kind.upstream is Upstream.PULLED else ():
            if self._may_pull(ref):
                self._pull_for_tick(order, ref)
        for ref in untried:
            want = order.wants.get(ref) or self._add(order, ref, request.cause)
            want.force, want.cause = True, request.cause

    def _follow_cascades(self, order: Order) -> None:
        periodic = {node for node, _ in order.wants if node.partitions.periods}
        for node in periodic if len(periodic) > 1 else ():
            if node.job.cascades:
                self._following.setdefault(node, {})[order] = 0

    def _may_pull(self, ref: Ref) -> bool:
        if excess := self.scope.excess_of_pull(ref):
            subject = f"{label(ref[0].name, ref[1])} does not build its parents, since it"
            fix = "It runs once they are there: backfill them in smaller ranges."
            tell(self._state, f"pull:{ref[0].name}", excess.told(subject, fix))
        return not excess

    def _expand_asked(self, order: Order, named: list[Ref]) -> None:
        request, roots = order.request, set(named)
        refs, refreshed, undue = self.scope.of_request(request, named)
        self._expand_when_due(request, undue)
        request.frozen = self.scope.count_frozen(request, named)
        order.oldest_first = any(node.job.depends_on_past for node in {ref[0] for ref in refs})
        for ref in refs:
            if ref in order.seen or ref in order.wants:
                continue
            if order.kind.looks_again:
                order.seen.add(ref)
            want = Want(ref, request.cause, request.position, order)
            want.force = ref in roots and forces(request, ref[0])
            want.threshold = request.created + JUST_AFTER if ref in refreshed else None
            want.filling = order.kind.bulk or (
                ref not in roots and self._relations.is_history(ref[0], self._state.slot(*ref))
            )
            self._demand.add(want)

    def _pull_for_targets(self, order: Order, named: list[Ref]) -> None:
        threshold = order.request.threshold or self._state.now + JUST_AFTER
        tops = [top for top in map(self._cones.of, named) if top.horizon < threshold]
        # Each member serves the target that leaves it the least time, at the highest priority.
        claims: dict[Member, tuple[float, Reason]] = {}
        priorities = {top: top.ref[0].job.priority for top in tops}
        for top in tops:
            # If another pull is still on its way, this one is for the deadline after that one's.
            deadline = self._freshness.deadline_at(top.ref, top.horizon)
            asked = order.request.deadline or deadline
            # A load may have taken its target away since the pull was made.
            deadline = asked if deadline == NEVER else max(deadline, asked)
            claims[top] = deadline, Reason(Why.TARGET, top.ref[0].name, top.ref[1], deadline)
        for member, feeders in reversed(below(tops, threshold)):
            ends_by, cause = claims[member]
            priority = max(priorities[member], member.ref[0].job.priority)
            for feeder in feeders:
                priorities[feeder] = max(priorities.get(feeder, priority), priority)
                if feeder not in claims or ends_by - member.seconds < claims[feeder][0]:
                    claims[feeder] = ends_by - member.seconds, cause
            # After a restart, one that has failed for this request is not tried again by it.
            failed = self._state.slot(*member.ref).failures
            spent = failed and not self._is_untried(member.ref, order.request)
            if member.ref not in order.wants and not spent:
                want = self._add(order, member.ref, cause, threshold)
                want.priority, want.start_by = priority, ends_by - member.seconds

    def _pull_for_tick(self, order: Order, ref: Ref) -> None:
        top, threshold = self._cones.of(ref), self._state.now + JUST_AFTER
        cone = (member for member, _ in parents_first([top], lambda member: member.parents))
        stuck = (member.ref for member in cone if member.stuck)
        self._expand_when_due(order.request, [r for r in stuck if not self._relations.is_due(*r)])
        cause = Reason(Why.PULLED, ref[0].name, ref[1])
        for member, _ in reversed([] if top.stuck else below([top], threshold)):
            if member.ref not in order.wants and self._is_untried(member.ref, order.request):
                want = self._add(order, member.ref, cause, threshold)
                want.priority = max(want.priority, ref[0].job.priority)

    def _expand_when_due(self, request: Request, undue: list[Ref]) -> None:
        """Expand a request again when a parent that it needs falls due.

        If that parent runs only when pulled, nothing else would start it.
        """
        name = "expand", request.id
        time = _first_due(undue)
        if time < self._timers.time(name):
            self._timers.set(name, time, partial(self.restore, request))

    def _count_repairs(self, request: Request) -> None:
        """A backfill whose failures were all made good while it was open has not failed."""
        with suppress(UsageError):
            named = self.scope.named(replace(request, only=None))
            if all(self._state.slot(*ref).outcome in (None, RunState.SUCCEEDED) for ref in named):
                request.done, request.failed = request.done + request.failed, 0

    def _add(self, order: Order, ref: Ref, cause: Reason, threshold: float | None = None) -> Want:
        want = Want(ref, cause, order.request.position, order)
        want.threshold = threshold
        want.filling = threshold is not None and self._relations.is_history(
            ref[0], self._state.slot(*ref)
        )
        self._demand.add(want)
        return want

    def _is_untried(self, ref: Ref, request: Request) -> bool:
        return self._state.slot(*ref).tried < request.position

    def _check_scheme(self, name: str, key: str, request: Request) -> None:
        node = self._topology.jobs[name]
        progress = self._state.progress[name, node.scheme]
        if progress.loaded > request.position or (key and not node.partitions.has(key)):
            raise UsageError("Its partitions have changed.")

    @staticmethod
    def _first_obstacle(order: Order) -> Reason | None:
        wants = sorted(order.wants.values(), key=lambda want: bool(want.feeders))
        reasons = (want.obstacle for want in wants if want.obstacle)
        return next(reasons, None)


def _first_due(refs: list[Ref]) -> float:
    return min((node.partitions.falls_due(key) for node, key in refs), default=NEVER)
