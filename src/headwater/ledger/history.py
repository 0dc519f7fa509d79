"""Pages of the past, newest first. Each comes off an index, so its cost is that of the page."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from headwater.ledger import codec, long_runs, schema
from headwater.ledger.access import Access
from headwater.ledger.archive import IS_LIVE_RUN, StoredArchive, bounded
from headwater.ledger.database import Database
from headwater.ledger.statements import (
    Statement,
    along,
    bodies,
    matching,
    parameters,
)
from headwater.ledger.tables import Table
from headwater.model.records import Alert, Attempt, CheckRecord, Request, Run, RunState, Update

PAGE_ROWS = 50

_ATTEMPTS = bodies(schema.attempts, "run")
_ATTEMPT = bodies(schema.attempts, "id")
_UPDATE = bodies(schema.updates, "id")
_RUN_COUNTS = Statement(
    "SELECT job, state, total FROM run_counts "
    f"UNION ALL SELECT job, state, count(*) FROM runs WHERE {IS_LIVE_RUN} GROUP BY state, job"
)


def _newest(table: Table, shown: str, index: dict[str, str], *conditions: str) -> str:
    return along(table, shown, index, "id < :before", *conditions, newest=True) + " LIMIT :limit"


@cache
def _page(table: Table, filters: tuple[str, ...], condition: str | None = None) -> Statement:
    return Statement(_newest(table, "body", parameters(*filters), *filter(None, [condition])))


@cache
def _page_of_runs(filters: tuple[str, ...], states: tuple[RunState, ...]) -> Statement:
    # A term such as `job || ''` is kept off its index, which leaves the narrower one to be used.
    if "key" in filters:
        listed = ", ".join(f"'{state}'" for state in states)
        return _page(schema.runs, filters, f"state || '' IN ({listed})")
    lead = parameters(*filters[-1:])
    also = ["job || '' = :job"] if len(filters) > 1 else []
    # The indexes are in order of id within each state, so take a page of each and merge them.
    pages = (_newest(schema.runs, "id", {**lead, "state": f"'{each}'"}, *also) for each in states)
    ids = " UNION ALL ".join(f"SELECT id FROM ({page}) AS of_state" for page in pages)
    return Statement(
        "SELECT (SELECT body FROM runs WHERE runs.id = page.id) "
        f"FROM ({ids} ORDER BY id DESC LIMIT :limit) AS page ORDER BY page.id DESC"
    )


def newest_checks(*filters: str) -> str:
    """Select the id of the newest result of each check on each partition."""
    where = matching(*filters)
    return f"SELECT max(id) FROM checks WHERE {where} GROUP BY asset, scheme, key, name"


@cache
def _current_checks(filters: tuple[str, ...]) -> Statement:
    return Statement(f"SELECT body FROM checks WHERE id IN ({newest_checks(*filters)})")


def _given(**filters: str | int | None) -> dict[str, str | int]:
    return {
        name: codec.column(value) if isinstance(value, str) else bounded(value)
        for name, value in filters.items()
        if value is not None
    }


class History:
    """The part of `Ledger` that looks back. To turn a page, pass its last id as `before`."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.archive = StoredArchive(database.query)
        self.access = Access(database)

    def _rows(
        self, page: Statement, filters: dict[str, str | int], before: int | None, limit: int
    ) -> list[Any]:
        return self.database.query(page, before=bounded(before), limit=bounded(limit), **filters)

    def runs(
        self,
        *,
        job: str | None = None,
        key: str | None = None,
        states: Iterable[RunState | str] | None = None,
        request: int | None = None,
        before: int | None = None,
        limit: int = PAGE_ROWS,
    ) -> list[Run]:
        filters = _given(key=key, job=job, request=request)
        wanted = tuple(sorted({RunState(state) for state in states or RunState}))
        page = _page_of_runs(tuple(filters), wanted)
        return long_runs.read(self._rows(page, filters, before, limit), self.database.query)

    def run(self, id: int) -> Run | None:
        return self.archive.run(id)

    def attempts(self, run: int) -> list[Attempt]:
        """Return all of a run's attempts, oldest first."""
        found = codec.ATTEMPT.all(self.database.query(_ATTEMPTS, run=bounded(run)))
        return sorted(found, key=lambda attempt: attempt.id)

    def attempt(self, id: int) -> Attempt | None:
        return codec.ATTEMPT.first(self.database.query(_ATTEMPT, id=bounded(id)))

    def run_counts(self) -> dict[tuple[str, RunState], int]:
        """By job and state: the runs that ever ended, gc or not, and those that are live now."""
        rows = self.database.query(_RUN_COUNTS)
        return {(job, RunState(state)): total for job, state, total in rows}

    def updates(
        self,
        asset: str | None = None,
        *,
        key: str | None = None,
        before: int | None = None,
        limit: int = PAGE_ROWS,
    ) -> list[Update]:
        filters = _given(asset=asset, key=key)
        page = _page(schema.updates, tuple(filters))
        return codec.UPDATE.all(self._rows(page, filters, before, limit))

    def update(self, id: int) -> Update | None:
        return codec.UPDATE.first(self.database.query(_UPDATE, id=bounded(id)))

    def requests(
        self,
        kind: str | None = None,
        *,
        live: bool | None = None,
        before: int | None = None,
        limit: int = PAGE_ROWS,
    ) -> list[Request]:
        filters = _given(kind=kind)
        condition = None if live is None else "live" if live else "NOT live"
        page = _page(schema.requests, tuple(filters), condition)
        return codec.REQUEST.all(self._rows(page, filters, before, limit))

    def request(self, id: int) -> Request | None:
        return self.archive.request(id)

    def alerts(
        self,
        *,
        asset: str | None = None,
        kind: str | None = None,
        before: int | None = None,
        limit: int = PAGE_ROWS,
    ) -> list[Alert]:
        filters = _given(asset=asset, kind=kind)
        page = _page(schema.alerts, tuple(filters))
        return codec.ALERT.all(self._rows(page, filters, before, limit))

    def checks(self, asset: str, scheme: str, key: str | None = None) -> list[CheckRecord]:
        """Return the newest result of each check on each partition, in no order."""
        filters = _given(asset=asset, scheme=scheme, key=key)
        return codec.CHECK.all(self.database.query(_current_checks(tuple(filters)), **filters))

    def past_checks(
        self,
        asset: str | None = None,
        *,
        key: str | None = None,
        name: str | None = None,
        before: int | None = None,
        limit: int = PAGE_ROWS,
    ) -> list[CheckRecord]:
        filters = _given(asset=asset, key=key, name=name)
        page = _page(schema.checks, tuple(filters))
        return codec.CHECK.all(self._rows(page, filters, before, limit))
