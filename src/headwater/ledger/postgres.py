"""The ledger on PostgreSQL. Its lock is a lease, timed by the server's clock.

A session lock would not do. A frozen leader would keep it for ever, and a leader whose connection
broke would lose it at once, while its attempts still ran. With a lease the leader gives itself
up after `TRUSTED_SECONDS` with no renewal, and nobody takes over before `LEASE_SECONDS`.
"""

import contextlib
import logging
import os
import select as sockets
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import psycopg
from msgspec import json
from psycopg.conninfo import conninfo_to_dict

from headwater.ledger.database import (
    HOLDER,
    SET_HOLDER,
    Connection,
    Database,
    raise_epoch,
)
from headwater.ledger.errors import LedgerError, LedgerUnavailable, LockHeld
from headwater.ledger.holder import Holder
from headwater.ledger.statements import (
    Rows,
    Statement,
    Values,
)
from headwater.model.names import redact

RENEW_SECONDS = 1.0
TRUSTED_SECONDS = 5.5
LEASE_SECONDS = 7.0

# After a failed pipeline it would warn a second time of what we raise.
logging.getLogger("psycopg").addHandler(logging.NullHandler())

_ROWS_AT_ONCE = 500
_SCHEMA_LOCK = int.from_bytes(b"headwatr")
_WRITER_NAME = "headwater writer"
# The URL may override these. They bound the wait on a server that has silently gone.
_DEFAULTS = {
    "application_name": "headwater",
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}

_CLOCK = "CAST(EXTRACT(epoch FROM clock_timestamp()) AS DOUBLE PRECISION)"
_IS_WRITER = f"pid = lease.backend AND application_name = '{_WRITER_NAME}'"
_LEASE = (
    f"SELECT holder, epoch, {_CLOCK} - renewed, "
    f"EXISTS (SELECT * FROM pg_stat_activity WHERE {_IS_WRITER}) FROM lease"
)

_NO_WAIT_FOR_DISK = Statement("SET LOCAL synchronous_commit = off")
_NOW = Statement(f"SELECT {_CLOCK}")
_READ_LEASE = Statement(_LEASE)
_HOLD_LEASE = Statement(f"{_LEASE} FOR UPDATE")
_END_OLD_WRITER = Statement(
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity, lease "
    f"WHERE {_IS_WRITER} AND usename = current_user"
)
_START_LEASE = Statement(f"UPDATE lease SET renewed = {_CLOCK}, backend = pg_backend_pid()")
_RENEW = Statement(f"UPDATE lease SET renewed = {_CLOCK} WHERE epoch = :mine RETURNING epoch")


