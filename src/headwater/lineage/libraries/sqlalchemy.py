"""Every statement that a SQLAlchemy engine sends, whichever driver is beneath it."""

from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from headwater.lineage import scope
from headwater.lineage.capture import Capture
from headwater.lineage.sql import Database, file_of

_DIALECTS = {"postgresql": "postgres", "mssql": "tsql", "mariadb": "mysql"}
_databases: WeakKeyDictionary[Any, Database] = WeakKeyDictionary()


def patch(sqlalchemy: ModuleType) -> None:
    sqlalchemy.event.listen(sqlalchemy.Engine, "before_cursor_execute", _on_execute)


def _on_execute(connection: Any, _cursor: object, statement: str, *_: object) -> None:
    scope.report(_describe, connection, statement)


def _describe(capture: Capture, connection: Any, statement: str) -> None:
    if (database := _databases.get(connection)) is None:
        dialect = _DIALECTS.get(connection.dialect.name, connection.dialect.name)
        name = connection.engine.url.database or ""
        embedded = dialect in ("sqlite", "duckdb")
        database = Database(dialect, file=file_of(name)) if embedded else Database(dialect, name)
        _databases[connection] = database
    database.run(capture, statement)
