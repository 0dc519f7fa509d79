"""What a SQL statement reads and writes, by sqlglot. Nothing of its values is kept but paths."""

import logging
import re
from dataclasses import dataclass, field
from typing import Any

import sqlglot
from sqlglot import exp

from headwater.lineage import scope
from headwater.lineage.capture import Access
from headwater.lineage.catalog import Table

_FILE_FUNCTION = re.compile(r"read_\w+|\w+_scan|parquet_\w+|sniff_csv|st_read")
_PURE_FUNCTION = re.compile(
    r"range|\w*generate_series|unnest|explode|values|jsonb?_\w+|regexp_\w+|(?:pragma|duckdb|pg)_\w+"
)
_FILE_NAME = re.compile(r".*(?:/.*|\.(?:csv|tsv|parquet|json|jsonl|ndjson|xlsx|gz|zst))", re.I)
_WRITERS = ("insert", "update", "delete", "merge", "create", "alter", "drop", "truncatetable")
_DATA_KINDS = ("", "TABLE", "VIEW")
_REFRESH = re.compile(r"(?is)\s*refresh\s+materialized\s+view\s+(?:concurrently\s+)?([\w.]+)")

# sqlglot logs the statements that it cannot parse, values and all, and the job's log is kept.
logging.getLogger("sqlglot").addFilter(lambda _: not scope.reporting.now)


@dataclass
class Effects:
    tables: list[tuple[Access, Table]] = field(default_factory=list)
    files: list[tuple[Access, str]] = field(default_factory=list)
    parameters: list[tuple[Access, str | int]] = field(default_factory=list)  # that hold paths
    temporary: list[str] = field(default_factory=list)
    attached: list[tuple[str, str]] = field(default_factory=list)  # name and file
    used: str = ""  # the "database", "schema" or "database.schema" that becomes the default
    opaque: bool = False  # it may read more than is listed


def analyse(sql: str, dialect: str) -> list[Effects]:
    if refresh := _REFRESH.match(sql):
        return [Effects([("write", Table.parse(refresh[1]))], opaque=True)]
    try:
        known = dialect if sqlglot.Dialect.get(dialect) else None
        return [_effects(tree, dialect) for tree in sqlglot.parse(sql, read=known) if tree]
    except (sqlglot.errors.SqlglotError, RecursionError):
        return [Effects(opaque=True)]


def _effects(tree: Any, dialect: str) -> Effects:
    effects = Effects(opaque=tree.key in ("command", "execute"))
    if tree.key == "attach":
        effects.attached.append((tree.this.alias, tree.this.unalias().name))
    elif tree.key == "use":
        effects.used = ".".join(part.name for part in tree.this.parts)
    elif tree.key == "describe" and tree.args.get("style") != "ANALYZE":
        effects.tables += [("glance", _table(node)) for node in tree.find_all(exp.Table)]
    elif tree.key not in ("create", "drop", "alter") or _kind(tree) in _DATA_KINDS:
        _add_tables(effects, tree, dialect)
    if tree.key == "copy" and dialect == "duckdb":  # a server's files are not this machine's
        for file in tree.args.get("files") or ():
            _add_files(effects, "read" if tree.args.get("kind") else "write", file, tree)
    return effects


def _table(node: Any) -> Table:
    return Table(node.name, node.db, node.catalog)


def _kind(tree: Any) -> str:
    return str(tree.args.get("kind") or "").upper()


def _add_tables(effects: Effects, tree: Any, dialect: str) -> None:
    for node in tree.find_all(exp.Table):
        if isinstance(node.this, exp.Func):
            _add_function(effects, node.this, tree)
        elif not node.name or node.find_ancestor(exp.Reference, exp.LikeProperty, exp.Lock):
            continue
        elif dialect == "duckdb" and _FILE_NAME.fullmatch(node.name):
            effects.files.append(("read", node.name))
        elif writer := _writer(node):
            if _is_temporary(writer):
                effects.temporary.append(node.name)
            if not _only_defines(writer):
                effects.tables.append(("write", _table(node)))
        elif node.db or not _is_common_table(node):
            effects.tables.append(("read", _table(node)))


def _writer(table: Any) -> Any:
    """Return the statement or clause whose target a table is, or None."""
    node = table.parent if isinstance(table.parent, exp.Schema) else table
    parent = node.parent
    if parent is None:
        return None
    is_target = (
        (parent.key in _WRITERS and node.arg_key in ("this", "tables", "expressions"))
        or parent.key in ("into", "alterrename", "renametable")
        or (parent.key == "copy" and parent.args.get("kind"))
    )
    return parent if is_target else None


def _only_defines(writer: Any) -> bool:
    """Readers too run CREATE TABLE IF NOT EXISTS, which changes no data."""
    return writer.key == "create" and not (writer.expression or writer.args.get("replace"))


def _is_temporary(writer: Any) -> bool:
    if writer.key == "create":
        return writer.find(exp.TemporaryProperty) is not None
    return bool(writer.args.get("temporary"))


def _is_common_table(table: Any) -> bool:
    """Whether a WITH clause in scope defines the name. Its own body sees the real table."""
    name = table.name.casefold()
    inside = table
    while (node := inside.parent) is not None:
        if isinstance(node, exp.With):
            last = len(node.expressions) if node.args.get("recursive") else inside.index
            visible = node.expressions[:last]
        else:
            clauses = [each for each in node.args.values() if isinstance(each, exp.With)]
            visible = [cte for each in clauses if each is not inside for cte in each.expressions]
        if any(cte.alias.casefold() == name for cte in visible):
            return True
        inside = node
    return False


def _add_function(effects: Effects, function: Any, tree: Any) -> None:
    anonymous = isinstance(function, exp.Anonymous)
    name = (function.name if anonymous else function.sql_name()).lower()
    arguments = function.expressions
    if not anonymous and function.this is not None:
        arguments = [function.this]
    if name.startswith(("postgres_", "mysql_", "sqlite_")):
        effects.opaque = True  # their first argument is a connection string
    elif _FILE_FUNCTION.fullmatch(name) and arguments:
        _add_files(effects, "read", arguments[0], tree)
    elif not _PURE_FUNCTION.fullmatch(name):
        effects.opaque = True


def _add_files(effects: Effects, access: Access, node: Any, tree: Any) -> None:
    if isinstance(node, exp.Array):
        for each in node.expressions:
            _add_files(effects, access, each, tree)
    elif isinstance(node, exp.Literal | exp.Identifier):
        effects.files.append((access, node.name))
    elif isinstance(node, exp.Placeholder) and node.this:
        name = str(node.name)
        effects.parameters.append((access, int(name) - 1 if name.isdigit() else name))
    elif isinstance(node, exp.Placeholder) and (place := _position(node, tree)) is not None:
        effects.parameters.append((access, place))
    else:
        effects.opaque = True


def _position(placeholder: Any, tree: Any) -> int | None:
    """Count the `?` before one. A tree is not in the order of its text, so write it out again."""
    marker = "headwater_marker"
    placeholder.set("this", marker)
    text = tree.sql(dialect="duckdb", comments=False)
    placeholder.set("this", None)
    before, found, _ = text.partition(marker)
    return re.sub(r"'[^']*'|\"[^\"]*\"", "", before).count("?") if found else None
