"""`IN` over a list of any length, sent as one JSON parameter of one fixed statement."""

import json
from collections.abc import Iterable, Sequence

from headwater.ledger.codec import column
from headwater.ledger.statements import Statement


def among_listed(select: str, *columns: str, also: str = "TRUE") -> Statement:
    """Select the rows whose text columns equal some row of the parameter `listed`."""

    def spelled(field: str, source: str) -> str:
        fields = ", ".join(field.format(place) for place in range(len(columns)))
        among = f"({', '.join(columns)}) IN (SELECT {fields} FROM {source})"
        return f"{select} WHERE {among} AND {also}"

    return Statement(
        spelled("json_extract(value, '$[{}]')", "json_each(:listed)"),
        postgresql=spelled("value ->> {}", "json_array_elements(CAST(:listed AS json))"),
    )


def listed(rows: Iterable[Sequence[str]]) -> str:
    """The value of the parameter `listed`."""
    return json.dumps([list(map(column, row)) for row in rows])
