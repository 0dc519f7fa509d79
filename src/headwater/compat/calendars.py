"""Which crons tick once in each period, and so can stand for time partitions."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from headwater.define.partitions import Daily, Hourly, Monthly, Scheme, Weekly
from headwater.model.calendars import DAY_NAMES
from headwater.model.cron import Cron
from headwater.model.periods import Kind

_SHORTEST_MONTH_DAYS = 28


@dataclass(frozen=True)
class Calendar:
    kind: Kind
    offset: timedelta  # of the tick, from the start of its period
    weekdays: tuple[str, ...] = DAY_NAMES

    def scheme(self, start: datetime, end: datetime | None, **options: Any) -> Scheme:
        if self.kind == "weekly":
            return Weekly(start, end, first_day=self.weekdays[0], **options)
        if self.kind == "daily":
            return Daily(start, end, days=self.weekdays, **options)
        return (Hourly if self.kind == "hourly" else Monthly)(start, end, **options)


def calendar_of(cron: Cron) -> Calendar | None:
    minute, hour, day, month, weekday = cron.expression.split()
    if not minute.isdigit() or month != "*":
        return None
    if (hour, day, weekday) == ("*", "*", "*"):
        return Calendar("hourly", timedelta(minutes=int(minute)))
    if not hour.isdigit():
        return None
    offset = timedelta(hours=int(hour), minutes=int(minute))
    if day.isdigit() and weekday == "*" and int(day) <= _SHORTEST_MONTH_DAYS:
        return Calendar("monthly", offset + timedelta(days=int(day) - 1))
    if day != "*" or "#" in weekday or "l" in weekday.lower():
        return None
    midnights = Cron(f"0 0 * * {weekday}")
    monday = 4 * 86400  # the first in 1970
    starts = {name: monday + place * 86400 for place, name in enumerate(DAY_NAMES)}
    days = tuple(name for name, start in starts.items() if midnights.before(start) == start)
    return Calendar("weekly" if len(days) == 1 else "daily", offset, days)
