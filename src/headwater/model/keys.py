"""Partition keys and ranges as people and outside systems write them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime

from headwater.model.errors import UsageError, suggest
from headwater.model.partitions import Partitions
from headwater.model.periods import Periods
from headwater.model.times import format_time, zone

MAX_KEY_LENGTH = 512
_SLASHED = re.compile(r"(\d{1,2})[/.-](\d{1,2})[/.-](\d{4})")
_YEAR_FIRST = re.compile(r"(\d{4})[/.-](\d{1,2})(?:[/.-](\d{1,2}))?")
_YEARS = range(1900, 3000)


def check_name(name: str) -> str:
    """Return the name part of a key if it is usable as one."""
    if not name or len(name) > MAX_KEY_LENGTH or "|" in name or not name.isprintable():
        raise UsageError(
            f"{name[:80]!r} cannot be a partition key. Use 1 to {MAX_KEY_LENGTH} printable "
            "characters, without '|'.",
            "partition",
        )
    return name


def parse_key(partitions: Partitions, text: object, *, due_at: float | None = None) -> str:
    """Return the canonical key, or refuse it with the nearest valid ones.

    With `due_at`, a partition that has not fallen due by then is refused too.
    """
    text = _text(text)
    periods = partitions.periods
    if not partitions:
        raise UsageError(f"It has no partitions, so {text!r} names none.", "partition")
    period_text, name = partitions.split(text) if partitions.keyed else (text, "")
    if partitions.keyed:
        if periods and not name:
            example = partitions.join(periods.key(periods.first), (*partitions.names, "key")[0])
            raise UsageError(f"{text!r} needs both parts, as in {example!r}.", "partition")
        name = _name(partitions, name.strip())
    if periods is None:
        return name
    first, last = _span(periods, period_text.strip())
    if first != last or not periods.has(first):
        raise _not_a_key(periods, period_text, first)
    _check_due(periods, first, due_at)
    return partitions.join(periods.key(first), name)


def parse_range(
    partitions: Partitions,
    first: object,
    last: object,
    now: float,
    known_names: Iterable[str] = (),
    *,
    limit: int,
) -> list[str]:
    """Return the keys of an inclusive range, oldest first. A missing end is open.

    An end may be coarser than the scheme: a day stands for its hours, a month for its days.
    """
    ends = [_text(end) if end is not None else "" for end in (first, last)]
    periods = partitions.periods
    parts = [partitions.split(end) if partitions.keyed else (end, "") for end in ends]
    low_name, high_name = parts[0][1], parts[1][1]
    if periods is not None:  # a key at only one end of a range of periods means that key alone
        low_name, high_name = low_name or high_name, high_name or low_name
    names = _name_range(partitions, low_name, high_name, known_names)
    if periods is None:
        return names
    newest = periods.newest_due(now)
    low = _range_end(periods, parts[0][0], 0) if parts[0][0] else periods.first
    high = _range_end(periods, parts[1][0], 1) if parts[1][0] else newest
    if high is None:
        _check_due(periods, periods.first, now)
        return []
    _check_due(periods, low, now)
    if low > high:
        raise UsageError(
            f"The range is reversed: {periods.key(low)!r} comes after {periods.key(high)!r}. "
            f"Go from {periods.key(high)!r} to {periods.key(low)!r}.",
            "from",
        )
    if parts[1][0]:
        high = _last_due(periods, parts[1][0], high, now)
    if first and last and next(periods.between(low, high), None) is None:
        raise _not_a_key(periods, parts[0][0], low)
    if (count := periods.count(low, high) * len(names)) > limit:
        raise UsageError(
            f"The range has {count:,} partitions and the limit is {limit:,}. Split it.", "to"
        )
    period_keys = map(periods.key, periods.between(low, high))
    return [partitions.join(period_key, name) for period_key in period_keys for name in names]


def _text(value: object) -> str:
    text = (value.isoformat() if isinstance(value, date) else str(value)).strip()
    if len(text) > 2 * MAX_KEY_LENGTH:
        raise UsageError(f"A partition key has at most {MAX_KEY_LENGTH} characters.", "partition")
    return text


def _name(partitions: Partitions, name: str) -> str:
    if partitions.names and name not in partitions.name_order:
        some = ", ".join(map(repr, partitions.names[:8]))
        more = ", ..." if len(partitions.names) > 8 else ""
        raise UsageError(
            f"{name!r} is not one of the keys ({some}{more}).{suggest(name, partitions.names)}",
            "partition",
        )
    return check_name(name)


def _name_range(partitions: Partitions, first: str, last: str, known: Iterable[str]) -> list[str]:
    if not partitions.keyed:
        return [""]
    given = [_name(partitions, name) for name in (first, last) if name]
    names = list(partitions.names) or sorted({*known, *given})
    low = names.index(first) if first else 0
    high = names.index(last) if last else len(names) - 1
    if first and last and low > high:
        raise UsageError(f"The range is reversed. Go from {last!r} to {first!r}.", "from")
    return list(filter(partitions.has_name, names[low : high + 1]))


def _range_end(periods: Periods, text: str, side: int) -> int:
    first, last = _span(periods, text.strip(), loose=True)
    inside = list(periods.between(first, last))
    if not inside:
        if periods.first <= last and first < periods.stop:
            return (first, last)[side]  # a day off bounds a range as well as any other
        raise _not_a_key(periods, text, first)
    return inside[-side]


def _last_due(periods: Periods, text: str, high: int, now: float) -> int:
    """An end that stands for many periods, such as the current month, means those that are due."""
    first, last = _span(periods, text.strip(), loose=True)
    newest = periods.newest_due(now)
    if first < last and periods.starts(first) <= now and newest is not None:
        return min(high, newest)
    high = periods.before(high + 1) or high  # a day off never falls due
    _check_due(periods, high, now)
    return high


def _span(periods: Periods, text: str, *, loose: bool = False) -> tuple[int, int]:
    """Return the first and last period that a date, month or hour covers.

    Unless `loose`, it must start where a period starts.
    """
    try:
        start, end = parse_span(periods, text)
    except UsageError:
        raise
    except (ValueError, OverflowError):
        raise UsageError(
            f"{text!r} is not a key of these {periods.kind} partitions. "
            f"Keys look like {periods.key(periods.first)!r}.",
            "partition",
        ) from None
    numbers = periods.overlapping(start, end)
    if not numbers or (not loose and periods.starts(numbers[0]) != start):
        raise _not_a_key(periods, text, numbers.start)
    return numbers[0], numbers[-1]


def parse_span(periods: Periods, text: str) -> tuple[float, float]:
    """Return the start and end of a month, a day or a second, in the zone of `periods`."""
    tz = zone(periods.tz)
    if slashed := _SLASHED.fullmatch(text):
        raise _ambiguous(text, *map(int, slashed.groups()))
    if parts := _YEAR_FIRST.fullmatch(text):
        moment = datetime(int(parts[1]), int(parts[2]), int(parts[3] or 1), tzinfo=tz)
    else:
        moment = datetime.fromisoformat(text.upper())
    if moment.year not in _YEARS:
        raise ValueError(text)
    if parts or text.isdigit():
        whole = Periods("monthly" if parts and not parts[3] else "daily", 0, tz=periods.tz)
        start = moment.replace(tzinfo=tz).timestamp()
        return start, whole.ends(whole.number_at(start))
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=tz)
        if moment.utcoffset() != moment.replace(fold=1).utcoffset():
            one, other = (
                periods.key(periods.number_at(moment.replace(fold=fold).timestamp()))
                for fold in (0, 1)
            )
            raise UsageError(
                f"The clocks change at {text!r} in {periods.tz}, so it is ambiguous. "
                f"Write {one!r} or {other!r}.",
                "partition",
            )
    return moment.timestamp(), moment.timestamp() + 1


def _ambiguous(text: str, one: int, other: int, year: int) -> UsageError:
    readings = set()
    for month, day in ((one, other), (other, one)):
        with suppress(ValueError):
            readings.add(repr(date(year, month, day).isoformat()))
    return UsageError(
        f"{text!r} is ambiguous: dates are written year first. "
        f"Write {' or '.join(sorted(readings)) or 'YYYY-MM-DD'}.",
        "partition",
    )


def _not_a_key(periods: Periods, text: str, number: int) -> UsageError:
    near = (periods.before(number + 1), periods.following(number))
    keys = ", ".join(repr(periods.key(each)) for each in near if each is not None)
    why = (
        ", whose calendar leaves it out"
        if periods.calendar and not periods.calendar.has(number)
        else ""
    )
    return UsageError(
        f"{text!r} is not a key of these {periods.kind} partitions{why}. Nearest: {keys}.",
        "partition",
    )


def _check_due(periods: Periods, number: int, now: float | None) -> None:
    if now is None or periods.falls_due(number) <= now:
        return
    newest = periods.newest_due(now)
    raise UsageError(
        f"{periods.key(number)!r} is in the future: it falls due at "
        f"{format_time(periods.falls_due(number))}. "
        + ("None is due yet." if newest is None else f"The newest due is {periods.key(newest)!r}."),
        "partition",
    )
