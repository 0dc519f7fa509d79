"""Partition schemes as users write them."""

from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any, Literal

from headwater.define import arguments, calendars, dates
from headwater.define.arguments import Duration, Zone, checked
from headwater.define.dates import Moment
from headwater.define.location import mistake
from headwater.model.calendars import EVERY_DAY
from headwater.model.errors import UsageError
from headwater.model.keys import check_name
from headwater.model.partitions import Partitions
from headwater.model.periods import Kind, Periods
from headwater.model.times import parse_duration

MAX_KEYS = 1_000_000

Due = Literal["end", "start"]


class Scheme:
    """How an asset or job is partitioned. `periods * keys` crosses the two."""

    def __init__(self, compiled: Partitions) -> None:
        self._compiled = compiled

    def __mul__(self, other: "Scheme") -> "Scheme":
        one, two = self._compiled, getattr(other, "_compiled", Partitions())
        timed, keyed = (one, two) if one.periods else (two, one)
        if not timed.periods or timed.keyed or keyed.periods or not keyed.keyed:
            raise mistake(
                "Only time partitions and keys can be crossed, one of each: "
                'hw.Daily("2026-01-01") * hw.Keys(["eu", "us"]).'
            )
        return Scheme(Partitions(timed.periods, keyed.names, keyed.growing))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Scheme) and self._compiled == other._compiled

    def __hash__(self) -> int:
        return hash(self._compiled)

    def __repr__(self) -> str:
        return f"<partitions {self._compiled.scheme}>"


def compiled(value: object) -> Partitions:
    if not isinstance(value, Scheme):
        raise UsageError(
            f"{arguments.shown(value)} is not a partition scheme. Use hw.Hourly, hw.Daily, "
            'hw.Weekly or hw.Monthly, as in hw.Daily("2026-01-01"), or hw.Keys([...]).'
        )
    return value._compiled


class Hourly(Scheme):
    """One partition for each hour from `start`. Keys carry their offset."""

    @checked
    def __init__(
        self,
        start: Moment,
        end: Moment | None = None,
        *,
        tz: Zone | None = None,
        due: Due = "end",
        delay: Duration | None = None,
    ) -> None:
        super().__init__(_periods("hourly", start, end, tz, due, delay))


class Daily(Scheme):
    """One partition for each local day, or for those in `days` that are not in `skip`.

    A `calendar` says the same, and can be shared with crons.
    """

    @checked
    def __init__(
        self,
        start: Moment,
        end: Moment | None = None,
        *,
        tz: Zone | None = None,
        due: Due = "end",
        delay: Duration | None = None,
        days: str | Iterable[str] | None = None,
        skip: Iterable[Moment] = (),
        calendar: calendars.Calendar | None = None,
    ) -> None:
        listed = arguments.several(skip)
        if calendar is not None and (days is not None or listed):
            raise UsageError("a calendar has its own days and skip. Move these into hw.Calendar.")
        if isinstance(skip, Mapping):
            raise UsageError("skip takes a list of days. Write calendar=hw.Calendar(skip=...).")
        weekdays = EVERY_DAY if days is None else dates.weekdays(days)
        skipped = tuple(sorted({dates.day(each, "skip").isoformat() for each in listed}))
        chosen = {"weekdays": weekdays, "skip": skipped, "calendar": calendars.compiled(calendar)}
        super().__init__(_periods("daily", start, end, tz, due, delay, **chosen))


class Weekly(Scheme):
    """One partition for each week, from the one that holds `start`, keyed by its first day."""

    @checked
    def __init__(
        self,
        start: Moment,
        end: Moment | None = None,
        *,
        tz: Zone | None = None,
        due: Due = "end",
        delay: Duration | None = None,
        first_day: str = "mon",
    ) -> None:
        first = dates.weekday(first_day)
        super().__init__(_periods("weekly", start, end, tz, due, delay, first_day=first))


class Monthly(Scheme):
    """One partition for each month, from the one that holds `start`."""

    @checked
    def __init__(
        self,
        start: Moment,
        end: Moment | None = None,
        *,
        tz: Zone | None = None,
        due: Due = "end",
        delay: Duration | None = None,
    ) -> None:
        super().__init__(_periods("monthly", start, end, tz, due, delay))


class Keys(Scheme):
    """One partition for each key. With no list, the keys grow as updates name new ones."""

    @checked
    def __init__(self, keys: Iterable[str | int] | None = None) -> None:
        super().__init__(
            Partitions(growing=True) if keys is None else Partitions(None, _keys(keys))
        )


def _keys(keys: Any) -> tuple[str, ...]:
    if isinstance(keys, str):
        raise UsageError(f"give a list of keys, as in hw.Keys([{keys!r}]).")
    listed = list(keys) if isinstance(keys, dict) else arguments.several(keys)
    if not 0 < len(listed) <= MAX_KEYS:
        raise UsageError(f"list 1 to {MAX_KEYS:,} keys, or write hw.Keys() for keys that grow.")
    names: dict[str, None] = {}
    for key in listed:
        if not isinstance(key, str | int | date):
            raise UsageError(f"a key is text, not {arguments.shown(key)}.")
        if (name := check_name(str(key).strip())) in names:
            raise UsageError(f"the key {name!r} is listed twice. Remove one.")
        names[name] = None
    return tuple(names)


def _periods(
    kind: Kind, start: object, end: object, tz: object, due: object, delay: object, **calendar: Any
) -> Partitions:
    zone = arguments.zone_name(tz)
    first = dates.instant(start, zone)
    if kind == "hourly":
        day = Periods("daily", first, tz=zone)
        first -= (first - day.starts(day.first)) % 3600
    periods = Periods(
        kind,
        first,
        None if end is None else dates.instant(end, zone),
        zone,
        arguments.choice(due, ("start", "end"), "when a partition falls due") == "start",
        0.0 if delay is None else parse_duration(delay),
        **calendar,
    )
    if (periods.end is not None and periods.end <= first) or (
        periods.following(periods.first - 1) is None
    ):
        raise UsageError(
            f"there is no partition from {start} to {end}. The end is exclusive: make it later."
        )
    return Partitions(periods)
