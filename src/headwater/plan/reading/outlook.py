"""What the ledger means at one moment, for those who only look.

It is the planner's own code over a throwaway copy of the state. Definitions newer than the
ledger's, and ticks that a stopped scheduler has missed, are applied to the copy alone.
"""

from collections import Counter
from heapq import nsmallest
from operator import itemgetter

from headwater.model.commands import Backfill, Command, SetPaused
from headwater.model.reasons import Reason
from headwater.model.records import Run
from headwater.model.status import CarryPreview, Explanation, Preview, SlotState, Status
from headwater.model.storage import Archive, Snapshot
from headwater.model.times import NEVER
from headwater.model.topology import JobNode, Topology
from headwater.plan.changes.carry import carry
from headwater.plan.changes.orphans import orphan_warnings
from headwater.plan.joins.mixing import mixing_joins
from headwater.plan.memory.call_times import calls_for
from headwater.plan.memory.durations import timing
from headwater.plan.memory.renamed import as_renamed
from headwater.plan.memory.state import Ref, State
from headwater.plan.parts import Parts
from headwater.plan.reading.estimates import backfill_seconds
from headwater.plan.reading.explain import Explainer
from headwater.plan.reading.forecasts import Forecasts
from headwater.plan.reading.rehearsal import with_workers
from headwater.plan.reading.remedies import limit_warnings
from headwater.plan.reading.statuses import Statuses
from headwater.plan.reading.warnings import warnings
from headwater.plan.rules.relations import Relations
from headwater.plan.running.resuming import resumption
from headwater.plan.wants import authority, pausing

_UPCOMING_TARGETS = 200  # those with the nearest deadlines are asked when they start
EFFORT = 8000  # of a look ahead, in runs: a second or two
_REHEARSAL_KEEPS_SECONDS = 5.0


