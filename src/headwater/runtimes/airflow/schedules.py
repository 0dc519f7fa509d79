"""When a DAG runs, as native arguments, and the dates of each of its runs."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

import pendulum
from airflow import sdk
from airflow.timetables import interval, simple, trigger
from airflow.timetables.base import DagRunInfo, TimeRestriction
from msgspec import Struct, convert

from headwater import define
from headwater.compat.airflow import periods
from headwater.compat.crons import cron_of
from headwater.define import asking
from headwater.define.conditions import parse_cron
from headwater.define.partitions import Scheme
from headwater.model.cron import Cron
from headwater.model.errors import DefinitionError, UsageError
from headwater.model.partitions import Partitions
from headwater.model.periods import Periods
from headwater.runtimes.airflow import internals
from headwater.runtimes.airflow.assets import Assets, awaited_by

#: The param in which a launched run carries its `Dates`. The other params are its conf.
DATES = "_airflow"
# Exact classes, because a subclass may choose other dates.
_CRONS = (trigger.CronTriggerTimetable, interval.CronDataIntervalTimetable)
_DELTAS = (trigger.DeltaTriggerTimetable, interval.DeltaDataIntervalTimetable)
_INTERVALS = (interval.CronDataIntervalTimetable, interval.DeltaDataIntervalTimetable)
_MINUTE = timedelta(minutes=1)


class Dates(Struct, frozen=True, omit_defaults=True):
    """Which of Airflow's runs one of ours is. Times are seconds since 1970."""

    run_id: str
    run_type: str
    run_after: float
    logical: float | None = None
    interval: tuple[float, float] | None = None
    partition_key: str | None = None
    partition_date: float | None = None

    @classmethod
    def scheduled(cls, info: DagRunInfo) -> "Dates":
        span: Any = info.data_interval and tuple(each.timestamp() for each in info.data_interval)
        run_id = f"scheduled__{info.run_after.in_timezone('UTC').isoformat()}"
        after, day = (
            info.run_after.timestamp(),
            info.partition_date and info.partition_date.timestamp(),
        )
        return cls(run_id, "scheduled", after, span and span[0], span, info.partition_key, day)


def moment(time: float | None) -> Any:
    return None if time is None else pendulum.from_timestamp(time)


@dataclass
class Timing:
    dag: sdk.DAG
    options: dict[str, Any]
    cron: Cron | None = None  # the timetable's ticks, if a cron has them
    scheme: Periods | None = None  # with one period for each logical date
    asked: bool = False  # only its timetable knows its dates, so the clock job starts its runs

    @cached_property
    def timetable(self) -> Any:
        return internals.timetable_of(self.dag)

    @property
    def restriction(self) -> TimeRestriction:
        start, end = _bounds(self.dag)
        return TimeRestriction(start, end, bool(self.dag.catchup))

    def key_of(self, logical: float) -> str | None:
        """Return the partition of a logical date, if the schedule has that date."""
        if self.scheme is None:
            return key_at(logical) if self.asked and "partitions" in self.options else None
        lead = 0.0 if type(self.timetable) in _INTERVALS else self._lead
        number = self.scheme.number_at(logical + lead)
        key = self.scheme.key(number)
        return key if self.scheme.has(number) and self._of_key(key).logical == logical else None

    def dates(
        self, run: int, key: str | None, params: Any, asked: float, first_update: float | None
    ) -> Dates:
        """`first_update` is the time of the oldest update that the run consumes, if it has any."""
        if params and DATES in params:
            return convert(params[DATES], Dates)
        if key:
            return self._of_key(key)
        ticks = self.cron if self.scheme is None else None
        if first_update and not (ticks and not periods.is_for_updates(ticks, asked, first_update)):
            return Dates(
                f"asset_triggered__{moment(asked).isoformat()}_{run}", "asset_triggered", asked
            )
        if ticks and (first_update or asked - ticks.before(asked) < 60):
            tick = ticks.before(asked)
            return self._from(
                ticks.before(tick - 1) if type(self.timetable) in _INTERVALS else tick
            )
        if type(self.timetable) is simple.OnceTimetable and (start := self.restriction.earliest):
            return Dates.scheduled(DagRunInfo.exact(start))
        return self.manual(f"manual__{moment(asked).isoformat()}", asked, asked)

    def manual(
        self, run_id: str, asked: float, logical: float | None, key: str | None = None
    ) -> Dates:
        if key and self.scheme:  # it stands in for that partition's scheduled run
            return Dates(run_id, "manual", asked, logical, self._of_key(key).interval)
        if logical is None:
            return Dates(run_id, "manual", asked)
        start, end = self.timetable.infer_manual_data_interval(run_after=moment(logical))
        return Dates(run_id, "manual", asked, logical, (start.timestamp(), end.timestamp()))

    @cached_property
    def _lead(self) -> float:
        """How long before its tick a run's logical date is."""
        first = self._from(self.restriction.earliest.timestamp())
        return first.run_after - (first.logical or first.run_after)

    def _of_key(self, key: str) -> Dates:
        if self.scheme is None:
            # Such a timetable may count from its last run, so it is asked for each date only once.
            for run in asking.runs(self.dag.dag_id, key):
                if run.params and DATES in run.params:
                    return convert(run.params[DATES], Dates)
            return self._from(_time_of(key))
        start = self.scheme.starts(self.scheme.number(key))
        return self._from(periods.tick_in(self.cron, start) if self.cron else start)

    def _from(self, time: float) -> Dates:
        """Ask the timetable for its first run from a time on."""
        # Asked at the very tick before a clock change, a cron timetable passes over it.
        earliest = time - 1 if type(self.timetable) in _CRONS else time
        restriction = TimeRestriction(moment(earliest), None, True)
        info = self.timetable.next_dagrun_info_v2(last_dagrun_info=None, restriction=restriction)
        if info is None:
            raise UsageError(f"The timetable of {self.dag.dag_id!r} has no run at {moment(time)}.")
        return Dates.scheduled(info)


