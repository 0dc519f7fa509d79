"""Back a ledger up, move it to another database, or upgrade it."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from headwater.ledger import schema, versions
from headwater.ledger.database import Connection
from headwater.ledger.errors import LedgerError, LockHeld
from headwater.ledger.ledger import Ledger
from headwater.ledger.statements import (
    Statement,
    Values,
    insertion,
)
from headwater.ledger.tables import BOOLEAN, Table
from headwater.ledger.urls import open_database
from headwater.model.errors import UsageError
from headwater.model.names import redact

BATCH_ROWS = 2000

# A copy has no holder, and nobody waits on it for a reply or is catching up with it.
_PASSING = (schema.lease, schema.replies, schema.commits)
_COPIED = [table for table in schema.TABLES.values() if table not in _PASSING]


def upgrade(url: str) -> tuple[str | None, str]:
    """Return the schema's revision before, which is None if there was no ledger, and after."""
    with contextlib.closing(open_database(url)) as database:
        return versions.migrate(database), schema.REVISIONS[-1]


@contextlib.contextmanager
def without_upgrade(url: str) -> Iterator[Ledger]:
    """Open a ledger to read it, and leave it so that the release which wrote it still can."""
    if not Ledger.exists(url):
        with Ledger.throwaway() as ledger:
            yield ledger
        return
    with contextlib.ExitStack() as stack:
        with contextlib.closing(open_database(url)) as database, database.connection() as reading:
            if versions.stored_revision(database, reading) != schema.REVISIONS[-1]:
                if database.shared:
                    raise LedgerError(
                        f"The ledger at {database.name} is from an older release, which could not "
                        "open it after an upgrade, so it was left untouched. Give the server "
                        "this release first."
                    )
                path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "ledger.db")
                reading.sql("VACUUM INTO :path", {"path": str(path)})
                url = f"sqlite:///{path}"
        yield stack.enter_context(Ledger.open(url))


def backup(url: str, path: str | os.PathLike[str]) -> None:
    """Write the ledger as it is at one moment to a new SQLite file. A scheduler may be running."""
    target = Path(path).expanduser().absolute()
    if target.exists():
        raise UsageError(f"{target} exists already. Name a new file for the backup.")
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    with _open_existing(url) as source:
        try:
            with Ledger.open(f"sqlite:///{partial}") as copied:
                _copy(source, copied)
                with copied.database.connection() as connection:
                    connection.sql("PRAGMA wal_checkpoint(TRUNCATE)")  # closing would hide a fault
            partial.rename(target)
            folder = os.open(target.parent, os.O_RDONLY)
            os.fsync(folder)
            os.close(folder)
        finally:
            for suffix in ("", "-wal", "-shm"):
                with contextlib.suppress(OSError):
                    os.unlink(f"{partial}{suffix}")


def copy(source_url: str, target_url: str) -> dict[str, int]:
    """Copy a ledger whole into an empty one, or not at all. Return the rows of each table."""
    with _open_existing(source_url) as source:
        if holder := source.holder():
            raise LedgerError(
                f"{holder} is using the ledger, and what it does next would be missing from the "
                "copy. Stop it first, or copy from a backup."
            )
        with Ledger.open(target_url) as target:
            if holder := target.holder():
                raise LockHeld(holder)
            return _copy(source, target)


def _open_existing(url: str) -> Ledger:
    if not Ledger.exists(url):
        raise LedgerError(
            f"There is no ledger at {redact(url)}. Check HEADWATER_HOME and HEADWATER_DB."
        )
    return Ledger.open(url)


def _copy(source: Ledger, target: Ledger) -> dict[str, int]:
    if target.revision() or target.backlog() or not target.access.is_empty():
        raise LedgerError(
            f"The ledger at {target.database.name} is not empty, so nothing was copied. "
            "Copy into a new database."
        )
    counts = dict.fromkeys((table.name for table in _COPIED), 0)
    with (
        source.database.transaction(write=False) as reading,
        target.database.transaction(write=True) as writing,
    ):
        writing.sql("DELETE FROM ledger_state")
        for table in _COPIED:
            # The inbox and the audit trail are numbered afresh, in order, by the target.
            statement = Statement(insertion(table))
            for rows in _batches(reading, table):
                writing.many(statement, rows)
                counts[table.name] += len(rows)
        if target.shared:
            writing.sql(f"ANALYZE {', '.join(counts)}")
    return counts


def _batches(connection: Connection, table: Table) -> Iterator[list[Values]]:
    names = list(table.columns)
    flags = [column.name for column in table.columns.values() if column.kind == BOOLEAN]
    for rows in scan(connection, table, *table.columns):
        batch: list[Any] = [dict(zip(names, row, strict=True)) for row in rows]
        for row in batch:
            for flag in flags:
                row[flag] = bool(row[flag])  # SQLite gives 0 or 1, which PostgreSQL refuses
        yield batch


def scan(connection: Connection, table: Table, *columns: str) -> Iterator[list[Any]]:
    """Yield some columns of every row, in order of key, a batch at a time."""
    key, after = ", ".join(table.key), ", ".join(f":{name}" for name in table.key)
    select = f"SELECT {', '.join(columns)}, {key} FROM {table.name}"
    page = f"ORDER BY {key} LIMIT {BATCH_ROWS}"
    later = Statement(f"{select} WHERE ({key}) > ({after}) {page}")
    rows = connection.sql(f"{select} {page}")
    while rows:
        yield [row[: len(columns)] for row in rows]
        last = rows[-1][len(columns) :]
        rows = connection.query(later, **dict(zip(table.key, last, strict=True)))
