"""Cut lists into pages. A cursor is an offset in a current list, and an id in a history."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, TypeVar

from headwater.ledger.archive import MAX_ID
from headwater.model.errors import UsageError
from headwater.service.views.common import Page

DEFAULT_LIMIT = 100
MAX_LIMIT = 10_000


class _Row(Protocol):
    @property
    def id(self) -> int: ...


S = TypeVar("S")
R = TypeVar("R", bound=_Row)
V = TypeVar("V")


def by_offset(
    rows: Sequence[S], view: Callable[[S], V], cursor: str | None, limit: int | None
) -> Page[V]:
    """Return a page of `rows`, or with no limit all from the cursor on."""
    start = number_of(cursor) or 0
    stop = len(rows) if limit is None else start + checked_limit(limit)
    following = str(stop) if stop < len(rows) else None
    return Page([view(row) for row in rows[start:stop]], following, len(rows))


def by_id(
    fetch: Callable[[int | None, int], Sequence[R]],
    view: Callable[[R], V],
    cursor: str | None,
    limit: int,
) -> Page[V]:
    """Return a page, newest first, of what `fetch(before, limit)` reads."""
    rows = fetch(number_of(cursor), checked_limit(limit) + 1)
    following = str(rows[limit - 1].id) if len(rows) > limit else None
    return Page([view(row) for row in rows[:limit]], following)


def every(fetch: Callable[[str | None], Page[V]]) -> Iterator[V]:
    """Yield the items of each page that `fetch(cursor)` gives."""
    page = fetch(None)
    yield from page.items
    while page.next is not None:
        page = fetch(page.next)
        yield from page.items


def checked_limit(limit: int) -> int:
    if not 1 <= limit <= MAX_LIMIT:
        raise UsageError(f"The limit must be between 1 and {MAX_LIMIT:,}, not {limit}.", "limit")
    return limit


def is_id(number: int) -> bool:
    """Whether a database could hold this id."""
    return 0 < number <= MAX_ID


def number_of(cursor: str | None) -> int | None:
    if not cursor:
        return None
    if not (cursor.isascii() and cursor.isdigit() and len(cursor) < 19):
        raise UsageError("That is not a cursor. Pass the `next` of the page before.", "cursor")
    return int(cursor)
