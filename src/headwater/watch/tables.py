"""What table formats have in common: from the partitions that a commit touched to updates."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from headwater.model.errors import UsageError, suggest
from headwater.watch.api import Change, Site, WatchError
from headwater.watch.partitioning import UnfitColumns, keys_for

MAX_COMMITS_PER_LOOK = 200
ABSENT = "absent"  # in the cursor: the table came after the watcher, so none of it is history

Values = tuple[object, ...]


@dataclass(frozen=True)
class Version:
    """One version of a table, as its updates show it."""

    uri: str
    id: str
    extra: dict[str, Any]
    cursor: Mapping[str, str | None]


class TableChanges:
    def __init__(self, site: Site) -> None:
        self._site = site
        self.notes: dict[str, str] = {}

    def of(
        self, version: Version, touched: Iterable[Values], history: bool = False
    ) -> list[Change]:
        """Return an update for each key that holds one of the touched partitions."""
        changes = [
            Change(key, version.uri, version.extra, data_version=version.id, history=history)
            for key in self._keys(touched)
        ]
        return changes and [*changes[:-1], replace(changes[-1], cursor=version.cursor)]

    def unknown(self, version: Version, present: Iterable[Values], cause: str) -> list[Change]:
        """Return updates for all that may have changed: what there was, and what there is now."""
        self.notes[""] = f"Changed, partitions unknown: {cause}. All count as changed."
        extra = {**version.extra, "partitions_unknown": True}
        earlier = Change(None, version.uri, extra, data_version=version.id, partitions_unknown=True)
        if not self._site.partitions:
            return [replace(earlier, cursor=version.cursor)]
        return [earlier, *self.of(replace(version, extra=extra), present)]

    def _keys(self, touched: Iterable[Values]) -> Sequence[str | None]:
        partitions = self._site.partitions
        if not partitions:
            return [None] if any(True for _ in touched) else []
        keys: set[str] = set()
        for values in touched:
            try:
                keys.update(keys_for(partitions, values, self._site.clock()))
            except UnfitColumns as error:  # every commit would be skipped, so wait for the fix
                raise WatchError(f"The table's partition {error}") from None
            except UsageError as error:
                self.notes[""] = f"A partition of the table was skipped. {error}"
        return sorted(keys, key=partitions.order)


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
