"""A slot's *cone*: the slot and all that it may pull, as they stand and as they soon will.

A *threshold* is a time: pulling up to it rebuilds just the slots that have yet to absorb a change
older than it, and takes the rest as they are. That is how targets share work.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Set
from functools import cached_property, partial

from headwater.model.facts import Timing
from headwater.model.records import Run, RunState
from headwater.model.times import NEVER
from headwater.model.topology import JobNode, Mode, Topology
from headwater.plan.memory.answers import Answers
from headwater.plan.memory.call_times import added_seconds
from headwater.plan.memory.durations import longest_path, step_timing, timing
from headwater.plan.memory.state import JUST_AFTER, Ref
from headwater.plan.memory.walks import parents_first
from headwater.plan.rules.freshness import Freshness, due_by_alone, earliest
from headwater.plan.rules.frozen import is_frozen
from headwater.plan.rules.holds import Hold
from headwater.plan.rules.inputs import Inputs, Place
from headwater.plan.rules.relations import Relations
from headwater.plan.rules.retries import retry_delay
from headwater.plan.rules.sizes import Sizes
from headwater.plan.wants.demand import Demand

MIN_MARGIN_SECONDS = 1.0
# Durations vary. Each step is given some jitters more than its mean, and each path some more of
# the jitter of the whole, which grows only with the root of the number of steps.
_JITTERS_OF_STEP = 1.0
_JITTERS_OF_PATH = 2.0
_FIRST_BACKOFF_SECONDS = 30.0
_LONGEST_BACKOFF_SECONDS = 3600.0  # below a target with only `due_by`
_NONE: frozenset["Member"] = frozenset()


def planned_seconds(known: Timing) -> float:
    return known.mean + _JITTERS_OF_STEP * known.jitter


class Member:
    """One slot of a cone. Its horizons count only the changes that a pull can bring."""

    __slots__ = (
        "after_run", "boundaries", "call_seconds", "ends", "expected", "failing", "held_seconds",
        "horizon", "needs", "parents", "path_seconds", "path_with_retries_seconds", "promised",
        "ref", "retry_at", "seconds", "slowest_seconds", "stuck", "variance", "wanted", "width",
    )  # fmt: skip

    def __init__(self, ref: Ref) -> None:
        self.ref = ref
        self.parents: list[Member] = []
        # The parents that are missing or failed, and must be built first.
        self.needs: Set[Member] = _NONE
        self.boundaries: list[Member] = []  # parents that it cannot pull, working off a tick
        self.stuck = False  # no pull can make it run
        self.failing = False  # it, or something that a pull would run, failed its last run
        self.wanted = False  # a run that has not started is asked for, or will follow by itself
        self.horizon = NEVER
        self.after_run = NEVER  # its horizon once its running run, if any, has ended
        self.promised = NEVER  # and once all the work that is asked for is done
        self.expected = NEVER  # the oldest change that is on its way down from a boundary
        self.ends = -NEVER  # when its running run should end
        self.retry_at = -NEVER  # the end of the longest back-off in what a pull would run
        self.width = 1  # about how many members one change to a job upstream puts in doubt
        self.seconds = 0.0
        # Of a pull that rebuilds all that lags, with nothing to wait for:
        self.path_seconds = 0.0
        self.path_with_retries_seconds = 0.0
        self.slowest_seconds = 0.0
        self.variance = 0.0  # of the longest path
        self.held_seconds = 0.0  # for which consistent joins may hold that pull up
        self.call_seconds = 0.0  # what the calls of batches add to the durations on its path

    @property
    def margin_seconds(self) -> float:
        margin = MIN_MARGIN_SECONDS + self.call_seconds
        margin += _JITTERS_OF_PATH * math.sqrt(self.variance)
        if held := self.held_seconds:
            lag, unheld = self.ref[0].job.max_lag_seconds or NEVER, self.path_seconds + margin
            # No head start covers a hold that outlasts the lag. To try would pull without a break.
            margin += held if unheld + held < lag else min(held, max(0.75 * lag - unheld, 0.0))
        return margin

    def feeders(self, threshold: float) -> list["Member"]:
        """The parents that must run, or finish running, for it to reach a threshold."""
        return [p for p in self.parents if p.horizon < threshold or p in self.needs]


def below(tops: Iterable[Member], threshold: float) -> list[tuple[Member, list[Member]]]:
    """The members of a pull, parents first, each with its parents among them."""
    return list(parents_first(tops, lambda member: member.feeders(threshold)))


def end_of_pull(top: Member, threshold: float, now: float) -> float:
    """When a pull that is made now would end, if only its own runs were in its way."""
    return ends_in_pull(top, threshold, now)[top]


def ends_in_pull(top: Member, threshold: float, now: float) -> dict[Member, float]:
    ends: dict[Member, float] = {}
    for member, feeders in below([top], threshold):
        end = max(now, member.ends, *(ends[feeder] for feeder in feeders))
        runs = member.after_run < threshold or member.ends == -NEVER
        ends[member] = end + member.seconds if runs else max(now, member.ends)
    return ends


def _periods_between(parent: Ref, ref: Ref) -> int:
    """How many runs a cascade may need on its way from one period of a job to a later one."""
    partitions = ref[0].partitions
    if parent[0] is not ref[0] or partitions.periods is None:
        return 0
    return partitions.periods.count(partitions.number(parent[1]) + 1, partitions.number(ref[1]) - 1)


class Cones:
    def __init__(
        self, topology: Topology, relations: Relations, freshness: Freshness, demand: Demand
    ) -> None:
        self._topology = topology
        self._relations = relations
        self._state = relations.state
        self._freshness = freshness
        self._demand = demand
        self._inputs = Inputs(relations)
        self._sizes = Sizes(relations)
        self.held_seconds: Callable[[JobNode], float] | None = None
        self.broken_sides: Callable[[Ref], list[Ref]] = lambda ref: []  # of a consistent join
        self.members = Answers(self._state, self._parents, self._member)
        self._lacking: dict[Ref, list[Ref] | None] = {}  # between the two; None if it is stuck
        #: The members that are stuck or backing off, by the places where that may end.
        self.waiting: defaultdict[Place, dict[Ref, None]] = defaultdict(dict)
        # What a slot must wait for though it inherits no lag from it, as an old period waits for
        # an input with no periods; and the same from the other side.
        self._aside: dict[Ref, list[Ref]] = {}
        self._needy: defaultdict[Ref, dict[Ref, None]] = defaultdict(dict)
        self._held: dict[Ref, Hold] = {}  # for stuck members, the first of perhaps several

    def of(self, ref: Ref) -> Member:
        return self.members.of(ref)

    def targets_below(self, ref: Ref, seen: set[Ref]) -> list[Ref]:
        """The targets whose cones have a slot, but for those at or below one already `seen`."""
        found, frontier, cascades = [], [ref], self._relations.cascades
        while frontier:
            node, key = each = frontier.pop()
            if each in seen or not (node.feeds_target or each in self._needy):
                continue
            seen.add(each)
            if node.targeted:
                found.append(each)
            if node.boundary and each != ref:
                continue
            frontier += self._needy.get(each, ())
            if node.job.cascades and not node.boundary and (span := cascades.span(each)):
                frontier += self._relations.spans.pulled_below(span)
            for asset in node.outputs:
                for arrow in asset.readers if asset.owner or not asset.scheme else ():
                    if arrow.reader.feeds_target and arrow.reader.has_slots:
                        keys = self._relations.readers(arrow, key if asset.owner else "")
                        frontier += [(arrow.reader, child) for child in keys]
        return found

    def held_otherwise(self, name: str, key: str) -> list[Ref]:
        """The stuck members whose hold is now another, if a pull could lift one at this place."""
        asset, failed = self._topology.assets.get(name), self._relations.holds.failed
        if not (self._held and asset and asset.owner and key in failed.listed(asset)):
            return []
        held = () if asset.owner.boundary else self._held.items()
        return [ref for ref, hold in held if failed.above(ref) != hold]

    @cached_property
    def tightest_lags(self) -> dict[JobNode, float]:
        """For each job that feeds a target, the least lag that is allowed at or below it."""
        return self._least_lags(NEVER)

    @cached_property
    def _longest_backoffs(self) -> dict[JobNode, float]:
        return self._least_lags(_LONGEST_BACKOFF_SECONDS)

    def _least_lags(self, most_between_deadlines: float) -> dict[JobNode, float]:
        lags: dict[JobNode, float] = {}
        for node in reversed(self._topology.order):
            if node.feeds_target:
                pullers = (lags[c] for c in node.children() if c in lags and not c.boundary)
                lags[node] = min(self._own_lag(node, most_between_deadlines), *pullers, NEVER)
        return lags

    def _own_lag(self, node: JobNode, most_between_deadlines: float) -> float:
        if (cron := due_by_alone(node)) is None:
            return node.job.max_lag_seconds or NEVER
        tick = cron.after(self._state.progress[node.name, node.scheme].since)
        return min(cron.after(tick) - tick, most_between_deadlines)

    def _parents(self, ref: Ref) -> list[Ref]:
        node, key = ref
        for need in self._aside.pop(ref, ()):
            del self._needy[need][ref]
            if not self._needy[need]:
                del self._needy[need]
        if self._state.holds_back(node.name) or not self._relations.is_due(node, key):
            return self._stick(ref, [])
        if is_frozen(self._state, node, key):
            return self._stick(ref, [])
        lacking = self.broken_sides(ref) if node.job.consistent else []
        for lack in self._inputs.lacking(ref):
            maker, parent = lack.maker, lack.key
            # With no partition named there is none to pull, and a tick takes its periods in turn.
            if parent is None or (maker is node and node.boundary):
                continue
            if maker is None or maker.boundary or (maker is node and not lack.failed):
                return self._stick(ref, [(name, parent) for name, _ in lack.places])
            if not lacking and self._sizes.pulls_too_much(ref):
                return self._stick(ref, [(name, parent) for name, _ in lack.places])
            lacking.append((maker, parent))
        parents = [
            parent
            for parent in self._relations.upstream(ref)
            if not parent[0].boundary or parent[1] in self._demand.work.get(parent[0], ())
        ]
        if len(parents) > 1:
            parents.sort(key=lambda parent: (parent[0].name, parent[1]))  # alike after a restart
        if not lacking:
            self._lacking.pop(ref, None)
            return parents
        self._lacking[ref] = lacking
        inherited_from = set(parents)
        self._aside[ref] = [need for need in dict.fromkeys(lacking) if need not in inherited_from]
        for need in self._aside[ref]:
            self._needy[need][ref] = None
        return parents + self._aside[ref]

    def _stick(self, ref: Ref, places: list[Place]) -> list[Ref]:
        self._lacking[ref] = None
        for place in (*places, (ref[0].name, ref[1])):
            self.waiting[place][ref] = None
        return []

    def _member(self, ref: Ref, parents: list[Member]) -> Member:
        member, lacking = Member(ref), self._lacking.pop(ref, ())
        for parent in parents:
            (member.boundaries if parent.ref[0].boundary else member.parents).append(parent)
        member.width = max([len(parents), *(p.width + (p.ref[0] is ref[0]) for p in parents)])
        if lacking:
            refs = set(lacking)
            member.needs = {parent for parent in member.parents if parent.ref in refs}
        member.stuck = lacking is None or any(need.stuck for need in member.needs)
        self._held.pop(ref, None)
        if not member.stuck:
            self._find_horizons(member)
            self._find_path(member)
        elif hold := self._relations.holds.failed.above(ref):
            self._held[ref] = hold
        return member

    def _find_horizons(self, member: Member) -> None:
        state, ref = self._state, member.ref
        node, slot, run = ref[0], state.slot(*ref), state.live(*ref)
        if run is not None and run.backfills and self._demand.is_held(run):
            run = None  # it brings nothing until a pull asks for it
        inherited = promised = NEVER
        aside = set(self._aside.get(ref, ()))
        # A refused version is lag to all that it would reach, even beyond a boundary.
        refused = bool(aside) and self._relations.holds.since(ref) < NEVER
        passing = [
            p for p in member.parents if p.ref not in aside or (refused and p.ref[0] is not node)
        ]
        for parent in passing:
            inherited, promised = min(inherited, parent.horizon), min(promised, parent.promised)
            member.expected = min(member.expected, parent.expected)
        for boundary in member.boundaries:
            member.expected = earliest(member.expected, state.slot(*boundary.ref).owed)
        member.seconds = planned_seconds(timing(state, node))
        own, outside = self._freshness.direct(node, slot), self._freshness.reads_outside(*ref)
        member.horizon = min(own, inherited)
        if run is not None and run.after:  # it will read what its parents in the batch make
            inherited = min(map(partial(self._as_read_by, run), passing), default=NEVER)
        if run is not None and run.started is not None:
            own = earliest(run.behind, run.owed)
            own = min(own, run.started + JUST_AFTER) if outside else own
            member.ends = run.started + member.seconds
        member.after_run = min(own, inherited)
        threshold, since = -NEVER, None if run is None or run.started else run.created
        for want in self._demand.on(ref):
            if not want.unblocked:
                continue
            if want.threshold is not None:
                threshold = max(threshold, want.threshold)
            if want.run is None and (want.is_wake or want.force or want.threshold is None):
                asked = want.order.request.created if want.order else slot.woken_at
                since = asked if since is None else max(since, asked)
        if since is not None:
            own = max(own, since + JUST_AFTER) if outside else NEVER
        if node.mode is Mode.EAGER and not member.needs and not node.job.debounce:
            inherited = promised  # it follows its parents without being asked
        member.promised = max(min(own, inherited), threshold)
        member.wanted = since is not None or member.promised > member.after_run
        if slot.failures and slot.outcome is not RunState.SUCCEEDED:
            self.waiting[node.name, ref[1]][ref] = None
            member.failing = True
            if run is None:
                member.retry_at = slot.ended + self._backoff_seconds(node, slot.failures)
            elif threshold == -NEVER:
                member.wanted = run.started is None

    def _as_read_by(self, run: Run, parent: Member) -> float:
        live = self._state.live(*parent.ref)
        return parent.after_run if live is not None and live.id in run.after else parent.horizon

    def _find_path(self, member: Member) -> None:
        path = with_retries = variance = slowest = 0.0
        for parent in member.parents:
            if parent.promised < NEVER or parent.horizon < NEVER or parent in member.needs:
                between = _periods_between(parent.ref, member.ref) * member.seconds
                if parent.path_seconds + between > path:
                    path, variance = parent.path_seconds + between, parent.variance
                with_retries = max(with_retries, parent.path_with_retries_seconds + between)
                slowest = max(slowest, parent.slowest_seconds)
                member.retry_at = max(member.retry_at, parent.retry_at)
                member.failing |= parent.failing
                member.call_seconds = max(member.call_seconds, self._in_calls(parent, member))
        node = member.ref[0]
        if node.job.batch or node.job.group:
            member.call_seconds += added_seconds(self._topology, self._state, node)
        if self.held_seconds is not None:
            above = (parent.held_seconds for parent in member.parents)
            member.held_seconds = max([self.held_seconds(node), *above])
        member.path_seconds = path + member.seconds
        member.path_with_retries_seconds = with_retries + self._seconds_with_retries(member)
        member.slowest_seconds = max(slowest, member.seconds)
        member.variance = variance + timing(self._state, node).jitter ** 2

    def _in_calls(self, parent: Member, member: Member) -> float:
        """What calls add to the path through a parent. One that shares its call adds it once."""
        above, node = parent.ref[0], member.ref[0]
        if parent.call_seconds and (above is node or (above.job.group or None) == node.job.group):
            return parent.call_seconds - added_seconds(self._topology, self._state, above)
        return parent.call_seconds

    def _seconds_with_retries(self, member: Member) -> float:
        node = member.ref[0]
        if not node.has_retries:
            return member.seconds
        return longest_path(
            node.job,
            lambda step: (
                (step.retries + 1) * planned_seconds(step_timing(self._state, node, step))
                + sum(retry_delay(step, n + 1) or 0.0 for n in range(min(step.retries, 100)))
            ),
        )

    def _backoff_seconds(self, node: JobNode, failures: int) -> float:
        """How long a slot rests after a failure. The tightest target below it sets the pace."""
        lag = self._longest_backoffs.get(node, NEVER)
        lag = _LONGEST_BACKOFF_SECONDS if lag == NEVER else lag
        return float(min(min(_FIRST_BACKOFF_SECONDS, lag / 4) * 2 ** min(failures - 1, 40), lag))
