"""How a table is described, and the SQL that creates it.

A new ledger is made from these descriptions and an old one by the migrations. A test holds that
the two come out the same.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

Dialect = Literal["sqlite", "postgresql"]


class Kind(NamedTuple):
    """A column's type, in each dialect."""

    sqlite: str
    postgresql: str


BOOLEAN = Kind("BOOLEAN", "BOOLEAN")
DOUBLE = Kind("DOUBLE", "DOUBLE PRECISION")
INTEGER = Kind("INTEGER", "INTEGER")
LONG = Kind("BIGINT", "BIGINT")
TEXT = Kind("TEXT", "TEXT")
NAME = Kind("TEXT", 'TEXT COLLATE "C"')
# In SQLite only a key of type INTEGER is the row's own id, which needs no second tree.
ID = Kind("INTEGER", "BIGINT")
# The database gives out these ids, and none of them twice.
SERIAL = Kind("INTEGER PRIMARY KEY AUTOINCREMENT", "BIGSERIAL PRIMARY KEY")


class Column(NamedTuple):
    name: str
    kind: Kind
    key: bool = False
    null: bool = False


class Index(NamedTuple):
    name: str
    columns: str
    where: str = ""  # SQLite uses the index only for a query that repeats this word for word
    unique: bool = False


class Table:
    def __init__(self, name: str, *parts: Column | Index, without_rowid: bool = False) -> None:
        self.name = name
        self.columns = {part.name: part for part in parts if isinstance(part, Column)}
        self.key = [name for name, column in self.columns.items() if column.key]
        self.numbered = any(column.kind == SERIAL for column in self.columns.values())
        self._indexes = sorted(part for part in parts if isinstance(part, Index))
        self._without_rowid = without_rowid

    def creation(self, dialect: Dialect) -> Iterator[str]:
        """Yield the statements that create it and its indexes."""
        lines = [
            f"{column.name} {getattr(column.kind, dialect)}{'' if column.null else ' NOT NULL'}"
            for column in self.columns.values()
        ]
        if not self.numbered:
            lines.append(f"PRIMARY KEY ({', '.join(self.key)})")
        storage = " WITHOUT ROWID" if self._without_rowid and dialect == "sqlite" else ""
        yield f"CREATE TABLE {self.name} ({', '.join(lines)}){storage}"
        for index in self._indexes:
            kind = "UNIQUE INDEX" if index.unique else "INDEX"
            where = f" WHERE {index.where}" if index.where else ""
            yield f"CREATE {kind} {index.name} ON {self.name} ({index.columns}){where}"
