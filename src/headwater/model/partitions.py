"""A partition scheme: periods, keys, or the two crossed. The key of no partition is ""."""

from collections.abc import Iterable
from functools import cached_property

from msgspec import Struct

from headwater.model.periods import Periods


class Partition(Struct, frozen=True):
    """One key taken apart. `start` and `end` are None without periods, `name` without keys."""

    key: str
    start: float | None
    end: float | None
    name: str | None


class Partitions(Struct, frozen=True, dict=True, omit_defaults=True):
    periods: Periods | None = None
    names: tuple[str, ...] = ()  # fixed keys
    growing: bool = False  # keys that updates name
    retired: tuple[str, ...] = ()  # keys that people have taken out. Definitions have none

    def __bool__(self) -> bool:
        return self.periods is not None or self.growing or bool(self.names)

    @property
    def keyed(self) -> bool:
        return self.growing or bool(self.names)

    @cached_property
    def scheme(self) -> str:
        """What records belong to. Those of another scheme are kept and ignored."""
        return self.join(self.periods.scheme if self.periods else "", "keys" if self.keyed else "")

    @cached_property
    def name_order(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.names)}

    @cached_property
    def _retired(self) -> frozenset[str]:
        return frozenset(self.retired)

    def is_retired(self, key: str) -> bool:
        return bool(self.retired) and self.split(key)[1] in self._retired

    def has_name(self, name: str) -> bool:
        return (not self.names or name in self.name_order) and name not in self._retired

    def current_names(self, known_names: Iterable[str]) -> list[str]:
        """The fixed keys, or `known_names` if the keys grow, without those that are retired."""
        names = sorted(known_names) if self.growing else self.names or ("",)
        return [name for name in names if name not in self._retired]

    @staticmethod
    def join(period_key: str, name: str) -> str:
        return f"{period_key}|{name}" if period_key and name else period_key or name

    def split(self, key: str) -> tuple[str, str]:
        """Return a key's period part and its name part, "" for one that it lacks."""
        if self.periods is None:
            return "", key
        period_key, _, name = key.partition("|")
        return period_key, name

    def number(self, key: str) -> int:
        """Return the number of a key's period, or 0 without periods."""
        return self.periods.number(key.partition("|")[0]) if self.periods else 0

    def has(self, key: str) -> bool:
        """Whether a well-formed key is within the start, end, calendar and listed keys."""
        if self.periods and not self.periods.has(self.number(key)):
            return False
        return not (self.names or self.retired) or self.has_name(self.split(key)[1])

    def falls_due(self, key: str) -> float:
        return self.periods.falls_due(self.number(key)) if self.periods else 0.0

    def key_of(self, number: int, name: str) -> str:
        """The key of a period, crossed with a name if there are any."""
        assert self.periods is not None
        return self.join(self.periods.key(number), name)

    def previous(self, key: str) -> str | None:
        """Return the partition one period earlier, with the same name part."""
        if not self.periods or (number := self.periods.before(self.number(key))) is None:
            return None
        return self.key_of(number, self.split(key)[1])

    def order(self, key: str) -> tuple[int, int, str]:
        """A sort key: oldest first, then as the keys were listed."""
        name = self.split(key)[1]
        return self.number(key), self.name_order.get(name, 0), name

    def keys(self, numbers: Iterable[int], known_names: Iterable[str] = ()) -> list[str]:
        """Cross periods with the fixed keys, or with `known_names` if the keys grow."""
        names = self.current_names(known_names)
        if self.periods is None:
            return names
        period_keys = map(self.periods.key, numbers)
        return [self.join(period_key, name) for period_key in period_keys for name in names]

    def describe(self, key: str) -> Partition:
        name = self.split(key)[1] or None
        if self.periods is None:
            return Partition(key, None, None, name)
        number = self.number(key)
        return Partition(key, self.periods.starts(number), self.periods.ends(number), name)


UNPARTITIONED = Partitions()
# A `per_update` job keeps one slot for each update that it has yet to handle, under its id.
PER_UPDATE_SCHEME = "update"


def common_partitions(schemes: list[Partitions]) -> Partitions:
    """Return partitions that hold whatever these writers write, or none if they disagree."""
    if all(each == schemes[0] for each in schemes):
        return schemes[0]
    if len({each.scheme for each in schemes}) > 1:
        return UNPARTITIONED
    periods = None
    if spans := [each.periods for each in schemes if each.periods]:
        first = min(spans, key=lambda each: each.start)
        early = any(each.due_at_start for each in spans)
        periods = Periods(first.kind, first.start, None, first.tz, early, first_day=first.first_day)
    if any(each.growing for each in schemes):
        return Partitions(periods, growing=True)
    return Partitions(periods, tuple({name: None for each in schemes for name in each.names}))
