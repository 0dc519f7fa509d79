"""The list of alerts."""

from typing import Any

from msgspec import Struct

from headwater.model.errors import NotFoundError
from headwater.service import Service
from headwater.service.views.common import Page
from headwater.web.pages.periods import PAGE_ROWS
from headwater.web.pages.slips import beside_filter


class AlertsQuery(Struct):
    asset: str = ""
    kind: str | None = None
    cursor: str | None = None


def alerts(service: Service, query: AlertsQuery) -> dict[str, Any]:
    try:
        page = service.operations.alerts(
            asset=query.asset.strip(), kind=query.kind, cursor=query.cursor, limit=PAGE_ROWS
        )
    except NotFoundError as error:
        return {"page": Page([]), **beside_filter(service, error, query.asset)}
    return {"page": page}
