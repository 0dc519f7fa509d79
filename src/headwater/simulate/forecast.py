"""What the scheduler would run over some time, beside what one cron per target would."""

import math
from collections import Counter, defaultdict
from typing import Any

from msgspec.structs import replace

from headwater.model.graph import Graph
from headwater.model.status import Forecast, JobForecast, PlannedRun
from headwater.model.storage import Archive, Snapshot
from headwater.model.topology import JobNode, Mode, Topology
from headwater.plan.memory.durations import timing
from headwater.plan.memory.renamed import as_renamed
from headwater.plan.memory.state import State
from headwater.plan.memory.walks import parents_first
from headwater.plan.reading.forecasts import Forecasts
from headwater.plan.reading.outlook import EFFORT
from headwater.plan.reading.rehearsal import Rehearsal, with_workers
from headwater.plan.reading.remedies import Remedies, Sizes
from headwater.plan.wants.cone import MIN_MARGIN_SECONDS
from headwater.simulate.scratch import Scratch


def forecast(graph: Graph, seconds: float, **options: Any) -> Forecast:
    """It takes the options of `Played`."""
    return Played(graph, seconds, **options).forecast()


class Played:
    """One rehearsal to its end, from a snapshot or from nothing. Measured durations come first."""

    def __init__(
        self,
        graph: Graph,
        seconds: float,
        *,
        now: float,
        workers: int,
        snapshot: Snapshot | None = None,
        archive: Archive | None = None,
        max_runs: int = 200_000,
    ) -> None:
        # Nothing outside changes in a forecast, so it takes external data to be there.
        written = {name for job in graph.jobs for step in job.steps for name in step.writes}
        assets = tuple(a if a.name in written else replace(a, present=True) for a in graph.assets)
        graph = replace(graph, assets=assets)
        topology = Topology(graph)
        stored = as_renamed(graph, snapshot or Snapshot(), archive or Scratch())
        state = State(*stored, now, asked_only=False)
        if workers != state.capacity:
            state.workforce = with_workers(topology, state, workers)
        self.rehearsal = rehearsal = Rehearsal(topology, state.copy(), 10 * max_runs)
        rehearsal.play(now + seconds, lambda: len(rehearsal.runs) > max_runs)
        stopped = rehearsal.exhausted or len(rehearsal.runs) > max_runs
        self.end = rehearsal.state.now if stopped else now + seconds
        self.remedies = Remedies(topology, state, EFFORT)
        #: What lies past the end, as the declarations tell it.
        self.afterwards = Forecasts(rehearsal.planner.parts, workers, effort=0)
        self._asked_end = now + seconds
        self._to_raise: dict[JobNode, Sizes] = {}

    def forecast(self) -> Forecast:
        rehearsal, topology = self.rehearsal, self.rehearsal.topology
        runs = tuple(
            PlannedRun(run.job, run.key, run.started, run.ended, run.cause)
            for run in rehearsal.runs
            if run.started is not None and run.ended is not None
        )
        ordered = tuple(sorted(runs, key=lambda run: run.start))
        counts = Counter(run.job for run in runs)
        firsts = {run.job: run.started for run in reversed(rehearsal.runs)}
        durations = {node.name: timing(rehearsal.state, node).mean for node in topology.order}
        in_batches = _work_in_batches(rehearsal)
        by_cron = _cron_runs(rehearsal, durations, counts, self.end)
        jobs = []
        for node in topology.order:
            name = node.name
            late = self.late_spans(name)
            jobs.append(
                JobForecast(
                    name, counts[name], in_batches.get(name, counts[name] * durations[name]),
                    sum(until - start for start, until in late),
                    by_cron[name], by_cron[name] * durations[name],
                    late[0][0] if late else None,
                    self.remedies.describe(self.limits_to_raise(node)) or None,
                    firsts[name] if name in firsts else self._run_past_the_cut(node),
                )
            )  # fmt: skip
        return Forecast(rehearsal.began, self.end, tuple(jobs), ordered, self.end < self._asked_end)

    def late_spans(self, job: str) -> list[tuple[float, float]]:
        spans = ((start, min(end, self.end)) for _, start, end in self.rehearsal.late.get(job, ()))
        return [(start, end) for start, end in spans if end > start]

    def limits_to_raise(self, node: JobNode) -> Sizes:
        if node not in self._to_raise and (late := self.late_spans(node.name)):
            self._to_raise[node] = self.remedies.limits_to_raise(node, None, late[0][0])
        return self._to_raise.get(node, {})

    def _run_past_the_cut(self, node: JobNode) -> float | None:
        """Frequent jobs may use up the limit of runs before a rare one has had its turn."""
        parts = self.rehearsal.planner.parts
        if self.end >= self._asked_end or parts.state.is_paused(node.name):
            return None
        key = next(iter(parts.relations.newest(node)), "")
        told = self.afterwards.next_run((node, key), whole=True, untimed=False)
        time = told[-1].time if told else None
        return time if time is not None and time <= self._asked_end else None


def _work_in_batches(rehearsal: Rehearsal) -> dict[str, float]:
    """The time of each call, put down to the job whose member it was working towards."""
    work: defaultdict[str, float] = defaultdict(float)
    last: dict[int, float] = {}  # when each call reported its last member so far
    for run in sorted((r for r in rehearsal.runs if r.batch), key=lambda r: r.ended or 0.0):
        if run.started is not None and run.ended is not None:
            work[run.job] += run.ended - last.get(run.batch, run.started)
            last[run.batch] = run.ended
    return work


def _cron_runs(
    rehearsal: Rehearsal, durations: dict[str, float], planned: Counter[str], end: float
) -> Counter[str]:
    """Count runs under one cron per target. Jobs that no such cron rebuilds run as planned."""
    topology, start = rehearsal.topology, rehearsal.began

    def pulled(node: JobNode) -> list[JobNode]:
        return [p for p in node.parents() if not (p.boundary or p.partitions.periods)]

    runs: Counter[str] = Counter()
    for target in topology.order:
        if target.mode is not Mode.TARGET or target.partitions.periods:
            continue
        if rehearsal.state.is_paused(target.name):  # so would its cron be
            continue
        paths: dict[JobNode, float] = {}
        for node, parents in parents_first([target], pulled):
            paths[node] = durations[node.name] + max((paths[p] for p in parents), default=0.0)
        job, ticks = target.job, 1  # the first build
        if job.due_by is not None:
            time = start
            while (time := job.due_by.after(time)) <= end:
                ticks += 1
        elif job.max_lag_seconds is not None:
            path = paths[target]
            slowest = max(durations[node.name] for node in paths)
            period = max(job.max_lag_seconds - path - MIN_MARGIN_SECONDS, slowest, 1.0)
            ticks = math.ceil((end - start) / period)
        for node in paths:
            runs[node.name] += ticks * max(len(node.partitions.names), 1)
    return Counter({n.name: runs.get(n.name, planned[n.name]) for n in topology.order})
