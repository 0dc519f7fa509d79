"""What the scheduler would run over some time, beside what one cron per target would."""

import math
from collections import Counter, defaultdict

from msgspec.structs import replace

from headwater.model.facts import Progress
from headwater.model.graph import Graph
from headwater.model.status import Forecast, JobForecast, PlannedRun
from headwater.model.storage import Archive, Changes, Snapshot
from headwater.model.topology import JobNode, Mode, Topology
from headwater.model.work import Assignment, Result
from headwater.plan.memory.durations import declared_seconds
from headwater.plan.memory.walks import parents_first
from headwater.plan.timetable.sharing import MIN_MARGIN_SECONDS
from headwater.simulate.pretending import expected_seconds, pretend, step_of
from headwater.simulate.scratch import Scratch
from headwater.simulate.world import World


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
    """Start from a snapshot, which is used up, or from nothing. Measured durations come first."""
    # Nothing outside changes in a forecast, so it takes external data to be there.
    written = {name for job in graph.jobs for step in job.steps for name in step.writes}
    assets = tuple(a if a.name in written else replace(a, present=True) for a in graph.assets)
    graph = replace(graph, assets=assets)
    topology = Topology(graph)
    durations = {job.name: declared_seconds(job) for job in graph.jobs}
    scales: dict[str, float] = {}
    for fact in snapshot.facts if snapshot else ():
        measured = isinstance(fact, Progress) and fact.unloaded is None and fact.job in durations
        if measured and isinstance(fact, Progress) and fact.duration:
            scales[fact.job] = fact.duration.mean / (durations[fact.job] or 1.0)
            durations[fact.job] = fact.duration.mean

    def perform(assignment: Assignment) -> tuple[Result, float]:
        taken = expected_seconds(step_of(topology, assignment)) * scales.get(assignment.job, 1.0)
        return pretend(topology, assignment), taken

    world = World(Scratch(snapshot, archive), graph, now, workers, perform)
    already_late = world.scheduler.planner.state.incidents.items()
    tally = _Tally(
        now, [(n, k) for (kind, n), keys in already_late if kind == "late" for k in keys]
    )
    world.scheduler.on_commit.append(tally.note)
    world.run_until(now + seconds, lambda: len(tally.runs) >= max_runs)
    late = tally.late_seconds(world.now)
    counts = Counter(run.job for run in tally.runs)
    by_cron = _cron_runs(topology, durations, counts, now, world.now)
    jobs = tuple(
        JobForecast(
            name, counts[name], counts[name] * durations[name], late[name],
            by_cron[name], by_cron[name] * durations[name],
        )
        for name in (node.name for node in topology.order)
    )  # fmt: skip
    runs = tuple(sorted(tally.runs, key=lambda run: run.start))
    return Forecast(now, world.now, jobs, runs, cut_short=world.now < now + seconds)


class _Tally:
    def __init__(self, now: float, late: list[tuple[str, str]]) -> None:
        self.runs: list[PlannedRun] = []
        self._late_since = dict.fromkeys(late, now)
        self._late: defaultdict[str, float] = defaultdict(float)

    def note(self, changes: Changes) -> None:
        for run in changes.runs:
            if run.started is not None and run.ended is not None:
                self.runs.append(PlannedRun(run.job, run.key, run.started, run.ended, run.cause))
        for alert in changes.alerts:
            slot = alert.asset, alert.key
            if alert.kind == "late":
                self._late_since[slot] = alert.time
            elif alert.kind == "recovered" and slot in self._late_since:
                self._late[alert.asset] += alert.time - self._late_since.pop(slot)

    def late_seconds(self, end: float) -> defaultdict[str, float]:
        for (name, _), since in self._late_since.items():
            self._late[name] += end - since
        return self._late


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
    return Counter({name: runs.get(name, planned[name]) for name in topology.jobs})
