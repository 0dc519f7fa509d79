"""Each commit to a Delta table is an update to the partitions whose data it changed."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple
from urllib.parse import unquote

from headwater.model.names import canonical, is_uri
from headwater.model.watch import Delta, TableSpec
from headwater.watch.api import Change, Look, Site, Watcher, WatchError
from headwater.watch.delta_log import Action, DeltaLog, State
from headwater.watch.tables import (
    ABSENT,
    MAX_COMMITS_PER_LOOK,
    TableChanges,
    Values,
    Version,
    choose_columns,
)

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_ZONELESS = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)?")


class _Column(NamedTuple):
    name: str
    stored_name: str  # differs under column mapping
    instant: bool


class _Position(NamedTuple):
    table: str
    version: int
    columns: list[_Column]
    stamp: str | None = None

    @classmethod
    def at(cls, version: int, metadata: Action, table: str | None) -> "_Position":
        fields = {each["name"]: each for each in json.loads(metadata["schemaString"])["fields"]}
        columns = [
            _Column(
                name,
                fields[name].get("metadata", {}).get("delta.columnMapping.physicalName", name),
                fields[name]["type"] == "timestamp",
            )
            for name in metadata.get("partitionColumns") or ()
        ]
        return cls(table or metadata["id"], version, columns)

    @classmethod
    def read(cls, text: str) -> "_Position":
        table, version, columns, stamp = json.loads(text)
        return cls(table, version, [_Column(*each) for each in columns], stamp)

    @property
    def cursor(self) -> dict[str, str | None]:
        return {"position": json.dumps(self), ABSENT: None}


class Managed(NamedTuple):
    """What the catalog that manages a table's commits says of it."""

    table: str
    version: int


