"""Times as the reader of a page sees them: in the zone that their browser names, or in UTC."""

from contextvars import ContextVar
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

COOKIE = "headwater_zone"
CHOSEN_UTC = "utc"  # what the switch stores, which a browser in UTC does not send

#: Set for each page as it is drawn, since macros do not see the page's variables.
reader_zone: ContextVar[tzinfo] = ContextVar("reader_zone", default=UTC)


def zone_named(name: str | None) -> tzinfo:
    """A zone that this machine does not know is shown as UTC, and says so like any other."""
    try:
        return ZoneInfo(name) if name and name != CHOSEN_UTC else UTC
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return UTC


def local(moment: datetime) -> datetime:
    return moment.astimezone(reader_zone.get())


def zone_name(moment: datetime) -> str:
    """Return "CET", or "UTC+04" for a zone that has no letters of its own."""
    name = local(moment).tzname() or ""
    return name if name[:1].isalpha() else f"UTC{name}"


def stamp(moment: datetime) -> str:
    return f"{local(moment):%Y-%m-%d %H:%M:%S} {zone_name(moment)}"
