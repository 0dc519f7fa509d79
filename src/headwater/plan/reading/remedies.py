"""Which limit makes a target late, and how far to raise it: found by rehearsing with others."""

import math
from collections.abc import Callable, Iterable
from functools import partial

from msgspec.structs import replace

from headwater.model.facts import Worker, Workforce
from headwater.model.reasons import Reason, Why
from headwater.model.times import NEVER, format_time
from headwater.model.topology import JobNode, Topology, reach
from headwater.plan.memory.durations import timing
from headwater.plan.memory.state import State
from headwater.plan.reading.rehearsal import CYCLES_OF_A_QUESTION, PLENTY, Rehearsal, with_workers
from headwater.plan.reading.ticks import awaits_news, next_tick
from headwater.plan.reading.warnings import impossible_targets
from headwater.plan.timetable.limits import WORKERS, Limit, Limits, needs_of

_MOST_LIMITS = 6  # that are tried one by one, of those that a target's steps use
_EFFORTS = 3
_NEWS_SECONDS = 3600.0
_NO_TIME = "Start it or its upstream earlier, speed them up, or loosen the target."

Sizes = dict[Limit, float]


def watched_until(node: JobNode, now: float, lags: int = 3) -> float:
    """How far to rehearse to see whether a target keeps up: a few of its cycles."""
    until = now + lags * (node.job.max_lag_seconds or 0.0)
    if cron := node.job.due_by:
        until = max(until, cron.after(cron.after(now)) + 1)
    return until


class _TooDearError(Exception):
    """The search has used up its effort."""


class Remedies:
    """All of its rehearsals together may cost a few times `effort`. Past that it finds none."""

    def __init__(
        self, topology: Topology, state: State, effort: float, news_seconds: float = NEVER
    ) -> None:
        self._topology = topology
        self._state = state
        self._effort = effort
        self._effort_left = _EFFORTS * effort
        self._news_seconds = news_seconds
        self._limits = Limits(topology, state)
        # A project that can use every worker can also use any that are added.
        sizes = {p: state.capacity_of(p) for p in {job.project for job in topology.graph.jobs}}
        self._shares = state.workforce.limits | {
            p: n for p, n in sizes.items() if n < state.capacity
        }
        self._rehearsals: dict[frozenset[tuple[Limit, float]], Rehearsal] = {}

    def find(self, node: JobNode, key: str | None, late_at: float) -> str | None:
        """Say what would keep a target on time that is going to be late, if a limit would."""
        return self.describe(self.limits_to_raise(node, key, late_at)) or None

    def limits_to_raise(self, node: JobNode, key: str | None, late_at: float) -> Sizes:
        now, lag = self._state.now, node.job.max_lag_seconds or 0.0
        until = max(watched_until(node, now), watched_until(node, late_at - lag))
        needs = (needs_of(n, step) for n in reach([node], upstream=True) for step in n.job.steps)
        limits = sorted({limit for each in needs for limit, _ in each if self._limits.size(limit)})
        raised: Sizes = {limit: PLENTY for limit in limits if limit.kind != "group"}
        # The deadline at hand may be past saving, and then it is a matter of those after it.
        # Catching up is given time, or the limit would be raised further than the target needs.
        for after, end in ((now, until), (now + 2 * lag if lag else late_at + 1, until + lag)):
            holds = partial(self._holds, node, key, after, end)
            try:
                if holds(raised) and not holds({}):
                    return self._least(raised, holds)
            except _TooDearError:
                break
        return {}

    def _holds(
        self, node: JobNode, key: str | None, after: float, until: float, sizes: Sizes
    ) -> bool:
        """Whether a target is on time throughout a span, with some limits raised."""

        if self._effort_left <= 0:
            raise _TooDearError
        rehearsal = self._with(sizes)
        before = rehearsal.effort

        def missed() -> bool:
            time = rehearsal.first_late(node.name, key, after, until)
            return time is not None and time <= rehearsal.state.now

        rehearsal.play(until, missed)
        self._effort_left -= rehearsal.effort - before
        # In a busy graph it may see only the nearer part of the span, which then has to do.
        if rehearsal.exhausted and rehearsal.state.now < after:
            raise _TooDearError
        return rehearsal.first_late(node.name, key, after, until) is None

    def _least(self, raised: Sizes, holds: Callable[[Sizes], bool]) -> Sizes:
        for limit in list(raised)[::-1][:_MOST_LIMITS]:
            if holds(without := {each: n for each, n in raised.items() if each != limit}):
                raised = without
        for limit in list(raised)[:_MOST_LIMITS]:
            low = math.floor(self._limits.size(limit))
            high = low + 1
            while high < PLENTY and not holds(raised | {limit: high}):
                low, high = high, 2 * high
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (low, middle) if holds(raised | {limit: middle}) else (middle, high)
            raised[limit] = high
        return {limit: size for limit, size in raised.items() if size < PLENTY}

    def _with(self, sizes: Sizes) -> Rehearsal:
        name = frozenset(sizes.items())
        if name not in self._rehearsals:
            graph, state = self._topology.graph, self._state.copy()
            pools = {k.name: int(n) for k, n in sizes.items() if k.kind == "pool"}
            jobs = tuple(
                replace(job, max_active_runs=int(sizes[limit]))
                if (limit := Limit("job", job.name)) in sizes
                else job
                for job in graph.jobs
            )
            workers = int(sizes.get(WORKERS, state.capacity))
            provides = with_workers(self._topology, state, workers).workers[0].provides
            provides |= {k.name: n for k, n in sizes.items() if k.kind == "tag"}
            shares = self._shares | {
                k.name: int(n) for k, n in sizes.items() if k.kind == "project"
            }
            state.workforce = Workforce((Worker("rehearsed", workers, provides),), limits=shares)
            topology = Topology(replace(graph, jobs=jobs, pools=graph.pools | pools))
            self._rehearsals[name] = Rehearsal(topology, state, self._effort, self._news_seconds)
            self._effort_left -= self._rehearsals[name].effort
        return self._rehearsals[name]

    def describe(self, sizes: Sizes) -> str:
        parts = []
        for limit, size in sizes.items():
            has = f"{self._limits.size(limit):g}"
            told = {
                "workers": f"workers: {has}",
                "pool": f"pool {limit.name}: {has} slot{'' if has == '1' else 's'}",
                "tag": f"tag {limit.name}: {has} provided",
                "project": f"workers of the project {limit.name}: {has}",
                "job": f"max_active_runs of {limit.name}: {has}",
            }
            parts.append(f"{told[limit.kind]}; {size:g} would do")
        return ", with ".join(parts)


