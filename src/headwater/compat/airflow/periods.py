"""From Airflow's schedules to time partitions, for the stand-in and the runtime alike."""

from datetime import datetime, timedelta
from typing import Any

from msgspec.structs import replace

from headwater.compat.calendars import Calendar, calendar_of
from headwater.define import arguments
from headwater.define.partitions import Scheme
from headwater.model.cron import Cron
from headwater.model.partitions import Partitions
from headwater.model.times import zone

_HOUR, _DAY = timedelta(hours=1), timedelta(days=1)


def zone_of(start: datetime | None) -> str:
    if start is None or str(start.tzname()).upper() in ("UTC", "+00:00"):
        return "UTC"
    return arguments.zone_name(start.tzinfo)


def cron_every(every: timedelta, start: datetime | None) -> str | None:
    at = start or datetime(2001, 1, 1)
    minutes, hours = every / timedelta(minutes=1), every / _HOUR
    if every == 7 * _DAY:
        return f"{at.minute} {at.hour} * * {at.isoweekday() % 7}"
    if every == _DAY:
        return f"{at.minute} {at.hour} * * *"
    if every == _HOUR:
        return f"{at.minute} * * * *"
    if hours.is_integer() and hours > 0 and 24 % hours == 0:
        return f"{at.minute} {at.hour % int(hours)}-23/{int(hours)} * * *"
    if minutes.is_integer() and minutes > 0 and 60 % minutes == 0:
        return f"{at.minute % int(minutes)}-59/{int(minutes)} * * * *"
    return None


def partitions_of(
    cron: Cron, start: datetime, end: datetime | None, looks_back: bool
) -> Scheme | None:
    """Return one partition for each logical date: the period that holds it, due at a tick.

    A cron that ticks more than once an hour has none.
    """
    minute, hour = cron.expression.split()[:2]
    if not minute.isdigit():
        return None
    regular = calendar_of(cron)
    calendar = regular or Calendar("daily" if hour.isdigit() else "hourly", timedelta())
    tz = zone(cron.tz)
    first = datetime.fromtimestamp(cron.after(start.timestamp() - 0.001), tz)
    stop = end and datetime.fromtimestamp(cron.before(end.timestamp()) + 60, tz)
    scheme = calendar.scheme(first, stop, tz=cron.tz, due="end" if looks_back else "start")
    assert scheme._compiled.periods is not None
    return Scheme(
        Partitions(replace(scheme._compiled.periods, due_on=cron, ticked_only=not regular))
    )


def partitioned(scheme: Scheme, *, catchup: bool, depends_on_past: bool) -> dict[str, Any]:
    """Return the native arguments of a DAG that has one partition for each logical date."""
    return {
        "partitions": scheme,
        "catchup": catchup,
        "latest_only": not (catchup or depends_on_past),
        "depends_on_past": depends_on_past,
    }


def tick_in(cron: Cron, period_start: float) -> float:
    return cron.after(period_start - 1)


def is_for_updates(cron: Cron, asked: float, first_update: float) -> bool:
    """Whether assets alone started a run: it was asked for after an update, and no tick."""
    return cron.before(asked) < first_update <= asked
