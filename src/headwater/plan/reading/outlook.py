"""What the ledger means at one moment, for those who only look.

It is the planner's own code over a throwaway copy of the state. Definitions newer than the
ledger's, and ticks that a stopped scheduler has missed, are applied to the copy alone.
"""

from collections import Counter

from headwater.model.commands import Backfill
from headwater.model.reasons import Reason
from headwater.model.status import CarryPreview, Explanation, Preview, SlotState, Status
from headwater.model.storage import Archive, Snapshot
from headwater.model.topology import Topology
from headwater.plan.changes.carry import carry
from headwater.plan.memory.durations import timing
from headwater.plan.memory.state import State
from headwater.plan.parts import Parts
from headwater.plan.reading.explain import Explainer
from headwater.plan.reading.statuses import Statuses

_UPCOMING_TARGETS = 200  # those with the nearest deadlines are asked when they start


class Outlook:
    def __init__(self, topology: Topology, snapshot: Snapshot, archive: Archive, now: float):
        self._topology = topology
        self._state = State(snapshot, archive, now, asked_only=False)
        self._parts = Parts(topology, self._state, deciding=False)
        self._statuses = Statuses(self._parts)
        self._explainer = Explainer(self._parts, self._statuses)
        self._restored = False
        self.advance(now)

    @property
    def notices(self) -> dict[str, str]:
        """Messages by topic, with those that loading these definitions would add."""
        return {topic: notice.message for topic, notice in self._state.notices.items()}

    def advance(self, now: float) -> None:
        """Move on to a later moment at which the ledger is still the same."""
        self._state.now = now
        self._parts.calendar.fire()

    def statuses(self) -> list[Status]:
        """Every asset, upstream first, then each job that is not an `@asset`."""
        topology, status = self._topology, self._statuses.status
        assets = sorted(
            topology.assets.values(), key=lambda a: max((w.level for w in a.writers), default=-1)
        )
        named = [(asset.name, asset.owner or asset) for asset in assets]
        named += [(n.name, n) for n in topology.order if n.name not in topology.assets]
        return [status(name, subject, None if subject.scheme else "") for name, subject in named]

    def status(self, name: str, partition: str | None = None) -> Status:
        return self._statuses.status(*self._statuses.find(name, partition))

    def why(self, name: str, partition: str | None = None) -> Explanation:
        self._find_obstacles()
        return self._explainer.explain(*self._statuses.find(name, partition))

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

    def upcoming(self, limit: int) -> list[tuple[str, Reason]]:
        """The jobs whose next run has a known time, soonest first."""
        self._find_obstacles()
        relations, freshness = self._parts.relations, self._parts.freshness
        timed, targets = [], []
        for node in self._topology.order:
            if self._state.is_paused(node.name):
                continue
            if node.targeted and not node.boundary:
                keys = relations.unsettled(node) or relations.newest(node)
                targets += [min(((node, k) for k in keys), key=freshness.deadline)] if keys else []
            elif node.boundary or node.partitions.periods:
                timed.append((node, ""))
        targets.sort(key=freshness.deadline)
        found = [
            (ref[0].name, reason)
            for ref in (*timed, *targets[: min(2 * limit, _UPCOMING_TARGETS)])
            if (reason := self._explainer.forecasts.own(ref))
        ]
        return sorted(found, key=lambda item: item[1].time or 0.0)[:limit]

    def waiting(self, run: int) -> Reason | None:
        """What a live run waits for."""
        self._find_obstacles()
        live = self._state.runs.get(run)
        return self._parts.runs.waiting(live) if live else None

    def preview(self, command: Backfill, workers: int) -> Preview:
        request = self._parts.steering.draft_backfill(command)
        scope = self._parts.requests.scope
        named = scope.named(request)
        runs = Counter(node for node, _ in scope.of_request(request, named).refs)
        seconds = {node: timing(self._state, node).mean for node in runs}
        work = sum(seconds[node] * count for node, count in runs.items())
        elapsed = work / max(min(workers, command.concurrency or workers), 1)
        for node, count in runs.items():
            at_once = 1 if node.job.depends_on_past else node.job.max_active_runs or count
            elapsed = max(elapsed, seconds[node] * -(-count // at_once))
        return Preview(
            len(named), {node.name: count for node, count in runs.items()}, work, elapsed
        )

    def preview_carry(self, job: str) -> CarryPreview:
        return carry(self._state, self._topology.job(job))

    def _find_obstacles(self) -> None:
        if not self._restored:
            self._restored = True
            self._parts.restore()
        self._parts.timers.fire(self._state.now)
        self._parts.react()
