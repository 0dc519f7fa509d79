"""Working days as users write them."""

import copy
import warnings
from collections.abc import Container, Iterable
from datetime import date
from itertools import islice
from typing import Any

from msgspec.structs import replace

from headwater.define import arguments, dates
from headwater.define.arguments import checked
from headwater.define.dates import Moment
from headwater.model import calendars
from headwater.model.errors import UsageError

MAX_HOLIDAYS = 100_000
# A container is asked about the same years on every load, so the graph never depends on the date.
ASKED_YEARS = range(1970, 2100)


class Calendar:
    """Working days: those of `days` that are not in `skip`, which is any container of dates.

    Its holidays count as known from the start of the first one's year up to the last one. `since`
    and `until` state other days, inclusive.
    """

    @checked
    def __init__(
        self,
        days: str | Iterable[str] = "mon-fri",
        skip: Container[date] | Iterable[Moment] = (),
        *,
        since: Moment | None = None,
        until: Moment | None = None,
    ) -> None:
        weekdays = dates.weekdays(days)
        first = None if since is None else dates.day(since, "since")
        last = None if until is None else dates.day(until, "until")
        if first and last and first > last:
            raise UsageError(f"since ({first}) comes after until ({last}). Swap them.")
        holidays, doubted = _listed(skip), set[int]()
        if _answers_for_itself(skip):
            years = range((first or date.max).year, ASKED_YEARS.start)
            holidays |= _asked(skip, [*years, *ASKED_YEARS], doubted)
        if known := [day for day in holidays if day.year not in doubted]:
            first, last = first or date(min(known).year, 1, 1), last or max(known)
        self._compiled = calendars.Calendar(
            weekdays,
            calendars.pack(day.toordinal() for day in holidays if day.weekday() in weekdays),
            first.toordinal() if first else None,
            last.toordinal() if last else None,
        )

    @checked
    def nth(self, n: int) -> "Calendar":
        """Keep only the nth working day of each month: 1 is the first, and -1 the last."""
        if self._compiled.nth:
            raise UsageError(f"this is already {self._compiled}. Call nth on the whole calendar.")
        weekdays = self._compiled.weekdays
        most = max(sum((start + n) % 7 in weekdays for n in range(31)) for start in range(7))
        if isinstance(n, bool) or not isinstance(n, int) or not 0 < abs(n) <= most:
            raise UsageError(
                f"no month has a working day {arguments.shown(n)}. Count from its start with 1 to "
                f"{most}, or from its end with -1 to -{most}."
            )
        chosen = copy.copy(self)
        chosen._compiled = replace(self._compiled, nth=n)
        return chosen

    def __contains__(self, day: Moment) -> bool:
        return self._compiled.has(dates.day(day, "a calendar").toordinal())

    def __repr__(self) -> str:
        return f"<calendar of {self._compiled}>"


def compiled(value: object) -> calendars.Calendar | None:
    if value is not None and not isinstance(value, Calendar):
        raise UsageError(
            f"{arguments.shown(value)} is not a calendar. "
            'Write calendar=hw.Calendar(days="mon-fri", skip=...).'
        )
    return None if value is None else value._compiled


def _listed(skip: object) -> set[date]:
    if isinstance(skip, Calendar):
        raise UsageError("skip takes the days off, not another calendar. Give it their dates.")
    if isinstance(skip, str | date):
        skip = [skip]
    if isinstance(skip, type) or not isinstance(skip, Iterable | Container | None):
        raise UsageError(
            f"skip takes a container of dates, not {arguments.shown(skip)}. "
            'Write it like skip=["2026-12-25"] or skip=holidays.US().'
        )
    listed = list(islice(skip, MAX_HOLIDAYS + 1)) if isinstance(skip, Iterable) else []
    if len(listed) > MAX_HOLIDAYS:
        raise UsageError(f"skip may list {MAX_HOLIDAYS:,} dates. Give it an end.")
    return {each if type(each) is date else dates.day(each, "skip") for each in listed}


def _answers_for_itself(skip: object) -> bool:
    """Whether it may hold dates that it does not list, as `holidays.US()` does until asked."""
    plain = type(skip) in (str, list, tuple, set, frozenset, dict) or hasattr(skip, "dtype")
    return isinstance(skip, Container) and not plain


def _asked(skip: Any, years: list[int], doubted: set[int]) -> set[date]:
    """Ask about every day. A year that the container warns about is added to `doubted`."""
    found: set[date] = set()
    asked = 0
    for year in years:
        days = range(date(year, 1, 1).toordinal(), date(year + 1, 1, 1).toordinal())
        asked += len(days)
        with warnings.catch_warnings(record=True, action="always") as raised:
            try:
                found.update(filter(skip.__contains__, map(date.fromordinal, days)))
            except Exception as error:
                raise UsageError(
                    f"skip could not say which days of {year} it holds ({error!r}). It must answer "
                    f"`day in skip` for each date from {years[0]} to {years[-1]}, or be a list."
                ) from None
        if any(not issubclass(each.category, DeprecationWarning) for each in raised or ()):
            doubted.add(year)
    if len(found) == asked:
        raise UsageError("skip holds every day, which leaves none to work. Give it the days off.")
    return found
