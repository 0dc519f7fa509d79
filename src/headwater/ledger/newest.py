"""An asset's heads from the newest down, for finding the partition that stands for all of it."""

from collections.abc import Iterator

from headwater.ledger import codec
from headwater.ledger.database import Database
from headwater.ledger.statements import Statement, matching
from headwater.model.records import Update

_FIRST_PAGE_ROWS = 50


def _descending(column: str) -> Statement:
    return Statement(
        "SELECT (SELECT body FROM updates WHERE updates.id = page.position) FROM "
        f"(SELECT position FROM heads WHERE {matching('asset', 'scheme')} "
        f"ORDER BY {column} DESC LIMIT :limit OFFSET :offset) AS page"
    )


_BY_KEY, _BY_POSITION = _descending("key"), _descending("position")


def last_heads(
    database: Database, asset: str, scheme: str, *, by_key: bool
) -> Iterator[list[Update]]:
    """Yield pages of heads, from the greatest keys or the last written. A page has no order."""
    statement, place = _BY_KEY if by_key else _BY_POSITION, codec.column(asset)
    offset, limit = 0, _FIRST_PAGE_ROWS
    while rows := database.query(statement, asset=place, scheme=scheme, limit=limit, offset=offset):
        yield codec.UPDATE.all(rows)
        # Pages double, so that passing over many heads costs little more than reading them.
        offset, limit = offset + limit, 2 * limit
