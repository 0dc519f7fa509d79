"""The ledger on SQLite. Its lock is a file lock, which the kernel frees when the holder dies."""

import contextlib
import fcntl
import math
import os
import sqlite3
import struct
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from headwater.ledger.bells import Bell, ring
from headwater.ledger.database import (
    HOLDER,
    POLL_SECONDS,
    READ_HOLDER,
    SET_HOLDER,
    Connection,
    Database,
    raise_epoch,
)
from headwater.ledger.errors import LedgerError, LedgerUnavailable, LockHeld
from headwater.ledger.holder import Holder
from headwater.ledger.statements import (
    Statement,
    Values,
)

BUSY_SECONDS = 30.0
FROZEN_SECONDS = 7.0  # with no beat; one comes at least every `POLL_SECONDS`
MIN_VERSION = (3, 35)  # for RETURNING
_BEAT = struct.Struct("d")  # by `time.monotonic()`, which all processes of a machine share


class SQLiteConnection(Connection):
    dialect = "sqlite"

    def __init__(self, path: str) -> None:
        self._path = path
        self._turn = threading.RLock()  # a ledger in memory has one connection for all threads
        try:
            self.driver = sqlite3.connect(
                path, timeout=0, isolation_level=None, check_same_thread=False
            )
        except sqlite3.Error as error:
            raise self._explain(error) from None
        try:
            self.sql("PRAGMA synchronous=FULL")
            self.sql("PRAGMA fullfsync=ON")  # on macOS a plain fsync stops at the drive's cache
            self.sql("PRAGMA temp_store=MEMORY")
            self.sql("PRAGMA journal_size_limit=67108864")
        except LedgerError:
            self.close()
            raise

    def sql(self, sql: str, values: Values | None = None) -> list[Any]:
        # SQLite's own wait for a busy file sleeps up to 100 ms at a time, and so would lose
        # every race against a writer that commits each millisecond.
        waited_seconds = 0.0
        with self._turn:
            while True:
                try:
                    rows: list[Any] = self.driver.execute(sql, values or ()).fetchall()
                    return rows
                except sqlite3.Error as error:
                    if _code(error) != sqlite3.SQLITE_BUSY or waited_seconds > BUSY_SECONDS:
                        raise self._explain(error) from None
                pause_seconds = 0.0002 if waited_seconds < 0.5 else 0.005
                time.sleep(pause_seconds)
                waited_seconds += pause_seconds

    def many(self, statement: Statement, rows: Sequence[Values]) -> None:
        try:
            sql, values_of = statement.by_position
            self.driver.executemany(sql, map(values_of, rows))
        except sqlite3.Error as error:
            raise self._explain(error) from None

    @contextlib.contextmanager
    def transaction(self, *, write: bool) -> Iterator[None]:
        with self._turn:
            self.sql("BEGIN IMMEDIATE" if write else "BEGIN")
            try:
                yield
                self.sql("COMMIT")
            except BaseException:
                with contextlib.suppress(sqlite3.Error):
                    self.driver.rollback()
                raise

    def jot(self, statement: Statement, row: Values) -> None:
        with self._turn:
            self.sql("PRAGMA synchronous=NORMAL")
            try:
                self.query(statement, **row)
            finally:
                self.sql("PRAGMA synchronous=FULL")

    def usable(self) -> bool:
        return not self.driver.in_transaction

    def _explain(self, error: sqlite3.Error) -> LedgerError:
        code, where = _code(error), f"The ledger at {self._path}"
        if code == sqlite3.SQLITE_NOTADB:
            return LedgerError(
                f"{self._path} is not a Headwater ledger: it is no SQLite database. "
                "Move it away, or point HEADWATER_HOME or HEADWATER_DB elsewhere."
            )
        if code == sqlite3.SQLITE_CORRUPT:
            return LedgerError(f"{where} is damaged ({error}). Restore it from a backup.")
        if code == sqlite3.SQLITE_BUSY:
            return LedgerUnavailable(
                f"{where} has been locked for {BUSY_SECONDS:g} s. "
                "Look for a stopped process that has it open."
            )
        if isinstance(error, sqlite3.OperationalError):
            return LedgerUnavailable(
                f"{where} cannot be used: {error}. Check its disk's free space and its permissions."
            )
        return LedgerError(f"{where} refused a change: {error}.")


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


class _Tenure:
    def __init__(
        self,
        connection: Connection,
        epoch: int,
        listen: Callable[[Callable[[], None]], None],
        free: Callable[[], None],
        lock_file: int | None = None,
    ) -> None:
        self.connection = connection
        self.epoch = epoch
        self._listen = listen
        self._free = free
        self._lock_file = lock_file

    def beat(self) -> None:
        """It goes in the lock's file, so it syncs no disk and no reader sees a change."""
        if self._lock_file is not None:
            with contextlib.suppress(OSError):  # a full disk is reported by the next commit
                os.pwrite(self._lock_file, _BEAT.pack(time.monotonic()), 0)

    def expires(self) -> float:
        return math.inf

    def listen(self, on_nudge: Callable[[], None]) -> None:
        self._listen(on_nudge)

    def release(self) -> None:
        with contextlib.suppress(LedgerError):  # the row counts only while the lock is held
            self.connection.query(SET_HOLDER, mine=self.epoch, signed=None)
        self._free()


