"""From the values that name an outside partition to the keys of the asset."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from headwater.model.errors import UsageError
from headwater.model.keys import parse_key, parse_range
from headwater.model.partitions import Partitions
from headwater.model.times import parse_time

_ANY_TIME = parse_time("3000-01-01")  # data may arrive for a partition that is not due yet
_MAX_KEYS = 366 * 24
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


def keys_for(partitions: Partitions, values: Sequence[object], now: float) -> list[str]:
    """Return the keys that hold the data of these values, or raise `UsageError`.

    A value finer than the asset's periods gives the one around it. A coarser one gives each
    period in it that has begun. With crossed partitions, the last value is the key's name.
    """
    if any(value is None for value in values):
        raise UsageError("Its partition value is null.")
    periods = partitions.periods
    if periods is None:
        return [parse_key(partitions, "/".join(map(str, values)))]
    name = ""
    if partitions.keyed:
        if len(values) == 1:
            return [parse_key(partitions, values[0])]
        name = parse_key(replace(partitions, periods=None), values[-1])
        values = values[:-1]
    first, last = _span(values)
    keys = parse_range(Partitions(periods), first, last, _ANY_TIME, limit=_MAX_KEYS)
    begun = [key for key in keys if periods.starts(periods.number(key)) <= now]
    return [partitions.join(key, name) for key in (keys if len(keys) == 1 else begun)]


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
