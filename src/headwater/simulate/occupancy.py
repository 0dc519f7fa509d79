"""The timetable as people see it: the forecast's own rehearsal, read for limits and lateness."""

from typing import Any

from headwater.model.graph import Graph
from headwater.model.occupancy import Lateness, Occupancy
from headwater.model.reasons import Reason, Why
from headwater.model.times import NEVER, format_duration
from headwater.model.topology import JobNode, reach
from headwater.plan.reading.explain import Explainer
from headwater.plan.reading.occupancy import Occupants, limit_id
from headwater.plan.reading.statuses import Statuses
from headwater.plan.timetable.limits import Limit
from headwater.simulate.forecast import Played

MOST_EXPLAINED = 200  # of the late jobs, soonest first. Each takes a walk upstream
#: What keeps a target late for good. Other reasons are about one moment of the rehearsal.
_STUCK = (
    Why.PAUSED, Why.FAILED, Why.CANCELLED, Why.AWAITS_UPDATE, Why.CHECK_HOLDS, Why.NO_WORKER,
    Why.ONLY_ASKED, Why.PARENT_FAILED, Why.PARENT_MISSING, Why.CONDITION_OPEN, Why.TOO_LARGE,
    Why.UPDATE_CANCELLED,
)  # fmt: skip
_LIMIT_WORDS = {
    "workers": "the number of workers",
    "pool": "the pool {}",
    "tag": "the tag {}",
    "group": "the one call at a time of {}",
    "project": "the workers of the project {}",
}


def occupancy(graph: Graph, seconds: float, **options: Any) -> Occupancy:
    """It takes the options of `Played`."""
    played = Played(graph, seconds, **options)
    forecast, occupants = played.forecast(), Occupants(played.rehearsal, played.end)
    jobs = played.rehearsal.topology.jobs
    soonest = sorted((job.late_from, job.job) for job in forecast.jobs if job.late_from is not None)
    late = []
    for place, (_, name) in enumerate(soonest):
        spans = _joined(played.late_spans(name))
        limits, reasons = _blame(played, occupants, jobs[name], spans, place < MOST_EXPLAINED)
        late.append(Lateness(name, spans, tuple(map(limit_id, limits)), tuple(reasons)))
    uses = occupants.uses({id for each in late for id in each.limits})
    return Occupancy(forecast, uses, occupants.stints, late)


def _joined(spans: list[tuple[float, float]]) -> list[tuple[float, float]]:
    joined: list[tuple[float, float]] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def _blame(
    played: Played,
    occupants: Occupants,
    node: JobNode,
    spans: list[tuple[float, float]],
    deep: bool,
) -> tuple[list[Limit], list[Reason]]:
    """The surest cause there is: a limit that was tried higher, an obstacle, or else a wait."""
    if sizes := played.limits_to_raise(node):
        return list(sizes), [Reason(Why.LIMIT_TOO_LOW, detail=played.remedies.describe(sizes))]
    if not deep:
        return [], []
    if reasons := _obstacles(played, node):
        return [], reasons
    upstream = (each.name for each in reach([node], upstream=True))
    since = spans[0][0] - (node.job.max_lag_seconds or NEVER)
    for limit, seconds in occupants.held_up(upstream, since, spans[0][1]).most_common(1):
        words = _LIMIT_WORDS[limit.kind].format(limit.name)
        detail = f"{words}: its runs and those upstream queue for {format_duration(seconds)} in all"
        return [limit], [Reason(Why.LIMIT, detail=detail)]
    return [], []


def _obstacles(played: Played, node: JobNode) -> list[Reason]:
    """What `why` would say at the end of the rehearsal."""
    parts = played.rehearsal.planner.parts
    key = None if node.scheme else ""
    told = Explainer(parts, Statuses(parts)).explain(node.name, node, key, played.afterwards)
    stuck = any(end == NEVER for _, _, end in played.rehearsal.late[node.name])
    kinds = (Why.IMPOSSIBLE, *(_STUCK if stuck else ()))
    upstream = (each for each in told.trail if each.kind is not Why.ONLY_ASKED)
    return [reason for reason in (*told.reasons, *upstream) if reason.kind in kinds]
