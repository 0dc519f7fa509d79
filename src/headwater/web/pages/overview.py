"""The first page: what is wrong and why, what runs, and what comes next."""

import heapq
from typing import Any

from msgspec import Struct

from headwater.service import Service

EXPLAINED = 60
ROOTS = 10
LISTED = 6


class Query(Struct):
    pass


def overview(service: Service, query: Query) -> dict[str, Any]:
    with service.read() as reading:
        jobs = reading.topology.jobs
        shares = [
            (status.lag_seconds / target, status.name)
            for status in reading.statuses()
            if status.name in jobs and (target := jobs[status.name].job.max_lag_seconds)
        ]
    troubles = service.assets.troubles(EXPLAINED)
    return {
        "troubles": troubles,
        "roots": [service.assets.status(t.root.name, t.root.partition) for t in troubles[:ROOTS]],
        "failed": service.assets.statuses(states=["failed"], limit=1).total,
        "target_count": len(shares),
        "targets": [service.assets.status(name) for _, name in heapq.nlargest(LISTED, shares)],
        "running": service.runs.page(states=["running"], limit=LISTED).items,
        "recent": service.runs.page(
            states=["succeeded", "failed", "cancelled"], limit=LISTED + 2
        ).items,
        "upcoming": service.operations.upcoming(LISTED),
        "backfills": [each for each in service.requests.backfills(limit=LISTED).items if each.live],
    }
