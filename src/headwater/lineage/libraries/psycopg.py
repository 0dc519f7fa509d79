"""psycopg 3: every kind of cursor, which a connection's own `execute` uses too."""

from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from headwater.lineage.capture import Capture
from headwater.lineage.sql import Database
from headwater.lineage.wrapping import Call, wrap

_databases: WeakKeyDictionary[Any, Database] = WeakKeyDictionary()


def patch(psycopg: ModuleType) -> None:
    for name in ("Cursor", "ServerCursor", "AsyncCursor", "AsyncServerCursor"):
        wrap(getattr(psycopg, name), "execute executemany stream copy", _describe)


def _describe(capture: Capture, call: Call) -> None:
    connection = call.args[0].connection
    if (database := _databases.get(connection)) is None:
        database = _databases[connection] = Database("postgres", connection.info.dbname)
    query = call.argument(1, "query", "statement")
    if isinstance(query, bytes):
        query = query.decode(connection.info.encoding)
    elif not isinstance(query, str):
        query = query.as_string(connection)
    # sqlglot does not know psycopg's placeholders for binary and text values.
    database.run(capture, query.replace("%b", "%s").replace("%t", "%s").replace("%%", "%"))
