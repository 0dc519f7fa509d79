"""Pages of the past, newest first. Each comes off an index, so its cost is that of the page."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from sqlalchemy import Select, Table, bindparam, func, literal_column, select, text, union_all

from headwater.ledger import codec, long_runs, schema
from headwater.ledger.access import Access
from headwater.ledger.archive import (
    IS_LIVE_RUN,
    StoredArchive,
    along,
    bodies,
    bounded,
    matching,
    parameters,
)
from headwater.ledger.database import Database, Statement
from headwater.model.records import Alert, Attempt, CheckRecord, Request, Run, RunState, Update

PAGE_ROWS = 50

_runs = schema.runs
_ATTEMPTS = bodies(schema.attempts, "run")
_ATTEMPT = bodies(schema.attempts, "id")
_UPDATE = bodies(schema.updates, "id")
_RUN_COUNTS = Statement(
    union_all(
        select(schema.run_counts),
        select(_runs.c.job, _runs.c.state, func.count())
        .where(IS_LIVE_RUN)
        .group_by(_runs.c.state, _runs.c.job),
    )
)


def _newest(table: Table, shown: str, index: dict[str, Any], *conditions: Any) -> Select[Any]:
    rows = along(table, shown, index, newest=True)
    return rows.where(table.c.id < bindparam("before"), *conditions).limit(bindparam("limit"))


@cache
def _page(table: Table, filters: tuple[str, ...], condition: str | None = None) -> Statement:
    fixed = [text(condition)] if condition else []
    return Statement(_newest(table, "body", parameters(*filters), *fixed))


@cache
def _page_of_runs(filters: tuple[str, ...], states: tuple[RunState, ...]) -> Statement:
    # A term such as `job || ''` is kept off its index, which leaves the narrower one to be used.
    if "key" in filters:
        listed = ", ".join(f"'{state}'" for state in states)
        return _page(_runs, filters, f"state || '' IN ({listed})")
    lead = parameters(*filters[-1:])
    also = [text("job || '' = :job")] if len(filters) > 1 else []
    # The indexes are in order of id within each state, so take a page of each and merge them.
    indexes = ({**lead, "state": literal_column(f"'{state}'")} for state in states)
    ids = union_all(*(select(_newest(_runs, "id", index, *also).subquery()) for index in indexes))
    page = ids.order_by(text("id DESC")).limit(bindparam("limit")).subquery("page")
    body = select(_runs.c.body).where(_runs.c.id == page.c.id).scalar_subquery()
    return Statement(select(body).select_from(page).order_by(page.c.id.desc()))


def newest_checks(*filters: str) -> Select[Any]:
    """The id of the newest result of each check on each partition."""
    table = schema.checks.alias("each")
    ids = select(func.max(table.c.id)).where(*matching(table, *filters))
    return ids.group_by(table.c.asset, table.c.scheme, table.c.key, table.c.name)


@cache
def _current_checks(filters: tuple[str, ...]) -> Statement:
    table = schema.checks
    return Statement(select(table.c.body).where(table.c.id.in_(newest_checks(*filters))))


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
        self, asset: str | None = None, *, key: str | None = None, limit: int = PAGE_ROWS
    ) -> list[CheckRecord]:
        filters = _given(asset=asset, key=key)
        page = _page(schema.checks, tuple(filters))
        return codec.CHECK.all(self._rows(page, filters, None, limit))