def key_at(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat()


def _time_of(key: str) -> float:
    try:
        time = datetime.fromisoformat(key)
    except ValueError:
        example = key_at(1_772_962_200)
        raise UsageError(f"{key!r} is not a logical date. Keys look like {example!r}.") from None
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def timing(dag: sdk.DAG, assets: Assets) -> Timing:
    timetable = internals.timetable_of(dag)
    start, end = _bounds(dag)
    cron = _cron(timetable, start)
    ticks = parse_cron(cron, "UTC") if cron else None
    if awaited_by(dag):
        condition = assets.condition(dag.timetable.asset_condition)
        if cron and not (dag.catchup or end):
            return Timing(dag, {"schedule": define.AssetAny(condition, cron)}, ticks)
        return Timing(dag, {"schedule": condition}, asked=hasattr(dag.timetable, "timetable"))
    if getattr(timetable, "asset_condition", None):
        kind = type(timetable).__name__
        raise DefinitionError(f"its {kind} has assets of its own. Use AssetOrTimeSchedule.")
    if not timetable.can_be_scheduled:
        return Timing(dag, {"schedule": "manual"})
    if type(timetable) is simple.OnceTimetable and not (start and start > pendulum.now()):
        return Timing(dag, {})  # a job with no schedule and no inputs runs when it never has
    looks_back = type(timetable) in _INTERVALS
    scheme = None
    if start and ticks:
        scheme = periods.partitions_of(ticks, start, end, looks_back)
        scheme = scheme or _minutes(ticks, start, end, looks_back)
    elif start and (every := _every(timetable)):
        scheme = _fixed(every, start, end, looks_back)
    if scheme is not None:
        in_order = bool(dag.catchup) and any(task.depends_on_past for task in dag.tasks)
        options = periods.partitioned(scheme, catchup=bool(dag.catchup), depends_on_past=in_order)
        return Timing(dag, options, ticks, scheme._compiled.periods)
    if cron and not end:
        return Timing(dag, {"schedule": cron}, ticks)
    return Timing(dag, {"schedule": "manual", "partitions": define.Keys()}, asked=True)


def _bounds(dag: sdk.DAG) -> tuple[Any, Any]:
    starts = filter(None, (dag.start_date, *(task.start_date for task in dag.tasks)))
    start = min(starts, default=None)
    return start and pendulum.instance(start), dag.end_date and pendulum.instance(dag.end_date)


def _every(timetable: Any) -> timedelta | None:
    """Return the time between runs, if that is a fixed number of minutes."""
    delta = timetable.serialize()["delta"] if type(timetable) in _DELTAS else None
    every = timedelta(seconds=delta) if isinstance(delta, int | float) else None
    return every if every and not every % _MINUTE else None


def _cron(timetable: Any, start: Any) -> define.Cron | None:
    try:
        if type(timetable) in _CRONS:
            written = timetable.serialize()
            return cron_of(written["expression"], written["timezone"])
    except (UsageError, ValueError):  # such as one with seconds, which its timetable can still tell
        return None
    if (every := _every(timetable)) and not (start and (start.second or start.microsecond)):
        expression = periods.cron_every(every, start and start.in_timezone("UTC"))
        return define.Cron(expression, "UTC") if expression else None
    return None


def _minutes(cron: Cron, start: Any, end: Any, looks_back: bool) -> Scheme:
    """Cut time so finely that no period holds two ticks."""
    minute, *others = cron.expression.split()
    within_hour = Cron(f"{minute} * * * *")
    ticks = {within_hour.after(each * 60 - 1) % 3600 for each in range(60)}
    seconds = math.gcd(3600, *(int(each - min(ticks)) for each in ticks))
    regular = len(ticks) * seconds == 3600 and set(others) == {"*"}
    first, stop = cron.after(start.timestamp() - 0.001), end and cron.before(end.timestamp()) + 60
    scheme = Periods(
        "hourly", first, stop, cron.tz, not looks_back,
        due_on=None if regular else cron, ticked_only=not regular, seconds=seconds,
    )  # fmt: skip
    return Scheme(Partitions(scheme))


def _fixed(every: timedelta, start: Any, end: Any, looks_back: bool) -> Scheme | None:
    if start.second or start.microsecond:  # a key names its period to the minute
        return None
    stop, seconds = end and end.timestamp() + 1, int(every.total_seconds())
    scheme = Periods("hourly", start.timestamp(), stop, "UTC", not looks_back, seconds=seconds)
    return Scheme(Partitions(scheme))
