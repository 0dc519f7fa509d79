"""When a job runs: `a & (b | c)`, ticks, and how long to hold back."""

from collections.abc import Iterable
from typing import Any, Union

from headwater.define import arguments, calendars
from headwater.define.arguments import Duration, Zone, checked
from headwater.model import conditions, cron
from headwater.model.errors import UsageError
from headwater.model.times import parse_duration

MAX_CONDITION_DEPTH = 32
MAX_CONDITION_PARTS = 100_000

Part = Union["Operand", str, Iterable["Part"]]


class Operand:
    """Whatever `&` and `|` join: assets, jobs that write them, ticks and conditions."""

    __slots__ = ()

    def __and__(self, other: Part) -> "AssetAll":
        return AssetAll(self, other)

    def __rand__(self, other: Part) -> "AssetAll":
        return AssetAll(other, self)

    def __or__(self, other: Part) -> "AssetAny":
        return AssetAny(self, other)

    def __ror__(self, other: Part) -> "AssetAny":
        return AssetAny(other, self)


class Cron(Operand):
    """Holds once a tick has passed. Without `tz` it takes the zone of the job that uses it.

    With a `calendar` it ticks only on working days.
    """

    @checked
    def __init__(
        self, expression: str, tz: Zone | None = None, calendar: calendars.Calendar | None = None
    ) -> None:
        self.expression = expression
        self.tz = None if tz is None else arguments.zone_name(tz)
        self.calendar = calendar
        cron.Cron.parse(
            parse_cron(expression, "UTC").expression, "UTC", calendars.compiled(calendar)
        )

    def __repr__(self) -> str:
        return f"Cron({self.expression!r})"


def parse_cron(value: object, tz: str) -> cron.Cron:
    if isinstance(value, Cron):
        return cron.Cron.parse(value.expression, value.tz or tz, calendars.compiled(value.calendar))
    if isinstance(value, calendars.Calendar):
        raise UsageError("a calendar has no time of day. Write hw.Cron('0 8 * * *', calendar=...).")
    if not isinstance(value, str):
        raise UsageError(f"{arguments.shown(value)} is not a cron. Write it like '0 8 * * *'.")
    return cron.Cron.parse(value, tz)


class Group(Operand):
    def __init__(self, given: Iterable[Any], within_seconds: float | None) -> None:
        self.within_seconds = within_seconds
        self.parts: list[Operand | str] = []
        self.depth = 1
        self.size = 0
        for part in given:
            self._add(part)
        if not self.parts:
            raise UsageError("a condition needs at least one asset.")
        if self.depth > MAX_CONDITION_DEPTH or self.size > MAX_CONDITION_PARTS:
            raise _too_large()

    def _add(self, part: object) -> None:
        if not isinstance(part, Group):
            self.parts.append(part if isinstance(part, Operand) else _named(part))
            self.size += 1
            return
        self.size += part.size
        if type(part) is type(self) and part.within_seconds is None:
            self.parts += part.parts
            self.depth = max(self.depth, part.depth)
        else:
            self.parts.append(part)
            self.depth = max(self.depth, part.depth + 1)

    def __bool__(self) -> bool:
        # `(a | b) and c` would otherwise silently mean just `c`.
        raise TypeError("Join conditions with & and |, not with 'and' and 'or'.")


class AssetAll(Group):
    """Holds when every part does. With `within`, older updates do not count."""

    @checked
    def __init__(self, *parts: Part, within: Duration | None = None) -> None:
        seconds = None if within is None else arguments.positive_duration(within)
        super().__init__(_parts(parts, 0), seconds)


class AssetAny(Group):
    """Holds when at least one part does."""

    @checked
    def __init__(self, *parts: Part) -> None:
        super().__init__(_parts(parts, 0), None)


def _parts(given: Any, depth: int) -> list[Any]:
    """A lone list is the parts themselves. A list among others means all of it."""
    if depth > MAX_CONDITION_DEPTH:
        raise _too_large()
    parts = arguments.several(given[0]) if len(given) == 1 else given
    return [
        AssetAll(*_parts([part], depth + 1)) if isinstance(part, list | tuple | set) else part
        for part in parts
    ]


def _named(part: object) -> str:
    if not isinstance(part, str):
        raise UsageError(
            "a condition is made of assets, their names and hw.Cron(...), "
            f"not {arguments.shown(part)}."
        )
    return arguments.name(part)


def _too_large() -> UsageError:
    return UsageError(
        f"a condition may nest {MAX_CONDITION_DEPTH} deep and have {MAX_CONDITION_PARTS:,} parts. "
        "Flatten it, or move a part into an asset of its own."
    )


class Debounce:
    """Wait for `quiet` with no update, but `max_wait` at most, and `min_interval` between runs."""

    @checked
    def __init__(
        self,
        quiet: Duration | None = None,
        min_interval: Duration | None = None,
        max_wait: Duration | None = None,
    ) -> None:
        if quiet is None and min_interval is None:
            raise UsageError('give quiet or min_interval, as in hw.Debounce(quiet="30s").')
        self._compiled = conditions.Debounce(
            0.0 if quiet is None else parse_duration(quiet),
            0.0 if min_interval is None else parse_duration(min_interval),
            None if max_wait is None else arguments.positive_duration(max_wait),
        )


def parse_debounce(value: Any) -> conditions.Debounce:
    """A bare duration is the quiet time."""
    return (value if isinstance(value, Debounce) else Debounce(value))._compiled
