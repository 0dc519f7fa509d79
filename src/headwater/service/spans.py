"""The ends of a span of time, by which a history is filtered."""

from datetime import UTC, datetime, tzinfo

from headwater.model.errors import UsageError
from headwater.model.times import parse_duration

# A form sends the years 2, 20 and 202 while someone types 2026. Every zone can show these two.
_EARLIEST, _LATEST = (datetime(year, 1, 1, tzinfo=UTC).timestamp() for year in (1000, 9999))


def instant(text: str | None, field: str, now: float, zone: tzinfo = UTC) -> float | None:
    """Return the instant of a date, a time, or a duration that says how long ago."""
    if text is None:
        return None
    text = text.strip()
    try:
        if "-" not in text[1:]:
            return max(now - parse_duration(text), _EARLIEST)
        moment = datetime.fromisoformat(text.removesuffix(" UTC") + "Z" * text.endswith(" UTC"))
        found = (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()
        return min(max(found, _EARLIEST), _LATEST)
    except (UsageError, ValueError, OverflowError):
        raise UsageError(
            f"{text[:80]!r} is not a time for {field!r}. Write it like 2026-03-08, "
            "2026-03-08T14:00:00Z, or 2h for two hours ago.",
            field,
        ) from None


def span(since: str | None, until: str | None, now: float) -> tuple[float | None, float | None]:
    start, end = instant(since, "since", now), instant(until, "until", now)
    if start is not None and end is not None and end < start:
        raise UsageError("The span ends before it starts. Swap its two times.", "until")
    return start, end
