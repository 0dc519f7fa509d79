"""Crons as Airflow and Dagster read them, which is croniter's way."""

import re

from headwater import define
from headwater.define.arguments import Zone
from headwater.define.conditions import parse_cron
from headwater.model.cron import BOTH_DAYS


def cron_of(expression: str, tz: Zone | None = None) -> define.Cron:
    """Return the native cron that has the same ticks, in the same words if they mean the same.

    Given both a day and a weekday, a native cron wants both to match if either field starts with
    `*`, as Vixie cron does. croniter wants both only beside an nth or a last weekday.
    """
    written = define.Cron(expression, tz)
    minute, hour, day, month, weekday = parse_cron(written, "UTC").expression.split()
    # croniter's week ends on Saturday, so "1/2" does not reach 7, which is Sunday again.
    weekday = re.sub(r"(?<![\w-])(\w+)/", _to_saturday, weekday)
    if day != "*" and weekday != "*" and not weekday.startswith(BOTH_DAYS):
        if "*" in day.split(","):
            day = "*"
        elif "*" in weekday.split(","):
            weekday = "*"
        elif "#" in weekday or "L" in weekday.upper():
            weekday = weekday if day.startswith("*") else BOTH_DAYS + weekday
        else:
            day, weekday = re.sub(r"^\*", "1-31", day), re.sub(r"^\*", "0-6", weekday)
    return define.Cron(f"{minute} {hour} {day} {month} {weekday}", tz)


def _to_saturday(start: re.Match[str]) -> str:
    return f"{0 if start[1] == '7' else start[1]}-6/"
