"""Airflow's schedules, and how a logical date maps to a partition."""

import os
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any

from msgspec.structs import replace

from headwater import define
from headwater.compat.airflow.assets import condition_of
from headwater.compat.calendars import Calendar, calendar_of
from headwater.compat.crons import cron_of
from headwater.compat.refusing import screen
from headwater.define import arguments
from headwater.define.conditions import parse_cron
from headwater.define.partitions import Scheme
from headwater.model.cron import Cron
from headwater.model.errors import UsageError
from headwater.model.partitions import Partitions
from headwater.model.times import zone

_INTERVALS = "AIRFLOW__SCHEDULER__CREATE_CRON_DATA_INTERVALS"
_HOUR, _DAY = timedelta(hours=1), timedelta(days=1)


class CronDataIntervalTimetable:
    """A run starts when its interval ends, and its logical date is the tick before."""

    def __init__(self, cron: str, timezone: Any = "UTC", **others: Any) -> None:
        late = "Use a plain cron, whose runs cover the interval that has just ended."
        refused = {"interval": (late, [timedelta()]), "run_immediately": ("Remove it.", ())}
        screen(type(self).__name__, others, refused=refused)
        self.cron = cron_of("0 0 1 */3 *" if cron == "@quarterly" else cron, timezone)


class CronTriggerTimetable(CronDataIntervalTimetable):
    """A run's logical date is its own tick."""


@dataclass(frozen=True)
class AssetOrTimeSchedule:
    timetable: Any
    assets: Any = None
    datasets: Any = None


@dataclass(frozen=True)
class Timing:
    """When a DAG runs, as native arguments, and what its tasks are told of time."""

    options: dict[str, Any]
    cron: Cron | None = None
    looks_back: bool = False  # a run covers the interval that ended at its tick
    or_assets: bool = False  # updates start runs too, and those cover no interval

    def interval(self, context: define.Context) -> tuple[float, float]:
        """Return a run's data interval, which starts at its logical date."""
        asked = context.run_after.timestamp()
        if self.cron is None or ("partitions" in self.options and not context.partition):
            return asked, asked
        if self._is_for_updates(context, self.cron):
            return asked, asked
        if context.partition and context.partition.start:
            tick = self.cron.after(context.partition.start.timestamp() - 1)
            return tick, self.cron.after(tick) if self.looks_back else tick
        tick = self.cron.before(asked)
        return self.cron.before(tick - 1) if self.looks_back else tick, tick

    def _is_for_updates(self, context: define.Context, cron: Cron) -> bool:
        """Whether assets alone started a run: it was asked for after an update, and no tick."""
        if not (self.or_assets and context.events):
            return False
        asked = context.run_after.timestamp()
        return cron.before(asked) < min(event.time for event in context.events).timestamp() <= asked


def timing(schedule: Any, start: Any, end: Any, *, catchup: bool, depends_on_past: bool) -> Timing:
    start, end = aware(start, "start_date"), aware(end, "end_date")
    if isinstance(schedule, timedelta):
        schedule = _as_cron(schedule, start)
    if schedule == "@continuous":
        raise UsageError('"@continuous" is not supported. Give a native job a max_lag instead.')
    if isinstance(schedule, str) and schedule != "@once":
        intervals = os.environ.get(_INTERVALS, "true").strip().lower() in ("true", "t", "1")
        kind = CronDataIntervalTimetable if intervals else CronTriggerTimetable
        schedule = kind(schedule, _zone_of(start))
    if isinstance(schedule, CronDataIntervalTimetable):
        cron = parse_cron(schedule.cron, "UTC")
        looks_back = not isinstance(schedule, CronTriggerTimetable)
        options: dict[str, Any] = {"schedule": schedule.cron}
        if start and (partitions := _partitions(cron, start, end, looks_back)):
            options = {
                "partitions": partitions,
                "catchup": catchup,
                "latest_only": not (catchup or depends_on_past),
                "depends_on_past": depends_on_past,
            }
        elif catchup or depends_on_past or end:
            raise UsageError(
                f"{'catchup' if catchup else 'depends_on_past' if depends_on_past else 'end_date'} "
                "needs partitions, which come from a start_date and a cron that ticks at most "
                "once an hour. Remove it, or use hw.DAG(partitions=hw.Hourly(...))."
            )
        return Timing(options, cron, looks_back)
    if depends_on_past:
        raise UsageError("depends_on_past needs a start_date and a cron schedule. Remove it.")
    if schedule is None or schedule == []:
        return Timing({"schedule": "manual"})
    if schedule == "@once":
        return Timing({})  # a job with no schedule and no inputs runs when it never has
    if end:
        raise UsageError("end_date needs a cron schedule. Use `headwater pause` to stop this DAG.")
    if isinstance(schedule, AssetOrTimeSchedule):
        if not isinstance(schedule.timetable, CronDataIntervalTimetable):
            raise UsageError("AssetOrTimeSchedule takes timetable=CronTriggerTimetable(...).")
        assets = condition_of(schedule.datasets if schedule.assets is None else schedule.assets)
        return Timing(
            {"schedule": define.AssetAny(assets, schedule.timetable.cron)},
            parse_cron(schedule.timetable.cron, "UTC"),
            looks_back=not isinstance(schedule.timetable, CronTriggerTimetable),
            or_assets=True,
        )
    return Timing({"schedule": condition_of(schedule)})


def aware(value: object, argument: str) -> datetime | None:
    if value is None:
        return None
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value)
        except ValueError:
            value = repr(value)
    if not isinstance(value, date):
        raise UsageError(f"{argument} must be a datetime, not {value}.")
    moment = value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _zone_of(start: datetime | None) -> str:
    if start is None or str(start.tzname()).upper() in ("UTC", "+00:00"):
        return "UTC"
    return arguments.zone_name(start.tzinfo)


def _as_cron(every: timedelta, start: datetime | None) -> str:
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
    raise UsageError(
        f"no cron ticks every {every}. Write a cron, or give a native job max_lag= to say how "
        "fresh its data must be."
    )


def _partitions(cron: Cron, start: datetime, end: datetime | None, looks_back: bool) -> object:
    """Return one partition for each logical date: the period that holds it, due at a tick."""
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
