"""The list of assets, and the finder's matches."""

from typing import Any

from msgspec import Struct

from headwater.model.errors import UsageError
from headwater.service import Service
from headwater.service.finding import index_of
from headwater.web.shapes import words

PAGE_ROWS = 50
MATCHES = 12
FILTERS = {
    "troubled": "Needs attention",
    "late": "Late",
    "failed": "Failed",
    "overdue": "Overdue",
    "check_failing": "Check failing",
    "stale": "Stale",
    "missing": "Missing",
    "paused": "Paused",
    "outdated": "Frozen, outdated",
    "on_time": "Fresh",
}
_RARE = ("overdue", "check_failing", "paused", "outdated")  # offered only while something has them


class ListQuery(Struct):
    q: str = ""
    state: str = ""
    project: str = ""
    sort: str = ""
    cursor: str | None = None


class FindQuery(Struct):
    q: str = ""


def assets(service: Service, query: ListQuery) -> dict[str, Any]:
    if query.sort not in ("", "lag"):
        raise UsageError(f"The list cannot be sorted by {query.sort!r}. Use lag.", "sort")
    searched = query.q.strip() or query.project
    with service.read() as reading:
        kept, topology = reading.kept, reading.topology
        found = index_of(topology).matching(query.q, query.project) if searched else None
        filters = [("", "All", len(kept) if found is None else len(found))]
        for mark, title in FILTERS.items():
            marked = kept.marked(mark)
            if marked or mark not in _RARE or mark == query.state:
                filters.append((mark, title, len(marked if found is None else marked & found)))
        page = service.assets.statuses(
            states=words(query.state),
            among=found,
            by_lag=query.sort == "lag",
            cursor=query.cursor,
            limit=PAGE_ROWS,
        )
    projects = {node.job.project for node in topology.order} | {query.project}
    return {"page": page, "filters": filters, "projects": sorted(projects - {""})}


def found(service: Service, query: FindQuery) -> dict[str, Any]:
    with service.read() as reading:
        index = index_of(reading.topology)
        names, total = index.best(query.q, MATCHES)
        matches = [(service.assets.status(n), index.besides_name(n, query.q)) for n in names]
    return {"matches": matches, "total": total}
