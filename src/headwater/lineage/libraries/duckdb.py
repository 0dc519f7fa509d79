"""DuckDB: its SQL, and the methods that name a file or a table."""

import sys
from collections.abc import Callable
from inspect import CO_OPTIMIZED
from types import FrameType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from headwater.lineage import scope
from headwater.lineage.capture import Access, Capture
from headwater.lineage.catalog import Table
from headwater.lineage.sql import Database, file_of
from headwater.lineage.wrapping import SKIPPED_FILE, Call, replace, source, wrap

_FILE_READERS = "read_csv read_json read_parquet from_csv_auto from_parquet"
_FILE_NAMES = ("path_or_buffer", "name", "file_glob", "file_globs")
_FRAME_LIBRARIES = ("pandas", "polars", "pyarrow", "numpy", "duckdb", "_duckdb")
_USES_SNAPSHOT = frozenset(("locals", "vars", "exec", "eval", "f_locals"))
_CALL = compile("__headwater_call(*__headwater_args, **__headwater_kwargs)", SKIPPED_FILE, "eval")

_databases: WeakKeyDictionary[Any, Database] = WeakKeyDictionary()
_default = Database("duckdb", file="")
_Describe = Callable[[Capture, Database, Any, Call, "_Variables"], None]


def patch(duckdb: ModuleType) -> None:
    connection, relation = duckdb.DuckDBPyConnection, duckdb.DuckDBPyRelation
    replace(duckdb, "connect", _connecting)
    replace(connection, "cursor duplicate", _duplicating)
    for owner, first in ((duckdb, 0), (connection, 1)):
        wrap(owner, _FILE_READERS, source("read", first, *_FILE_NAMES))
        replace(owner, "execute executemany sql query from_query", _in_caller(first, _run))
        replace(owner, "table view", _in_caller(first, _named("read")))
        replace(owner, "append", _in_caller(first, _named("write")))
        replace(owner, "register", _in_caller(first, _register))
    wrap(relation, "to_csv write_csv to_parquet write_parquet", source("write", 1, "file_name"))
    wrap(relation, "create to_table insert_into", _write_relation)


class _Variables:
    """The caller's data frames, by name."""

    def __init__(self, *namespaces: dict[str, Any]) -> None:
        self._namespaces = namespaces

    def __contains__(self, name: object) -> bool:
        return any(
            type(namespace.get(str(name))).__module__.partition(".")[0] in _FRAME_LIBRARIES
            for namespace in self._namespaces
        )


def _connecting(original: Callable[..., Any]) -> Callable[..., Any]:
    def connect(*args: Any, **kwargs: Any) -> Any:
        connection = original(*args, **kwargs)
        file = file_of(Call(args, kwargs).argument(0, "database"))
        _databases[connection] = Database("duckdb", file=file)
        scope.report(Capture.path, "glance", file)
        return connection

    return connect


def _duplicating(original: Callable[..., Any]) -> Callable[..., Any]:
    def duplicate(connection: Any, *args: Any, **kwargs: Any) -> Any:
        copy = original(connection, *args, **kwargs)
        _databases[copy] = _database(connection)
        return copy

    return duplicate


def _database(connection: Any) -> Database:
    return _default if connection is None else _databases.get(connection, _default)


def _in_caller(first: int, describe: _Describe) -> Callable[[Any], Callable[..., Any]]:
    """Wrap a function in which DuckDB looks up table names among its caller's variables.

    The call is made from a frame that has the caller's variables, as ours has not.
    """

    def make(original: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            caller = sys._getframe().f_back
            if caller is None:
                return original(*args, **kwargs)
            call = Call(args[first:], kwargs)
            subject = call.argument(0, "query", "table_name", "view_name")
            variables = _locals(caller)
            if scope.active:
                database = _database(args[0] if first and args else _connection(kwargs))
                frames = _Variables(variables, caller.f_globals)
                scope.report(describe, database, subject, call, frames)
            variables.update(
                __headwater_call=original, __headwater_args=args, __headwater_kwargs=kwargs
            )
            return eval(_CALL, caller.f_globals, variables)

        return wrapper

    return make


def _connection(kwargs: dict[str, Any]) -> object:
    connection = kwargs.get("connection")
    return connection if hasattr(connection, "cursor") else None


def _locals(frame: FrameType) -> dict[str, Any]:
    """Copy all of a frame's variables: a view can name one that the query does not."""
    held = frame.f_locals
    variables = dict(held)
    # Before Python 3.13 a function keeps the snapshot that we asked for, and with it every value,
    # even past `del`. Unless the function or a debugger uses the snapshot too, empty it.
    code = frame.f_code
    is_snapshot = sys.version_info < (3, 13) and code.co_flags & CO_OPTIMIZED
    if is_snapshot and _USES_SNAPSHOT.isdisjoint(code.co_names) and sys.gettrace() is None:
        held.clear()
    return variables


def _run(capture: Capture, database: Database, query: Any, call: Call, frames: _Variables) -> None:
    sql = query if isinstance(query, str) else query.query
    parameters = call.kwargs.get("params") or call.argument(1, "parameters")
    database.run(capture, sql, parameters, frames)


def _named(access: Access) -> _Describe:
    def describe(
        capture: Capture, database: Database, name: str, _: Call, frames: _Variables
    ) -> None:
        if access == "write" or name not in frames:
            database.touch(capture, access, Table.parse(name.replace('"', "")))

    return describe


def _register(_: Capture, database: Database, name: str, *_rest: object) -> None:
    database.add_scratch(name)


def _write_relation(capture: Capture, call: Call) -> None:
    """A relation does not tell its connection, which is certain only if just one is known."""
    table = Table.parse(call.argument(1, "table_name").replace('"', ""))
    databases = {database.name: database for database in list(_databases.values())}
    if len(databases) == 1:
        databases.popitem()[1].touch(capture, "write", table)
