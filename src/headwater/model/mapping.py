"""Which partitions of an asset a slot reads, and which slots read a partition.

Both directions follow from the periods and keys of the two schemes, one axis at a time.
"""

from collections.abc import Iterable

from headwater.model.partitions import Partitions
from headwater.model.periods import Periods

_NESTS_IN = {"hourly": ("daily", "weekly", "monthly"), "daily": ("weekly", "monthly")}


class Mapping:
    """From the slots of a reader to the partitions of one asset that it reads."""

    __slots__ = ("_aligned", "asset", "identical", "open", "reader", "single", "window")

    def __init__(
        self, reader: Partitions, asset: Partitions, window: tuple[int, int] | None = None
    ) -> None:
        self.reader = reader
        self.asset = asset
        self.window = window
        mine, theirs = reader.periods, asset.periods
        self._aligned = bool(mine and theirs and _aligned(mine, theirs))
        self.identical = window is None and reader == asset
        #: The slot takes whichever partitions are complete, and needs none in particular.
        self.open = bool(asset) and (
            not reader or bool(theirs and not mine) or (asset.growing and not reader.keyed)
        )
        #: Each slot reads one partition, so its value arrives bare and not in a dict.
        self.single = (
            window is None
            and (reader.keyed or not asset.keyed)
            and (theirs is None or self._aligned or bool(mine and _nests(mine, theirs)))
        )

    def problem(self) -> str | None:
        """Say why no mapping follows from the two schemes, and what to declare."""
        reader, asset = self.reader, self.asset
        if self.window and not (reader.periods and asset.periods):
            return "a Window counts periods, so both need time partitions. Give them to both"
        shared = (reader.periods and asset.periods) or (reader.keyed and asset.keyed)
        if reader and asset and not shared:
            return (
                "one is partitioned by time and the other by keys. Declare the reader's "
                "partitions as the two crossed (days * hw.Keys(...)), or read it with "
                "hw.Latest(...) to take all that is there"
            )
        if asset.names and (extra := [n for n in reader.names if n not in asset.name_order]):
            return (
                f"the asset lacks the keys {extra[:5]}. Declare the same hw.Keys(...) on both, "
                "or read it with hw.Latest(...)"
            )
        return None

    def parents(self, key: str, known_names: Iterable[str] = ()) -> list[str] | None:
        """Return the partitions that a slot reads, oldest first; None for those of all time.

        `known_names` are the keys that a growing asset has so far.
        """
        if self.identical:
            return [key]
        asset = self.asset
        numbers: Iterable[int] = ()
        if asset.periods:
            if not self.reader.periods:
                return None
            numbers = self._parent_periods(self.reader.periods, asset.periods, key)
        if not (self.reader.keyed and asset.keyed):
            return asset.keys(numbers, known_names)
        name = self.reader.split(key)[1]
        if not asset.has_name(name):
            return []
        return _with_name(asset, numbers, name)

    def count_across_keys(self, key: str) -> int:
        """How many partitions a slot reads, if it takes all the listed keys of its periods."""
        mine, theirs = self.reader.periods, self.asset.periods
        if self.reader.keyed or not (self.asset.names and mine and theirs):
            return 0
        return len(self._parent_periods(mine, theirs, key)) * len(self.asset.names)

    def periods_across_keys(self, parent: str) -> list[int]:
        """The reader's periods that read a partition, if each of them does so with every key."""
        mine, theirs = self.reader.periods, self.asset.periods
        if self.asset.keyed or not (self.reader.keyed and mine and theirs):
            return []
        return self._child_periods(mine, theirs, parent)

    def newest_parents(self, key: str) -> list[str]:
        """Of those, the ones of the last period."""
        assert self.reader.periods
        assert self.asset.periods
        numbers = self._parent_periods(self.reader.periods, self.asset.periods, key)
        return self.asset.keys(numbers[-1:])

    def covers(self, key: str, parent: str) -> bool:
        """Whether the name parts agree: the filter to apply when `parents` gives None."""
        if self.reader.keyed and self.asset.keyed:
            return self.reader.split(key)[1] == self.asset.split(parent)[1]
        return True

    def children(self, parent: str, now: float, known_names: Iterable[str] = ()) -> list[str]:
        """Return the slots that a change to a partition reaches, due yet or not.

        A change with no period reaches only the newest due period. `known_names` are the keys
        that a growing reader has so far.
        """
        if self.identical:
            return [parent]
        reader = self.reader
        numbers: Iterable[int] = ()
        if reader.periods and self.asset.periods:
            numbers = self._child_periods(reader.periods, self.asset.periods, parent)
        elif reader.periods and (newest := reader.periods.newest_due(now)) is not None:
            numbers = (newest,)
        return self._child_keys(numbers, parent, known_names)

    def due_children(self, parent: str, now: float, known_names: Iterable[str] = ()) -> list[str]:
        """Like `children`, but a window's slots that are not due are left out, at no cost."""
        mine, theirs = self.reader.periods, self.asset.periods
        if not (self.window and mine and theirs):
            return self.children(parent, now, known_names)
        across = self._across(theirs, mine, [self.asset.number(parent)])
        touched, newest = list(filter(mine.in_calendar, across)), mine.newest_due(now)
        if newest is None or not touched:
            return []
        first, ahead = mine.shift(touched[0], -self.window[1]), -self.window[0]
        # Stepping through a calendar is slow, and going further than `newest` is of no use.
        beyond = ahead >= max(newest - touched[-1], 0)
        last = newest if beyond else min(mine.shift(touched[-1], ahead), newest)
        return self._child_keys(mine.between(first, last), parent, known_names)

    def children_between(self, first: int, last: int, newest: int) -> tuple[int, int]:
        """The reader's first and last period, up to `newest`, that may read a row of periods."""
        mine, theirs = self.reader.periods, self.asset.periods
        assert mine
        assert theirs
        if not self._aligned:
            touched = mine.overlapping(theirs.starts(first), theirs.ends(last))
            first, last = touched[0], touched[-1]
        if self.window:
            first, ahead = mine.shift(first, -self.window[1]), -self.window[0]
            last = newest if ahead >= max(newest - last, 0) else mine.shift(last, ahead)
        return first, min(last, newest)

    def reads_between(self, key: str, first: int, last: int) -> bool:
        """Whether a slot reads any of a row of periods."""
        mine, theirs = self.reader.periods, self.asset.periods
        assert mine
        assert theirs
        return any(first <= number <= last for number in self._parent_periods(mine, theirs, key))

    def _child_keys(self, numbers: Iterable[int], parent: str, known: Iterable[str]) -> list[str]:
        reader = self.reader
        if not (reader.keyed and self.asset.keyed):
            return reader.keys(numbers, known)
        name = self.asset.split(parent)[1]
        if not reader.has_name(name):
            return []
        return _with_name(reader, numbers, name)

    def _parent_periods(self, mine: Periods, theirs: Periods, key: str) -> list[int]:
        own = _offsets(mine, self.reader.number(key), *(self.window or (0, 0)))
        return [number for number in self._across(mine, theirs, own) if theirs.has(number)]

    def _child_periods(self, mine: Periods, theirs: Periods, parent: str) -> list[int]:
        first, last = self.window or (0, 0)
        touched = filter(mine.in_calendar, self._across(theirs, mine, [self.asset.number(parent)]))
        readers = {each for number in touched for each in _offsets(mine, number, -last, -first)}
        return sorted(filter(mine.has, readers))

    def _across(self, source: Periods, target: Periods, numbers: list[int]) -> Iterable[int]:
        if self._aligned:
            return numbers
        spans = (target.overlapping(source.starts(each), source.ends(each)) for each in numbers)
        return dict.fromkeys(number for span in spans for number in span)


def _offsets(periods: Periods, number: int, first: int, last: int) -> list[int]:
    numbers = [periods.shift(number, first)]
    for _ in range(last - first):
        numbers.append(periods.shift(numbers[-1], 1))
    return numbers


def _with_name(partitions: Partitions, numbers: Iterable[int], name: str) -> list[str]:
    periods = partitions.periods
    return [partitions.join(periods.key(n), name) for n in numbers] if periods else [name]


def _aligned(one: Periods, other: Periods) -> bool:
    """Whether the two number their periods alike. Hours do in any zones whole hours apart."""
    if one.kind == other.kind == "hourly" and one.seconds == other.seconds == 3600:
        return one.start % 3600 == other.start % 3600
    return one.scheme == other.scheme


def _nests(inner: Periods, outer: Periods) -> bool:
    if outer.kind not in _NESTS_IN.get(inner.kind, ()) or 3600 % inner.seconds:
        return False
    if inner.kind == "hourly":
        # A whole year of midnights, since a zone may change its clocks by half an hour.
        seasons = (outer.number_at(outer.start + days * 86400) for days in range(0, 365, 91))
        return all(inner.start % 3600 == outer.starts(number) % 3600 for number in seasons)
    return inner.tz == outer.tz