class PostgreSQLConnection(Connection):
    dialect = "postgresql"

    def __init__(self, name: str, options: Values) -> None:
        self._name = name
        with self._explaining():
            self.driver = psycopg.connect(autocommit=True, **options)
        # Every statement has its index. A plan that was prepared while a table was still empty
        # would otherwise go on scanning it as it grows, until the next ANALYZE.
        self.sql("SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off")

    def sql(self, sql: str, values: Values | None = None) -> list[Any]:
        with self._explaining():
            cursor = self.driver.execute(sql, values)
            return list(cursor.fetchall()) if cursor.rownumber is not None else []

    def many(self, statement: Statement, rows: Sequence[Values]) -> None:
        with self._explaining(), self.driver.cursor() as cursor:
            cursor.executemany(statement.text[self.dialect], rows)

    def apply(self, work: Sequence[tuple[Statement, Sequence[Values]]]) -> None:
        """All of it is sent before any answer is read, so a commit is one round trip."""
        with self._explaining(), self._rolling_back(), self.driver.pipeline():
            cursor = self.driver.cursor()
            cursor.execute("BEGIN")
            for statement, rows in work:
                if len(rows) == 1:
                    cursor.execute(statement.text[self.dialect], rows[0], prepare=True)
                elif isinstance(statement, Rows):
                    for first in range(0, len(rows), _ROWS_AT_ONCE):
                        some = json.encode(rows[first : first + _ROWS_AT_ONCE]).decode()
                        cursor.execute(statement.from_json, [some], prepare=True)
                else:
                    cursor.executemany(statement.text[self.dialect], rows)
            cursor.execute("COMMIT")

    def jot(self, statement: Statement, row: Values) -> None:
        self.apply([(_NO_WAIT_FOR_DISK, [{}]), (statement, [row])])

    def each(self, statement: Statement, rows: Sequence[Values]) -> list[Any]:
        values = []
        with self._explaining(), self.driver.cursor() as cursor:
            cursor.executemany(statement.text[self.dialect], rows, returning=True)
            for _ in rows:
                values.append(cursor.fetchone()[0])
                cursor.nextset()
        return values

    @contextlib.contextmanager
    def transaction(self, *, write: bool) -> Iterator[None]:
        self.sql("BEGIN" if write else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        with self._rolling_back():
            yield
            self.sql("COMMIT")

    @contextlib.contextmanager
    def _rolling_back(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            with contextlib.suppress(psycopg.Error):
                self.driver.rollback()
            raise

    def usable(self) -> bool:
        if self.driver.info.transaction_status != psycopg.pq.TransactionStatus.IDLE:
            return False
        poll = sockets.poll()
        poll.register(self.driver.fileno(), sockets.POLLIN)
        return not poll.poll(0)  # a server speaks unasked only to say that it is going

    def await_notice(self, seconds: float, interrupt: int | None = None) -> None:
        """Sleep until a channel that this connection listens to is notified."""
        with self._explaining():
            if not list(self.driver.notifies(timeout=0)):
                poll = sockets.poll()
                poll.register(self.driver.fileno(), sockets.POLLIN)
                if interrupt is not None:
                    poll.register(interrupt, sockets.POLLIN)
                poll.poll(max(seconds, 0) * 1000)
                list(self.driver.notifies(timeout=0))

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            cause = redact(" ".join(str(error).split())).rstrip(".")
            if isinstance(error, psycopg.OperationalError | psycopg.InternalError):
                raise LedgerUnavailable(
                    f"The ledger at {self._name} cannot be used: {cause}. "
                    "Check that the server is up and has room, and that its URL is right."
                ) from None
            raise LedgerError(f"The ledger at {self._name} refused a change: {cause}.") from None


class PostgreSQL(Database):
    shared = True

    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url)
        except (psycopg.Error, UnicodeError):  # whose message would quote the password
            raise LedgerError(
                "The PostgreSQL URL cannot be read. Write postgresql://user:password@host:port/name"
                ", with signs such as @, / and % in the password percent-encoded."
            ) from None
        super().__init__(redact(url))
        self._options = {**_DEFAULTS, **given, "client_encoding": "utf8"}
        self.given_up = 0  # an epoch of ours that is over, though the server may not have heard

    def connect(self) -> PostgreSQLConnection:
        return PostgreSQLConnection(self.name, self._options)

    def tables(self, connection: Connection) -> set[str]:
        rows = connection.sql("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")
        return {name for (name,) in rows}

    @contextlib.contextmanager
    def changing_schema(self, connection: Connection) -> Iterator[None]:
        encoding = connection.sql("SHOW server_encoding")[0][0]
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise LedgerError(
                f"The database at {self.name} is encoded as {encoding}, which cannot hold every "
                "name. Create one with ENCODING 'UTF8'."
            )
        with connection.transaction(write=True):
            connection.sql(f"SELECT pg_advisory_xact_lock({_SCHEMA_LOCK})")
            yield

    def now(self) -> float:
        return float(self.query(_NOW)[0][0])

    def holder(self) -> Holder | None:
        return self._live_holder(*self.query(_READ_LEASE)[0])

    def _live_holder(
        self, signed: str | None, epoch: int, age_seconds: float | None, connected: bool
    ) -> Holder | None:
        if signed is None or age_seconds is None or age_seconds > LEASE_SECONDS:
            return None
        holder = HOLDER.one(signed)
        if epoch == self.given_up or (not connected and _died_here(holder)):
            return None
        return holder

    def lock(self, holder: Holder) -> "_Lease":
        if other := self.holder():  # standbys ask often, and this way they lock no row
            raise LockHeld(other)
        with contextlib.ExitStack() as opened:
            connection = opened.enter_context(contextlib.closing(self.connect()))
            renewer = opened.enter_context(contextlib.closing(self.connect()))
            renewer.sql("SET synchronous_commit = off; LISTEN headwater_inbox")
            connection.sql(
                f"SET application_name = '{_WRITER_NAME}'; SET lock_timeout = '5s'; "
                f"SET idle_in_transaction_session_timeout = {TRUSTED_SECONDS * 1000:.0f}"
            )
            asked = time.monotonic()
            with connection.transaction(write=True):
                if other := self._live_holder(*connection.query(_HOLD_LEASE)[0]):
                    raise LockHeld(other)
                connection.query(_END_OLD_WRITER)  # it may be frozen inside a transaction
                epoch = raise_epoch(connection, holder)
                connection.query(_START_LEASE)
            opened.pop_all()
        return _Lease(self, connection, renewer, epoch, asked)

    def nudge(self) -> None:
        with contextlib.suppress(LedgerError), self.connection() as connection:
            connection.sql("NOTIFY headwater_inbox")

    def announce_replies(self, connection: Connection) -> None:
        with contextlib.suppress(LedgerError):  # they are stored, and senders also poll
            connection.sql("NOTIFY headwater_replies")

    @contextlib.contextmanager
    def awaiting_replies(self) -> Iterator[Callable[[float], object]]:
        with self.connection() as connection:
            assert isinstance(connection, PostgreSQLConnection)
            connection.sql("LISTEN headwater_replies")
            try:
                yield connection.await_notice
            finally:
                with contextlib.suppress(LedgerError):
                    connection.sql("UNLISTEN headwater_replies")


def _died_here(holder: Holder) -> bool:
    """Whether the holder was on this machine and is gone, so that a restart need not wait."""
    if holder.host != os.uname().nodename:
        return False
    try:
        os.kill(holder.pid, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


class _Lease:
    """Renewed on a thread and a connection of its own, which also hear the nudges."""

    def __init__(
        self,
        database: PostgreSQL,
        connection: Connection,
        renewer: PostgreSQLConnection,
        epoch: int,
        asked: float,
    ) -> None:
        self.connection = connection
        self.epoch = epoch
        self._database = database
        self._expires = asked + TRUSTED_SECONDS
        self._on_nudge: Callable[[], None] = lambda: None
        self._released, self._release = os.pipe()
        self._over = False
        self._thread = threading.Thread(
            target=self._keep, args=(renewer,), name="ledger-lease", daemon=True
        )
        self._thread.start()

    def expires(self) -> float:
        return self._expires

    def listen(self, on_nudge: Callable[[], None]) -> None:
        self._on_nudge = on_nudge
        on_nudge()

    def beat(self) -> None:
        """The lease's renewal is the beat."""

    def _keep(self, renewer: PostgreSQLConnection) -> None:
        with contextlib.closing(renewer), contextlib.suppress(LedgerError):
            while not self._over:
                now = time.monotonic()
                renew_at = self._expires - TRUSTED_SECONDS + RENEW_SECONDS
                if now < renew_at:
                    renewer.await_notice(renew_at - now, self._released)
                elif (
                    now < self._expires
                    and renewer.query(_RENEW, mine=self.epoch)
                    and time.monotonic() < self._expires  # once lapsed, it stays lapsed
                ):
                    self._expires = now + TRUSTED_SECONDS
                else:
                    break
                self._on_nudge()
        self._expires = 0.0
        os.close(self._released)
        self._on_nudge()  # so that an idle writer finds out

    def release(self) -> None:
        self._over = True
        self._on_nudge = lambda: None
        os.close(self._release)
        self._thread.join(RENEW_SECONDS)
        self._database.given_up = self.epoch
        self.connection.close()
        with contextlib.suppress(LedgerError):  # then the lease runs out by itself
            self._database.query(SET_HOLDER, mine=self.epoch, signed=None)
