"""Statements, and the shapes that many of them share.

They are plain SQL that both databases take, with every value a `:parameter`. Only the names of
our own tables and columns are ever formatted into one. Importing a library that builds SQL would
take longer than all the rest of a short command.
"""

import re
from collections.abc import Callable, Mapping
from functools import cached_property
from operator import itemgetter
from typing import Any

from headwater.ledger.tables import Dialect, Table

Values = Mapping[str, Any]

PARAMETER = re.compile(r"(?<![:\w]):(\w+)")


class Statement:
    def __init__(self, sql: str, *, postgresql: str | None = None) -> None:
        """`postgresql` is for the few statements that the two databases spell differently."""
        for_psycopg = PARAMETER.sub(r"%(\1)s", (postgresql or sql).replace("%", "%%"))
        self.text: dict[Dialect, str] = {"sqlite": sql, "postgresql": for_psycopg}

    @cached_property
    def by_position(self) -> tuple[str, Callable[[Values], Any]]:
        """SQLite's text, and what to bind for a row. Its driver would look up each name anew."""
        sql = self.text["sqlite"]
        if len(names := PARAMETER.findall(sql)) < 2:
            return sql, lambda row: row
        return PARAMETER.sub("?", sql), itemgetter(*names)


class Rows(Statement):
    """Stores whole rows of a table, no two of which have the same key.

    PostgreSQL is given many at once as JSON, since its driver and its server each spend more on
    a statement than on a row.
    """

    def __init__(self, table: Table, *changing: str) -> None:
        conflict = _on_conflict(table, changing) if changing else ""
        super().__init__(insertion(table) + conflict)
        rows = f"json_populate_recordset(NULL::{table.name}, %s::json)"
        self.from_json = f"INSERT INTO {table.name} SELECT * FROM {rows}{conflict}"


def matching(*names: str) -> str:
    """The condition that each of these columns equals the parameter of its name."""
    return " AND ".join(f"{name} = :{name}" for name in names) or "TRUE"


def parameters(*names: str) -> dict[str, str]:
    return {name: f":{name}" for name in names}


def bodies(table: Table, *names: str) -> Statement:
    return Statement(f"SELECT body FROM {table.name} WHERE {matching(*names)}")


def insertion(table: Table) -> str:
    """Insert a whole row, but for an id that the database gives out."""
    names = [name for name in table.columns if not (table.numbered and name in table.key)]
    values = ", ".join(f":{name}" for name in names)
    return f"INSERT INTO {table.name} ({', '.join(names)}) VALUES ({values})"


def upsert(table: Table, *changing: str) -> Statement:
    """Insert a row, or set the given columns of the row that has its key."""
    return Statement(insertion(table) + _on_conflict(table, changing))


def _on_conflict(table: Table, changing: tuple[str, ...]) -> str:
    key, new = ", ".join(table.key), ", ".join(f"{name} = excluded.{name}" for name in changing)
    return f" ON CONFLICT ({key}) DO UPDATE SET {new}"


def drop(table: Table) -> Statement:
    """Delete a row by its key."""
    return Statement(f"DELETE FROM {table.name} WHERE {matching(*table.key)}")


def along(table: Table, shown: str, index: Mapping[str, str], *also: str, newest: bool) -> str:
    """Select in order of id, through the index that starts with these columns, of these values.

    Left to guess, PostgreSQL may walk the whole table by id in search of a rare value. It does not
    see that a list names one value twice, so only the right index gives the order asked for.
    """
    conditions = [
        f"{name} = {value}" if place else f"{name} IN ({value}, {value})"
        for place, (name, value) in enumerate(index.items())
    ]
    where = " AND ".join([*conditions, *also])
    order = ", ".join(f"{name} DESC" if newest else name for name in [*list(index)[:1], "id"])
    return f"SELECT {shown} FROM {table.name} WHERE {where} ORDER BY {order}"
