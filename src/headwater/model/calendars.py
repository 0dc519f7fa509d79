"""Working days, as plain data. A day is its ordinal, as `date.toordinal` gives it."""

from calendar import monthrange
from collections.abc import Iterable
from datetime import date
from functools import lru_cache
from itertools import accumulate, pairwise

from msgspec import Struct

EVERY_DAY = (0, 1, 2, 3, 4, 5, 6)
DAY_NAMES = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")


class Calendar(Struct, frozen=True, omit_defaults=True):
    """Outside the days whose holidays it knows, only the weekdays count. `expiry` warns of that."""

    weekdays: tuple[int, ...] = EVERY_DAY  # Monday is 0
    holidays: str = ""  # as `pack` gives them
    known_from: int | None = None
    known_until: int | None = None  # inclusive; None if it never runs out
    nth: int = 0  # only this working day of each month; negative counts from the end
    number: int = 1  # tells apart calendars that are used together and differ only in holidays

    def has(self, day: int) -> bool:
        if not self.nth:
            return _works(self.weekdays, self.holidays, day)
        moment = date.fromordinal(day)
        return day == _nth(self.weekdays, self.holidays, self.nth, moment.year, moment.month)

    def nearest(self, day: int, step: int) -> int:
        """Return its first day after this one, or with a `step` of -1 its last before it."""
        day += step
        while not self.has(day):
            day += step
        return day

    def __str__(self) -> str:
        """The rule without the holidays. It identifies stored ticks, so its wording is fixed."""
        days, names = self.weekdays, [DAY_NAMES[day] for day in self.weekdays]
        unbroken = len(days) > 2 and days[-1] - days[0] == len(days) - 1
        listed = f"{names[0]}-{names[-1]}" if unbroken else ",".join(names)
        which = f"working day {self.nth} of the month" if self.nth else "working days"
        return f"{which} ({listed}{f', calendar {self.number}' if self.number > 1 else ''})"


def pack(days: Iterable[int]) -> str:
    """Return days as the gaps between them, which is short to store and quick to compare."""
    return " ".join(str(later - earlier) for earlier, later in pairwise([0, *sorted(days)]))


@lru_cache(maxsize=256)
def _unpack(holidays: str) -> frozenset[int]:
    return frozenset(accumulate(map(int, holidays.split())))


def _works(weekdays: tuple[int, ...], holidays: str, day: int) -> bool:
    return (day - 1) % 7 in weekdays and day not in _unpack(holidays)


@lru_cache(maxsize=4096)
def _nth(weekdays: tuple[int, ...], holidays: str, nth: int, year: int, month: int) -> int | None:
    first = date(year, month, 1).toordinal()
    month_days = range(first, first + monthrange(year, month)[1])
    days = [day for day in month_days if _works(weekdays, holidays, day)]
    return days[nth - 1 if nth > 0 else nth] if abs(nth) <= len(days) else None
