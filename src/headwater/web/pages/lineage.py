"""What jobs were seen to read and write, set against what they declare."""

from typing import Any

from msgspec import Struct

from headwater.model.facts import Observed
from headwater.service import Service
from headwater.service.lineage import Hint, report
from headwater.service.paging import by_offset

PAGE_ROWS = 100


class LineageQuery(Struct):
    cursor: str | None = None


def lineage(service: Service, query: LineageQuery) -> dict[str, Any]:
    with service.read() as reading:
        found = report(reading.topology, reading.facts(Observed))
    page = by_offset([*found.findings, *found.hints], lambda row: row, query.cursor, PAGE_ROWS)
    return {
        "report": found,
        "page": page,
        "findings": [row for row in page.items if not isinstance(row, Hint)],
        "hints": [row for row in page.items if isinstance(row, Hint)],
    }
