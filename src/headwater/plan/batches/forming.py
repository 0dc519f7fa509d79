"""Who goes with a run that has been given a worker. Choosing makes no run and starts none."""

import heapq
from collections.abc import Iterable, Set
from itertools import islice, takewhile
from typing import NamedTuple

from headwater.model.ranges import beyond, ranges
from headwater.model.reasons import Reason, Why
from headwater.model.records import Run, RunState
from headwater.model.topology import JobNode, Mode, Topology
from headwater.plan.batches.within import Members, Within, parents_among
from headwater.plan.changes.waking import runs_when_woken
from headwater.plan.control.admission import Admission, can_share, leading
from headwater.plan.control.pacing import Pacing
from headwater.plan.joins.regions import Regions, Vertex
from headwater.plan.joins.rounds import Rounds
from headwater.plan.memory.state import Ref
from headwater.plan.rules.frozen import is_frozen
from headwater.plan.rules.inputs import awaited_past
from headwater.plan.rules.relations import Relations
from headwater.plan.running.losses import is_suspect
from headwater.plan.running.runs import Runs
from headwater.plan.timetable.dispatch import Queue
from headwater.plan.wants.demand import Demand, Order, Want
from headwater.plan.wants.kinds import FOLLOWER
from headwater.plan.wants.lines import Lines


class Means(NamedTuple):
    """The parts of the planner that forming asks."""

    topology: Topology
    relations: Relations
    demand: Demand
    admission: Admission
    lines: Lines
    queue: Queue
    runs: Runs
    rounds: Rounds
    pacing: Pacing


class Seat(NamedTuple):
    """A slot's place in a batch: with the run that it has, or the wants that one will serve."""

    run: Run | None
    wants: list[Want]
    #: What its run is made for, if nothing wants it yet. It is not entered as a want.
    foreseen: Want | None = None

    @property
    def source(self) -> Run | Want:
        return self.run or self.foreseen or leading(self.wants)


def form(means: Means, node: JobNode, run: Run) -> "Forming":
    """All that can go with a run, but for the jobs of a group that there is no time for."""
    formed = Forming(means, node, run)
    if len(formed.members) == 1 or means.topology.groups[node.job.group].whole:
        return formed
    left_out = means.queue.left_out(run, formed.members)
    return Forming(means, node, run, left_out) if left_out else formed


