"""The projects that are served: the version of each, and why one does not load."""

from collections import Counter, defaultdict
from typing import Any

from msgspec import Struct

from headwater.model.deployments import SHOWN_SINGLE
from headwater.service import Service
from headwater.service import projects as deployed
from headwater.service.finding import index_of


class Query(Struct):
    pass


def projects(service: Service, query: Query) -> dict[str, Any]:
    rows, stored = deployed.projects(service.ledger), service.ledger.deployments()
    shown: defaultdict[str, Counter[str]] = defaultdict(Counter)
    troubled: Counter[str] = Counter()
    with service.read() as reading:
        entries = index_of(reading.topology).entries
        for status in reading.statuses():
            for project in set(entries[status.name].projects) or [SHOWN_SINGLE]:
                shown[project][status.shown] += 1
        for name in reading.kept.marked("troubled"):
            troubled.update(set(entries[name].projects) or [SHOWN_SINGLE])
    return {
        "projects": sorted(rows, key=lambda row: row.error is None),
        "workspace": any(stored),
        "earlier": {name or SHOWN_SINGLE: each.earlier[::-1] for name, each in stored.items()},
        "shown": shown,
        "troubled": troubled,
    }
