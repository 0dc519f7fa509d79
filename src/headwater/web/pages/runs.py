"""The list of runs."""

from typing import Any

from headwater.model.errors import UsageError
from headwater.service import Service
from headwater.service.views.common import Page
from headwater.web.pages.periods import PAGE_ROWS, Period, PeriodQuery
from headwater.web.pages.slips import beside_filter
from headwater.web.shapes import words


class RunsQuery(PeriodQuery):
    job: str | None = None
    partition: str | None = None
    state: str = ""
    request: int | None = None
    batch: int | None = None


def runs(service: Service, query: RunsQuery) -> dict[str, Any]:
    period = Period()
    try:
        period, (since, until) = query.period(), query.span()
        filters: dict[str, Any] = {
            "job": query.job and query.job.strip(),
            "partition": query.partition and query.partition.strip(),
            "request": query.request,
            "batch": query.batch,
            "since": since,
            "until": until,
        }
        states = words(query.state)
        page = service.runs.page(**filters, states=states, cursor=query.cursor, limit=PAGE_ROWS)
        counted = service.runs.count(**filters)
    except UsageError as error:
        slip = beside_filter(service, error, query.job)
        return {"page": Page([]), "counted": None, "period": period, **slip}
    return {"page": page, "counted": counted, "states": states, "period": period}
