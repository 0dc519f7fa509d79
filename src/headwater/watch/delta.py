"""Each commit to a Delta table is an update to the partitions whose data it changed."""

import json
import re
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import unquote

from headwater.model.names import canonical, is_uri
from headwater.model.watch import Delta, TableSpec
from headwater.watch.api import Change, Look, Site, Watcher
from headwater.watch.delta_log import Action, Log, State, unreadable
from headwater.watch.delta_remote import open_log
from headwater.watch.tables import (
    ABSENT,
    MAX_COMMITS_PER_LOOK,
    TableChanges,
    Values,
    Version,
    choose_columns,
)

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_ZONELESS = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d+)?")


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
        # Delta Live Tables writes metadata with no schema before it writes the real one.
        schema = json.loads(metadata.get("schemaString") or "{}")
        fields = {each["name"].casefold(): each for each in schema.get("fields", ())}
        columns = []
        for name in metadata.get("partitionColumns") or ():
            field = fields.get(name.casefold(), {})
            stored = (field.get("metadata") or {}).get("delta.columnMapping.physicalName", name)
            columns.append(_Column(name, stored, field.get("type") == "timestamp"))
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
        self._changes = TableChanges(spec, site)

    def look(
        self, log: Log, uri: str, cursor: Mapping[str, str], managed: Managed | None = None
    ) -> Look:
        try:
            return self._look(log, uri, cursor, managed)
        except OSError as error:
            raise unreadable(error) from None

    def _look(self, log: Log, uri: str, cursor: Mapping[str, str], managed: Managed | None) -> Look:
        position = _Position.read(cursor["position"]) if "position" in cursor else None
        if position and self._continues(log, position, managed):
            return self._follow(log, uri, cursor, position, managed)
        state = log.state(managed.version if managed else None)
        if state is None:
            return Look(
                cursor={} if position else {ABSENT: "yes"},
                error="There is no Delta table there. Create it, or correct the location.",
            )
        now = _Position.at(state.version, state.metadata, managed.table if managed else None)
        now = now._replace(stamp=log.stamp(now.version))
        version, present = self._version(uri, now), partial(self._present, state, now)
        if position is None:
            self._changes.catching_up = ABSENT not in cursor
            history = self._spec.since == "now" and ABSENT not in cursor
            if not history and log.commit(0):
                return self._follow(log, uri, cursor, now._replace(version=-1), managed)
            changes = self._changes.of(version, present(), history)
        elif position.table != now.table or position.version > now.version:
            changes = self._changes.unknown(version, present(), "the table was recreated")
        elif position.version == now.version:
            changes = []
        elif log.commit(position.version + 1):
            return self._follow(log, uri, cursor, position, managed)
        else:
            cause = f"its log after version {position.version} expired"
            changes = self._changes.unknown(version, present(), cause)
        return self._changes.finish(changes, version, cursor, present)

    @staticmethod
    def _continues(log: Log, position: _Position, managed: Managed | None) -> bool:
        """Whether the next commit, if there is one, surely follows the cursor's."""
        if managed:
            return managed.table == position.table and (
                managed.version == position.version
                or (managed.version > position.version and bool(log.commit(position.version + 1)))
            )
        # Clean-up takes the oldest first, so while this commit is there no later one is gone.
        return position.stamp is not None and log.stamp(position.version) == position.stamp

    def _follow(
        self,
        log: Log,
        uri: str,
        cursor: Mapping[str, str],
        position: _Position,
        managed: Managed | None,
    ) -> Look:
        changes: list[Change] = []
        last = position.version + MAX_COMMITS_PER_LOOK
        for number in range(
            position.version + 1, min(last, managed.version if managed else last) + 1
        ):
            if (actions := log.commit(number)) is None:
                break
            for metadata in _bodies(actions, "metaData"):
                described = _Position.at(number, metadata, managed.table if managed else None)
                # A full refresh drops the schema for a moment, and removes files of the old one.
                kept = described.columns or metadata.get("schemaString")
                position = described if kept else described._replace(columns=position.columns)
            position = position._replace(version=number, stamp=log.stamp(number))
            changes += self._commit(uri, position, actions)
        return self._changes.finish(
            changes,
            self._version(uri, position),
            cursor,
            lambda: self._present(log.state(position.version), position),
            more=position.version == last,
        )

    def _commit(self, uri: str, position: _Position, actions: list[Action]) -> list[Change]:
        files = [each for each in _bodies(actions, "add", "remove") if each.get("dataChange", True)]
        if not files:
            return []
        self._changes.notes.clear()
        info = next(iter(_bodies(actions, "commitInfo")), {})
        version = self._version(uri, position, operation=info.get("operation"))
        columns = self._columns(position)
        touched = {_values(file, columns, self._spec.tz) for file in files}
        known = {values for values in touched if values is not None}
        if None not in touched:
            return self._changes.of(version, known, removes=bool(_bodies(actions, "remove")))
        cause = f"version {position.version} does not say which it removed"
        return self._changes.unknown(version, known, cause)

    def _present(self, state: State | None, position: _Position) -> set[Values]:
        if state is None or not state.files:  # it may not have its columns yet
            return set()
        columns = self._columns(position)
        found = {_values(file, columns, self._spec.tz) for file in state.files.values()}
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
        self._log = site.shared(key, lambda: open_log(spec.uri, spec.storage_options, site))
        self._uri = canonical(spec.uri)
        self._follower = LogFollower(spec, site)
        self.every_seconds = 10.0 if is_uri(spec.uri) else 2.0

    def look(self, cursor: Mapping[str, str]) -> Look:
        return self._follower.look(self._log, self._uri, cursor)


def _bodies(actions: Iterable[Action], *kinds: str) -> list[Action]:
    return [action[kind] for action in actions for kind in kinds if action.get(kind)]


def _values(file: Action, columns: list[_Column], tz: str | None) -> Values | None:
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
        # The protocol leaves such a timestamp in its writer's zone, which the log does not name.
        in_utc = column.instant and tz is None and _ZONELESS.fullmatch(value or "")
        values.append(f"{value}+00:00" if in_utc else value)
    return tuple(values)