class Forming:
    """It forms one batch, without the jobs that are `left_out`."""

    def __init__(
        self, means: Means, node: JobNode, run: Run, left_out: Set[JobNode] = frozenset()
    ) -> None:
        self._left_out = left_out
        self._means = means
        self._state = means.relations.state
        self._lead, self._node = run, node
        self.seats: dict[Ref, Seat] = {}
        self._barred: set[Ref] = set()  # the periods that a member must not share a call with
        self.members: Members = {}
        self._within = Within(means.relations, means.demand, self.members)
        self._orders: set[Order | None] = set()  # the requests that have a place in it
        self._range: list[str] = []  # the keys of every partitioned job in the batch
        self._range_of: JobNode | None = None
        self._in_rounds: dict[JobNode, set[Vertex]] = {}  # the regions of each join's live runs
        self._takes_history = bool(run.backfills) or any(
            want.kind.bulk for want in means.demand.on((node, run.key))
        )
        self._form()

    def _form(self) -> None:
        node, key = self._node, self._lead.key
        self._seat((node, key), Seat(self._lead, []))
        if node.scheme:
            self._grow(node, key)
        if node.job.group:
            self._gather_group()

    # Ranges.

    def _grow(self, node: JobNode, key: str) -> None:
        """Take the neighbours of a member, until one cannot come or the range is full."""
        partitions, names = node.partitions, self._means.relations.names(node)
        sides: dict[bool, list[str]] = {False: [], True: []}
        # A backfill has cut its slots into the fewest ranges. Taking from the next one would
        # leave that short, so a range fills its own first and then takes only what is in none.
        cut = self._means.pacing.cut_of
        own = cut((node, key))
        for allowed in dict.fromkeys([own, None]):
            for later, side in sides.items():
                room = node.job.batch - 1 - len(sides[False]) - len(sides[True])
                others = beyond(partitions, side[-1] if side else key, names, later=later)
                for other in islice(others, max(room, 0)):
                    if own is not None and cut((node, other)) is not allowed:
                        break
                    if not self._take((node, other)):
                        break
                    side.append(other)
        self._range, self._range_of = [*reversed(sides[False]), key, *sides[True]], node
        self.members[node] = dict.fromkeys(self._range)

    # Groups.

    def _gather_group(self) -> None:
        """Go down from the top of the group, so that each job knows which of its parents came."""
        topology, demand, group = self._means.topology, self._means.demand, self._node.job.group
        jobs = topology.grouped[group]
        whole = topology.groups[group].whole
        seen = {self._node, *(node for node in jobs if whole or node in demand.work)}
        ahead = [(node.level, node.name) for node in seen]
        heapq.heapify(ahead)
        # The jobs that the batch will set off and does not hold. What reads them must wait.
        outside: set[JobNode] = set()
        while ahead and ahead[0][0] <= jobs[-1].level:
            node = topology.jobs[heapq.heappop(ahead)[1]]
            parents = node.parents()
            clear = outside.isdisjoint(parents)
            if node not in self.members and not (
                node.job.group == group and clear and self._take_job(node)
            ):
                fed = not clear or any(parent in self.members for parent in parents)
                if not (fed and node.follows_changes):
                    continue
                outside.add(node)
            for child in node.children():
                if child not in seen:
                    seen.add(child)
                    heapq.heappush(ahead, (child.level, child.name))

    def _take_job(self, node: JobNode) -> bool:
        if node in self._left_out or not self._fits(node):
            return False
        if not node.scheme:
            return self._take((node, ""))
        if self._range_of is None:
            return self._open_range(node)
        if node.scheme != self._range_of.scheme or len(self._range) > max(node.job.batch, 1):
            return False
        orders = set(self._orders)
        taken = list(takewhile(lambda key: self._take((node, key)), self._range))
        if len(taken) < len(self._range):
            self._orders = orders
            self.members.pop(node, None)
            for key in taken:
                del self.seats[node, key]
        return node in self.members

    def _open_range(self, node: JobNode) -> bool:
        """The first partitioned job to come decides the range."""
        relations = self._means.relations
        keys = set(self._means.demand.work.get(node, ()))
        for arrow in node.inputs:
            if not arrow.asset.scheme and any(w in self.members for w in arrow.asset.writers):
                keys.update(relations.readers(arrow, ""))
        if self._is_full(node):
            keys = self._admitted(node)
        for each in reversed(ranges(node.partitions, keys, len(keys), relations.names(node))):
            for key in dict.fromkeys((each[-1], each[0])):
                if self._take((node, key)):
                    self._grow(node, key)
                    return True
        return False

    def _fits(self, node: JobNode) -> bool:
        """Whether the limits of a further job allow it on the worker that the batch has."""
        step, own = node.job.steps[0], self._node.job.steps[0]
        provided = dict(own.requires)
        if any(amount > provided.get(tag, 0) for tag, amount in step.requires):
            return False
        shares_pool = any(other.job.steps[0].pool == step.pool for other in self.members)
        if not shares_pool and self._means.queue.is_pool_full(step.pool):
            return False
        if self._range_of is None or not self._is_full(node):
            return True
        return not self._admitted(node).isdisjoint(self._range)

    def _is_full(self, node: JobNode) -> bool:
        """A job at its limit comes only with a run that has been let in, whose place it uses."""
        limited = node.scheme and node.job.max_active_runs
        return bool(limited) and not self._means.lines.has_room(node)

    def _admitted(self, node: JobNode) -> set[str]:
        live, admitted = self._state.book(node).live, self._means.lines.admitted
        return {key for key, run in live.items() if run.id in admitted}

    # One slot.

    def _take(self, ref: Ref) -> bool:
        if ref in self._barred or (seat := self._find(ref)) is None:
            return False
        if self._past_apart(ref, seat) in self.seats:
            return False
        self._seat(ref, seat)
        return True

    def _past_apart(self, ref: Ref, seat: Seat) -> Ref | None:
        """The period before a slot, if the slot cannot wait for it within a call.

        The call would work on from that period's new value, and keep the result if that failed.
        """
        bound = seat.run is not None and seat.run.position
        if may_wait(self._means.rounds.regions, ref[0]) and not bound:
            return None
        return None if (earlier := awaited_past(ref)) is None else (ref[0], earlier)

    def _seat(self, ref: Ref, seat: Seat) -> None:
        self.seats[ref] = seat
        if earlier := self._past_apart(ref, seat):
            self._barred.add(earlier)
        self.members.setdefault(ref[0], {})[ref[1]] = None
        if seat.run is not None:
            self._orders.add(self._means.demand.orders.get(seat.run.request or 0))
        elif seat.wants:
            self._orders.add(leading(seat.wants).order)

    def _find(self, ref: Ref) -> Seat | None:
        means, (node, key) = self._means, ref
        if (run := self._state.live(node, key)) is not None:
            return Seat(run, []) if self._may_come(node, run) else None
        fed = node.job.group or node.job.depends_on_past
        if fed and (parents := list(parents_among(self.members, means.relations, ref))):
            return self._follower(ref, parents)
        if wants := means.admission.ready(ref):
            return self._wanted(wants)
        return self._follower(ref, []) if self._comes_anyway(node) else None

    def _comes_anyway(self, node: JobNode) -> bool:
        """A whole group takes each further job unasked, but lets none widen the range."""
        whole = bool(node.job.group) and self._means.topology.groups[node.job.group].whole
        return whole and (not node.scheme or self._range_of is not None)

    def _may_come(self, node: JobNode, run: Run) -> bool:
        runs = self._means.runs
        return (
            run.params == self._lead.params
            and (self._takes_history or not run.backfills)
            and not is_suspect(run.steps.get(node.job.steps[0].name))
            and runs.could_start(run)
            and not (run.started is None and runs.checkers.against_start(node, run))
        )

    def _wanted(self, wants: list[Want]) -> Seat | None:
        first = leading(wants)
        if first.params != self._lead.params:
            return None
        if (order := first.order) is not None and first.kind.bulk:
            # Live work is not made to wait for history, and a backfill keeps to its concurrency.
            if not self._takes_history:
                return None
            if order not in self._orders and not self._means.lines.has_room(order):
                return None
        if first.ref[0] in self._means.rounds.regions.joins_of and self._awaits_a_round(first.ref):
            return None
        return Seat(None, [want for want in wants if can_share(want, first.params)])

    def _awaits_a_round(self, ref: Ref) -> bool:
        """Whether a consistent join might hold a new run of a slot back, or is that slot's own."""
        (node, key), rounds = ref, self._means.rounds
        for join in rounds.regions.joins_of[node]:
            if join not in self._in_rounds:
                regions = (rounds.regions.of((join, each)) for each in self._state.book(join).live)
                self._in_rounds[join] = {vertex for region in regions for vertex in region}
            vertices = self._in_rounds[join]
            if ref in vertices or any((asset, key) in vertices for asset in node.outputs):
                return True
        others = any(asset.scheme != node.scheme for asset in node.outputs)
        return others or rounds.would_wait(ref) is not None

    def _follower(self, ref: Ref, parents: list[Ref]) -> Seat | None:
        """The seat of a slot that is not ready, if it waits for members alone."""
        (node, key), means = ref, self._means
        if not (node.partitions.has(key) and may_wait(means.rounds.regions, node)):
            return None
        if is_frozen(self._state, node, key) or any(map(_is_checked_apart, parents)):
            return None
        slot = self._state.slot(node, key)
        alone = all(parent[0] is node for parent in parents)
        if alone and means.relations.inputs_empty(node, key):
            return None  # it will be complete without a run
        wakes = runs_when_woken(node, slot) or (
            alone and node.job.cascades and node.mode is not Mode.MANUAL
        )
        if wants := list(means.demand.on(ref)):
            runnable = (w for w in wants if wakes or not (w.is_wake or w.kind is FOLLOWER))
            clear = list(filter(self._within.is_clear, runnable))
            return self._wanted(clear) if clear else None
        causes = [each for each in parents if wakes and self._wakes(each, ref)]
        if self._comes_anyway(node):
            causes = parents or [(self._node, self._lead.key)]
        if not causes or self._lead.params is not None:
            return None
        if not parents and slot.outcome is RunState.FAILED:
            # It would probably fail again, and so keep the members below it from ever running.
            return None
        want = self._foresee(ref, causes)
        return Seat(None, [], want) if self._within.is_clear(want) else None

    def _wakes(self, parent: Ref, ref: Ref) -> bool:
        """Whether a new version from a member would wake a slot."""
        source, slot = self.seats[parent].source, self._state.slot(*ref)
        if isinstance(source, Run):
            quiet = source.quiet
        else:
            quiet = source.order is not None and source.order.request.quiet
        # A backfill has wants of all that it will wake.
        if quiet or source.backfills or ref[0].job.debounce:
            return False
        if parent[0] is ref[0]:
            return ref[0].job.cascades and slot.complete
        relations, (node, key) = self._means.relations, ref
        arrows = (arrow for arrow in node.inputs if parent[0] in arrow.asset.writers)
        reaches = any(relations.reaches(arrow, key) for arrow in arrows)
        return reaches and not (source.filling and relations.is_history(node, slot))

    def _foresee(self, ref: Ref, causes: Iterable[Ref]) -> Want:
        (node, key), *_ = causes = list(causes)
        sources = [self.seats[cause].source for cause in causes]
        want = Want(ref, Reason(Why.SAME_BATCH, node.name, key), min(s.root for s in sources))
        want.is_wake, want.filling = True, all(source.filling for source in sources)
        return want


def may_wait(regions: Regions, node: JobNode) -> bool:
    """Whether a job's run may enter a batch before its parents there have reported.

    A condition and a consistent join are judged on the versions that exist when a run starts.
    """
    return node.condition is None and node not in regions.joins_of


def _is_checked_apart(ref: Ref) -> bool:
    """A group's tool would go on to the descendants before such a check had been made."""
    node = ref[0]
    return bool(node.job.group) and any(
        check.severity == "error" and not check.by_group
        for asset in node.outputs
        for check in asset.asset.checks
    )
