"""What table formats have in common: from the partitions that a commit touched to updates.

A partition of the table that has no key is a *stray*. The cursor keeps it until it is deleted
from the table, or until other definitions give it a key and it fires after all.
"""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from headwater.model.errors import UsageError, suggest
from headwater.model.watch import TableSpec
from headwater.watch.api import Change, Look, Site, WatchError
from headwater.watch.partitioning import DayOff, OutOfRange, UnfitColumns, keys_for

MAX_COMMITS_PER_LOOK = 200
ABSENT = "absent"  # in the cursor: the table came after the watcher, so none of it is history
_STRAY = "stray:"

Values = tuple[object, ...]


@dataclass(frozen=True)
class Version:
    """One version of a table, as its updates show it."""

    uri: str
    id: str
    extra: dict[str, Any]
    cursor: Mapping[str, str | None]


class TableChanges:
    def __init__(self, spec: TableSpec, site: Site) -> None:
        self._spec = spec
        self._site = site
        self.notes: dict[str, str] = {}
        self.catching_up = False  # on what the table held before the watcher's first look
        self._found: dict[str, str] = {}  # the strays of the look under way, as cursor entries
        self._review = True  # whether a stray may have gone, or have been given a key

    def of(
        self,
        version: Version,
        touched: Iterable[Values],
        history: bool = False,
        removes: bool = False,
    ) -> list[Change]:
        """Return an update for each key that holds one of the touched partitions."""
        changes = [
            Change(key, version.uri, version.extra, data_version=version.id, history=history)
            for key in self._keys(touched, history, removes)
        ]
        return changes and [*changes[:-1], replace(changes[-1], cursor=version.cursor)]

    def unknown(self, version: Version, present: Iterable[Values], cause: str) -> list[Change]:
        """Return updates for all that may have changed: what there was, and what there is now."""
        self.notes[""] = f"Changed, partitions unknown: {cause}. All count as changed."
        self._review = True
        extra = {**version.extra, "partitions_unknown": True}
        earlier = Change(None, version.uri, extra, data_version=version.id, partitions_unknown=True)
        if not self._site.partitions:
            return [replace(earlier, cursor=version.cursor)]
        # Old partitions outside the asset's range are among those present, and are no news.
        catching_up, self.catching_up = self.catching_up, True
        changes = self.of(replace(version, extra=extra), present)
        self.catching_up = catching_up
        return [earlier, *changes]

    def finish(
        self,
        changes: list[Change],
        version: Version,
        cursor: Mapping[str, str],
        present: Callable[[], set[Values]],
        more: bool = False,
    ) -> Look:
        """Return the look that ends at `version`, where the table holds what `present` gives."""
        known = {name: value for name, value in cursor.items() if name.startswith(_STRAY)}
        strays = known | self._found
        if strays and self._review and not more:
            late, strays = self._reviewed(strays, version, present())
            changes = [*changes, *late]
        self._found, self._review = {}, self._review and more
        self.catching_up &= more
        if changes and (new := {n: v for n, v in strays.items() if known.get(n) != v}):
            # They are stored no later than the first position that is past them.
            changes[0] = replace(changes[0], cursor={**(changes[0].cursor or {}), **new})
        return Look(
            changes,
            {**version.cursor, **dict.fromkeys(known), **strays},
            self.notes,
            stranded=_describe(strays),
            again_seconds=0 if more else None,
        )

    def _reviewed(
        self, strays: dict[str, str], version: Version, present: set[Values]
    ) -> tuple[list[Change], dict[str, str]]:
        """Return updates for the strays that have a key by now, and the strays that remain."""
        self._found = {}
        # Its own data version, since a key may have had an update for this version already.
        version = replace(version, id=f"{version.id}:late", cursor={})
        if any(json.loads(value)[0] != self._reading for value in strays.values()):
            cause = "commits were skipped under another partition_by or tz"
            changes = self.unknown(version, present, cause)
        else:
            changes = self.of(version, [each for each in present if _entry(each) in strays])
        return changes, self._found

    @property
    def _reading(self) -> list[str | None]:
        """The options that say how the table's values are read."""
        return [self._spec.tz, *self._spec.partition_by]

    def _keys(
        self, touched: Iterable[Values], history: bool, removes: bool
    ) -> Sequence[str | None]:
        partitions = self._site.partitions
        if not partitions:
            return [None] if any(True for _ in touched) else []
        keys: set[str] = set()
        for values in touched:
            try:
                keys.update(keys_for(partitions, values, self._site.clock(), self._spec.tz))
            except UnfitColumns as error:  # every commit would be skipped, so wait for the fix
                raise WatchError(f"The table's partition {error}") from None
            except UsageError as error:
                old = history or (self.catching_up and isinstance(error, OutOfRange))
                if old or isinstance(error, DayOff):
                    self.notes.setdefault("", f"A partition of the table was skipped. {error}")
                else:
                    self._found[_entry(values)] = json.dumps([self._reading, str(error)])
                    self._review |= removes
        return sorted(keys, key=partitions.order)


def _entry(values: Values) -> str:
    return _STRAY + json.dumps([None if value is None else str(value) for value in values])


def _describe(strays: Mapping[str, str]) -> str | None:
    if not strays:
        return None
    name = max(strays)
    others = f" So were {len(strays) - 1:,} more." * (len(strays) > 1)
    return (
        f"The table's partition {name.removeprefix(_STRAY)} was skipped. "
        f"{json.loads(strays[name])[1]}{others} Delete or correct those rows, or change "
        "partition_by or the asset's partitions so that they have a key."
    )


def choose_columns(wanted: Sequence[str], columns: Sequence[str]) -> list[str]:
    """Return the partition columns that give the keys, as the table spells them."""
    if not columns:
        raise WatchError(
            "The asset has partitions and the table has none. "
            "Partition the table, or declare the asset without partitions."
        )
    known = {column.casefold(): column for column in columns}
    for name in wanted:
        if name.casefold() not in known:
            raise WatchError(
                f"partition_by names {name!r}, and the table is partitioned by "
                f"{', '.join(map(repr, columns))}.{suggest(name, columns)}"
            )
    return [known[name.casefold()] for name in wanted] or list(columns)
