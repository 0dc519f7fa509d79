"""From the values that name an outside partition to the keys of the asset."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from headwater.model.errors import UsageError
from headwater.model.keys import parse_key, parse_span
from headwater.model.partitions import Partitions
from headwater.model.periods import Periods
from headwater.model.times import zone

_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_HOUR = re.compile(r"(\d{4}-\d\d-\d\d)[-_](\d\d)")


class Span(NamedTuple):
    """A value that stands for a stretch of time, with both ends inside it."""

    first: str
    last: str

    def __str__(self) -> str:
        return self.first


class UnfitColumns(UsageError):
    """It is the choice of columns that gives no time, and not a stray value in them."""


class OutOfRange(UsageError):
    """The time is before the start of the asset's partitions, or after their end."""


class DayOff(UsageError):
    """The asset's calendar leaves this time out on purpose, so no partition lacks an update."""


def key_named(partitions: Partitions, text: str) -> str:
    """Like `parse_key`, but the error's class tells a time with no key from a malformed one."""
    try:
        return parse_key(partitions, text)
    except UsageError as error:
        if periods := partitions.periods:
            time = partitions.split(text)[0].strip()
            try:
                _numbers(periods, *_instants(periods, time))
            except (OutOfRange, DayOff) as reason:
                raise type(reason)(str(error)) from None
            except UsageError:
                pass
        raise


def keys_for(
    partitions: Partitions, values: Sequence[object], now: float, tz: str | None = None
) -> list[str]:
    """Return the keys that hold the data of these values, or raise `UsageError`.

    A value finer than the asset's periods gives the one around it. A coarser one gives each
    period that overlaps it and has begun. With crossed partitions, the last value is the key's
    name. A time that names no zone is in `tz`, or else in the asset's.
    """
    if any(value is None for value in values):
        raise UsageError("Its partition value is null.")
    periods = partitions.periods
    if periods is None:
        return [parse_key(partitions, "/".join(map(str, values)))]
    name = ""
    if partitions.keyed:
        if len(values) == 1:
            return [key_named(partitions, str(values[0]))]
        name = parse_key(replace(partitions, periods=None), values[-1])
        values = values[:-1]
    first, last = _span(values)
    start, end = _instants(periods, first, tz)[0], _instants(periods, last, tz)[1]
    numbers = _numbers(periods, start, end, first)
    # Data may arrive ahead of its time, and must then have a key all the same.
    ahead = numbers if start > now else numbers[:1]
    begun = [number for number in numbers if periods.starts(number) <= now]
    return [partitions.key_of(number, name) for number in begun or ahead]


def _numbers(periods: Periods, start: float, end: float, text: str = "") -> list[int]:
    """Return the asset's periods that overlap a stretch of time. There is at least one."""
    touched = periods.overlapping(start, end)
    if numbers := list(periods.between(touched[0], touched[-1])):
        return numbers
    problem = f"{text!r} is not a key of these {periods.kind} partitions"
    if touched[-1] < periods.first:
        raise OutOfRange(f"{problem}, which start at {periods.key(periods.first)!r}.")
    if touched[0] >= periods.stop:
        raise OutOfRange(f"{problem}, which have ended by then.")
    raise DayOff(f"{problem}, whose calendar leaves it out.")


def _instants(periods: Periods, text: str, tz: str | None = None) -> tuple[float, float]:
    """Return the start and end of a month, a day or a second."""
    local = replace(periods, tz=tz) if tz else periods
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text)
        if moment.tzinfo is None and len(text) > len("YYYY-MM-DD"):
            # When the clocks go back, a time of day comes twice, and the data may be of either.
            times = [moment.replace(tzinfo=zone(local.tz), fold=n).timestamp() for n in (0, 1)]
            if times[0] != times[1]:
                return min(times), max(times) + 1
    try:
        return parse_span(local, text)
    except UsageError:
        raise
    except (ValueError, OverflowError):
        raise UsageError(
            f"{text!r:.80} is not a key of these {periods.kind} partitions. "
            f"Keys look like {periods.key(periods.first)!r}."
        ) from None


def _span(values: Sequence[object]) -> Span:
    if len(values) == 1 and isinstance(values[0], Span):
        return values[0]
    texts = [str(value).strip() for value in values]
    if len(texts) == 1 and texts[0]:
        if len(texts[0]) == 4 and texts[0].isdigit():
            return Span(f"{texts[0]}-01-01", f"{texts[0]}-12-31")
        text = texts[0]
    elif 1 < len(texts) <= 4 and all(map(str.isdigit, texts)) and len(texts[0]) == 4:
        text = "-".join(each.zfill(2) for each in texts)
    elif len(texts) == 2 and _DATE.fullmatch(texts[0]) and texts[1].isdigit():
        text = f"{texts[0]}-{texts[1].zfill(2)}"
    else:
        stray = len(texts) == 1 or (len(texts) <= 4 and len(texts[0]) == 4 and texts[0].isdigit())
        raise (UsageError if stray else UnfitColumns)(
            f"{', '.join(map(repr, texts))} is not a time. Set partition_by to a date or "
            "timestamp, to a date and an hour, or to year, month, day and hour in that order."
        )
    if hour := _HOUR.fullmatch(text):
        text = f"{hour[1]}T{hour[2]}:00"
    return Span(text, text)
