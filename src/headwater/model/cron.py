"""A cron expression in a zone, and its ticks."""

import re
from collections.abc import Iterator
from datetime import date, datetime
from functools import lru_cache, partial

from msgspec import Struct
from msgspec.structs import replace

from headwater.model.calendars import Calendar
from headwater.model.errors import UsageError, suggest
from headwater.model.times import NEVER, zone

_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_CLOCK_CHANGE_SECONDS = 3 * 3600
# Dates fall on the same weekdays every 28 years, so a cron that misses these years never ticks.
_TRIAL_START, _TRIAL_YEARS = datetime(2020, 1, 1, tzinfo=zone("UTC")).timestamp(), 30
_SEARCH_YEARS = 1200  # past the last date that a calendar can hold
_WEEKDAYS = "SUN MON TUE WED THU FRI SAT"
_MONTHS = "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC"
#: For each field: the values that it cycles through, and their names.
_CYCLES = (
    (range(60), ""),
    (range(24), ""),
    (range(1, 32), ""),
    (range(1, 13), _MONTHS),
    (range(7), _WEEKDAYS),
)
BOTH_DAYS = "+"  # before the weekday field: the day of the month has to match as well


class Cron(Struct, frozen=True, omit_defaults=True, tag="cron"):
    expression: str
    tz: str = "UTC"
    calendar: Calendar | None = None  # it ticks only on these days, by the date in its zone

    @classmethod
    def parse(cls, expression: str, tz: str = "UTC", calendar: Calendar | None = None) -> "Cron":
        """Validate five fields or an alias such as `@hourly`."""
        zone(tz)
        expression = _validated(" ".join(expression.split()))
        if calendar and not _ever_ticks(expression, calendar):
            raise UsageError(
                f"{expression!r} never fires on {calendar}. Leave the days to the calendar, "
                "as in '0 8 * * *'."
            )
        return cls(expression, tz, calendar)

    def after(self, time: float) -> float:
        """Return the first tick strictly after `time`."""
        if self.calendar:
            return _working_tick(self.expression, self.tz, self.calendar, time, False)
        return _tick(self.expression, self.tz, time, False)

    def before(self, time: float) -> float:
        """Return the last tick at or before `time`."""
        if self.calendar:
            return _working_tick(self.expression, self.tz, self.calendar, time, True)
        return _tick(self.expression, self.tz, time, True)

    def __str__(self) -> str:
        text = self.expression if self.tz == "UTC" else f"{self.expression} ({self.tz})"
        return f"{text} on {self.calendar}" if self.calendar else text

    def apart_from(self, others: dict[str, "Cron"]) -> "Cron":
        """Return it under words that no different cron in `others` has, and enter it there.

        Words leave out the holidays, so that a tick keeps its place when those are edited.
        """
        cron = self
        while others.setdefault(str(cron), cron) != cron and cron.calendar:
            cron = replace(cron, calendar=replace(cron.calendar, number=cron.calendar.number + 1))
        return cron


@lru_cache(maxsize=1024)
def _validated(text: str) -> str:
    from cronsim import CronSimError

    expression = _ALIASES.get(text.lower(), text)
    fix = "Write five fields (minute hour day month weekday) such as '0 8 * * *', or '@hourly'."
    if len(expression.split()) != 5:
        raise UsageError(f"{text!r} is not a cron expression. {fix}{suggest(text, _ALIASES)}")
    expression = _respelled(expression)
    try:
        next(_moments(expression, datetime(2000, 1, 1)))
    except (CronSimError, StopIteration) as error:
        problem = str(error) or "It never fires"
        raise UsageError(f"{text!r} is not a cron expression. {problem}. {fix}") from None
    return expression


def _respelled(expression: str) -> str:
    """Put other tools' spellings into cronsim's.

    What cronsim reads already stays letter for letter, since the text identifies a stored tick.
    """
    minute, hour, day, month, weekday = expression.split()
    day, weekday = ("*" if field == "?" else field for field in (day, weekday))
    weekday = re.sub(r"(?i)\bL([0-7])\b", r"\1L", weekday)
    return " ".join(
        re.sub(r"(\w+)-(\w+)(?:/([0-9]{1,2})\b)?", partial(_unwrapped, *cycle), field)
        for field, cycle in zip((minute, hour, day, month, weekday), _CYCLES, strict=True)
    )


def _unwrapped(values: range, names: str, span: re.Match[str]) -> str:
    """List the values of a range that runs past the end of its field, such as FRI-SUN or 22-2."""
    numbers = dict(zip(names.split(), values, strict=False)) | {str(n): n for n in values}
    if names == _WEEKDAYS:
        numbers["7"] = 7
    first, last = (numbers.get(end.upper().lstrip("0") or "0") for end in span.group(1, 2))
    step = int(span[3] or 1)
    if first is None or last is None or first <= last or not step:
        return span[0]
    twice = [*values, *values][first - values.start :]
    return ",".join(map(str, twice[: twice.index(last) + 1 : step]))


def _moments(expression: str, start: datetime, backwards: bool = False) -> Iterator[datetime]:
    from cronsim import CronSim

    others, _, weekday = expression.rpartition(" ")
    moments = CronSim(f"{others} {weekday.removeprefix(BOTH_DAYS)}", start, reverse=backwards)
    moments.day_and |= weekday.startswith(BOTH_DAYS)
    return moments


@lru_cache(maxsize=4096)
def _tick(expression: str, tz: str, time: float, backwards: bool) -> float:
    def local(instant: float) -> datetime:
        return datetime.fromtimestamp(instant, zone(tz))

    # Started inside a repeated hour, cronsim can give a tick on the wrong side of its start. So
    # near a clock change start further away, and always compare instants.
    earlier, later = local(time - _CLOCK_CHANGE_SECONDS), local(time + _CLOCK_CHANGE_SECONDS)
    if earlier.utcoffset() != later.utcoffset():
        start = later if backwards else earlier
    else:
        start = local(int(time) + 1 if backwards else int(time))
    for moment in _moments(expression, start, backwards):
        tick = moment.timestamp()
        if (tick <= time) == backwards:
            return tick
    return -NEVER if backwards else NEVER


@lru_cache(maxsize=4096)
def _working_tick(
    expression: str,
    tz: str,
    calendar: Calendar,
    time: float,
    backwards: bool,
    years: int = _SEARCH_YEARS,
) -> float:
    tick = _tick(expression, tz, time, backwards)
    while abs(tick - time) < years * 366 * 86400:
        day = datetime.fromtimestamp(tick, zone(tz)).toordinal()
        if calendar.has(day):
            return tick
        # Leap over the days off: to the start of the next working day, or the end of the last.
        edge = date.fromordinal(
            calendar.nearest(day, -1) + 1 if backwards else calendar.nearest(day, 1)
        )
        leap = datetime(edge.year, edge.month, edge.day, tzinfo=zone(tz)).timestamp() - 1
        tick = _tick(
            expression, tz, min(leap, tick - 1) if backwards else max(leap, tick), backwards
        )
    return -NEVER if backwards else NEVER


def _ever_ticks(expression: str, calendar: Calendar) -> bool:
    """It must also tick once the holidays have run out, so that there is always a next tick."""
    return all(
        _working_tick(expression, "UTC", each, _TRIAL_START, False, _TRIAL_YEARS) < NEVER
        for each in (calendar, replace(calendar, holidays=""))
    )
