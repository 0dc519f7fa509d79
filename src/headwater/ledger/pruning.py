"""The reads and deletions behind `gc`. They need no lock, since they touch only the past."""

import contextlib
import time
from collections.abc import Iterable, Iterator
from itertools import islice

from headwater.ledger import codec, schema
from headwater.ledger.archive import StoredArchive, decode_snapshot, snapshot_rows
from headwater.ledger.database import Connection
from headwater.ledger.history import newest_checks
from headwater.ledger.ledger import Ledger
from headwater.ledger.statements import (
    Statement,
    drop,
    matching,
)
from headwater.ledger.tables import Table
from headwater.ledger.transfer import scan
from headwater.model.records import Run, Slot, Update

# Small, so that the scheduler's next commit waits for milliseconds at most.
DELETE_BATCH_ROWS = 200

_SUPERSEDED = Statement(
    "SELECT EXISTS (SELECT * FROM updates "
    f"WHERE {matching('asset', 'scheme', 'key')} AND id > :after AND id <= :upto)"
)
_LEAST_DELIVERED = Statement("SELECT min(alert) FROM deliveries")
_OLD_ALERTS = Statement("SELECT id, time FROM alerts WHERE time < :time")
_OLD_CHECKS = Statement(
    "SELECT id FROM checks WHERE time < :time AND (receipt IS NULL OR time < :repeats) "
    f"EXCEPT {newest_checks()}"
)
_OLD_REQUESTS = Statement("SELECT id FROM requests WHERE NOT live AND ended < :time")


class Survey:
    """Everything in a ledger, as of the moment of one read transaction."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.snapshot = decode_snapshot(snapshot_rows(connection))
        self.archive = StoredArchive(connection.query)

    def slots(self) -> Iterator[Slot]:
        return map(codec.SLOT.one, self._bodies(schema.slots))

    def runs(self) -> Iterator[Run]:
        live = {run.id: run for run in self.snapshot.runs}  # these have all their steps
        return (live.get(run.id, run) for run in map(codec.RUN.one, self._bodies(schema.runs)))

    def updates(self) -> Iterator[Update]:
        return map(codec.UPDATE.one, self._bodies(schema.updates))

    def superseded(self, update: Update, position: int) -> bool:
        """Whether its partition had a newer head by a position."""
        place = {"asset": codec.column(update.asset), "key": codec.column(update.key)}
        rows = self._connection.query(
            _SUPERSEDED, **place, scheme=update.scheme, after=update.id, upto=position
        )
        return bool(rows[0][0])

    def requests_ended_before(self, moment: float) -> list[int]:
        return [id for (id,) in self._connection.query(_OLD_REQUESTS, time=moment)]

    def checks_before(self, moment: float, repeats: float) -> list[int]:
        """Return the results that a newer one replaces. A receipt is kept from `repeats` on."""
        return [id for (id,) in self._connection.query(_OLD_CHECKS, time=moment, repeats=repeats)]

    def alerts_before(self, moment: float) -> list[tuple[int, float]]:
        """Return the id and time of each."""
        return self._connection.query(_OLD_ALERTS, time=moment)

    def last_alert_delivered_everywhere(self) -> int | None:
        last: int | None = self._connection.query(_LEAST_DELIVERED)[0][0]
        return last

    def _bodies(self, table: Table) -> Iterator[str]:
        return (body for rows in scan(self._connection, table, "body") for (body,) in rows)


@contextlib.contextmanager
def survey(ledger: Ledger) -> Iterator[Survey]:
    with ledger.database.transaction(write=False) as connection:
        yield Survey(connection)


def remove(
    ledger: Ledger,
    *,
    runs: Iterable[int] = (),
    updates: Iterable[int] = (),
    requests: Iterable[int] = (),
    alerts: Iterable[int] = (),
    actions: Iterable[int] = (),
    checks: Iterable[int] = (),
) -> None:
    """Delete rows by id. A run's attempts go with it."""
    for ids, statements in (
        (runs, [Statement("DELETE FROM attempts WHERE run = :id"), drop(schema.runs)]),
        (updates, [drop(schema.updates)]),
        (requests, [drop(schema.requests)]),
        (alerts, [drop(schema.alerts)]),
        (checks, [drop(schema.checks)]),
        (actions, [drop(schema.audit)]),
    ):
        remaining = iter(ids)
        while rows := [{"id": id} for id in islice(remaining, DELETE_BATCH_ROWS)]:
            with ledger.database.connection() as connection:
                connection.apply([(statement, rows) for statement in statements])
            time.sleep(0.001)  # SQLite keeps no queue of writers, so leave a gap for the others
