"""Dagster's partition definitions, and its spelling of their keys."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from headwater.compat.calendars import Calendar, calendar_of
from headwater.compat.dagster.advice import unsupported
from headwater.compat.dagster_terms import windows
from headwater.compat.refusing import screen
from headwater.define.arguments import checked, zone_name
from headwater.define.conditions import parse_cron
from headwater.define.context import describe
from headwater.define.location import mistake
from headwater.define.partitions import Keys, Scheme
from headwater.model.calendars import DAY_NAMES
from headwater.model.errors import UsageError
from headwater.model.times import zone

_DATE, _HOUR = "%Y-%m-%d", "%Y-%m-%d-%H:%M"
_WHOLE_PERIODS = (
    "Periods start on the hour, at midnight or on the first of the month. To run them later, "
    'use hw.Daily(..., delay="2h") on a native asset.'
)


class TimeWindow(NamedTuple):
    start: datetime
    end: datetime


class PartitionKeyRange(NamedTuple):
    start: str
    end: str


class PartitionsDefinition:
    scheme: Scheme

    def spell(self, key: str) -> str:
        """Return a native key as Dagster writes it."""
        return key

    def native(self, key: str) -> str:
        return key


class StaticPartitionsDefinition(PartitionsDefinition):
    def __init__(self, partition_keys: Iterable[str]) -> None:
        self.scheme = Keys(partition_keys)

    def get_partition_keys(self) -> list[str]:
        return list(self.scheme._compiled.names)


class TimeWindowPartitionsDefinition(PartitionsDefinition):
    @checked
    def __init__(
        self,
        start: str | datetime,
        fmt: str,
        cron_schedule: str,
        end: str | datetime | None = None,
        timezone: str | None = None,
        end_offset: int = 0,
    ) -> None:
        self.fmt = fmt
        self.timezone = zone_name(timezone)
        cron = parse_cron(cron_schedule, self.timezone)
        calendar = calendar_of(cron)
        if calendar is None or calendar.offset:
            raise UsageError(
                f"the periods of {cron_schedule!r} are not supported. {_WHOLE_PERIODS}"
            )
        self.calendar: Calendar = calendar
        stop = None if end is None else self._moment(end).timestamp()
        self.scheme = windows(cron, self._moment(start).timestamp(), stop, end_offset)

    def _moment(self, value: str | datetime) -> datetime:
        if not isinstance(value, datetime):
            try:
                value = datetime.strptime(str(value), self.fmt)
            except ValueError:
                try:
                    value = datetime.fromisoformat(str(value))
                except ValueError:
                    raise UsageError(f"{value!r} is not a date like {self.fmt!r}.") from None
        return value if value.tzinfo else value.replace(tzinfo=zone(self.timezone))

    def spell(self, key: str) -> str:
        start = describe(self.scheme._compiled, key).start
        assert start is not None
        return start.strftime(f"{self.fmt}%z" if start.fold and "%z" not in self.fmt else self.fmt)

    def native(self, key: str) -> str:
        periods = self.scheme._compiled.periods
        assert periods is not None
        return periods.key(periods.number_at(self._moment(key).timestamp()))

    def get_partition_keys(self, current_time: datetime | None = None) -> list[str]:
        periods = self.scheme._compiled.periods
        assert periods is not None
        newest = periods.newest_due(self._moment(current_time or datetime.now(UTC)).timestamp())
        numbers = () if newest is None else periods.between(periods.first, newest)
        return [self.spell(periods.key(number)) for number in numbers]

    def get_last_partition_key(self, current_time: datetime | None = None) -> str | None:
        return next(reversed(self.get_partition_keys(current_time)), None)

    def time_window_for_partition_key(self, partition_key: str) -> TimeWindow:
        part = describe(self.scheme._compiled, self.native(partition_key))
        assert part.start and part.end
        return TimeWindow(part.start, part.end)


class _Regular(TimeWindowPartitionsDefinition):
    default_format = _DATE

    def __init__(
        self,
        start_date: str | datetime,
        end_date: str | datetime | None = None,
        *,
        timezone: str | None = None,
        fmt: str | None = None,
        end_offset: int = 0,
        **others: Any,
    ) -> None:
        cron = self._cron(others)
        offsets = dict.fromkeys(
            ("minute_offset", "hour_offset", "day_offset"), (_WHOLE_PERIODS, ())
        )
        skipping = {"exclusions": ("Use hw.Daily(..., days=, skip=) on a native asset.", ())}
        screen(type(self).__name__, others, refused={**offsets, **skipping})
        super().__init__(
            start_date, fmt or self.default_format, cron, end_date, timezone, end_offset
        )

    def _cron(self, others: dict[str, Any]) -> str:
        return "@daily"


class DailyPartitionsDefinition(_Regular):
    pass


class HourlyPartitionsDefinition(_Regular):
    default_format = _HOUR

    def _cron(self, others: dict[str, Any]) -> str:
        return "@hourly"


class WeeklyPartitionsDefinition(_Regular):
    def _cron(self, others: dict[str, Any]) -> str:
        return f"0 0 * * {others.pop('day_offset', 0)}"


class MonthlyPartitionsDefinition(_Regular):
    def _cron(self, others: dict[str, Any]) -> str:
        return f"0 0 {others.pop('day_offset', 1)} * *"


class MultiPartitionKey(str):
    keys_by_dimension: dict[str, str]

    def __new__(cls, keys_by_dimension: Mapping[str, str]) -> "MultiPartitionKey":
        key = super().__new__(cls, "|".join(v for _, v in sorted(keys_by_dimension.items())))
        key.keys_by_dimension = dict(keys_by_dimension)
        return key

    def __getnewargs__(self) -> tuple[Any, ...]:
        return (self.keys_by_dimension,)


class MultiPartitionsDefinition(PartitionsDefinition):
    def __init__(self, partitions_defs: Mapping[str, PartitionsDefinition]) -> None:
        items = partitions_defs.items()
        timed = [(n, each) for n, each in items if isinstance(each, TimeWindowPartitionsDefinition)]
        fixed = [(n, each) for n, each in items if isinstance(each, StaticPartitionsDefinition)]
        if not (len(timed) == len(fixed) == 1 and len(items) == 2):
            raise unsupported(
                "MultiPartitionsDefinition is supported with one time and one static dimension. "
                "Join two static ones into one list of keys, such as 'eu-web'."
            )
        (self._time_name, self.time), (self._keys_name, keys) = timed[0], fixed[0]
        self.scheme = self.time.scheme * keys.scheme

    def spell(self, key: str) -> str:
        period, _, name = key.partition("|")
        return MultiPartitionKey({self._time_name: self.time.spell(period), self._keys_name: name})

    def native(self, key: str) -> str:
        parts = dict(zip(sorted([self._time_name, self._keys_name]), key.split("|"), strict=True))
        return f"{self.time.native(parts[self._time_name])}|{parts[self._keys_name]}"


class TimeWindowPartitionMapping:
    def __init__(self, start_offset: int = 0, end_offset: int = 0, **others: Any) -> None:
        screen(type(self).__name__, others, ["allow_nonexistent_upstream_partitions"])
        self.offsets = (start_offset, end_offset)


def tick_of(
    definition: object, minute: int, hour: int, weekday: int | None, day: int
) -> tuple[str, str]:
    """Return the cron and zone of a schedule that follows these partitions."""
    definition = getattr(definition, "time", definition)
    if not isinstance(definition, TimeWindowPartitionsDefinition):
        raise mistake(
            "build_schedule_from_partitioned_job needs a job with time partitions. "
            "Otherwise use ScheduleDefinition(job=..., cron_schedule=...)."
        )
    calendar = definition.calendar
    first_day = (DAY_NAMES.index(calendar.weekdays[0]) + 1) % 7
    fields = {
        "hourly": "* * * *",
        "daily": f"{hour} * * *",
        "weekly": f"{hour} * * {first_day if weekday is None else weekday}",
        "monthly": f"{hour} {day} * *",
    }
    return f"{minute} {fields[calendar.kind]}", definition.timezone
