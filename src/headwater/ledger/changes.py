"""Turn `Changes` into the statements and rows that store them."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from headwater.ledger import long_runs, schema
from headwater.ledger.access import ADD_ACTION, action_row
from headwater.ledger.codec import column, encode
from headwater.ledger.statements import (
    Rows,
    Statement,
    Values,
    drop,
    insertion,
    upsert,
)
from headwater.model.deployments import SINGLE
from headwater.model.records import Run, Slot
from headwater.model.storage import Changes

Work = list[tuple[Statement, Sequence[Values]]]

# Rows of `definitions`, each followed by a colon and the name of a project in a workspace.
GRAPH_ROW = "graph"
DEPLOYMENT_ROW = "project"

_ADD_UPDATE = Rows(schema.updates)
_PUT_HEAD = Rows(schema.heads, "position")
_PUT_SLOT = Rows(schema.slots, "in_snapshot", "body")
_DROP_SLOT = drop(schema.slots)
_PUT_RUN = Rows(schema.runs, "state", "request", "ended", "body")
_COUNT_RUNS = Statement(
    f"{insertion(schema.run_counts)} "
    "ON CONFLICT (job, state) DO UPDATE SET total = run_counts.total + excluded.total"
)
_PUT_ATTEMPT = Rows(schema.attempts, "live", "body")
_PUT_REQUEST = upsert(schema.requests, "live", "ended", "body")
_DROP_REQUEST = drop(schema.requests)
_ADD_ALERT = Statement(insertion(schema.alerts))
_ADD_CHECK = Statement(insertion(schema.checks))
_PUT_FACT = Rows(schema.facts, "body")
_DROP_FACT = drop(schema.facts)
_PUT_CURSOR = upsert(schema.cursors, "body")
_DROP_CURSOR = drop(schema.cursors)
_PUT_REPLY = upsert(schema.replies, "time", "body")
_DROP_COMMAND = drop(schema.inbox)
_PUT_DEFINITION = upsert(schema.definitions, "body")
_DROP_DEFINITION = drop(schema.definitions)
_COUNT_GRAPH = Statement("UPDATE ledger_state SET graph_revision = graph_revision + 1")


def work_for(changes: Changes, newly_ended: Sequence[Run], now: float) -> Work:
    """Drops come before stores, so a row that is dropped and made again in one commit stays."""
    work = _updates(changes) + _slots(changes) + _runs(changes, newly_ended) + _facts(changes)
    # Most commits have none of the rest.
    if changes.requests or changes.dropped_requests or changes.alerts:
        work += _requests(changes)
    if changes.checks:
        work += _checks(changes)
    if changes.cursors:
        work += _cursors(changes)
    if changes.actions:
        work.append((ADD_ACTION, [action_row(action) for action in changes.actions]))
    if changes.replies:
        work += _replies(changes, now)
    if changes.graph is not None or changes.graphs or changes.origin or changes.deployments:
        work += _definitions(changes)
    return [(statement, rows) for statement, rows in work if rows]


def _updates(changes: Changes) -> Work:
    rows = [
        {
            "id": new.id,
            "position": new.id,
            "asset": column(new.asset),
            "scheme": new.scheme,
            "key": column(new.key),
            "time": new.time,
            "history": new.history,
            "receipt": None if new.receipt is None else column(new.receipt),
            "body": encode(new),
        }
        for new in changes.updates
    ]
    newest = {(row["asset"], row["scheme"], row["key"]): row for row in rows}
    return [(_ADD_UPDATE, rows), (_PUT_HEAD, list(newest.values()))]


def _slot_key(slot: Slot) -> dict[str, Any]:
    return {"job": column(slot.job), "scheme": slot.scheme, "key": column(slot.key)}


def _slots(changes: Changes) -> Work:
    rows = [
        {**_slot_key(slot), "in_snapshot": not slot.key or slot.pending, "body": encode(slot)}
        for slot in changes.slots
    ]
    return [(_DROP_SLOT, [_slot_key(slot) for slot in changes.dropped_slots]), (_PUT_SLOT, rows)]


def _runs(changes: Changes, newly_ended: Sequence[Run]) -> Work:
    # In order of id, so that what ends is stored before its successor meets the unique index.
    by_id = attrgetter("id")
    runs = [
        {
            "id": run.id,
            "job": column(run.job),
            "scheme": run.scheme,
            "key": column(run.key),
            "state": str(run.state),
            "ad_hoc": run.ad_hoc,
            "request": run.request,
            "ended": run.ended,
            "body": long_runs.body(run),
        }
        for run in sorted(changes.runs, key=by_id)
    ]
    attempts = [
        {
            "id": attempt.id,
            "run": attempt.run,
            "step": column(attempt.step),
            "live": attempt.outcome is None,
            "body": encode(attempt),
        }
        for attempt in sorted(changes.attempts, key=by_id)
    ]
    counts: dict[tuple[str, str], dict[str, Any]] = {}
    for run in newly_ended:
        row = {"job": column(run.job), "state": str(run.state), "total": 0}
        counts.setdefault((run.job, run.state), row)["total"] += 1
    return [(_PUT_RUN, runs), (_PUT_ATTEMPT, attempts), (_COUNT_RUNS, list(counts.values()))]


def _requests(changes: Changes) -> Work:
    requests = [
        {
            "id": request.id,
            "kind": request.kind,
            "live": request.live,
            "ended": request.ended,
            "body": encode(request),
        }
        for request in changes.requests
    ]
    alerts = [
        {
            "id": alert.id,
            "kind": alert.kind,
            "asset": column(alert.asset),
            "time": alert.time,
            "body": encode(alert),
        }
        for alert in changes.alerts
    ]
    # A request's id is never used again, so here a drop has the last word.
    dropped = [{"id": id} for id in changes.dropped_requests]
    return [(_PUT_REQUEST, requests), (_DROP_REQUEST, dropped), (_ADD_ALERT, alerts)]


def _checks(changes: Changes) -> Work:
    rows = [
        {
            "id": record.id,
            "asset": column(record.asset),
            "scheme": record.scheme,
            "key": column(record.key),
            "name": column(record.verdict.check),
            "time": record.time,
            "receipt": None if record.receipt is None else column(record.receipt),
            "body": encode(record),
        }
        for record in changes.checks
    ]
    return [(_ADD_CHECK, rows)]


def _fact_key(identity: str) -> dict[str, str]:
    kind, _, subject = identity.partition("\x1f")
    return {"kind": kind, "subject": column(subject)}


def _facts(changes: Changes) -> Work:
    rows = [{**_fact_key(fact.identity), "body": encode(fact)} for fact in changes.facts]
    return [(_DROP_FACT, [_fact_key(name) for name in changes.dropped_facts]), (_PUT_FACT, rows)]


def _cursors(changes: Changes) -> Work:
    latest = {
        (change.watcher, entry): value
        for change in changes.cursors
        for entry, value in change.entries.items()
    }
    dropped: list[Values] = []
    kept: list[Values] = []
    for (watcher, entry), value in latest.items():
        key = {"watcher": column(watcher), "entry": column(entry)}
        if value is None:
            dropped.append(key)
        else:
            kept.append({**key, "body": encode((entry, value))})
    return [(_DROP_CURSOR, dropped), (_PUT_CURSOR, kept)]


def _replies(changes: Changes, now: float) -> Work:
    rows = [{"id": id, "time": now, "body": encode(reply)} for id, reply in changes.replies.items()]
    return [(_DROP_COMMAND, rows), (_PUT_REPLY, rows)]


def _row(kind: str, project: str) -> str:
    return f"{kind}:{project}" if project else kind


def _definitions(changes: Changes) -> Work:
    graphs = changes.graphs if changes.graph is None else {SINGLE: changes.graph, **changes.graphs}
    given: dict[str, object] = {_row(GRAPH_ROW, name): each for name, each in graphs.items()}
    given["origin"] = changes.origin
    gone = [name for name, each in changes.deployments.items() if each is None]
    counted: list[Values] = [{}] if graphs or gone or changes.origin else []
    given |= {_row(DEPLOYMENT_ROW, name): each for name, each in changes.deployments.items()}
    rows = [
        {"name": name, "body": encode(part)} for name, part in given.items() if part is not None
    ]
    dropped = [{"name": _row(kind, name)} for name in gone for kind in (GRAPH_ROW, DEPLOYMENT_ROW)]
    return [(_DROP_DEFINITION, dropped), (_PUT_DEFINITION, rows), (_COUNT_GRAPH, counted)]
