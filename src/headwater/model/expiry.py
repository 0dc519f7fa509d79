"""Calendars whose known holidays do not cover the days that they are used for."""

from collections.abc import Iterator
from datetime import date, datetime, time

from msgspec import Struct

from headwater.model.calendars import Calendar
from headwater.model.conditions import leaves
from headwater.model.cron import Cron
from headwater.model.graph import Asset, Graph, Job
from headwater.model.periods import Periods
from headwater.model.times import zone
from headwater.model.wording import some

WARNING_DAYS = 60
_NAMES_SHOWN = 3


class Expiry(Struct, frozen=True):
    """The last day whose holidays a calendar knows, in the zone where it is used."""

    last_day: int
    tz: str

    @property
    def last_date(self) -> date:
        return date.fromordinal(self.last_day)

    @property
    def warns(self) -> float:
        return self.ends - WARNING_DAYS * 86400

    @property
    def ends(self) -> float:
        return datetime.combine(
            date.fromordinal(self.last_day + 1), time(), zone(self.tz)
        ).timestamp()

    def message(self, names: list[str], now: float) -> str:
        users = some(names, _NAMES_SHOWN)
        last = self.last_date
        trouble = (
            f"runs out on {last}. After that, any holiday would count as a working day"
            if now < self.ends
            else f"ran out on {last}. Since then, any holiday counts as a working day"
        )
        return (
            f"The calendar of {users} {trouble}. Add later dates to its skip=, or say with until= "
            "how far the list is complete."
        )


def expiries(graph: Graph) -> dict[Expiry, dict[str, str]]:
    """Return when calendars run out, with the name and location of all that uses each."""
    found: dict[Expiry, dict[str, str]] = {}
    for user, use, calendar in _uses(graph):
        last = calendar.known_until
        if last is not None and not (isinstance(use, Periods) and use.stop <= last + 1):
            found.setdefault(Expiry(last, use.tz), {}).setdefault(user.name, user.location)
    return found


def calendar_warnings(graph: Graph, now: float) -> list[tuple[str, str]]:
    """Return each warning with its location."""
    found = [
        (next(iter(users.values())), expiry.message(list(users), now))
        for expiry, users in expiries(graph).items()
        if now >= expiry.warns
    ]
    early: dict[Periods, tuple[str, str]] = {}
    for user, use, calendar in _uses(graph):
        if isinstance(use, Periods) and use.first < (known := calendar.known_from or 0):
            message = (
                f"The partitions of {user.name} start on {use.key(use.first)}, and their calendar "
                f"knows no holidays before {date.fromordinal(known)}. Add earlier dates to its "
                "skip=, or say with since= from when the list is complete."
            )
            early.setdefault(use, (user.location, message))
    return [*found, *early.values()]


def _uses(graph: Graph) -> Iterator[tuple[Job | Asset, Cron | Periods, Calendar]]:
    scheduled: dict[str, list[Cron]] = {}
    for schedule in graph.schedules:
        for name in schedule.jobs:
            scheduled.setdefault(name, []).append(schedule.cron)
    users: tuple[Job | Asset, ...] = (*graph.jobs, *graph.assets)
    for user in users:
        uses: list[object] = [user.partitions.periods, user.due_by]
        if isinstance(user, Job):
            uses += [user.cron, *scheduled.get(user.name, ())]
            uses += leaves(user.condition) if user.condition else ()
        for use in uses:
            if use is not None and isinstance(use, Cron | Periods) and use.calendar:
                yield user, use, use.calendar
