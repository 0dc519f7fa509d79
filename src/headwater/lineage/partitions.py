"""Which files below an asset's folder are its own, and which partition each path shows."""

import re
from functools import lru_cache
from urllib.parse import unquote

from headwater.lineage import places
from headwater.model.errors import UsageError
from headwater.model.keys import parse_key
from headwater.model.partitions import Partitions

_TOKENS = {"{partition}": "([^/]+)", "**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_TOKEN = re.compile(f"({'|'.join(map(re.escape, _TOKENS))})")
# 2026-03, 2026-03-08, 2026/03/08, year=2026/month=3/day=8, 20260308, each with an optional hour.
_DATE = re.compile(
    r"(?<!\d)(?P<year>[12]\d{3})(?:-|/(?:\w+=)?|(?=\d{4}(?!\d)))(?P<month>\d\d?)"
    r"(?:(?:-|/(?:\w+=)?|)(?P<day>\d\d?)"
    r"(?:(?:[T -]|/(?:\w+=)?)(?P<hour>\d\d?)(?::00(?P<offset>[+-]\d\d:\d\d)?)?)?)?(?!\d)"
)
_DATE_COLUMNS = ("year", "month", "day", "hour")


def as_regex(pattern: str) -> str:
    return "".join(_TOKENS.get(part) or re.escape(part) for part in _TOKEN.split(pattern))


class Layout:
    """`pattern` is the end of an asset's location, from its first wildcard or `{partition}`."""

    def __init__(self, partitions: Partitions, pattern: str) -> None:
        self._partitions = partitions
        self.names_key = "{partition}" in pattern
        self._pattern = re.compile(f"{as_regex(pattern)}(?=/|$)") if pattern else None

    def holds(self, rest: str) -> bool:
        """Whether the asset includes the path that ends so, after the asset's folder."""
        if not rest:
            return True
        match = self._pattern.match(rest) if self._pattern else None
        if self._pattern and not match:
            return False
        return (match and match.end() == len(rest)) or not places.is_code_or_configuration(rest)

    def key(self, rest: str) -> str | None:
        partitions = self._partitions
        if not partitions:
            return None
        if self.names_key and self._pattern and (match := self._pattern.match(rest)):
            return _canonical(partitions, unquote(match[1]))
        rest = unquote(rest)
        period = _period(partitions.periods.kind, rest) if partitions.periods else ""
        name = _name(partitions, rest) if partitions.keyed else ""
        if period is None or name is None:
            return None
        return _canonical(partitions, partitions.join(period, name))


@lru_cache(maxsize=1024)
def _canonical(partitions: Partitions, text: str) -> str | None:
    if places.WILDCARD.search(text):
        return None
    try:
        return parse_key(partitions, text)
    except UsageError:
        return None


def _period(kind: str, rest: str) -> str | None:
    date = _DATE.search(rest)
    if date is None or places.WILDCARD.match(rest, date.end()):
        return None
    month = f"{date['year']}-{int(date['month']):02}"
    if kind == "monthly":
        return month
    if not date["day"]:
        return None
    day = f"{month}-{int(date['day']):02}"
    if kind != "hourly":
        return day
    return f"{day}T{int(date['hour']):02}:00{date['offset'] or ''}" if date["hour"] else None


def _name(partitions: Partitions, rest: str) -> str | None:
    for segment in rest.split("/"):
        column, equals, value = segment.rpartition("=")
        value = value.rpartition("|")[2]
        for name in (value, value.partition(".")[0]):
            if name in partitions.name_order:
                return name
        # Any text could be a key that grows, so only `column=value` counts.
        dated = partitions.periods and (column in _DATE_COLUMNS or _DATE.match(value))
        if partitions.growing and equals and not dated:
            return value
    return None
