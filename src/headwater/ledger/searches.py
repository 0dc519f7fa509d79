"""Questions about the past that no index answers alone. Each has a bound on what it reads.

Ids are given out in order of time. So a span of time is a span of ids, which a few looks find,
and the scheduler need keep no index of times.
"""

from collections.abc import Container, Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from headwater.ledger import codec, long_runs
from headwater.ledger.archive import bounded
from headwater.ledger.database import Database
from headwater.ledger.statements import Statement
from headwater.model.access import Action
from headwater.model.records import CheckRecord, Failure, Run, RunState

MOST_COUNTED = 100_000  # runs of one state
MOST_SIFTED = 20_000  # runs, where each one's row has to be read
MOST_ACTIONS_READ = 100_000  # in one search of the audit trail

_ACTION = codec.Decoder[Action](Action)
_statement = lru_cache(256)(Statement)
_IN_BATCH = "id IN (SELECT run FROM attempts WHERE id > :batch AND id <= :last_attempt)"


class RunFilter(NamedTuple):
    job: str | None = None
    key: str | None = None
    request: int | None = None
    batch: int | None = None
    first: int = 0  # the ids from here
    before: int | None = None  # and below here


def first_run_from(database: Database, time: float) -> int:
    """Return the id from which on runs were created at or after a time."""
    return _first_from(database, "runs", time)


def batch_runs(
    database: Database, wanted: RunFilter, states: Sequence[RunState], limit: int
) -> list[Run]:
    """Return a page of the runs that one call served, newest first."""
    where, values = _conditions(database, wanted)
    listed = ", ".join(f"'{state}'" for state in states or RunState)
    sql = f"SELECT body FROM runs WHERE {where} AND state || '' IN ({listed})"
    rows = database.query(_statement(f"{sql} ORDER BY id DESC LIMIT :limit"), limit=limit, **values)
    return long_runs.read(rows, database.query)


def count_runs(database: Database, wanted: RunFilter) -> tuple[dict[RunState, int], list[RunState]]:
    """Return how many runs are in each state, and the states at which the counting stopped."""
    where, values = _conditions(database, wanted)
    counts = dict.fromkeys(RunState, 0)
    if wanted.key or wanted.batch or (wanted.job and wanted.request):  # no index has the state
        some = f"SELECT state FROM runs WHERE {where} LIMIT {MOST_SIFTED + 1}"
        sql = f"SELECT state, count(*) FROM ({some}) AS sifted GROUP BY state"
        counts |= {RunState(state): n for state, n in database.query(_statement(sql), **values)}
        return counts, list(RunState) if sum(counts.values()) > MOST_SIFTED else []
    for state in RunState:
        some = f"SELECT 1 FROM runs WHERE {where} AND state = '{state}' LIMIT {MOST_COUNTED + 1}"
        sql = f"SELECT count(*) FROM ({some}) AS counted"
        counts[state] = database.query(_statement(sql), **values)[0][0]
    over = [state for state, count in counts.items() if count > MOST_COUNTED]
    return counts | dict.fromkeys(over, MOST_COUNTED), over


def last_failure(database: Database, run: int, steps: Container[str]) -> Failure | None:
    """Return the newest failure of any of these steps of a run."""
    sql = "SELECT body FROM attempts WHERE run = :run AND body LIKE :failed ORDER BY id DESC"
    rows = database.query(_statement(sql), run=run, failed='%"failure":%')
    attempts = (each for row in rows for each in codec.ATTEMPT.all([row]))
    return next((each.failure for each in attempts if each.failure and each.step in steps), None)


def checks_of(database: Database, run: Run) -> list[CheckRecord]:
    """Return the verdicts that a run gave, oldest first."""
    first = _first_from(database, "checks", run.created)
    before = None if run.ended is None else _first_from(database, "checks", run.ended + 1)
    sql = "SELECT body FROM checks WHERE id >= :first AND id < :before AND body LIKE :run"
    rows = database.query(
        _statement(f"{sql} ORDER BY id"),
        first=first,
        before=bounded(before),
        run=f'%"run":{run.id}%',
    )
    return [each for each in codec.CHECK.all(rows) if each.run == run.id and not each.receipt]