class LogFollower:
    """Follows a log from a cursor. It serves plain Delta tables and those in a catalog."""

    def __init__(self, spec: TableSpec, site: Site) -> None:
        self._spec = spec
        self._site = site
        self._changes = TableChanges(site)

    def look(
        self, log: DeltaLog, uri: str, cursor: Mapping[str, str], managed: Managed | None = None
    ) -> Look:
        try:
            return self._look(log, uri, cursor, managed)
        except OSError as error:
            raise WatchError(
                f"Its log cannot be read. Check the location and storage_options. {error}"
            ) from None

    def _look(
        self, log: DeltaLog, uri: str, cursor: Mapping[str, str], managed: Managed | None
    ) -> Look:
        position = _Position.read(cursor["position"]) if "position" in cursor else None
        if position and self._continues(log, position, managed):
            return self._follow(log, uri, position, managed)
        state = log.state(managed.version if managed else None)
        if state is None:
            return Look(
                cursor={} if position else {ABSENT: "yes"},
                error="There is no Delta table there. Create it, or correct the location.",
            )
        now = _Position.at(state.version, state.metadata, managed.table if managed else None)
        now = now._replace(stamp=log.stamp(now.version))
        if position is None:
            history = self._spec.since == "now" and ABSENT not in cursor
            if not history and log.commit(0):
                return self._follow(log, uri, now._replace(version=-1), managed)
            changes = self._changes.of(self._version(uri, now), self._present(state, now), history)
            return Look(changes, now.cursor, self._changes.notes)
        if position.table != now.table or position.version > now.version:
            return self._unknown(uri, state, now, "the table was recreated")
        if position.version == now.version:
            return Look(cursor=now.cursor, notes=self._changes.notes)
        if log.commit(position.version + 1):
            return self._follow(log, uri, position, managed)
        return self._unknown(uri, state, now, f"its log after version {position.version} expired")

    @staticmethod
    def _continues(log: DeltaLog, position: _Position, managed: Managed | None) -> bool:
        """Whether the next commit, if there is one, surely follows the cursor's."""
        if managed:
            return managed.table == position.table and (
                managed.version == position.version
                or (managed.version > position.version and bool(log.commit(position.version + 1)))
            )
        # Clean-up takes the oldest first, so while this commit is there no later one is gone.
        return position.stamp is not None and log.stamp(position.version) == position.stamp

    def _follow(
        self, log: DeltaLog, uri: str, position: _Position, managed: Managed | None
    ) -> Look:
        changes: list[Change] = []
        last = position.version + MAX_COMMITS_PER_LOOK
        for number in range(
            position.version + 1, min(last, managed.version if managed else last) + 1
        ):
            if (actions := log.commit(number)) is None:
                break
            for metadata in _bodies(actions, "metaData"):
                position = _Position.at(number, metadata, managed.table if managed else None)
            position = position._replace(version=number, stamp=log.stamp(number))
            changes += self._commit(log, uri, position, actions)
        again = 0 if position.version == last else None
        return Look(changes, position.cursor, self._changes.notes, again_seconds=again)

    def _commit(
        self, log: DeltaLog, uri: str, position: _Position, actions: list[Action]
    ) -> list[Change]:
        files = [each for each in _bodies(actions, "add", "remove") if each.get("dataChange", True)]
        if not files:
            return []
        self._changes.notes.clear()
        info = next(iter(_bodies(actions, "commitInfo")), {})
        version = self._version(uri, position, operation=info.get("operation"))
        columns = self._columns(position)
        touched = {_values(file, columns) for file in files}
        known = {values for values in touched if values is not None}
        if None not in touched:
            return self._changes.of(version, known)
        cause = f"version {position.version} does not say which it removed"
        return self._changes.unknown(version, known, cause)

    def _unknown(self, uri: str, state: State, now: _Position, cause: str) -> Look:
        changes = self._changes.unknown(self._version(uri, now), self._present(state, now), cause)
        return Look(changes, now.cursor, self._changes.notes)

    def _present(self, state: State, position: _Position) -> set[Values]:
        columns = self._columns(position)
        found = {_values(file, columns) for file in state.files.values()}
        return {values for values in found if values is not None}

    def _columns(self, position: _Position) -> list[_Column]:
        if not self._site.partitions:
            return []
        columns = {column.name: column for column in position.columns}
        return [columns[name] for name in choose_columns(self._spec.partition_by, list(columns))]

    @staticmethod
    def _version(uri: str, position: _Position, operation: str | None = None) -> Version:
        extra: dict[str, Any] = {"version": position.version}
        if operation:
            extra["operation"] = operation
        return Version(uri, f"{position.table}:{position.version}", extra, position.cursor)


class DeltaWatcher(Watcher):
    def __init__(self, spec: Delta, site: Site) -> None:
        key = ("delta", spec.uri, repr(sorted(spec.storage_options.items())))
        self._log = site.shared(key, lambda: DeltaLog(spec.uri, spec.storage_options))
        self._uri = canonical(spec.uri)
        self._follower = LogFollower(spec, site)
        self.every_seconds = 10.0 if is_uri(spec.uri) else 2.0

    def look(self, cursor: Mapping[str, str]) -> Look:
        return self._follower.look(self._log, self._uri, cursor)


def _bodies(actions: Iterable[Action], *kinds: str) -> list[Action]:
    return [action[kind] for action in actions for kind in kinds if action.get(kind)]


def _values(file: Action, columns: list[_Column]) -> Values | None:
    """Return a file's values of these columns, or None if the log does not have them."""
    given = dict(file.get("partitionValues") or ())
    if not given:  # optional on a removal, and then the folders in its path may tell
        folders = (part.partition("=") for part in unquote(file.get("path", "")).split("/")[:-1])
        given = {name: unquote(value) for name, equals, value in folders if equals}
    values: list[object] = []
    for column in columns:
        if column.stored_name not in given and column.name not in given:
            return None
        value = given.get(column.stored_name, given.get(column.name))
        if value in ("", _HIVE_NULL):
            value = None
        values.append(
            f"{value}+00:00" if column.instant and _ZONELESS.fullmatch(value or "") else value
        )
    return tuple(values)
