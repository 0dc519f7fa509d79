"""Airflow's schedules, and how a logical date maps to a partition."""

import os
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any

from headwater import define
from headwater.compat.airflow import periods
from headwater.compat.airflow.assets import condition_of
from headwater.compat.crons import cron_of
from headwater.compat.refusing import screen
from headwater.define.conditions import parse_cron
from headwater.model.cron import Cron
from headwater.model.errors import UsageError

_INTERVALS = "AIRFLOW__SCHEDULER__CREATE_CRON_DATA_INTERVALS"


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
        times = [event.time.timestamp() for event in context.events]
        if self.or_assets and times and periods.is_for_updates(self.cron, asked, min(times)):
            return asked, asked
        if context.partition and context.partition.start:
            tick = periods.tick_in(self.cron, context.partition.start.timestamp())
            return tick, self.cron.after(tick) if self.looks_back else tick
        tick = self.cron.before(asked)
        return self.cron.before(tick - 1) if self.looks_back else tick, tick


def timing(schedule: Any, start: Any, end: Any, *, catchup: bool, depends_on_past: bool) -> Timing:
    start, end = aware(start, "start_date"), aware(end, "end_date")
    if isinstance(schedule, timedelta):
        every, schedule = schedule, periods.cron_every(schedule, start)
        if schedule is None:
            raise UsageError(
                f"no cron ticks every {every}. Write a cron, or give a native job max_lag= to say "
                "how fresh its data must be."
            )
    if schedule == "@continuous":
        raise UsageError('"@continuous" is not supported. Give a native job a max_lag instead.')
    if isinstance(schedule, str) and schedule != "@once":
        intervals = os.environ.get(_INTERVALS, "true").strip().lower() in ("true", "t", "1")
        kind = CronDataIntervalTimetable if intervals else CronTriggerTimetable
        schedule = kind(schedule, periods.zone_of(start))
    if isinstance(schedule, CronDataIntervalTimetable):
        cron = parse_cron(schedule.cron, "UTC")
        looks_back = not isinstance(schedule, CronTriggerTimetable)
        options: dict[str, Any] = {"schedule": schedule.cron}
        if start and (partitions := periods.partitions_of(cron, start, end, looks_back)):
            options = periods.partitioned(
                partitions, catchup=catchup, depends_on_past=depends_on_past
            )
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
