"""Current rows: the snapshot that a planner starts from, and those that it fetches later."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any

from sqlalchemy import FromClause, Select, Table, bindparam, literal_column, select, text, union_all

from headwater.ledger import codec, long_runs
from headwater.ledger.codec import column
from headwater.ledger.database import Connection, Statement
from headwater.ledger.lists import is_listed, listed
from headwater.ledger.schema import attempts, checks, facts, heads, requests, runs, slots, updates
from headwater.model.records import Request, Run, Slot, Update
from headwater.model.storage import Address, Snapshot

MAX_ID = 2**63 - 1
_MANY_KEYS = 8


def matching(table: FromClause, *names: str) -> list[Any]:
    """Conditions that each of these columns equals the parameter of its name."""
    return [table.c[name] == bindparam(name) for name in names]


def along(table: Table, shown: str, index: Mapping[str, Any], *, newest: bool) -> Select[Any]:
    """Select in order of id, through the index that starts with these columns, of these values.

    Left to guess, PostgreSQL may walk the whole table by id in search of a rare value. It does not
    see that a list names one value twice, so only the right index gives the order asked for.
    """
    rows, order = select(table.c[shown]), [table.c.id]
    for place, (name, value) in enumerate(index.items()):
        if place:
            rows = rows.where(table.c[name] == value)
        else:
            rows = rows.where(table.c[name].in_([value, value]))
            order.insert(0, table.c[name])
    return rows.order_by(*(part.desc() if newest else part for part in order))


def parameters(*names: str) -> dict[str, Any]:
    return {name: bindparam(name) for name in names}


def bodies(table: Table, *names: str) -> Statement:
    return Statement(select(table.c.body).where(*matching(table, *names)))


def _heads(*conditions: Any) -> Statement:
    body = select(updates.c.body).where(updates.c.id == heads.c.position).scalar_subquery()
    return Statement(select(body).select_from(heads).where(*conditions))


def _events(*names: str) -> Statement:
    return Statement(
        along(updates, "body", parameters(*names), newest=False)
        .where(*matching(updates, "scheme"), text("NOT history"))
        .where(updates.c.id > bindparam("after"), updates.c.id <= bindparam("upto"))
        .limit(bindparam("limit", type_=updates.c.id.type))
    )


IS_LIVE_RUN = text("state IN ('queued', 'running')")

_FACTS = Statement(select(facts.c.body).where(long_runs.IS_FACT))
_STEPS = Statement(select(facts.c.body).where(long_runs.IS_STEP))
_SNAPSHOT_SLOTS = Statement(select(slots.c.body).where(text("in_snapshot")))
_SNAPSHOT_HEADS = _heads(text("key = ''"))
_LIVE_RUNS = Statement(select(runs.c.body).where(IS_LIVE_RUN))
_LIVE_ATTEMPTS = Statement(select(attempts.c.body).where(text("live")))
_LIVE_REQUESTS = Statement(select(requests.c.body).where(text("live")))

_SLOT = bodies(slots, "job", "scheme", "key")
_SLOTS = bodies(slots, "job", "scheme")
_LISTED_SLOTS = Statement(
    select(slots.c.body).where(is_listed(slots.c.job, slots.c.scheme, slots.c.key))
)
_LISTED_HEADS = _heads(is_listed(heads.c.asset, heads.c.scheme, heads.c.key))
_HEAD = _heads(*matching(heads, "asset", "scheme", "key"))
_HEADS = _heads(*matching(heads, "asset", "scheme"))
_HEAD_AT = Statement(
    along(updates, "body", parameters("asset", "key"), newest=True)
    .where(*matching(updates, "scheme"), updates.c.id <= bindparam("position"))
    .limit(literal_column("1"))
)
_EVENTS = _events("asset")
_EVENTS_OF_KEY = _events("asset", "key")
_EVENTS_OF_KEYS = Statement(
    select(updates.c.body)
    .where(is_listed(updates.c.asset, updates.c.key), *matching(updates, "scheme"))
    .where(updates.c.id > bindparam("after"), updates.c.id <= bindparam("upto"))
    .where(text("NOT history"))
)
_RUN = bodies(runs, "id")
_REQUEST = bodies(requests, "id")
_RECEIPT = Statement(
    union_all(*(select(t.c.id).where(*matching(t, "asset", "receipt")) for t in (updates, checks)))
)


def read_snapshot(connection: Connection) -> Snapshot:
    with connection.transaction(write=False):
        rows = snapshot_rows(connection)
    return decode_snapshot(rows)  # outside, as PostgreSQL ends a writer's idle transaction


def snapshot_rows(connection: Connection) -> list[list[Any]]:
    """Read through partial indexes only, so that the past costs nothing."""
    parts = (_FACTS, _SNAPSHOT_SLOTS, _SNAPSHOT_HEADS, _LIVE_RUNS, _LIVE_ATTEMPTS, _LIVE_REQUESTS)
    return [connection.query(statement) for statement in (*parts, _STEPS)]


def decode_snapshot(rows: list[list[Any]]) -> Snapshot:
    facts, slots, heads, runs, attempts, requests, steps = rows
    by_id = attrgetter("id")
    return Snapshot(
        facts=codec.FACT.all(facts),
        slots=sorted(codec.SLOT.all(slots), key=attrgetter("job", "scheme", "key")),
        heads=sorted(codec.UPDATE.all(heads), key=by_id),
        runs=sorted(long_runs.joined(runs, steps), key=by_id),
        attempts=sorted(codec.ATTEMPT.all(attempts), key=by_id),
        requests=sorted(codec.REQUEST.all(requests), key=by_id),
    )


class StoredArchive:
    """The `Archive` of `model.storage`."""

    def __init__(self, query: Callable[..., list[Any]]) -> None:
        self._query = query

    def slot(self, job: str, scheme: str, key: str) -> Slot | None:
        return codec.SLOT.first(self._query(_SLOT, job=column(job), scheme=scheme, key=column(key)))

    def slots(self, job: str, scheme: str) -> list[Slot]:
        return codec.SLOT.all(self._query(_SLOTS, job=column(job), scheme=scheme))

    def slots_of(self, addresses: Sequence[Address]) -> list[Slot]:
        return codec.SLOT.all(self._query(_LISTED_SLOTS, listed=listed(addresses)))

    def heads_of(self, addresses: Sequence[Address]) -> list[Update]:
        return codec.UPDATE.all(self._query(_LISTED_HEADS, listed=listed(addresses)))

    def head(self, asset: str, scheme: str, key: str) -> Update | None:
        rows = self._query(_HEAD, asset=column(asset), scheme=scheme, key=column(key))
        return codec.UPDATE.first(rows)

    def heads(self, asset: str, scheme: str) -> list[Update]:
        return codec.UPDATE.all(self._query(_HEADS, asset=column(asset), scheme=scheme))

    def head_at(self, asset: str, scheme: str, key: str, position: int) -> Update | None:
        """Return what was the head of a partition at a position."""
        rows = self._query(
            _HEAD_AT, asset=column(asset), scheme=scheme, key=column(key), position=position
        )
        return codec.UPDATE.first(rows)

    def updates_between(
        self,
        asset: str,
        scheme: str,
        keys: Sequence[str] | None,
        after: int,
        upto: int,
        limit: int | None = None,
    ) -> list[Update]:
        """Return the updates with `after < id <= upto` in order, without those that are history."""
        span = {"asset": column(asset), "scheme": scheme, "after": after, "upto": bounded(upto)}

        def search(statement: Statement, most: int | None, **key: str) -> list[Update]:
            rows = self._query(statement, **span, **key, limit=bounded(most))
            return codec.UPDATE.all(rows)

        if keys is None:
            return search(_EVENTS, limit)
        wanted = set(keys)
        if len(wanted) > 1 and limit is None:
            rows = self._query(_EVENTS_OF_KEYS, **span, listed=listed((asset, k) for k in wanted))
            return sorted(codec.UPDATE.all(rows), key=attrgetter("id"))
        if len(wanted) > _MANY_KEYS:  # one search for all, unless it would bring too much else
            every = search(_EVENTS, 2 * len(wanted))
            if len(every) < 2 * len(wanted):
                return [event for event in every if event.key in wanted][:limit]
        found = (search(_EVENTS_OF_KEY, limit, key=column(key)) for key in wanted)
        return sorted(chain.from_iterable(found), key=lambda event: event.id)[:limit]

    def run(self, id: int) -> Run | None:
        return next(iter(long_runs.read(self._query(_RUN, id=bounded(id)), self._query)), None)

    def request(self, id: int) -> Request | None:
        return codec.REQUEST.first(self._query(_REQUEST, id=bounded(id)))

    def has_receipt(self, asset: str, receipt: str) -> bool:
        return bool(self._query(_RECEIPT, asset=column(asset), receipt=column(receipt)))


def bounded(number: int | None) -> int:
    """Return the nearest number that a database takes. None is no bound."""
    return MAX_ID if number is None else min(max(number, 0), MAX_ID)
