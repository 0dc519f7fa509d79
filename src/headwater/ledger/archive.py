"""Current rows: the snapshot that a planner starts from, and those that it fetches later."""

from collections.abc import Callable, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any

from headwater.ledger import codec, long_runs
from headwater.ledger.codec import column
from headwater.ledger.database import Connection
from headwater.ledger.lists import among_listed, listed
from headwater.ledger.schema import requests, runs, slots, updates
from headwater.ledger.statements import Statement, along, bodies, matching, parameters
from headwater.model.records import Request, Run, Slot, Update
from headwater.model.storage import Address, Snapshot

MAX_ID = 2**63 - 1
_MANY_KEYS = 8

IS_LIVE_RUN = "state IN ('queued', 'running')"
_HEAD_BODIES = "SELECT (SELECT body FROM updates WHERE updates.id = heads.position) FROM heads"
_IS_EVENT = "scheme = :scheme AND NOT history AND id > :after AND id <= :upto"


def _events(*names: str) -> Statement:
    events = along(updates, "body", parameters(*names), _IS_EVENT, newest=False)
    return Statement(f"{events} LIMIT :limit")


_FACTS = Statement(f"SELECT body FROM facts WHERE {long_runs.IS_FACT}")
_STEPS = Statement(f"SELECT body FROM facts WHERE {long_runs.IS_STEP}")
_SNAPSHOT_SLOTS = Statement("SELECT body FROM slots WHERE in_snapshot")
_SNAPSHOT_HEADS = Statement(f"{_HEAD_BODIES} WHERE key = ''")
_LIVE_RUNS = Statement(f"SELECT body FROM runs WHERE {IS_LIVE_RUN}")
_LIVE_ATTEMPTS = Statement("SELECT body FROM attempts WHERE live")
_LIVE_REQUESTS = Statement("SELECT body FROM requests WHERE live")

_SLOT = bodies(slots, "job", "scheme", "key")
_SLOTS = bodies(slots, "job", "scheme")
_LISTED_SLOTS = among_listed("SELECT body FROM slots", "job", "scheme", "key")
_LISTED_HEADS = among_listed(_HEAD_BODIES, "asset", "scheme", "key")
_HEAD = Statement(f"{_HEAD_BODIES} WHERE {matching('asset', 'scheme', 'key')}")
_HEADS = Statement(f"{_HEAD_BODIES} WHERE {matching('asset', 'scheme')}")
_BY_THEN = "scheme = :scheme AND id <= :position"
_HEAD_AT = Statement(
    along(updates, "body", parameters("asset", "key"), _BY_THEN, newest=True) + " LIMIT 1"
)
_EVENTS = _events("asset")
_EVENTS_OF_KEY = _events("asset", "key")
_EVENTS_OF_KEYS = among_listed("SELECT body FROM updates", "asset", "key", also=_IS_EVENT)
_RUN = bodies(runs, "id")
_REQUEST = bodies(requests, "id")
_RECEIPT = Statement(
    "SELECT id FROM updates WHERE asset = :asset AND receipt = :receipt "
    "UNION ALL SELECT id FROM checks WHERE asset = :asset AND receipt = :receipt"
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
