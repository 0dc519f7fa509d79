"""sqlite3, whose authorizer names each table as a statement is prepared, through views too.

A connection that threads may share gets no authorizer, and its SQL is parsed instead: SQLite calls
an authorizer with the connection locked, and that deadlocks with a thread that holds the GIL.
"""

import sqlite3
import sys
from collections.abc import Callable
from contextlib import suppress
from types import ModuleType
from typing import Any
from weakref import WeakSet

from headwater.lineage import scope
from headwater.lineage.capture import Access, Capture
from headwater.lineage.catalog import Table
from headwater.lineage.sql import Database, file_of
from headwater.lineage.wrapping import Call, replace, wrap

_CHANGES = (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)
_EXECUTE = ("execute", "executemany", "executescript")
_Authorizer = Callable[[int, str | None, str | None, str | None, str | None], int]


class _Authorized(sqlite3.Connection):
    _headwater_authority: "_Authority"

    def set_authorizer(self, authorizer_callback: _Authorizer | None) -> None:
        super().set_authorizer(self._headwater_authority)
        self._headwater_authority.users = authorizer_callback


class _Shared(sqlite3.Connection):
    _headwater_database: Database

    def cursor(self, factory: Any = None) -> Any:
        if factory is not None:
            scope.report(Capture.unseen)
        return super().cursor(factory or _SharedCursor)


class _SharedCursor(sqlite3.Cursor):
    pass


_authorized: WeakSet[_Authorized] = WeakSet()


def patch(module: ModuleType) -> None:
    for ours, base in (
        (_Authorized, sqlite3.Connection),
        (_Shared, sqlite3.Connection),
        (_SharedCursor, sqlite3.Cursor),
    ):
        # Some libraries tell a driver by these names.
        ours.__module__, ours.__name__, ours.__qualname__ = "sqlite3", base.__name__, base.__name__
        if ours is not _Authorized:
            for name in _EXECUTE:
                setattr(ours, name, getattr(base, name))
            wrap(ours, " ".join(_EXECUTE), _execute)
    replace(module, "connect", _connecting)
    module.dbapi2.connect = module.connect
    scope.on_enter.append(_forget_statements)


def _connecting(original: Callable[..., Any]) -> Callable[..., Any]:
    def connect(*args: Any, **kwargs: Any) -> Any:
        call = Call(args, kwargs)
        if sys._getframe(1).f_globals.get("__name__", "").startswith("sqlalchemy."):
            return original(*args, **kwargs)  # its engines report their own statements
        if len(args) > 5 or kwargs.get("factory", sqlite3.Connection) is not sqlite3.Connection:
            scope.blind_from_now()  # a class of the user's own, which may outlast the attempt
            return original(*args, **kwargs)
        shared = call.argument(4, "check_same_thread") in (False, 0)
        connection = original(*args, **{**kwargs, "factory": _Shared if shared else _Authorized})
        file = file_of(call.argument(0, "database"))
        if shared:
            connection._headwater_database = Database("sqlite", file=file)
        else:
            connection._headwater_authority = _Authority(Database("sqlite", file=file))
            connection.set_authorizer(None)
            _authorized.add(connection)
        scope.report(Capture.path, "glance", file)
        return connection

    return connect


def _forget_statements(_: Capture) -> None:
    """Setting an authorizer makes SQLite prepare its cached statements again, and so report."""
    for connection in list(_authorized):
        with suppress(sqlite3.ProgrammingError):  # closed, or another thread's
            connection.set_authorizer(connection._headwater_authority.users)


class _Authority:
    """Hears of each part of a statement, and leaves every decision to the user's authorizer."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.users: _Authorizer | None = None  # the user's own authorizer
        # An empty new table is no write. CREATE TABLE AS shows as a creation, a selection and
        # then an update of SQLite's own list of tables.
        self._creating: tuple[str, str | None] | None = None
        self._filled = False
        # With foreign keys on, a change looks up related tables, and does so with no SELECT.
        self._checks_keys = False
        self._changing = False

    def __call__(self, *request: Any) -> int:
        if request[0] == sqlite3.SQLITE_PRAGMA:
            self._checks_keys |= request[1].lower() == "foreign_keys"
        scope.report(self._describe, *request)
        return sqlite3.SQLITE_OK if self.users is None else self.users(*request)

    def _describe(
        self, capture: Capture, action: int, name: str, _: object, schema: str | None, view: str
    ) -> None:
        if action == sqlite3.SQLITE_READ:
            # To declare a view is enough: the tables beneath are its own writer's to declare.
            covered = view and capture.catalog.namesakes(Table(view)) & capture.declared
            is_check = self._checks_keys and self._changing
            self._touch(capture, "glance" if covered or is_check else "read", name, schema)
        elif action == sqlite3.SQLITE_CREATE_TABLE:
            self._creating, self._filled = (name, schema), False
        elif action == sqlite3.SQLITE_CREATE_TEMP_TABLE:
            self._database.add_scratch(name)
        elif action == sqlite3.SQLITE_SELECT:
            self._filled, self._changing = True, False
        elif action == sqlite3.SQLITE_ATTACH:
            _attach(capture, name)
        elif action in _CHANGES:
            listed = action == sqlite3.SQLITE_UPDATE and name == "sqlite_master"
            if self._creating and self._filled and listed:
                self._touch(capture, "write", *self._creating)
            self._creating, self._changing = None, True
            self._touch(capture, "write", name, schema)
        elif action == sqlite3.SQLITE_ALTER_TABLE:
            self._creating = None

    def _touch(self, capture: Capture, access: Access, name: str, schema: str | None) -> None:
        if schema == "temp":
            self._database.add_scratch(name)
        else:
            database = "" if schema is None or schema == "main" else schema
            self._database.touch(capture, access, Table(name, database=database))


def _attach(capture: Capture, file: str | None) -> None:
    """The authorizer is not told which name a file gets, nor the file if it is a parameter."""
    capture.blind |= file is None
    capture.path("glance", file_of(file))


def _execute(capture: Capture, call: Call) -> None:
    connection = getattr(call.args[0], "connection", call.args[0])
    connection._headwater_database.run(capture, call.args[1])
