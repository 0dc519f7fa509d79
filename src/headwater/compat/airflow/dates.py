"""Airflow's helpers for dates, and a stand-in for the part of pendulum that DAG files use."""

import importlib
from datetime import UTC, date, datetime, timedelta, tzinfo
from types import SimpleNamespace
from typing import Any, Self

from headwater.define.arguments import zone_name
from headwater.model.times import zone


def _zone(tz: object) -> tzinfo:
    return zone(zone_name(tz))


class DateTime(datetime):
    def add(self, years: int = 0, months: int = 0, **units: float) -> Self:
        year, month = divmod(self.year * 12 + self.month - 1 + years * 12 + months, 12)
        last = date(year + (month == 11), (month + 1) % 12 + 1, 1) - timedelta(days=1)
        moved = self.replace(year, month + 1, min(self.day, last.day))
        # Days follow the calendar and smaller units the clock, as in pendulum.
        moved += timedelta(weeks=units.pop("weeks", 0), days=units.pop("days", 0))
        return self.fromtimestamp(
            moved.timestamp() + timedelta(**units).total_seconds(), self.tzinfo
        )

    def subtract(self, **units: Any) -> Self:
        return self.add(**{unit: -amount for unit, amount in units.items()})

    def in_timezone(self, tz: object) -> Self:
        return self.astimezone(_zone(tz))

    in_tz = in_timezone

    def to_date_string(self) -> str:
        return self.date().isoformat()

    def to_datetime_string(self) -> str:
        return self.strftime("%Y-%m-%d %H:%M:%S")

    def to_iso8601_string(self) -> str:
        return self.isoformat().replace("+00:00", "Z")

    def __getattr__(self, name: str) -> object:
        raise AttributeError(f"A date has no {name!r} here. Install pendulum to have all of it.")


def _datetime(*parts: Any, tz: object = "UTC", **named: Any) -> DateTime:
    return DateTime(*parts, **{**named, "tzinfo": _zone(tz)})


def _instance(moment: datetime, tz: object = "UTC") -> DateTime:
    return DateTime.combine(moment.date(), moment.time(), moment.tzinfo or _zone(tz))


def _today(tz: object = "UTC") -> DateTime:
    return DateTime.now(_zone(tz)).replace(hour=0, minute=0, second=0, microsecond=0)


def days_ago(n: int, **time_of_day: Any) -> datetime:
    return _today().replace(**time_of_day) - timedelta(days=n)


def for_tasks(time: float) -> datetime:
    """Return an instant as tasks expect it: pendulum's, in UTC. The aliases must be active."""
    moment: datetime = importlib.import_module("pendulum").instance(
        datetime.fromtimestamp(time, UTC)
    )
    return moment


PENDULUM: dict[str, Any] = {
    "DateTime": DateTime,
    "Duration": timedelta,
    "UTC": UTC,
    "datetime": _datetime,
    "duration": timedelta,
    "instance": _instance,
    "now": lambda tz="UTC": DateTime.now(_zone(tz)),
    "parse": lambda text, tz="UTC": _instance(datetime.fromisoformat(text), tz),
    "timezone": _zone,
    "today": _today,
    "yesterday": lambda tz="UTC": _today(tz).subtract(days=1),
}
timezone = SimpleNamespace(
    utc=UTC,
    utcnow=PENDULUM["now"],
    parse=PENDULUM["parse"],
    datetime=lambda *parts, tzinfo=UTC, **named: _datetime(*parts, tz=tzinfo, **named),
)