class _SQLite(Database):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        if sqlite3.sqlite_version_info < MIN_VERSION:
            raise LedgerError(
                f"This Python has SQLite {sqlite3.sqlite_version}, and Headwater needs "
                f"{MIN_VERSION[0]}.{MIN_VERSION[1]} or later. Use a newer Python, or PostgreSQL."
            )

    def tables(self, connection: Connection) -> set[str]:
        rows = connection.sql("SELECT name FROM sqlite_master WHERE type = 'table'")
        return {name for (name,) in rows if not name.startswith("sqlite_")}

    def changing_schema(self, connection: Connection) -> contextlib.AbstractContextManager[None]:
        connection.sql("PRAGMA journal_mode=WAL")
        return connection.transaction(write=True)

    def now(self) -> float:
        return time.time()


class SQLiteFile(_SQLite):
    def __init__(self, path: str) -> None:
        path = os.path.realpath(path)  # every spelling of it must lead to one lock
        super().__init__(path)
        self._lock_path = f"{path}-lock"
        self._writer_bells = Path(f"{path}-bells", "writer")
        self._sender_bells = Path(f"{path}-bells", "senders")

    def connect(self) -> Connection:
        try:
            os.makedirs(os.path.dirname(self.name), exist_ok=True)
        except OSError as error:
            raise self._unusable(error) from None
        return SQLiteConnection(self.name)

    def lock(self, holder: Holder) -> _Tenure:
        with contextlib.ExitStack() as held:
            try:
                file = os.open(self._lock_path, os.O_RDWR | os.O_CREAT, 0o666)
                held.callback(os.close, file)
                self._take(file)
                os.ftruncate(file, 0)  # the last holder's beat
            except OSError as error:
                raise self._unusable(error) from None
            held.callback(fcntl.flock, file, fcntl.LOCK_UN)  # a forked child may have it open too
            connection = held.enter_context(contextlib.closing(self.connect()))
            with self.changing_schema(connection):  # which puts a restored backup in WAL mode
                epoch = raise_epoch(connection, holder)
            kept = held.pop_all()
        return _Tenure(
            connection,
            epoch,
            lambda on_nudge: kept.enter_context(self._listen(on_nudge)),
            kept.close,
            file,
        )

    def _take(self, file: int) -> None:
        while not _try_lock(file, fcntl.LOCK_EX):
            if not _try_lock(file, fcntl.LOCK_SH):
                raise LockHeld(self.holder())
            fcntl.flock(file, fcntl.LOCK_UN)  # it was only somebody in `holder`, looking
            time.sleep(0.001)

    @contextlib.contextmanager
    def _listen(self, on_nudge: Callable[[], None]) -> Iterator[None]:
        bell, over = Bell(self._writer_bells), threading.Event()

        def listen() -> None:
            while not over.is_set():
                on_nudge()
                bell.wait(POLL_SECONDS)

        thread = threading.Thread(target=listen, name="ledger-nudges", daemon=True)
        thread.start()
        yield
        over.set()
        bell.interrupt()
        thread.join()
        bell.close()

    def holder(self) -> Holder | None:
        try:
            with open(self._lock_path, "rb", buffering=0) as file:
                if _try_lock(file.fileno(), fcntl.LOCK_SH):
                    return None
                beat = file.read(_BEAT.size)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise self._unusable(error) from None
        holder = HOLDER.first(self.query(READ_HOLDER))
        if holder and beat and time.monotonic() - _BEAT.unpack(beat)[0] > FROZEN_SECONDS:
            return replace(holder, stuck=True)
        return holder

    def nudge(self) -> None:
        ring(self._writer_bells)

    def announce_replies(self, connection: Connection) -> None:
        ring(self._sender_bells)

    @contextlib.contextmanager
    def awaiting_replies(self) -> Iterator[Callable[[float], object]]:
        with contextlib.closing(Bell(self._sender_bells)) as bell:
            yield bell.wait

    def _unusable(self, error: OSError) -> LedgerError:
        return LedgerUnavailable(
            f"The ledger at {self.name} cannot be used: {error}. "
            "Check that HEADWATER_HOME is a folder that you may write to, and has room."
        )


def _try_lock(file: int, kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


class SQLiteMemory(_SQLite):
    """A ledger that lasts as long as this object, and starts no threads."""

    def __init__(self) -> None:
        super().__init__("memory")
        self._connection = SQLiteConnection(":memory:")
        self._held = threading.Lock()
        self._listeners: list[Callable[[], None]] = []
        self._waiting: set[threading.Event] = set()

    def connect(self) -> Connection:
        return self._connection

    borrow = connect

    def give_back(self, connection: Connection) -> None:
        """The one connection stays open."""

    def lock(self, holder: Holder) -> _Tenure:
        if not self._held.acquire(blocking=False):
            raise LockHeld(self.holder())
        with self._connection.transaction(write=True):
            epoch = raise_epoch(self._connection, holder)
        return _Tenure(self._connection, epoch, self._listeners.append, self._free)

    def _free(self) -> None:
        self._listeners.clear()
        self._held.release()

    def holder(self) -> Holder | None:
        return HOLDER.first(self.query(READ_HOLDER))

    def nudge(self) -> None:
        for on_nudge in self._listeners:
            on_nudge()

    def announce_replies(self, connection: Connection) -> None:
        for event in list(self._waiting):
            event.set()

    @contextlib.contextmanager
    def awaiting_replies(self) -> Iterator[Callable[[float], object]]:
        event = threading.Event()

        def wait(seconds: float) -> None:
            event.wait(seconds)
            event.clear()

        self._waiting.add(event)
        try:
            yield wait
        finally:
            self._waiting.discard(event)

    def close(self) -> None:
        self._connection.close()
