"""Plays the planner forward on a copy of the state: what happens if nothing else does.

Every attempt succeeds and takes as long as its step usually does. All that is said about the
future comes from here, so it cannot differ from what the planner then decides.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from headwater.model.commands import NewUpdate, RecordUpdates
from headwater.model.facts import Worker, Workforce
from headwater.model.records import Attempt, Outcome, Run, Verdict
from headwater.model.times import NEVER
from headwater.model.topology import AssetNode, JobNode, Topology
from headwater.model.work import Produced, Result
from headwater.plan.memory import incidents
from headwater.plan.memory.call_times import member_ends
from headwater.plan.memory.durations import step_timing, timing, work_began
from headwater.plan.memory.state import State
from headwater.plan.planner import Planner

PLENTY = 1_000_000
# Taking up so many jobs, or placing so many steps, costs about as much as following one run.
JOBS_OF_A_RUN = 4
_BOOKINGS_OF_A_RUN = 3
_SLOTS_OF_A_RUN = 5  # that change with no run, as when a period with many keys falls due
# A question about a daily job does not follow a job that runs each minute through the whole day.
CYCLES_OF_A_QUESTION = 300


def pretended(topology: Topology, node: JobNode, step: str, key: str, attempt: int) -> Result:
    """Succeed, with a new version of each asset that the step writes for its own partition."""
    found = node.step(step)
    written = [topology.assets[name] for name in (found.writes if found else ())]
    outputs = tuple(
        Produced(asset.name, key if asset.scheme else "", verdicts=_passing(asset))
        for asset in ([node.checks] if node.checks else written)
        if node.checks or asset.scheme in (node.partitions.scheme, "")
    )
    return Result(attempt, Outcome.SUCCEEDED, outputs)


def _passing(asset: AssetNode) -> tuple[Verdict, ...]:
    return tuple(Verdict(c.name, c.version, True, c.severity) for c in asset.asset.checks)


def with_workers(topology: Topology, state: State, workers: int) -> Workforce:
    """So many workers, who provide what the present ones do, and plenty of any other tag."""
    present = [worker for worker in state.workforce.workers if not worker.problem]
    steps = (step for job in topology.graph.jobs for step in job.steps)
    tags = {tag for step in steps for tag, _ in step.requires}
    provides = {tag: sum(w.provides.get(tag, 0) for w in present) or PLENTY for tag in tags}
    return Workforce((Worker("rehearsed", workers, dict(provides)),), limits=state.workforce.limits)


class Rehearsal:
    """It takes over the `state`. With `news_seconds`, external assets change that often.

    It stops at `most_effort`, or once any one slot has run `most_cycles` times.
    """

    def __init__(
        self,
        topology: Topology,
        state: State,
        most_effort: float,
        news_seconds: float = NEVER,
        *,
        most_cycles: float = NEVER,
    ) -> None:
        self.topology = topology
        self.state = state
        self.began = state.now
        self.planner = Planner.continuing(state)
        #: Those that were running, then those that it has started, in order.
        self.runs = [run for run in state.runs.values() if run.started is not None]
        self.first_runs: dict[tuple[str, str | None], Run] = {}  # by job, and key or None for any
        self.attempts: list[tuple[Run, Attempt]] = []  # in the same order
        self._started = {run.id for run in self.runs}
        #: When each job was late, by key. A span that has not ended does so at `NEVER`.
        self.late: defaultdict[str, list[tuple[str, float, float]]] = defaultdict(list)
        self._late_now: dict[tuple[str, str], int] = {}  # the index of the open span
        self._most_effort = most_effort
        self._most_cycles = most_cycles
        self._runs_by_slot: Counter[tuple[str, str]] = Counter()
        self._cycles = 0
        self._passes = 0
        self._slots = 0
        self._ends: list[tuple[float, int]] = []
        self._news_seconds = news_seconds
        self._next_news = state.now if news_seconds < NEVER else NEVER
        self._decided = False
        self.planner.load(topology)
        for (kind, name), keys in state.incidents.items():
            for key in keys if kind == "late" else ():
                self._begin_late(name, key)
        self._begin(state.attempts.values())

    @property
    def effort(self) -> float:
        """What it has cost so far, in units of about one run of a simple graph."""
        placed = self.planner.parts.targets.timetable.placed
        size = len(self.topology.jobs) / JOBS_OF_A_RUN
        followed = max(len(self.runs), self._passes / 2, self._slots / _SLOTS_OF_A_RUN)
        return size + followed + placed / _BOOKINGS_OF_A_RUN

    @property
    def exhausted(self) -> bool:
        return self.effort >= self._most_effort or self._cycles >= self._most_cycles

    def play(self, until: float, enough: Callable[[], object] = lambda: False) -> None:
        """Go on to a time, or until there is `enough`, nothing left, or too much to follow."""
        planner, state = self.planner, self.state
        if not self._decided:
            self._decided = True
            self._decide()
        while not (enough() or self.exhausted):
            ending = self._ends[0][0] if self._ends else NEVER
            time = min(ending, planner.next_time, self._next_news)
            if time > until or time == NEVER:
                return
            planner.set_time(max(time, state.now))
            while self._ends and self._ends[0][0] <= state.now:
                self._finish(state.attempts[heapq.heappop(self._ends)[1]])
            if self._next_news <= state.now:
                self._bring_news()
            self._decide()

    def first_late(self, job: str, key: str | None, after: float, until: float) -> float | None:
        """The first moment of a span at which a slot, or any of a job's, was late."""
        spans = (
            span for span in self.late.get(job, ()) if key in (None, span[0]) and span[1] <= until
        )
        return min((max(start, after) for _, start, end in spans if end > after), default=None)

    def _decide(self) -> None:
        state = self.state
        self._passes += 1
        starts, _ = self.planner.decide(0.0)
        self._begin(attempt for _, attempt in starts)
        for run, _ in starts:
            if run.id not in self._started:
                self._started.add(run.id)
                self.runs.append(run)
                self._runs_by_slot[run.job, run.key] += 1
                self._cycles = max(self._cycles, self._runs_by_slot[run.job, run.key])
                self.first_runs.setdefault((run.job, run.key), run)
                self.first_runs.setdefault((run.job, None), run)
        changes = state.take_changes()
        self._slots += len(changes.slots)
        for alert in changes.alerts:
            name, key = alert.asset, alert.key
            if alert.kind == "late":
                self._begin_late(name, key)
            elif (name, key) in self._late_now and not incidents.is_open(state, "late", name, key):
                index = self._late_now.pop((name, key))
                self.late[name][index] = key, self.late[name][index][1], state.now

    def _begin_late(self, name: str, key: str) -> None:
        if (name, key) not in self._late_now:
            self._late_now[name, key] = len(self.late[name])
            self.late[name].append((key, self.state.now, NEVER))

    def _begin(self, attempts: Iterable[Attempt]) -> None:
        batches: dict[int, None] = {}
        for attempt in attempts:
            self.attempts.append((self.state.runs[attempt.run], attempt))
            if attempt.batch is not None:
                batches[attempt.batch.id] = None
                continue
            node = self.planner.parts.runs.node_of(self.state.runs[attempt.run])
            step = node and node.step(attempt.step)
            seconds = step_timing(self.state, node, step).mean if node and step else 0.0
            began = work_began(self.state.runs[attempt.run], attempt.step) or attempt.started
            heapq.heappush(self._ends, (max(began + seconds, attempt.started), attempt.id))
        for id in batches:
            for attempt, end in member_ends(self.planner.topology, self.state, id):
                heapq.heappush(self._ends, (end, attempt.id))

    def _finish(self, attempt: Attempt) -> None:
        run = self.state.runs[attempt.run]
        result = Result(attempt.id, Outcome.CANCELLED)
        if not run.cancelling and (node := self.planner.parts.runs.node_of(run)):
            key = run.key if node.partitions else ""
            result = pretended(self.topology, node, attempt.step, key, attempt.id)
            if node.job.group:  # or it would learn the whole call as this member's time
                result = replace(result, seconds=timing(self.state, node).mean)
        self.planner.finish(result)

    def _bring_news(self) -> None:
        self._next_news = self.state.now + self._news_seconds
        external = (a for a in self.topology.assets.values() if not (a.writers or a.scheme))
        read = (a for a in external if any(arrow.reader.feeds_target for arrow in a.readers))
        self.planner.apply(RecordUpdates(tuple(NewUpdate(asset.name) for asset in read)))
