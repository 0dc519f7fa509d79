"""The runs that are planned: how many, when, and how much work beside one cron per target."""

from bisect import bisect_left
from collections import defaultdict
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from msgspec import Struct, field

from headwater.service.paging import by_offset
from headwater.service.views.forecasts import ForecastView, JobForecastView
from headwater.web.backend import Backend

JOB_ROWS = 40
PAGE_ROWS = 15
BINS = 288


class Query(Struct):
    span: Literal["1h", "6h", "1d", "7d"] = field(default="1d", name="for")
    cursor: str | None = None


class Lane(NamedTuple):
    job: JobForecastView
    ticks: str  # SVG path data, `BINS` wide and 1 high, with a mark wherever a run starts


async def forecast(backend: Backend, query: Query) -> dict[str, Any]:
    revision = await backend.query(lambda service: service.ledger.graph_revision())
    standing = backend.forecaster.standing(query.span, revision)
    view = standing.view
    context = {"query": query, "view": view, "problem": standing.problem, "bins": BINS}
    if view is None:
        return context
    to_come = view.planned[bisect_left(view.planned, datetime.now(UTC), key=lambda run: run.end) :]
    return context | {
        "lanes": _lanes(view),
        "lanes_end": _lanes_end(view),
        "busy_jobs": sum(job.runs > 0 for job in view.jobs),
        "page": by_offset(to_come, lambda run: run, query.cursor, PAGE_ROWS),
    }


def _lanes_end(view: ForecastView) -> datetime:
    """Where the list of runs is cut, so are the lanes: blank ones would say that nothing runs."""
    return max(run.start for run in view.planned) if view.runs > len(view.planned) > 0 else view.end


def _lanes(view: ForecastView) -> list[Lane]:
    """Return the jobs that are latest or work the most, upstream first."""
    ranked = sorted(view.jobs, key=lambda job: (-job.late_seconds, -job.work_seconds))
    names = {job.job for job in ranked[:JOB_ROWS] if job.runs or job.late_seconds}
    span_seconds = (_lanes_end(view) - view.start).total_seconds() or 1.0
    bins = defaultdict(set)
    for run in view.planned:
        after_seconds = max((run.start - view.start).total_seconds(), 0)  # some have begun
        bins[run.job].add(int(after_seconds / span_seconds * BINS))
    return [
        Lane(job, "".join(f"M{place}.5 0v1" for place in sorted(bins[job.job])))
        for job in view.jobs
        if job.job in names
    ]
