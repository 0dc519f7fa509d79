"""What Dagster's words mean here, for its stand-in and its runtime alike."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from msgspec.structs import replace

from headwater.compat.calendars import calendar_of
from headwater.compat.crons import cron_of
from headwater.define.arguments import Zone
from headwater.define.declarations import DefaultPool
from headwater.define.location import mistake
from headwater.define.partitions import Scheme
from headwater.model.cron import Cron
from headwater.model.errors import UsageError
from headwater.model.partitions import Partitions
from headwater.model.periods import Periods
from headwater.model.times import zone

_MOST = 10**8  # over three years, in seconds
_HOUR_SECONDS = 3600
#: The tags that `tag_options` follows.
OPTION_TAGS = {
    "dagster/concurrency_key",
    "dagster/max_retries",
    "dagster/max_runtime",
    "dagster/max_runtime_seconds",
    "dagster/priority",
    "dagster/retry_on_asset_or_op_failure",
}


def name_of(path: Sequence[str]) -> str:
    """Return the name of the asset whose key has these parts."""
    return ".".join(path)


def extra_of(metadata: Mapping[str, Any]) -> dict[str, Any] | None:
    """Metadata is only for show, so what JSON cannot hold becomes text and fails nothing."""

    def plain(value: Any) -> object:
        return value.tolist() if hasattr(value, "tolist") else str(value)

    return json.loads(json.dumps(metadata, default=plain, skipkeys=True)) or None


def freshness_options(lag_minutes: float, cron: str | None, tz: Zone | None) -> dict[str, Any]:
    """Return the target that a `FreshnessPolicy(maximum_lag_minutes=...)` stands for."""
    return {
        "max_lag": timedelta(seconds=max(lag_minutes * 60, 1)),
        "due_by": cron and cron_of(cron, tz),
    }


def tag_options(tags: Mapping[str, object]) -> dict[str, Any]:
    """Return the native options for the tags by which Dagster is told how to run something."""
    options: dict[str, Any] = {}
    for tag, value in tags.items():
        if tag == "dagster/max_retries":
            options["retries"] = int(_number(tag, value, 0))
        elif tag in ("dagster/max_runtime", "dagster/max_runtime_seconds"):
            seconds = _number(tag, value, 0)
            options["timeout"] = timedelta(seconds=seconds) if seconds else None
        elif tag == "dagster/priority":
            options["priority"] = int(_number(tag, value, -_MOST))
        elif tag == "dagster/concurrency_key":
            # Dagster keeps the limit in its database, so the file cannot say what it is.
            options["pool"] = DefaultPool(str(value), slots=1)
    # With this Dagster repeats a run only after a crash, and `retries` would after an error too.
    if str(tags.get("dagster/retry_on_asset_or_op_failure")).lower() == "false":
        options["retries"] = 0
    return options


def _number(tag: str, value: object, least: int) -> float:
    try:
        if least <= (number := float(str(value))) <= _MOST:
            return number
    except ValueError:
        pass
    raise mistake(f"The tag {tag} takes a number from {least:,} to {_MOST:,}, not {value!r}.")


def windows(cron: Cron, start: float, end: float | None, end_offset: int) -> Scheme:
    """Return one period for each window between two ticks that lies wholly from start to end.

    A window that begins after midnight belongs to that day, and falls due when it ends.
    """
    if end_offset not in (0, 1):
        raise UsageError(
            "end_offset may be 0 or 1. To run later, give a native asset hw.Daily(delay=)."
        )
    first = cron.after(start - 1)
    stop = None if end is None else cron.before(end)
    if seconds := _even_seconds(cron):
        periods = Periods("hourly", first, stop, cron.tz, bool(end_offset), seconds=seconds)
        if periods.following(periods.first - 1) is None:
            raise UsageError("there is no whole window from its start to its end.")
        return Scheme(Partitions(periods))
    if (calendar := calendar_of(cron)) is None:
        raise UsageError(
            f"the windows of {cron.expression!r} are not hours, days, weeks, months or equal "
            "parts of an hour."
        )

    def local(tick: float) -> datetime:
        return datetime.fromtimestamp(tick, zone(cron.tz)) - calendar.offset

    due = "start" if end_offset else "end"
    last = None if stop is None else local(stop)
    scheme = calendar.scheme(local(first), last, tz=cron.tz, due=due)
    if not calendar.offset:
        return scheme
    assert scheme._compiled.periods
    return Scheme(Partitions(replace(scheme._compiled.periods, due_on=cron)))


def _even_seconds(cron: Cron) -> int | None:
    """The length of windows that are parts of an hour, or hours that begin after the full one."""
    minute, *others = cron.expression.split()
    if set(others) != {"*"} or minute == "0":
        return None
    every = "1" if minute == "*" else "60" if minute.isdigit() else minute.removeprefix("*/")
    fits = every.isdigit() and _HOUR_SECONDS % (int(every) * 60) == 0
    return int(every) * 60 if fits else None