def actions(
    database: Database,
    *,
    actor: str | None,
    words: Sequence[Sequence[str]],
    since: float | None,
    until: float | None,
    before: int | None,
    limit: int,
) -> tuple[list[Action], int | None]:
    """Return entries of the audit trail, newest first, whose text has a word of each group.

    With them comes the id below which it did not look, if it stopped short of the oldest.
    """
    lowest, beyond = _ids(database, "audit")
    first = lowest if since is None else _first_from(database, "audit", since)
    before = min(
        bounded(before), beyond if until is None else _first_from(database, "audit", until)
    )
    floor = max(first, before - MOST_ACTIONS_READ) if words else first
    values: dict[str, object] = {"first": floor, "before": before, "limit": limit}
    where = ["id >= :first", "id < :before"]
    if actor:
        where.append("actor = :actor")
        values["actor"] = codec.column(actor)
    for number, group in enumerate(words):
        patterns = {f"word_{number}_{place}": _pattern(word) for place, word in enumerate(group)}
        where.append("(" + " OR ".join(f"body LIKE :{name} ESCAPE '!'" for name in patterns) + ")")
        values |= patterns
    sql = f"SELECT id, body FROM audit WHERE {' AND '.join(where)} ORDER BY id DESC LIMIT :limit"
    rows = database.query(_statement(sql), **values)
    found = [replace(_ACTION.one(body), id=id) for id, body in rows]
    return found, floor if floor > first else None


def _pattern(word: str) -> str:
    """Match a body that holds a text, as JSON writes it."""
    written = codec.encode(word)[1:-1]
    return "%" + written.replace("!", "!!").replace("%", "!%").replace("_", "!_") + "%"


def _conditions(database: Database, wanted: RunFilter) -> tuple[str, dict[str, object]]:
    # A term such as `job || ''` is kept off its index, which leaves the narrower one to be used.
    where = ["id >= :first", "id < :before"]
    values: dict[str, object] = {"first": wanted.first, "before": bounded(wanted.before)}
    if wanted.batch:
        where.append(_IN_BATCH)
        values |= {"batch": wanted.batch, "last_attempt": _last_attempt(database, wanted.batch)}
    if wanted.key:
        where.append("key = :key")
        values["key"] = codec.column(wanted.key)
    if wanted.request:
        where.append("request + 0 = :request" if wanted.key else "request = :request")
        values["request"] = wanted.request
    if wanted.job:
        narrower = (wanted.request or wanted.batch) and not wanted.key
        where.append("job || '' = :job" if narrower else "job = :job")
        values["job"] = codec.column(wanted.job)
    return " AND ".join(where), values


def _last_attempt(database: Database, batch: int) -> int:
    """A batch takes an id from those of attempts, and its members take the next ones."""
    sql = "SELECT body FROM attempts WHERE id > :batch ORDER BY id LIMIT 1"
    member = codec.ATTEMPT.first(database.query(_statement(sql), batch=batch))
    own = member.batch if member and member.batch and member.batch.id == batch else None
    return batch + (own.size if own else 0)


def _ids(database: Database, table: str) -> tuple[int, int]:
    """Return a table's lowest id, and the one after its highest."""
    sql = f"SELECT (SELECT min(id) FROM {table}), (SELECT max(id) FROM {table})"
    lowest, highest = database.query(_statement(sql))[0]
    return lowest or 0, (highest or 0) + 1


def _first_from(database: Database, table: str, time: float) -> int:
    """Bisect the ids, among which `gc` leaves gaps."""
    shown = "body" if table == "runs" else "time"
    look = _statement(f"SELECT id, {shown} FROM {table} WHERE id >= :id ORDER BY id LIMIT 1")
    low, high = _ids(database, table)
    while low < high:
        middle = (low + high) // 2
        rows = database.query(look, id=middle)
        if rows and (codec.RUN.one(rows[0][1]).created if table == "runs" else rows[0][1]) < time:
            low = rows[0][0] + 1
        else:
            high = middle
    return low
