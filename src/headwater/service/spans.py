"""The ends of a span of time, by which a history is filtered."""

from datetime import UTC, datetime, tzinfo

from headwater.model.errors import UsageError
from headwater.model.times import parse_duration


def instant(text: str | None, field: str, now: float, zone: tzinfo = UTC) -> float | None:
    """Return the instant of a date, a time, or a duration that says how long ago."""
    if text is None:
        return None
    text = text.strip()
    try:
        if "-" not in text[1:]:
            return now - parse_duration(text)
        moment = datetime.fromisoformat(text.removesuffix(" UTC") + "Z" * text.endswith(" UTC"))
        return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()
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