class Outlook:
    """`workers` is for a ledger that knows of none. `effort` bounds each look ahead."""

    _state_kind = State

    def __init__(
        self,
        topology: Topology,
        snapshot: Snapshot,
        archive: Archive,
        now: float,
        *,
        workers: int = 1,
        effort: int = EFFORT,
    ) -> None:
        snapshot, archive = as_renamed(topology.graph, snapshot, archive)
        self._state = self._state_kind(snapshot, archive, now, asked_only=False)
        parts = Parts(topology, self._state, deciding=False)
        self._topology = parts.topology
        self._statuses = Statuses(parts)
        self._workers = workers
        self._effort = effort
        self._wire(parts)
        self.advance(now)

    def _wire(self, parts: Parts) -> None:
        self._parts = parts
        self._explainer = Explainer(parts, self._statuses)
        self._forecasts: Forecasts | None = None
        self._restored = False

    @property
    def notices(self) -> dict[str, str]:
        """Messages by topic, with those that loading these definitions would add."""
        return {topic: notice.message for topic, notice in self._state.notices.items()}

    def advance(self, now: float) -> None:
        """Move on to a later moment at which the ledger is still the same."""
        if self._forecasts and now > self._forecasts.made + _REHEARSAL_KEEPS_SECONDS:
            self._forecasts = None
        self._state.now = now
        self._parts.clockwork.fire()

    def statuses(self) -> list[Status]:
        """Every asset, upstream first, then each job that is not an `@asset`."""
        status, named = self._statuses.status, self._statuses.subjects().items()
        return [status(name, subject, None if subject.scheme else "") for name, subject in named]

    def status(self, name: str, partition: str | None = None) -> Status:
        return self._statuses.status(*self._statuses.find(name, partition))

    def why(self, name: str, partition: str | None = None, *, ahead: bool = True) -> Explanation:
        """Without `ahead` it leaves out when the next run is and whether it will be late."""
        found = self._statuses.find(name, partition)
        forecasts = self._look_ahead()
        return self._explainer.explain(*found, forecasts if ahead else None)

    def authorise(self, command: Command) -> None:
        """Raise what the scheduler would, if a command goes beyond its actor's limits."""
        authority.authorise(command, self._topology, self._state, self._parts.demand)

    def starts_over(self, run: Run) -> str | None:
        """Say why a retry of a run would do its finished steps again, if it would."""
        node = self._topology.jobs.get(run.job)
        if node is None or node.scheme != run.scheme:
            return None
        return resumption(self._state, node, run).starts_over

    def warnings(self) -> list[tuple[str, str]]:
        """What valid definitions cannot do, given the durations measured so far, with locations."""
        orphans = orphan_warnings(self._topology, self._state)
        found = warnings(self._topology, lambda node: timing(self._state, node).mean, orphans)
        found += mixing_joins(
            self._topology, lambda n: timing(self._state, n).mean, self._state.now
        )
        state = self._look_ahead().stage()
        return found + limit_warnings(self._topology, state, self._effort)

    def grid(
        self,
        name: str,
        first: str | None = None,
        last: str | None = None,
        *,
        newest: int | None = None,
    ) -> list[tuple[str, SlotState]]:
        """The due partitions of a range, oldest first. `newest` keeps only the last so many."""
        return self._statuses.grid(name, first, last, newest)

    def frozen(self, name: str, keys: list[str]) -> dict[str, bool]:
        """Those of some partitions that are frozen, each with whether an input has changed."""
        return self._statuses.frozen(name, keys)

    def flagged(self, name: str) -> dict[str, str]:
        """The partitions that are shown as late, overdue or retrying, and not as their state."""
        return self._statuses.flagged(name)

    def retired(self, name: str) -> tuple[str, ...]:
        return self._statuses.find(name, None)[1].partitions.retired

    def upcoming(self, limit: int) -> list[tuple[str, Reason]]:
        """The jobs whose next run has a known time, soonest first."""
        forecasts = self._look_ahead()
        timed: list[tuple[float, Ref]] = []
        targets: list[tuple[float, Ref]] = []
        for node in self._topology.order:
            is_target = node.targeted and not node.boundary
            if not (is_target or node.boundary or node.partitions.periods):
                continue
            if not self._state.is_paused(node.name) and (soon := self._next_of(node, forecasts)):
                (targets if is_target else timed).append(soon)
        nearest = nsmallest(limit, timed, key=itemgetter(0))
        nearest += nsmallest(min(2 * limit, _UPCOMING_TARGETS), targets, key=itemgetter(0))
        found = [
            (ref[0].name, told[0])
            for _, ref in nearest
            if (told := forecasts.next_run(ref, whole=True, untimed=False))
        ]
        return sorted(found, key=lambda item: item[1].time or 0.0)[:limit]

    def waiting(self, run: int) -> Reason | None:
        """What a live run waits for."""
        forecasts, live = self._look_ahead(), self._state.runs.get(run)
        return forecasts.waiting(live) if live else None

    def preview(self, command: Backfill, workers: int, *, serving: bool = True) -> Preview:
        """Without a scheduler `serving`, the command runs the backfill and nothing else."""
        request = self._parts.steering.draft_backfill(command)
        scope = self._parts.requests.scope
        named = scope.named(request)
        scope.check_size(request, named)
        refs = scope.of_request(request, named).refs
        runs = Counter(node for node, _ in refs)
        if not request.quiet:
            following = self._parts.requests.ownership.followers.of(refs, request.project)
            runs, refs = runs + following.runs, [*refs, *following.refs]
        calls = {node: (n, n * timing(self._state, node).mean) for node, n in runs.items()}
        calls |= calls_for(self._topology, self._state, refs)
        state = self._state.copy()
        state.asked_only = not serving
        if workers != state.capacity:
            state.workforce = with_workers(self._topology, state, workers)
        elapsed = backfill_seconds(self._topology, state, command, runs, calls)
        return Preview(
            len(named),
            {node.name: count for node, count in runs.items()},
            sum(seconds for _, seconds in calls.values()),
            elapsed,
            frozen=scope.count_frozen(request, named),
            calls=sum(count for count, _ in calls.values()),
        )

    def preview_resume(self, command: SetPaused) -> tuple[int, int]:
        """How many runs are waiting and would start, and how many would be skipped."""
        return pausing.resume(self._topology, Relations(self._state.copy()), command)

    def preview_carry(self, job: str) -> CarryPreview:
        return carry(self._state, self._topology.job(job))

    def _next_of(self, node: JobNode, forecasts: Forecasts) -> tuple[float, Ref] | None:
        """A target's nearest deadline, or another job's next tick or period, with its slot."""
        if not node.targeted or node.boundary:
            return getattr(forecasts.declared((node, "")), "time", None) or NEVER, (node, "")
        relations, deadline = self._parts.relations, self._parts.freshness.deadline
        refs = [(node, key) for key in relations.unsettled(node) or relations.newest(node)]
        return min(((deadline(ref), ref) for ref in refs), key=itemgetter(0), default=None)

    def _look_ahead(self) -> Forecasts:
        """Find each want's obstacle, which all that is said of the future starts from."""
        if not self._restored:
            self._restored = True
            self._parts.restore()
        self._parts.timers.fire(self._state.now)
        self._parts.react()
        self._forecasts = self._forecasts or Forecasts(self._parts, self._workers, self._effort)
        return self._forecasts
