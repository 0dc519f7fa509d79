"""Hours, days, weeks and months in a zone.

Periods are numbered, and a number gives a key and two instants by arithmetic, so nothing is ever
listed in advance. The numbering covers all time; `has` says which numbers are in the scheme.
"""

from collections.abc import Iterator
from datetime import date, datetime
from functools import cached_property
from typing import Literal

from msgspec import Struct

from headwater.model.calendars import EVERY_DAY, Calendar
from headwater.model.cron import Cron
from headwater.model.times import NEVER, zone

Kind = Literal["hourly", "daily", "weekly", "monthly"]


class Periods(Struct, frozen=True, dict=True, omit_defaults=True):
    kind: Kind
    start: float  # an instant in the first period; for hours, exactly its start
    end: float | None = None  # periods that start at or after this are outside
    tz: str = "UTC"
    due_at_start: bool = False
    delay_seconds: float = 0.0
    weekdays: tuple[int, ...] = EVERY_DAY  # daily only; Monday is 0
    skip: tuple[str, ...] = ()  # daily only: keys that are left out, sorted
    first_day: int = 0  # weekly only
    due_on: Cron | None = None  # a period then waits for the next tick before it falls due
    ticked_only: bool = False  # leave out the periods that hold no tick of `due_on`
    calendar: Calendar | None = None  # daily only, in place of `weekdays` and `skip`
    seconds: int = 3600  # hourly only: another length, in whole minutes, for a runtime's schedule

    @cached_property
    def scheme(self) -> str:
        """What records belong to: the kind and zone, and not the start or end."""
        if self.seconds != 3600:
            return f"{self.seconds}s+{self.start % self.seconds:.0f}:{self.tz}"
        return f"{self.kind}:{self.tz}" + (f":{self.first_day}" if self.first_day else "")

    @cached_property
    def first(self) -> int:
        return self.number_at(self.start)

    @cached_property
    def stop(self) -> float:
        """The number after the last period."""
        return NEVER if self.end is None else self.number_at(self.end - 0.001) + 1

    @cached_property
    def _skipped(self) -> frozenset[int]:
        return frozenset(map(self.number, self.skip))

    def starts(self, number: int) -> float:
        if self.kind == "hourly":
            return number * self.seconds + self.start % self.seconds
        day = self._first_date(number)
        return datetime(day.year, day.month, day.day, tzinfo=zone(self.tz)).timestamp()

    def ends(self, number: int) -> float:
        return self.starts(number + 1)

    def falls_due(self, number: int) -> float:
        due = self.starts(number if self.due_at_start else number + 1) + self.delay_seconds
        return self.due_on.after(due - 0.001) if self.due_on else due

    def number_at(self, time: float) -> int:
        """Return the period that holds an instant."""
        if self.kind == "hourly":
            return int((time - self.start % self.seconds) // self.seconds)
        number = self._number_of(datetime.fromtimestamp(time, zone(self.tz)).date())
        # A clock set back across midnight shows yesterday's date after today has begun.
        return number + 1 if time >= self.starts(number + 1) else number

    def key(self, number: int) -> str:
        if self.kind == "hourly":
            moment = datetime.fromtimestamp(self.starts(number), zone(self.tz))
            return moment.isoformat(timespec="minutes")
        text = self._first_date(number).isoformat()
        return text[:7] if self.kind == "monthly" else text

    def number(self, key: str) -> int:
        """Return the period of a well-formed key."""
        if self.kind == "hourly":
            return self.number_at(datetime.fromisoformat(key).timestamp())
        if self.kind == "monthly":
            return int(key[:4]) * 12 + int(key[5:7]) - 1
        return self._number_of(date.fromisoformat(key))

    def in_calendar(self, number: int) -> bool:
        """Whether the working days allow a period, whatever the start and end."""
        if self.ticked_only and self.due_on:
            return self.due_on.after(self.starts(number) - 0.001) < self.ends(number)
        if self.kind != "daily":
            return True
        if (number - 1) % 7 not in self.weekdays or number in self._skipped:
            return False
        if self.calendar and not self.calendar.has(number):
            return False
        # A zone that moved across the date line has a day with no time in it.
        return self.tz == "UTC" or self.starts(number) < self.ends(number)

    def has(self, number: int) -> bool:
        return self.first <= number < self.stop and self.in_calendar(number)

    def shift(self, number: int, offset: int) -> int:
        """Step `offset` periods along the calendar, past the start or end if need be."""
        if self.kind != "daily" and not self.ticked_only:
            return number + offset
        step = 1 if offset > 0 else -1
        for _ in range(abs(offset)):
            number += step
            while not self.in_calendar(number):
                number += step
        return number

    def between(self, first: int, last: int) -> Iterator[int]:
        """Yield the scheme's periods from `first` to `last`, inclusive."""
        numbers = range(max(first, self.first), int(min(last + 1, self.stop)))
        return filter(self.in_calendar, numbers)

    def count(self, first: int, last: int) -> int:
        if self.ticked_only or self.calendar or self.skip or self.weekdays != EVERY_DAY:
            return sum(1 for _ in self.between(first, last))
        return max(0, int(min(last + 1, self.stop)) - max(first, self.first))

    def overlapping(self, start: float, end: float) -> range:
        """Return the periods that share time with the half-open span, in the scheme or not."""
        return range(self.number_at(start), self.number_at(end - 0.001) + 1)

    def before(self, number: int) -> int | None:
        """Return the scheme's last period before this one."""
        earlier = self.shift(int(min(number, self.stop)), -1)
        return earlier if earlier >= self.first else None

    def following(self, number: int) -> int | None:
        """Return the scheme's first period after this one."""
        later = self.shift(max(number, self.first - 1), 1)
        return later if later < self.stop else None

    def newest_due(self, now: float) -> int | None:
        now = self.due_on.before(now) if self.due_on else now
        return self.before(self.number_at(now - self.delay_seconds) + self.due_at_start)

    def _first_date(self, number: int) -> date:
        if self.kind == "monthly":
            return date(number // 12, number % 12 + 1, 1)
        return date.fromordinal(number if self.kind == "daily" else number * 7 + self.first_day + 1)

    def _number_of(self, day: date) -> int:
        if self.kind == "monthly":
            return day.year * 12 + day.month - 1
        ordinal = day.toordinal()
        return ordinal if self.kind == "daily" else (ordinal - 1 - self.first_day) // 7
