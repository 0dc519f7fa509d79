"""Durations, zones and instants. Inside Headwater a time is seconds since 1970, UTC."""

import math
import re
from datetime import UTC, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from headwater.model.errors import UsageError, suggest

NEVER = math.inf
MAX_DURATION_SECONDS = 100 * 365 * 86400.0

_UNITS = {
    name: seconds
    for names, seconds in (
        ("ms msec millisecond milliseconds", 0.001),
        ("s sec secs second seconds", 1.0),
        ("m min mins minute minutes", 60.0),
        ("h hr hrs hour hours", 3600.0),
        ("d day days", 86400.0),
        ("w week weeks", 604800.0),
    )
    for name in names.split()
}
_TERM = re.compile(r"(\d+(?:\.\d+)?|\.\d+)\s*([a-z]+)[\s,]*")
_BARE = re.compile(r"-?\d+(\.\d+)?")


def parse_duration(value: object) -> float:
    """Return the seconds in "90s", "1h30m", "2 hours" or a timedelta."""
    text = str(value).strip().lower()
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif _BARE.fullmatch(text):
        raise UsageError(
            f"The duration {value!r} has no unit, so it is ambiguous. "
            f'Write "{text}s", "{text}m" or "{text}h", or pass a timedelta.'
        )
    else:
        seconds, at = 0.0, 0
        while (term := _TERM.match(text, at)) and term[2] in _UNITS:
            seconds += float(term[1]) * _UNITS[term[2]]
            at = term.end()
        if not text or at < len(text):
            raise UsageError(
                f'{value!r} is not a duration. Write it like "90s", "2m", "1h30m" or "7d".'
            )
    if not 0 <= seconds <= MAX_DURATION_SECONDS:
        raise UsageError(f"The duration {value!r} must be between zero and 100 years.")
    return seconds


def format_duration(seconds: float) -> str:
    """Return the two largest units of a duration, as in "1h30m"."""
    if 0 < seconds < 0.9995:
        return f"{seconds * 1000:.0f}ms"
    if seconds < 10:
        return f"{round(seconds, 1):g}s"
    rest = round(seconds)
    parts: list[str] = []
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
        count, rest = divmod(rest, size)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2])


@cache
def zone(name: str) -> ZoneInfo:
    """Return the zone with this IANA name."""
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise UsageError(
            f"Unknown time zone {name!r}. Use an IANA name such as 'America/New_York'."
            + suggest(name, available_timezones())
        ) from None


def parse_time(value: str | datetime) -> float:
    """Return the instant of an ISO 8601 text or a datetime; one with no zone is in UTC."""
    try:
        moment = value if isinstance(value, datetime) else datetime.fromisoformat(value.strip())
    except (ValueError, AttributeError):
        raise UsageError(
            f"{value!r} is not a time. Write it like '2026-03-08T14:00:00Z'."
        ) from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def to_datetime(time: float) -> datetime:
    return datetime.fromtimestamp(time, UTC)


def format_time(time: float) -> str:
    """Return an instant to the second, as sentences show it."""
    return to_datetime(time).strftime("%Y-%m-%d %H:%M:%S UTC")
