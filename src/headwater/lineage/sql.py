"""Charge an attempt with the tables and files that its SQL names."""

import os
import re
from collections.abc import Container, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING

from headwater.lineage import places
from headwater.lineage.capture import Access, Capture
from headwater.lineage.catalog import Table, database_name

if TYPE_CHECKING:
    from headwater.lineage.statements import Effects

MAX_STATEMENTS = 500  # different ones in an attempt; each takes about 0.4 ms to parse
MAX_STATEMENT_LENGTH = 100_000
_MAX_CACHED_CHARACTERS = 2_000_000
_MAX_SCRATCH = 10_000
_NO_DATA = re.compile(
    r"\s*(?:begin|commit|end|rollback|savepoint|release|set|reset|show|pragma|install|load|"
    r"vacuum|analyze|checkpoint|create\s+(?:or\s+replace\s+)?secret)\b[^;]*;?\s*",
    re.IGNORECASE,
)
_SEARCH_PATH = re.compile(
    r"\s*(?:re)?set\s+(?:session\s+)?(?:search_path|schema)\b\s*(?:=|to\b)?([^;]*);?", re.IGNORECASE
)
_INSERT = re.compile(r"\s*(?:insert|replace)\s[^';]{1,4000}?\bvalues\s*\(", re.IGNORECASE)
_SUBQUERY = re.compile(r"\bselect\b|;\s*\S", re.IGNORECASE)
_COMPARED_LITERAL = re.compile(
    r"""('(?:[^']|'')*'|"[^"]*")|(?<=[=<>])\s*(?:\d+\b|'[^'\\]*'(?!'))"""
)
_SYSTEM_SCHEMAS = ("information_schema", "pg_catalog", "pg_temp", "temp", "sys")
_SYSTEM_TABLES = ("pg_", "sqlite_", "duckdb_", "iceberg_tables", "iceberg_namespace_properties")

_DEFAULT_SCHEMAS = {"postgres": "public", "duckdb": "main", "sqlite": "main"}


class Database:
    """What is known of one connection. An embedded database has a `file`, "" if in memory."""

    def __init__(self, dialect: str, name: str = "", *, file: str | None = None) -> None:
        self.dialect = dialect
        self.name = name
        self._files: dict[str, str] = {}  # by the name that each is attached as
        self._scratch: set[str] = set()
        self._search_path: list[str] = []
        if file is not None:
            self.name = database_name(file) if file else "memory"
            self.attach(self.name, file)

    def attach(self, name: str, file: str) -> None:
        self._files[name.casefold()] = places.normal(file)

    def add_scratch(self, name: str) -> None:
        """Note a table that lasts no longer than the connection, and hides any of its name."""
        if len(self._scratch) < _MAX_SCRATCH:
            self._scratch.add(name.casefold())

    def touch(self, capture: Capture, access: Access, table: Table) -> None:
        name, schema, database = table[:3]
        if schema.casefold() in _SYSTEM_SCHEMAS or name.casefold().startswith(_SYSTEM_TABLES):
            return
        if not schema and name.casefold() in self._scratch:
            return
        if not database and schema.casefold() in self._files:
            database, schema = schema, ""
        database = database or self.name
        file = self._files.get(database.casefold())
        if file == "":
            return
        schemas = [schema] if schema else self._search_path
        tables = [
            Table(name, each, database, file or "")
            for each in schemas or [_DEFAULT_SCHEMAS.get(self.dialect, "")]
        ]
        capture.table(access, next(filter(capture.catalog.called, tables), tables[0]))

    def run(
        self, capture: Capture, sql: str, parameters: object = None, variables: Container[str] = ()
    ) -> None:
        """`variables` are the caller's data frames, which DuckDB reads as if they were tables."""
        if setting := _SEARCH_PATH.match(sql):
            names = re.findall(r"[\w$]+", setting[1])
            self._search_path = [name for name in names if name.lower() not in ("default", "$user")]
        if _NO_DATA.fullmatch(sql):
            return
        for effects in _parse(capture, self.dialect, sql):
            capture.blind |= effects.opaque
            for name, file in effects.attached:
                self.attach(name or database_name(file), file_of(file))
            if effects.used:
                self._search_path = effects.used.split(".")
                if self._search_path[0].casefold() in self._files:
                    self.name = self._search_path.pop(0)
            for name in effects.temporary:
                self.add_scratch(name)
            for access, table in effects.tables:
                in_python = access == "read" and not table.schema and table.name in variables
                self.touch(capture, "glance" if in_python else access, table)
            for access, path in effects.files:
                capture.path(access, path)
            for access, parameter in effects.parameters:
                capture.source(access, _bound(parameters, parameter))


def file_of(database: object) -> str:
    """Return the file that SQLite or DuckDB would open for a name, or "" for memory."""
    name = os.fsdecode(database) if isinstance(database, str | bytes | os.PathLike) else ""
    if name.startswith("file:"):
        name, _, options = name.partition("?")
        if "mode=memory" in options:
            return ""
        name = name if name.startswith("file:/") else name.removeprefix("file:")
    # A connection string is no file, and may hold a password.
    is_service = "=" in os.path.basename(name) or re.match(r"(?!file:)\w+:", name)
    return "" if name.startswith(":") or is_service else name


def _bound(parameters: object, parameter: str | int) -> object:
    if isinstance(parameters, Mapping):
        return parameters[parameter]
    if isinstance(parameters, Sequence) and isinstance(parameter, int):
        return parameters[parameter]
    raise LookupError(parameter)


class _Cache:
    def __init__(self) -> None:
        self.effects: dict[tuple[str, str], list[Effects]] = {}
        self.characters = 0


_cache = _Cache()


def _parse(capture: Capture, dialect: str, sql: str) -> "list[Effects]":
    # Statements that differ only in their values are parsed once.
    if (insert := _INSERT.match(sql)) and not _SUBQUERY.search(sql, insert.end()):
        sql = f"{insert[0]}0)"
    if len(sql) > MAX_STATEMENT_LENGTH or not _has_sqlglot():
        capture.blind = True
        return []
    key = (dialect, _COMPARED_LITERAL.sub(lambda match: match[1] or "0", sql))
    if (effects := _cache.effects.get(key)) is not None:
        return effects
    if capture.statements_parsed >= MAX_STATEMENTS:
        capture.blind = True
        return []
    from headwater.lineage.statements import analyse

    capture.statements_parsed += 1
    if _cache.characters > _MAX_CACHED_CHARACTERS:
        _cache.effects.clear()
        _cache.characters = 0
    _cache.characters += len(sql)
    effects = _cache.effects[key] = analyse(sql, dialect)
    return effects


@cache
def _has_sqlglot() -> bool:
    try:
        import sqlglot  # noqa: F401
    except ImportError:
        return False
    return True
