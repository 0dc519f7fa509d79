"""The list of alerts."""

from typing import Any

from msgspec import Struct

from headwater.service import Service
from headwater.web.pages.periods import PAGE_ROWS


class AlertsQuery(Struct):
    kind: str | None = None
    cursor: str | None = None


def alerts(service: Service, query: AlertsQuery) -> dict[str, Any]:
    return {
        "page": service.operations.alerts(kind=query.kind, cursor=query.cursor, limit=PAGE_ROWS)
    }
