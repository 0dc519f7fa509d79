"""A slip in a filter is shown beside the filter, where it can be put right."""

from contextlib import suppress
from typing import Any

from headwater.model.errors import NotFoundError, UsageError
from headwater.service import Service
from headwater.service.finding import index_of

MATCHES = 10


def beside_filter(service: Service, error: UsageError, name: str | None) -> dict[str, Any]:
    """Nobody types a long name whole, so a part of one leads to the names that hold it."""
    names: list[str] = []
    total = 0
    if name and isinstance(error, NotFoundError):
        with suppress(UsageError):
            names, total = index_of(service.topology).best(name, MATCHES)
    if name in names:  # then something else was not found
        names, total = [], 0
    return {"problem": str(error), "meant": names, "meant_total": total}
