"""`IN` over a list of any length, sent as one JSON parameter of one fixed statement."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import ColumnElement, bindparam
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from headwater.ledger.codec import column


class _Listed(FunctionElement[Any]):
    inherit_cache = True


def is_listed(*columns: ColumnElement[Any]) -> ColumnElement[Any]:
    """The condition that these text columns equal some row of the parameter `listed`."""
    return _Listed(bindparam("listed"), *columns)


def listed(rows: Iterable[Sequence[str]]) -> str:
    """The value of the parameter `listed`."""
    return json.dumps([list(map(column, row)) for row in rows])


@compiles(_Listed, "sqlite")
def _on_sqlite(element: _Listed, compiler: Any, **options: Any) -> str:
    rows, *columns = (compiler.process(each, **options) for each in element.clauses)
    fields = ", ".join(f"json_extract(value, '$[{n}]')" for n in range(len(columns)))
    return f"({', '.join(columns)}) IN (SELECT {fields} FROM json_each({rows}))"


@compiles(_Listed, "postgresql")
def _on_postgresql(element: _Listed, compiler: Any, **options: Any) -> str:
    rows, *columns = (compiler.process(each, **options) for each in element.clauses)
    fields = ", ".join(f"value ->> {n}" for n in range(len(columns)))
    source = f"json_array_elements(CAST({rows} AS json))"
    return f"({', '.join(columns)}) IN (SELECT {fields} FROM {source})"
