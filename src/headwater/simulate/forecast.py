"""What the scheduler would run over some time, beside what one cron per target would."""

import math
from collections import Counter, defaultdict

from msgspec.structs import replace

from headwater.model.graph import Graph
from headwater.model.status import Forecast, JobForecast, PlannedRun
from headwater.model.storage import Archive, Snapshot
from headwater.model.topology import JobNode, Mode, Topology
from headwater.plan.memory.durations import timing
from headwater.plan.memory.renamed import as_renamed
from headwater.plan.memory.state import State
from headwater.plan.memory.walks import parents_first
from headwater.plan.reading.outlook import EFFORT
from headwater.plan.reading.rehearsal import Rehearsal, with_workers
from headwater.plan.reading.remedies import Remedies
from headwater.plan.wants.cone import MIN_MARGIN_SECONDS
from headwater.simulate.scratch import Scratch


def forecast(
    graph: Graph,
    seconds: float,
    *,
    now: float,
    workers: int,
    snapshot: Snapshot | None = None,
    archive: Archive | None = None,
    max_runs: int = 200_000,
) -> Forecast:
    """Start from a snapshot, or from nothing. Measured durations come first."""
    # Nothing outside changes in a forecast, so it takes external data to be there.
    written = {name for job in graph.jobs for step in job.steps for name in step.writes}
    assets = tuple(a if a.name in written else replace(a, present=True) for a in graph.assets)
    graph = replace(graph, assets=assets)
    topology = Topology(graph)
    stored = as_renamed(graph, snapshot or Snapshot(), archive or Scratch())
    state = State(*stored, now, asked_only=False)
    if workers != state.capacity:
        state.workforce = with_workers(topology, state, workers)
    rehearsal = Rehearsal(topology, state.copy(), 10 * max_runs)
    rehearsal.play(now + seconds, lambda: len(rehearsal.runs) > max_runs)
    cut_short = rehearsal.exhausted or len(rehearsal.runs) > max_runs
    end = rehearsal.state.now if cut_short else now + seconds
    runs = tuple(
        PlannedRun(run.job, run.key, run.started, run.ended, run.cause)
        for run in rehearsal.runs
        if run.started is not None and run.ended is not None
    )
    counts = Counter(run.job for run in runs)
    durations = {node.name: timing(rehearsal.state, node).mean for node in topology.order}
    in_batches = _work_in_batches(rehearsal)
    by_cron = _cron_runs(topology, durations, counts, now, end)
    remedies = Remedies(topology, state, EFFORT)
    jobs = []
    for node in topology.order:
        name = node.name
        spans = [(start, min(until, end)) for _, start, until in rehearsal.late.get(name, ())]
        late = [(start, until) for start, until in spans if until > start]
        jobs.append(
            JobForecast(
                name, counts[name], in_batches.get(name, counts[name] * durations[name]),
                sum(until - start for start, until in late),
                by_cron[name], by_cron[name] * durations[name],
                late[0][0] if late else None,
                remedies.find(node, None, late[0][0]) if late else None,
            )
        )  # fmt: skip
    ordered = tuple(sorted(runs, key=lambda run: run.start))
    return Forecast(now, end, tuple(jobs), ordered, cut_short=end < now + seconds)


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
    topology: Topology, durations: dict[str, float], planned: Counter[str], start: float, end: float
) -> Counter[str]:
    """Count runs under one cron per target. Jobs that no such cron rebuilds run as planned."""

    def pulled(node: JobNode) -> list[JobNode]:
        return [p for p in node.parents() if not (p.boundary or p.partitions.periods)]

    runs: Counter[str] = Counter()
    for target in topology.order:
        if target.mode is not Mode.TARGET or target.partitions.periods:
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
