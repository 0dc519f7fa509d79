"""The list of assets, the finder's matches and lineage findings."""

import heapq
from typing import Any

from msgspec import Struct

from headwater.service import Service
from headwater.service.lineage import report
from headwater.web.pages.asset import asset as asset
from headwater.web.shapes import words

PAGE_ROWS = 50
MATCHES = 12
FINDINGS = 200


class ListQuery(Struct):
    q: str = ""
    state: str = ""
    cursor: str | None = None


def assets(service: Service, query: ListQuery) -> dict[str, Any]:
    by_tag = ":" in query.q and query.q in _tags(service)
    return {
        "page": service.assets.statuses(
            [query.q] if by_tag else [],
            states=words(query.state),
            search="" if by_tag else query.q,
            cursor=query.cursor,
            limit=PAGE_ROWS,
        ),
        "failed": service.assets.statuses(states=["failed"], limit=1).total,
    }


def found(service: Service, query: ListQuery) -> dict[str, Any]:
    topology, text = service.topology, query.q.strip().casefold()
    jobs = (node.name for node in topology.order)
    names = (name for name in {*topology.assets, *jobs} if text in name.casefold())
    best = heapq.nsmallest(
        MATCHES, names, key=lambda name: (name.casefold().index(text), text and len(name), name)
    )
    return {"matches": [service.assets.status(name) for name in best]}


def lineage(service: Service, query: ListQuery) -> dict[str, Any]:
    with service.read() as reading:
        return {"report": report(reading.topology, reading.snapshot.facts), "limit": FINDINGS}


def _tags(service: Service) -> set[str]:
    """The terms that select by a tag or a project."""
    jobs = [node.job for node in service.topology.order]
    projects = {f"project:{job.project}" for job in jobs if job.project}
    return projects | {f"tag:{tag}" for job in jobs for tag in job.tags}
