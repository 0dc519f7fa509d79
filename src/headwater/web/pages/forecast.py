"""The runs that are planned: how many, when, and how much work beside one cron per target."""

from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, Literal

from msgspec import Struct, field

from headwater.model.errors import UsageError
from headwater.service import Service
from headwater.service.paging import by_offset
from headwater.service.views.forecasts import JobForecastView
from headwater.web.pages.axis import Axis
from headwater.web.prospects import Prospect

JOB_ROWS = 40
RUN_ROWS = 100

Span = Literal["1h", "6h", "1d", "7d"]


class Query(Struct):
    span: Span = field(default="1d", name="for")
    show: Literal["", "late", "runs"] = ""
    q: str = ""
    job: str = ""
    cursor: str | None = None


def forecast(service: Service, query: Query, prospect: Prospect) -> dict[str, Any]:
    view, now = prospect.forecast, datetime.now(UTC)
    wanted = name_filter(service, query.q, [job.job for job in view.jobs])
    named = [job for job in view.jobs if wanted(job.job) and query.job in ("", job.job)]
    # A job that someone looks for is listed even with nothing planned, which is their answer.
    jobs = named if query.q or query.job else [job for job in named if _has_plans(job)]
    late = [job for job in jobs if job.late_from]
    names = {job.job for job in jobs}
    runs = [run for run in view.planned if run.job in names]
    to_come = [run for run in runs if run.end >= now]
    axis = Axis(view.start, view.end)
    counts = {"jobs": len(jobs), "late": len(late), "runs": len(to_come)}
    context = {"view": view, "axis": axis, "counts": counts, "late": prospect.timetable.late}
    if query.show == "runs":
        return context | {"page": by_offset(to_come, lambda run: run, query.cursor, RUN_ROWS)}
    listed = sorted(late if query.show == "late" else jobs, key=_urgency)
    page = by_offset(listed, lambda job: job, query.cursor, JOB_ROWS)
    spans = defaultdict(list)
    for run in runs:
        spans[run.job].append((run.start, run.end))
    late_spans = {each.job: each.spans for each in prospect.timetable.late}
    lanes = {
        job.job: (axis.bars(spans[job.job]), axis.bars(late_spans.get(job.job, ())))
        for job in page.items
    }
    return context | {"page": page, "lanes": lanes}


def name_filter(service: Service, text: str, names: list[str]) -> Callable[[str], bool]:
    """Names that hold every word of a text. If none does, it is tried as a selection."""
    words = text.casefold().split()
    if not words:
        return lambda name: True
    found = {name for name in names if all(word in name.casefold() for word in words)}
    try:
        return (found or set(service.select([text]).jobs)).__contains__
    except UsageError:
        return found.__contains__


def _has_plans(job: JobForecastView) -> bool:
    return bool(job.runs or job.late_from or job.next_run)


def _urgency(job: JobForecastView) -> tuple[datetime, datetime, str]:
    never = datetime.max.replace(tzinfo=UTC)
    return job.late_from or never, job.next_run or never, job.job
