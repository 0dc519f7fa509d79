"""Dates and weekdays as users write them."""

import re
from datetime import date, datetime

from headwater.define import arguments
from headwater.model.errors import UsageError, suggest
from headwater.model.keys import parse_span
from headwater.model.periods import Periods
from headwater.model.times import to_datetime

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

Moment = str | date | datetime


def instant(value: object, tz: str) -> float:
    text = value.isoformat() if isinstance(value, date) else str(value).strip()
    try:
        return parse_span(Periods("hourly", 0, tz=tz), text)[0]
    except UsageError:
        raise
    except (ValueError, OverflowError):
        raise UsageError(
            f"{arguments.shown(value)} is not a date from 1900 to 2999. Write it like '2026-01-31'."
        ) from None


def day(value: object, argument: str) -> date:
    """Return one whole day. Of a datetime, that is its date in its own zone."""
    if isinstance(value, datetime):
        value = value.date()
    found = to_datetime(instant(value, "UTC")).date()
    if len(str(value).strip()) < len("2026-1-1"):
        raise UsageError(f"{argument} takes single days such as '{found}', not {value!r}.")
    return found


def weekday(value: object) -> int:
    text = str(value).strip().lower()
    for number, name in enumerate(_WEEKDAYS):
        if len(text) > 1 and name.startswith(text):
            return number
    raise UsageError(
        f"{arguments.shown(value)} is not a weekday. Write names, like 'mon' or 'mon-fri'."
        + suggest(text[:3], (name[:3] for name in _WEEKDAYS))
    )


def weekdays(days: object) -> tuple[int, ...]:
    found: set[int] = set()
    text = re.sub(r"\s*-\s*", "-", ",".join(map(str, arguments.several(days))))
    for part in re.split(r"[,\s]+", text.strip(", ")):
        first, _, last = part.partition("-")
        low, high = weekday(first), weekday(last or first)
        found.update((low + step) % 7 for step in range((high - low) % 7 + 1))
    return tuple(sorted(found))
