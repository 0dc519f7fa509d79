"""The audit trail."""

from typing import Any

from headwater.model.errors import UsageError
from headwater.service import Service
from headwater.service.audit import audit as search
from headwater.service.views.common import Page
from headwater.web.pages.periods import PAGE_ROWS, Period, PeriodQuery


class AuditQuery(PeriodQuery):
    actor: str | None = None
    action: str | None = None
    about: str | None = None
    run: int | None = None
    request: int | None = None


def audit(service: Service, query: AuditQuery) -> dict[str, Any]:
    period = Period()
    try:
        period, (since, until) = query.period(), query.span()
        page = search(
            service,
            query.actor and query.actor.strip(),
            action=query.action,
            about=query.about,
            run=query.run,
            request=query.request,
            since=since,
            until=until,
            cursor=query.cursor,
            limit=PAGE_ROWS,
        )
    except UsageError as error:
        return {"page": Page([]), "period": period, "problem": str(error)}
    topology = service.topology
    named = {name for entry in page.items for name in entry.names}
    defined = {name for name in named if name in topology.jobs or topology.find_asset(name)}
    return {"page": page, "defined": defined, "period": period, "problem": ""}
