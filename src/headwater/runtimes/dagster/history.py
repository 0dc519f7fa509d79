"""The ledger's updates and keys, read and written in Dagster's terms."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import dagster as dg
import msgspec

from headwater.compat.dagster_terms import extra_of
from headwater.define import asking
from headwater.model.commands import NewUpdate, RecordUpdates, SetRetired
from headwater.model.errors import UsageError, suggest
from headwater.model.questions import KeysOf
from headwater.runtimes.dagster import internals
from headwater.runtimes.dagster.project import Project, keys_asset, name

# An image in Markdown is the usual way to pass this.
_MOST_EXTRA_BYTES = 60_000


class Materialized(NamedTuple):
    id: int
    time: float
    run: str
    event: Any


def extra(metadata: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return metadata as plain data, with a note in place of each entry that is too long."""
    entries = extra_of({key: _plain(each.value) for key, each in metadata.items()}) or {}
    sizes = {key: len(msgspec.json.encode(each)) for key, each in entries.items()}
    total = sum(sizes.values())
    for key in sorted(sizes, key=sizes.__getitem__, reverse=True):
        if total > _MOST_EXTRA_BYTES:
            entries[key], total = f"({sizes[key]:,} bytes, too long to keep)", total - sizes[key]
    return entries or None


def _plain(value: Any) -> object:
    """Dagster's own records, such as a table's schema, are tuples that refuse to be iterated."""
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return {field: _plain(getattr(value, field)) for field in value._fields}
    return [_plain(each) for each in value] if isinstance(value, list) else value


class History:
    """Serves one execution or one tick, and lists each set of dynamic keys once in that time."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._keys: dict[str, dict[str, None]] = {}
        self._retired: dict[str, set[str]] = {}
        self._assumed: dict[str, list[str]] = {}

    def assets(self) -> Iterable[Any]:
        return self._project.spellings.keys()

    def materializations(self, key: Any) -> Iterator[Materialized]:
        """Newest first."""
        spelling = self._project.spellings.get(key)
        if spelling and not spelling.compiled and key not in self._project.makers:
            spelling = None  # its writer, such as another project, may have given it partitions
        for update in asking.updates(name(key)):
            if spelling and update.scheme != spelling.compiled.scheme:
                continue
            partition = update.key and (spelling.theirs(update.key) if spelling else update.key)
            entries = update.extra or {}
            event = dg.AssetMaterialization(key, metadata=entries, partition=partition or None)
            yield Materialized(update.id, update.time, str(update.run or ""), event)

    def updates(self, events: Iterable[Any]) -> tuple[NewUpdate, ...]:
        """Return the updates for what Dagster calls asset events, and log those that are none."""
        found = []
        for event in events:
            spelling = self._project.spellings.get(event.asset_key)
            version = internals.stated_version(event)
            # An observation is a change only by its version. An I/O manager makes one by loading.
            is_news = isinstance(event, dg.AssetMaterialization) or version is not None
            if spelling is None or not is_news:
                why = "is not a change" if spelling else "is of no defined asset"
                subject = f"The {type(event).__name__} of {name(event.asset_key)}"
                print(f"{subject} {why}, and is not recorded.", file=sys.stderr)
                continue
            key = spelling.ours(event.partition) if event.partition and spelling.compiled else None
            found.append(NewUpdate(name(event.asset_key), key, extra(event.metadata), version))
        return tuple(found)

    def record(self, events: Iterable[Any]) -> None:
        if updates := self.updates(events):
            asking.ask(RecordUpdates(updates))

    def assume(self, definition: str, keys: Iterable[str]) -> None:
        """Count these keys as there: a run has them, whoever named them first."""
        self._assumed.setdefault(definition, []).extend(keys)

    def dynamic_keys(self, definition: str) -> dict[str, None]:
        if definition not in self._keys:
            owners = (keys_asset(definition), *self._project.dynamic.get(definition, ()))
            answer = asking.ask(KeysOf(owners))
            self._keys[definition] = dict.fromkeys(answer.keys)
            self._keys[definition].update(dict.fromkeys(self._assumed.get(definition, ())))
            self._retired[definition] = set(answer.retired)
        return self._keys[definition]

    def add_keys(self, definition: str, keys: Iterable[str]) -> None:
        if definition not in self._project.dynamic:
            hint = suggest(definition, self._project.dynamic)
            raise UsageError(f"No asset or job has the dynamic partitions {definition!r}.{hint}")
        known, asset = self.dynamic_keys(definition), keys_asset(definition)
        new = [key for key in dict.fromkeys(keys) if key not in known]
        for key in self._retired[definition].intersection(new):
            asking.ask(SetRetired(asset, key, False))
        if new:
            asking.ask(RecordUpdates(tuple(NewUpdate(asset, key, None, "added") for key in new)))
        known.update(dict.fromkeys(new))

    def delete_key(self, definition: str, key: str) -> None:
        if key in (known := self.dynamic_keys(definition)):
            asset = keys_asset(definition)
            # A key that only a trigger has named must be the list's before it can be retired there.
            asking.ask(RecordUpdates((NewUpdate(asset, key, None, "added", history=True),)))
            asking.ask(SetRetired(asset, key, True))
            self._retired[definition].add(key)
            del known[key]
