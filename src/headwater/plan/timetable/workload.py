"""The work that targets bring as a whole: bounds that say how far ahead the timetable must look."""

import math
from collections import defaultdict

from headwater.model.times import NEVER
from headwater.model.topology import JobNode, Mode, Topology
from headwater.plan.memory.call_times import added_seconds
from headwater.plan.memory.durations import step_timing, timing
from headwater.plan.rules.relations import Relations
from headwater.plan.timetable.limits import Limit, Limits, booked_needs, needs_of
from headwater.plan.wants.cone import MIN_MARGIN_SECONDS, Cones, planned_seconds

# The time between a target's pulls is its lag less the length of a pull. This share of the lag
# stands in for that.
_PERIOD_OF_LAG = 2 / 3
# Limits that are busier than this with tight targets are overloaded, and no head start helps.
_MOST_BUSY = 0.6
_NOTICED_CHANGE = 0.1  # in a job's duration


class Workload:
    """It is worked out for the whole graph, and again when enough has changed to matter."""

    def __init__(
        self, topology: Topology, relations: Relations, cones: Cones, limits: Limits
    ) -> None:
        self._topology = topology
        self._relations = relations
        self._state = relations.state
        self._cones = cones
        self._limits = limits
        #: No schedule rebuilds all that feeds a target in less.
        self.rebuild_seconds = 0.0
        #: How often each job must run for the tightest `max_lag` below it.
        self.periods: dict[JobNode, float] = {}
        self.can_bind = True  # if not, no target need look at another
        self.shortest_period_seconds = NEVER
        self._reach_seconds = 0.0
        self._seconds: dict[JobNode, float] = {}
        self._slots: dict[JobNode, int] = {}
        self._shares: dict[Limit, list[tuple[float, float]]] = {}  # periods, and their busy shares
        self._changes = 0
        self._added_seconds = 0.0

    @property
    def reach_seconds(self) -> float:
        """Nothing that starts longer than this before a deadline can bear on it."""
        return self._reach_seconds + 4 * self._added_seconds

    def ran(self, node: JobNode) -> bool:
        """A job's duration may have changed. Returns whether it has, by enough to matter."""
        seconds, before = planned_seconds(timing(self._state, node)), self._seconds.get(node, 0.0)
        if noticed := abs(seconds - before) > _NOTICED_CHANGE * before:
            self._seconds[node] = seconds
            self._grow(max(seconds - before, 0.0) * self._slots.get(node, 1) * len(node.job.steps))
        return noticed

    def lags(self, node: JobNode) -> None:
        """One more partition of a job may have to run."""
        self._grow(self._seconds.get(node, 0.0) * len(node.job.steps))

    def refresh(self) -> None:
        """Work it out again if that costs little for each change."""
        # It visits each job, and walks down from each partition that a check withholds.
        withheld = sum(map(len, self._state.reviews.withholding.by_asset.values()))
        if 8 * self._changes > len(self._seconds) + withheld - 64 and self._changes:
            self.work_out()

    def rank(self, node: JobNode, lag: float) -> tuple[int, int]:
        """Lags within a factor of two rank alike, and so do all that outlast two rebuilds."""
        tightness = math.ceil(math.log2(max(2 * self.rebuild_seconds / lag, 1.0)))
        return -node.job.priority, -tightness

    def stretch(self, limit: Limit, seconds: float) -> float:
        """By what share the work on a limit lengthens as tighter targets come round in a span."""
        busy = sum(share for period, share in self._shares.get(limit, ()) if period < seconds)
        busy = min(busy, _MOST_BUSY)
        return busy / (1 - busy)

    def work_out(self) -> None:
        state, lags = self._state, self._cones.tightest_lags
        work: defaultdict[Limit, float] = defaultdict(float)
        shares: defaultdict[Limit, defaultdict[float, float]]
        shares = defaultdict(lambda: defaultdict(float))
        paths: dict[JobNode, float] = {}
        longest = 0.0
        for node in self._topology.order:
            seconds = self._seconds[node] = planned_seconds(timing(state, node))
            longest = max(longest, seconds)
            if node not in lags:
                continue
            paths[node] = seconds + max((paths.get(p, 0.0) for p in node.parents()), default=0.0)
            slots = 1
            if node.scheme:
                slots = max(len(self._relations.unsettled(node)), len(node.partitions.names), 1)
            self._slots[node] = slots
            for step in node.job.steps:
                busy = slots * planned_seconds(step_timing(state, node, step))
                for limit, amount in booked_needs(state, node, step):
                    taken = busy * amount / (self._limits.size(limit) or NEVER)
                    work[limit] += taken
                    if lags[node] < NEVER and not node.partitions.periods:
                        period = _PERIOD_OF_LAG * lags[node]
                        shares[limit][period] += taken / period
        for jobs in self._topology.grouped.values():
            # A call is one long step, and may be full of jobs that no target needs.
            unneeded = sum(self._seconds[node] for node in jobs if node not in lags)
            added = max((added_seconds(self._topology, state, node) for node in jobs), default=0.0)
            longest = max(longest, unneeded + added)
        self.can_bind = self._can_bind()
        self.periods = {}
        for node in reversed(paths):
            lag = None if node.job.due_by else node.job.max_lag_seconds
            own = NEVER if lag is None else max(lag - paths[node] - MIN_MARGIN_SECONDS, lag / 4)
            pullers = (self.periods[c] for c in node.children() if c in paths and not c.boundary)
            self.periods[node] = min(own, *pullers, NEVER)
        path = max(paths.values(), default=0.0)
        self.rebuild_seconds = max([path, *work.values()])
        # At any moment of a rebuild either a limit is full or its longest path is moving. Twice
        # that leaves room for pulls that are under way, and for what is kept in hand.
        self._reach_seconds = 2 * (sum(work.values()) + path + MIN_MARGIN_SECONDS) + longest
        self._shares = {limit: list(each.items()) for limit, each in shares.items()}
        self.shortest_period_seconds = min(map(min, shares.values()), default=NEVER)
        self._changes, self._added_seconds = 0, 0.0

    def _can_bind(self) -> bool:
        """Whether any step could ever have to wait for another."""
        most: defaultdict[Limit, float] = defaultdict(float)
        for node in self._topology.order:
            # News on one input can start an eager job just when a pull needs it for another.
            if node.mode is Mode.EAGER and node.feeds_target and len(node.inputs) > 1:
                return True
            runs = 1 if not node.scheme else len(node.partitions.names) or NEVER
            for step in node.job.steps:
                for limit, amount in needs_of(node, step):
                    many = node.partitions.periods or step.mapped
                    most[limit] += amount * (NEVER if many else runs)
        return any(amount > self._limits.size(limit) for limit, amount in most.items())

    def _grow(self, seconds: float) -> None:
        self._changes += 1
        self._added_seconds += seconds
