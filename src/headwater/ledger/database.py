"""What the ledger needs of a database."""

import contextlib
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Protocol

from headwater.ledger import codec
from headwater.ledger.holder import Holder
from headwater.ledger.statements import (
    Statement,
    Values,
)
from headwater.ledger.tables import Dialect

MAX_IDLE_CONNECTIONS = 8
POLL_SECONDS = 2.0  # in case a nudge is lost

HOLDER = codec.Decoder[Holder](Holder)


class Connection(ABC):
    """One connection. Every method raises `LedgerError` in place of the driver's errors."""

    dialect: ClassVar[Dialect]
    driver: Any

    @abstractmethod
    def sql(self, sql: str, values: Values | None = None) -> list[Any]:
        """Run SQL and return its rows."""

    @abstractmethod
    def many(self, statement: Statement, rows: Sequence[Values]) -> None:
        """Run a statement once for each row, in a transaction."""

    @abstractmethod
    def transaction(self, *, write: bool) -> contextlib.AbstractContextManager[None]:
        """Either write all or nothing, or read everything as of one moment."""

    @abstractmethod
    def usable(self) -> bool: ...

    def query(self, statement: Statement, **values: Any) -> list[Any]:
        return self.sql(statement.text[self.dialect], values)

    def apply(self, work: Sequence[tuple[Statement, Sequence[Values]]]) -> None:
        """Run several statements in order, each as `many` does, in a transaction of their own."""
        with self.transaction(write=True):
            for statement, rows in work:
                self.many(statement, rows)

    @abstractmethod
    def jot(self, statement: Statement, row: Values) -> None:
        """Write without waiting for the disk. It outlasts this process, but not a power cut."""

    def each(self, statement: Statement, rows: Sequence[Values]) -> list[Any]:
        """Like `many`, and return the one value that the statement gives for each row."""
        return [self.query(statement, **row)[0][0] for row in rows]

    def close(self) -> None:
        self.driver.close()


class Tenure(Protocol):
    """A hold on the lock."""

    epoch: int
    connection: Connection

    def expires(self) -> float:
        """When, by `time.monotonic`, it must be taken as lost unless it is renewed first."""

    def listen(self, on_nudge: Callable[[], None]) -> None: ...

    def beat(self) -> None:
        """Show that this process is not frozen, where holding the lock does not show it."""

    def release(self) -> None: ...


class Database(ABC):
    shared = False  # whether several machines can reach it, and so schedulers can stand by

    def __init__(self, name: str) -> None:
        self.acquitted: int | None = None  # a docket's revision, if an outage kept it from ending
        self.name = name  # for messages; it holds no secret
        self._idle: list[Connection] = []
        self._idle_lock = threading.Lock()

    @abstractmethod
    def connect(self) -> Connection: ...

    @abstractmethod
    def tables(self, connection: Connection) -> set[str]:
        """The names that a ledger in this database would have to live beside."""

    @abstractmethod
    def changing_schema(self, connection: Connection) -> contextlib.AbstractContextManager[None]:
        """A transaction that no other process is in at the same time."""

    @abstractmethod
    def lock(self, holder: Holder) -> Tenure: ...

    @abstractmethod
    def holder(self) -> Holder | None: ...

    @abstractmethod
    def nudge(self) -> None:
        """Tell the writer that the inbox has something. It is no error if nobody hears."""

    @abstractmethod
    def announce_replies(self, connection: Connection) -> None: ...

    @abstractmethod
    def awaiting_replies(self) -> contextlib.AbstractContextManager[Callable[[float], object]]:
        """Give a function that sleeps for so many seconds, or until replies are announced."""

    @abstractmethod
    def now(self) -> float:
        """The time on a clock that every process which shares this database agrees on."""

    def borrow(self) -> Connection:
        while True:
            with self._idle_lock:
                connection = self._idle.pop() if self._idle else None
            if connection is None:
                return self.connect()
            if connection.usable():
                return connection
            connection.close()

    def give_back(self, connection: Connection) -> None:
        with self._idle_lock:
            if len(self._idle) < MAX_IDLE_CONNECTIONS:
                self._idle.append(connection)
                return
        connection.close()

    def query(self, statement: Statement, **values: Any) -> list[Any]:
        connection = self.borrow()
        try:
            return connection.query(statement, **values)
        finally:
            self.give_back(connection)

    @contextlib.contextmanager
    def connection(self) -> Iterator[Connection]:
        connection = self.borrow()
        try:
            yield connection
        finally:
            self.give_back(connection)

    @contextlib.contextmanager
    def transaction(self, *, write: bool) -> Iterator[Connection]:
        with self.connection() as connection, connection.transaction(write=write):
            yield connection

    def close(self) -> None:
        with self._idle_lock:
            idle, self._idle = self._idle, []
        for connection in idle:
            connection.close()


_RAISE_EPOCH = Statement("UPDATE ledger_state SET epoch = epoch + 1 RETURNING epoch")
_SIGN_LEASE = Statement("UPDATE lease SET epoch = :new, holder = :signed")
SET_HOLDER = Statement("UPDATE lease SET holder = :signed WHERE epoch = :mine")
READ_HOLDER = Statement("SELECT holder FROM lease WHERE holder IS NOT NULL")


def raise_epoch(connection: Connection, holder: Holder) -> int:
    """Shut out every earlier writer, within the caller's transaction."""
    epoch: int = connection.query(_RAISE_EPOCH)[0][0]
    connection.query(_SIGN_LEASE, new=epoch, signed=codec.encode(holder))
    return epoch