def unmet_targets(topology: Topology, state: State, effort: int) -> dict[JobNode, str]:
    """The targets that cannot be met at all, or not under these limits, each with the reason."""
    impossible = impossible_targets(topology, lambda node: timing(state, node).mean)
    return dict(_late_targets(topology, state, effort)) | impossible


def limit_warnings(topology: Topology, state: State, effort: int) -> list[tuple[str, str]]:
    return [(node.job.location, words) for node, words in _late_targets(topology, state, effort)]


def _late_targets(topology: Topology, state: State, effort: int) -> list[tuple[JobNode, str]]:
    """The targets that limits or ticks make late once under way, if every input keeps changing."""
    targets = [node for node in topology.order if node.targeted]
    if not targets or len(topology.jobs) > effort:
        return []
    now, state.paused = state.now, set()
    news_seconds = min(node.job.max_lag_seconds or _NEWS_SECONDS for node in targets) / 2
    ticks = {node: tick for node in targets if (tick := next_tick(node, now)) < NEVER}
    periodic = [node for node in targets if node.partitions.periods and not awaits_news(node)]
    clocked = {*ticks, *periodic}

    def rehearse(watched: Iterable[JobNode], paused: set[str]) -> Rehearsal:
        copy = state.copy()
        copy.paused = paused
        made = Rehearsal(topology, copy, effort, news_seconds, most_cycles=CYCLES_OF_A_QUESTION)
        made.play(max(watched_until(node, ticks.get(node, now)) for node in watched))
        return made

    whole = apart = rehearse(targets, set())
    # Quick targets may use up the effort before a tick comes. What is late even without the other
    # jobs is late with them.
    others = {node.name for node in set(topology.order) - reach(clocked, upstream=True)}
    if whole.exhausted and clocked and others:
        apart = rehearse(clocked, others)
    remedies = Remedies(topology, state, effort, news_seconds)
    found: list[tuple[JobNode, str]] = []
    for node in (node for node in targets if node.name in whole.late or node.name in apart.late):
        # Lateness up to the first lag or deadline is only the first build, or catching up.
        settled = now + (node.job.max_lag_seconds or 0.0)
        time = whole.first_late(node.name, None, settled, whole.state.now)
        if node.job.due_by:
            settled = max(settled, node.job.due_by.after(now) + 1)
            time = _turns_late(node, settled, whole)
        if time is not None and (remedy := remedies.find(node, None, time)):
            advice = str(Reason(Why.LIMIT_TOO_LOW, detail=remedy))
        elif node in clocked and (time := _turns_late(node, settled, whole, apart)):
            advice = _NO_TIME
        else:
            continue
        message = f"{node.name} will be late at {format_time(time)}. {advice}"
        found.append((node, message))
    return found


def _turns_late(node: JobNode, after: float, *rehearsals: Rehearsal) -> float | None:
    spans = (span for each in rehearsals for span in each.late.get(node.name, ()))
    return min((start for _, start, _ in spans if start > after), default=None)
