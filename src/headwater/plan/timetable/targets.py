"""Keeps targets on time: a timer at each one's last safe start, and another at its deadline.

Timers may be early and never late. A change only brings timers forward, which is cheap; the cone
is worked out when one fires.
"""

from collections import defaultdict
from functools import partial

from headwater.model.reasons import Reason, Why, label
from headwater.model.records import Request
from headwater.model.times import NEVER, format_duration, format_time
from headwater.model.topology import JobNode, Mode, Topology
from headwater.plan.memory import incidents
from headwater.plan.memory.durations import timing
from headwater.plan.memory.state import JUST_AFTER, Ref
from headwater.plan.memory.timers import Timers
from headwater.plan.rules.freshness import Freshness, deadline
from headwater.plan.rules.inputs import Place
from headwater.plan.rules.relations import Relations
from headwater.plan.timetable import sharing
from headwater.plan.timetable.cone import Cone, Effort, Member
from headwater.plan.timetable.crowding import Bookings, makespan
from headwater.plan.wants.demand import Demand
from headwater.plan.wants.requests import Requests

_PULLS_AT_ONCE = 8  # for one target whose lag is less than twice its path
_OVERRUN_GROWTH = 1.5
_OVERRUN_DECAY = 0.97  # for each pull


class Targets:
    def __init__(
        self,
        relations: Relations,
        freshness: Freshness,
        demand: Demand,
        requests: Requests,
        timers: Timers,
    ) -> None:
        self._relations = relations
        self._state = relations.state
        self._freshness = freshness
        self._demand = demand
        self._requests = requests
        self._timers = timers
        self._leads: dict[JobNode, float] = {}  # as last worked out
        self._pulls: defaultdict[Ref, dict[int, float]] = defaultdict(dict)  # with expected ends
        self._last: dict[Ref, tuple[float, float, int]] = {}  # time, horizon, fruitless pulls
        self._bookings = Bookings(self._state, demand)
        self._waiting: defaultdict[Place, dict[Ref, None]] = defaultdict(dict)
        self._overruns: dict[JobNode, float] = {}  # by how much its pulls lately missed their plan
        self.to_review: dict[Ref, None] = {}

    def start(self, topology: Topology) -> None:
        state = self._state
        for request in state.requests.values():
            if request.kind == "target" and request.keys:
                ref = topology.jobs[request.jobs[0]], request.keys[0]
                self._pulls[ref][request.id] = request.deadline or state.now
        for node in topology.order:
            if not node.feeds_target:
                continue
            above = (self._leads[p] for p in node.parents() if not p.boundary)
            self._leads[node] = timing(state, node).mean + max(above, default=0.0)
            if node.targeted:
                late = state.incidents.get(("late", node.name), {})
                self.to_review.update(dict.fromkeys((node, key) for key in late))
                for key in self._relations.unsettled(node):
                    self._bring_forward((node, key), self._freshness.horizon((node, key)))

    def lagging(self, changes: dict[Ref, float]) -> None:
        """Some slots have changes to absorb, from these times."""
        seen: set[Ref] = set()
        for ref, time in sorted(changes.items(), key=lambda item: item[1]):
            for target in self._targets_below(ref, seen):
                self._bring_forward(target, time)

    def eased(self, refs: dict[Ref, None]) -> None:
        """Some slots have absorbed changes, perhaps with no update for those below to react to."""
        any_late = any(kind == "late" and keys for (kind, _), keys in self._state.incidents.items())
        seen: set[Ref] = set()
        for ref in refs:
            if ref[0].targeted:
                self.to_review[ref] = None
            for target in self._targets_below(ref, seen) if any_late else ():
                if incidents.is_open(self._state, "late", target[0].name, target[1]):
                    self._check_late(target)

    def touched(self, place: tuple[str, str]) -> None:
        if self._waiting:
            self.to_review.update(self._waiting.pop(place, {}))

    def pull_ended(self, request: Request, ref: Ref) -> None:
        expected = self._pulls[ref].pop(request.id, NEVER)
        if not self._pulls[ref]:
            del self._pulls[ref]
        if not request.failed and request.stalled is None:
            missed = _OVERRUN_GROWTH * (self._state.now - expected + sharing.MIN_MARGIN_SECONDS / 2)
            self._overruns[ref[0]] = max(self._overruns.get(ref[0], 0.0) * _OVERRUN_DECAY, missed)
        self.to_review[ref] = None

    def review(self) -> None:
        refs, self.to_review = self.to_review, {}
        for ref in sorted(
            refs, key=lambda ref: (-ref[0].job.priority, self._bookings.deadline(ref))
        ):
            self._check_late(ref)
            if ref[0].mode is Mode.TARGET:
                self._plan(ref)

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
            for asset in node.outputs:
                for arrow in asset.readers if asset.owner or not asset.scheme else ():
                    if arrow.reader.feeds_target and not arrow.reader.job.per_update:
                        keys = self._relations.readers(arrow, key if asset.owner else "")
                        frontier += [(arrow.reader, child) for child in keys]
        return found

    def _bring_forward(self, ref: Ref, time: float) -> None:
        node, timers = ref[0], self._timers
        if not self._relations.is_due(*ref):
            return
        due = deadline(node, self._state.slot(*ref), time)
        if due + JUST_AFTER < timers.time(("late", ref)):
            timers.set(("late", ref), due + JUST_AFTER, partial(self._check_late, ref))
        if node.mode is Mode.TARGET and due < NEVER:
            # Early enough to allow for a path that has grown, and for the queue ahead.
            now = self._state.now
            look = min(due - 2 * (self._leads[node] + sharing.MIN_MARGIN_SECONDS), (now + due) / 2)
            if look < timers.time(("plan", ref)):
                self._review_at(ref, look)

    def _review_at(self, ref: Ref, time: float) -> None:
        self._timers.set(("plan", ref), time, partial(self._ask_review, ref))

    def _ask_review(self, ref: Ref) -> None:
        self.to_review[ref] = None

    def _check_late(self, ref: Ref) -> None:
        state, (node, key) = self._state, ref
        due = self._freshness.deadline(ref)
        if state.now <= due:
            incidents.end(state, "late", node.name, key)
            self._timers.set(("late", ref), due + JUST_AFTER, partial(self._check_late, ref))
        elif not incidents.is_open(state, "late", node.name, key):
            since = format_time(self._freshness.horizon(ref))
            message = f"{label(node.name, key)} is late: it has not absorbed a change from {since}"
            if node.job.max_lag_seconds is not None:
                message += f", and its max_lag is {format_duration(node.job.max_lag_seconds)}"
            incidents.begin(state, "late", node.name, key, f"{message}.")

    def _plan(self, ref: Ref) -> None:
        state, now = self._state, self._state.now
        cone = Cone(self._relations, self._freshness, self._demand, ref)
        for name, key in cone.awaited:
            self._waiting[name, key or ""][ref] = None
        self._bookings.cancel(ref)
        due = sharing.due(state, cone, cone.top.will)
        if due == NEVER:
            self._review_at(ref, NEVER)
            if not cone.top.stuck and ref not in self._pulls:
                self._last.pop(ref, None)
            return
        everything = max(due, now + JUST_AFTER)
        members, effort = cone.below(everything), cone.effort(everything)
        waiting = self._waiting_seconds(members, effort, due)
        slack = (ref[0].job.max_lag_seconds or NEVER) - effort.path_seconds
        planned = sharing.lead_seconds(effort) + waiting
        lead = planned + sharing.affordable(self._overruns.get(ref[0], 0.0), slack)
        self._leads[ref[0]] = lead
        start = max(due - lead, sharing.retry_time(state, cone), self._not_before(ref, cone))
        if start > now:
            self._bookings.book(ref, due, members)
            # One more look shortly before, since durations and the queue move in the meantime.
            self._review_at(ref, start - lead if start - now > 2 * lead else start)
            return
        threshold = sharing.threshold(state, cone, now, lead)
        _, horizon, fruitless = self._last.get(ref, (0.0, -NEVER, 0))
        fruitless = fruitless + 1 if cone.top.will <= horizon else 0
        self._last[ref] = now, cone.top.will, fruitless
        request = self._requests.open(
            "target",
            Reason(Why.TARGET, ref[0].name, ref[1], due),
            (ref[0].name,),
            keys=(ref[1],),
            threshold=threshold,
            deadline=due,
        )
        self._pulls[ref][request.id] = now + planned
        self._requests.expand(request, cone)
        following = sharing.due(state, cone, threshold) - lead
        self._review_at(ref, max(following, self._not_before(ref, cone), now + JUST_AFTER))

    def _not_before(self, ref: Ref, cone: Cone) -> float:
        """Space a target's pulls, so that one that cannot be met does not spin."""
        last, horizon, fruitless = self._last.get(ref, (-NEVER, -NEVER, 0))
        lag = ref[0].job.max_lag_seconds or NEVER
        slowest = max(member.seconds for member in cone.members)
        pause = min(lag / 4, max(slowest, sharing.MIN_MARGIN_SECONDS))
        if pulls := self._pulls.get(ref):
            overdue = min(pulls.values()) + slowest < self._state.now
            path = cone.effort(NEVER).path_seconds
            if overdue or len(pulls) >= _PULLS_AT_ONCE or not path + slowest <= lag < NEVER:
                return NEVER  # the end of a pull brings a review
            return last + max(pause, slowest)
        if fruitless and cone.top.will <= horizon:
            pause = sharing.backoff_seconds(cone, fruitless)
        return last + pause

    def _waiting_seconds(self, members: list[Member], effort: Effort, due: float) -> float:
        """How much longer than its path a pull should expect to take."""
        workers, alone = self._state.capacity, effort.path_seconds
        if not workers:
            return 0.0
        if len(members) > workers:
            alone = max(alone, makespan(members, workers))
        ahead = self._bookings.ahead(members, due, alone)
        if len(members) + len(ahead) <= workers:
            return 0.0
        others = sum(ahead.values()) / workers
        slack = (members[-1].ref[0].job.max_lag_seconds or NEVER) - alone
        # The work must be done, whatever that costs. Beyond that, starting early means more runs
        # and so a longer queue, which would call for starting earlier still.
        last = max(member.seconds for member in members) * (1 - 1 / workers)
        needed = effort.work_seconds / workers + others + last
        return max(needed, alone + sharing.affordable(others, slack)) - effort.path_seconds
