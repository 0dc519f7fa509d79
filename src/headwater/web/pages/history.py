"""Runs and alerts: their lists, and the page of one."""

from datetime import datetime, timedelta
from typing import Any, NamedTuple

from msgspec import Struct

from headwater.model.errors import NotFoundError, UsageError
from headwater.service import Service, access
from headwater.service.steps import worth_showing
from headwater.service.views.common import Page
from headwater.service.views.runs import RunDetail
from headwater.web.shapes import words

PAGE_ROWS = 50
MAX_STEPS_SHOWN = 300
MAX_ATTEMPTS_SHOWN = 50


class ListQuery(Struct):
    job: str | None = None
    partition: str | None = None
    state: str = ""
    kind: str | None = None
    cursor: str | None = None


class AuditQuery(ListQuery):
    actor: str | None = None


class OneQuery(ListQuery, kw_only=True):
    id: int
    attempt: int | None = None


class Timeline(NamedTuple):
    start: datetime
    seconds: float


def runs(service: Service, query: ListQuery) -> dict[str, Any]:
    try:
        page = service.runs.page(
            job=query.job,
            partition=query.partition,
            states=words(query.state),
            cursor=query.cursor,
            limit=PAGE_ROWS,
        )
    except UsageError as error:
        # A slip in a filter is shown beside the filter, where it can be put right.
        return {"page": Page([]), "problem": str(error)}
    return {"page": page, "problem": ""}


def run(service: Service, query: OneQuery) -> dict[str, Any]:
    detail = service.runs.show(query.id)
    attempts = sorted(
        (attempt for step in detail.steps for attempt in step.attempts), key=lambda each: each.id
    )
    failed = [attempt for attempt in attempts if attempt.error]
    if query.attempt is not None:
        wanted = [attempt for attempt in attempts if attempt.id == query.attempt]
        if not wanted:
            raise NotFoundError(f"Run {query.id} has no attempt {query.attempt}.", "attempt")
    else:
        wanted = (detail.state == "failed" and failed) or attempts
    chosen = wanted[-1] if wanted else None
    # While a retry is under way, the failure that led to it is still what people look for.
    latest_failure = failed[-1] if failed and detail.ended is None else None
    return {
        "run": detail,
        "steps": worth_showing(detail.steps)[:MAX_STEPS_SHOWN],
        "attempts": attempts[-MAX_ATTEMPTS_SHOWN:],
        "chosen": chosen,
        "failure": chosen if chosen and chosen.error else latest_failure,
        "timeline": _timeline(detail),
    }


def alerts(service: Service, query: ListQuery) -> dict[str, Any]:
    return {
        "page": service.operations.alerts(kind=query.kind, cursor=query.cursor, limit=PAGE_ROWS)
    }


def audit(service: Service, query: AuditQuery) -> dict[str, Any]:
    return {"page": access.audit(service, query.actor, cursor=query.cursor, limit=PAGE_ROWS)}


def _timeline(detail: RunDetail) -> Timeline | None:
    attempts = [attempt for step in detail.steps for attempt in step.attempts]
    if not attempts:
        return None
    start = min(attempt.started for attempt in attempts)
    end = max(each.started + timedelta(seconds=each.duration_seconds) for each in attempts)
    return Timeline(start, max((end - start).total_seconds(), 0.001))
