"""The statements that move all that is stored under a name to another, or remove it."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from headwater.ledger import codec, long_runs, schema
from headwater.ledger.archive import read_snapshot
from headwater.ledger.changes import Work, work_for
from headwater.ledger.codec import column
from headwater.ledger.database import Connection
from headwater.ledger.statements import (
    Statement,
    bodies,
)
from headwater.ledger.tables import Table
from headwater.model.facts import Arrivals, is_about
from headwater.model.records import Run, Slot, Update
from headwater.model.renames import Renames
from headwater.model.storage import Changes
from headwater.model.topology import checker_name

Query = Callable[..., list[Any]]

# The tables of an asset's records, each of which has an id.
_OF_ASSET: dict[Table, codec.Decoder[Any]] = {
    schema.updates: codec.UPDATE,
    schema.alerts: codec.ALERT,
    schema.checks: codec.CHECK,
}
_attempts, _runs = schema.attempts, schema.runs
_OF_JOB = "run IN (SELECT id FROM runs WHERE job = :job)"
_ATTEMPTS = Statement(f"SELECT body FROM attempts WHERE {_OF_JOB}")
_DROP_ATTEMPTS = Statement(f"DELETE FROM attempts WHERE {_OF_JOB}")
_WATCHERS = Statement("SELECT DISTINCT watcher FROM cursors")


def _set(table: Table, by: str, *columns: str) -> Statement:
    values = ", ".join(f"{name} = :new_{name}" for name in columns)
    return Statement(f"UPDATE {table.name} SET {values} WHERE {by} = :old")


def _drop(table: Table, by: str) -> Statement:
    return Statement(f"DELETE FROM {table.name} WHERE {by} = :old")


def _moves(names: dict[str, str], field: str) -> list[dict[str, str]]:
    return [{"old": column(old), f"new_{field}": column(new)} for old, new in names.items()]


def renaming(connection: Connection, renames: Renames) -> Work:
    """Nothing else that the transaction stores may be under either name."""
    query, snapshot = connection.query, read_snapshot(connection)
    work: Work = [
        (_set(schema.heads, "asset", "asset"), _moves(renames.assets, "asset")),
        (_set(schema.run_counts, "job", "job"), _moves(renames.jobs, "job")),
        (_drop(schema.cursors, "watcher"), [{"old": column(n)} for n in renames.watchers.values()]),
        (_set(schema.cursors, "watcher", "watcher"), _moves(renames.watchers, "watcher")),
        (_drop(schema.slots, "job"), [{"old": column(old)} for old in renames.jobs]),
    ]
    for table, decoder in _OF_ASSET.items():
        names = renames.assets | renames.jobs if table is schema.alerts else renames.assets
        found = (r for old in names for r in query(bodies(table, "asset"), asset=column(old)))
        rows = [
            {"old": row.id, "new_asset": column(row.asset), "new_body": codec.encode(row)}
            for row in map(renames.of, decoder.all(list(found)))
        ]
        work.append((_set(table, "id", "asset", "body"), rows))
    runs = {run.id: run for old in renames.jobs for run in runs_of(query, old)}
    runs |= {run.id: run for run in snapshot.runs}
    rows = [
        {"old": run.id, "new_job": column(run.job), "new_body": long_runs.body(run)}
        for run in map(renames.of, runs.values())
    ]
    work.append((_set(_runs, "id", "job", "body"), rows))
    attempts = [
        replace(attempt, step=new)
        for old, new in renames.steps.items()
        for attempt in codec.ATTEMPT.all(query(_ATTEMPTS, job=column(old)))
        if attempt.step == old
    ]
    rows = [
        {"old": each.id, "new_step": column(each.step), "new_body": codec.encode(each)}
        for each in attempts
    ]
    work.append((_set(_attempts, "id", "step", "body"), rows))
    requests = _changed(renames, codec.REQUEST.all(query(bodies(schema.requests))))
    facts = _changed(renames, snapshot.facts)
    others = _changed(renames, [slot for slot in snapshot.slots if slot.job not in renames.jobs])
    own = [renames.of(slot) for old in renames.jobs for slot in slots_of(query, old)]
    changes = Changes(
        slots=own + [new for _, new in others],
        requests=[new for _, new in requests],
        facts=list({new.identity: new for _, new in facts}.values()),
        dropped_facts=[old.identity for old, _ in facts],
    )
    return [(statement, rows) for statement, rows in work if rows] + work_for(changes, (), 0.0)


def forgetting(connection: Connection, name: str) -> Work:
    query, names = connection.query, (name, checker_name(name))
    row = [{"old": column(each), "job": column(each)} for each in names]
    requests = codec.REQUEST.all(query(bodies(schema.requests)))
    facts = read_snapshot(connection).facts
    changes = Changes(
        dropped_requests=[request.id for request in requests if set(request.jobs) == {name}],
        dropped_facts=[fact.identity for fact in facts if any(is_about(fact, n) for n in names)],
    )
    # See `watcher_ids`: a kind, a place, the asset with its scheme, and perhaps a count.
    ends = [
        f"{name} {f.scheme}".strip() for f in facts if isinstance(f, Arrivals) and f.asset == name
    ]
    patterns = [re.compile(rf"\S+ .+ {re.escape(end)}( \d+)?") for end in ends]
    cursors = [{"old": id} for (id,) in query(_WATCHERS) if any(p.fullmatch(id) for p in patterns)]
    work: Work = [
        (_DROP_ATTEMPTS, row),
        *((_drop(table, "job"), row) for table in (_runs, schema.run_counts, schema.slots)),
        *((_drop(table, "asset"), row) for table in (*_OF_ASSET, schema.heads)),
        (_drop(schema.cursors, "watcher"), cursors),
    ]
    return [(statement, rows) for statement, rows in work if rows] + work_for(changes, (), 0.0)


def runs_of(query: Query, job: str) -> list[Run]:
    return codec.RUN.all(query(bodies(_runs, "job"), job=column(job)))


def slots_of(query: Query, job: str) -> list[Slot]:
    return codec.SLOT.all(query(bodies(schema.slots, "job"), job=column(job)))


def updates_of(query: Query, asset: str) -> list[Update]:
    return codec.UPDATE.all(query(bodies(schema.updates, "asset"), asset=column(asset)))


def attempts_of(query: Query, job: str) -> set[int]:
    return {attempt.id for attempt in codec.ATTEMPT.all(query(_ATTEMPTS, job=column(job)))}


def _changed(renames: Renames, rows: Sequence[Any]) -> list[tuple[Any, Any]]:
    return [(old, new) for old in rows if (new := renames.of(old)) is not old]
