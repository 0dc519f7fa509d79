"""The list of backfills, and the page of one backfill, build or trigger."""

from typing import Any

from msgspec import Struct

from headwater.model.commands import MAX_RERUN_SLOTS
from headwater.service import Service
from headwater.service.declared import Subject
from headwater.web.shapes import words

PAGE_ROWS = 50


class ListQuery(Struct):
    cursor: str | None = None


class OneQuery(ListQuery, kw_only=True):
    id: int
    state: str = ""


def backfills(service: Service, query: ListQuery) -> dict[str, Any]:
    return {"page": service.requests.backfills(cursor=query.cursor, limit=PAGE_ROWS)}


def request(service: Service, query: OneQuery) -> dict[str, Any]:
    shown, topology = service.requests.show(query.id), service.topology
    stored = service.ledger.request(query.id)
    defined = [job for job in shown.jobs if job in topology.jobs]
    return {
        "request": shown,
        "defined": defined,
        "partitioned": [job for job in defined if Subject.find(topology, job).partitions],
        "calls": service.requests.calls(query.id),
        "counted": service.runs.count(request=query.id),
        "steerable": bool(stored and stored.asked),  # not that of a tick or a target
        "most_rerun": MAX_RERUN_SLOTS,
        "page": service.runs.page(
            request=query.id, states=words(query.state), cursor=query.cursor, limit=PAGE_ROWS
        ),
    }
