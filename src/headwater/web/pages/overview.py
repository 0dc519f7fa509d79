"""The first page: what is wrong and why, what runs, and what comes next."""

from collections import defaultdict
from typing import Any

from msgspec import Struct

from headwater.model.facts import Incident, Review
from headwater.service import Service
from headwater.service.projects import projects
from headwater.service.troubles import has_fault

EXPLAINED = 60
LISTED = 6


class Query(Struct):
    pass


def overview(service: Service, query: Query) -> dict[str, Any]:
    troubles = service.assets.troubles(EXPLAINED)
    backfills = service.ledger.requests("backfill", live=True, limit=LISTED + 1)
    jobs = (node.job for node in service.topology.order)
    targets = {job.name for job in jobs if job.max_lag_seconds}
    return {
        "troubles": [
            (each, service.assets.status(each.root.name, each.root.partition), has_fault(each))
            for each in troubles
        ],
        "explained": sum(len(each.affected) for each in troubles),
        "checks": _failing_checks(service),
        "outdated": _outdated(service),
        "broken": [each for each in projects(service.ledger) if each.error is not None],
        "targets": service.assets.statuses(among=targets, by_lag=True, limit=LISTED),
        "running": service.runs.page(states=["running"], limit=LISTED).items,
        "recent": service.runs.page(
            states=["succeeded", "failed", "cancelled"], limit=LISTED + 2
        ).items,
        "upcoming": service.operations.upcoming(LISTED),
        "backfills": [service.requests.show(each.id) for each in backfills[:LISTED]],
        "more_backfills": len(backfills) > LISTED,
    }


def _failing_checks(service: Service) -> list[list[Review]]:
    """By asset, with those that hold back their readers first."""
    by_asset: defaultdict[str, list[Review]] = defaultdict(list)
    failing = [review for review in service.quality.reviews() if review.failed]
    for review in sorted(failing, key=lambda each: (not each.blocks, each.asset, -each.position)):
        by_asset[review.asset].append(review)
    return list(by_asset.values())


def _outdated(service: Service) -> dict[str, list[str]]:
    """By job, frozen partitions whose inputs have changed."""
    found: defaultdict[str, list[str]] = defaultdict(list)
    with service.read() as reading:
        for incident in reading.facts(Incident):
            if incident.kind == "frozen" and incident.name in reading.topology.jobs:
                found[incident.name].append(incident.key)
    return {job: sorted(found[job]) for job in sorted(found)}
