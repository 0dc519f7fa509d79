"""Each snapshot of an Iceberg table is an update to the partitions whose data it changed."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from headwater.model.errors import import_extra
from headwater.model.watch import Iceberg
from headwater.watch.api import Change, Look, Site, Watcher, WatchError
from headwater.watch.partitioning import Span
from headwater.watch.sharing import SharedPoll
from headwater.watch.tables import (
    ABSENT,
    MAX_COMMITS_PER_LOOK,
    TableChanges,
    Values,
    Version,
    choose_columns,
)

_EXISTING = 0  # the status of a manifest entry that its snapshot only carried over
_EPOCH = datetime(1970, 1, 1)
_TIME_TRANSFORMS = ("year", "month", "day", "hour")


class IcebergWatcher(Watcher):
    every_seconds = 10.0

    def __init__(self, spec: Iceberg, site: Site) -> None:
        self._spec = spec
        self._site = site
        self._changes = TableChanges(spec, site)
        place = repr(spec.catalog) if isinstance(spec.catalog, str | Mapping) else id(spec.catalog)
        self._catalog = site.shared(("iceberg", place), lambda: _connect(spec.catalog))
        self._poll: SharedPoll[Any] = site.shared(
            ("iceberg", place, spec.table), lambda: SharedPoll(site.clock)
        )

    def look(self, cursor: Mapping[str, str]) -> Look:
        max_age = (self._spec.every_seconds or self.every_seconds) / 2
        _, table = self._poll.get(self, max_age, lambda: _load(self._catalog, self._spec.table))
        if table is None:
            return Look(
                cursor={} if "table" in cursor else {ABSENT: "yes"},
                error="The catalog has no such table. Create it, or correct its name.",
            )
        now, present = self._version(table, table.current_snapshot()), partial(self._present, table)
        if "table" not in cursor:
            self._changes.catching_up = ABSENT not in cursor
            history = self._spec.since == "now" and ABSENT not in cursor
            if not history and (snapshots := _since(table, "")) is not None:
                return self._follow(table, cursor, snapshots, now)
            changes = self._changes.of(now, present(), history)
        elif cursor["table"] != now.cursor["table"]:
            changes = self._changes.unknown(now, present(), "the table was recreated")
        elif (snapshots := _since(table, cursor["snapshot"])) is not None:
            return self._follow(table, cursor, snapshots, now)
        else:
            cause = "the last snapshot that was seen has expired or was rolled back"
            changes = self._changes.unknown(now, present(), cause)
        return self._changes.finish(changes, now, cursor, present)

    def _follow(
        self, table: Any, cursor: Mapping[str, str], snapshots: list[Any], version: Version
    ) -> Look:
        changes: list[Change] = []
        for snapshot in snapshots[:MAX_COMMITS_PER_LOOK]:
            version = self._version(table, snapshot)
            if version.extra.get("operation") == "replace":  # compaction: the same rows
                continue
            self._changes.notes.clear()
            touched = self._touched(table, snapshot, whole=False)
            if None in touched:
                cause = "a snapshot changed files of an earlier partitioning"
                changes += self._changes.unknown(version, touched - {None}, cause)
            else:
                removes = version.extra.get("operation") != "append"
                changes += self._changes.of(version, touched, removes=removes)
        more = len(snapshots) > MAX_COMMITS_PER_LOOK
        return self._changes.finish(changes, version, cursor, partial(self._present, table), more)

    def _version(self, table: Any, snapshot: Any) -> Version:
        number = snapshot.snapshot_id if snapshot else None
        extra = {"snapshot_id": number}
        if snapshot and snapshot.summary:
            extra["operation"] = snapshot.summary.operation.value
        identity = str(table.metadata.table_uuid)
        cursor = {"table": identity, "snapshot": str(number or ""), ABSENT: None}
        return Version(table.location(), f"{identity}:{number}", extra, cursor)

    def _present(self, table: Any) -> set[Values]:
        return self._touched(table, table.current_snapshot(), whole=True) - {None}

    def _touched(self, table: Any, snapshot: Any, whole: bool) -> set[Any]:
        """Return the values of the partitions that a snapshot changed, or of all that it holds.

        None stands for files that were not partitioned by the columns in question.
        """
        columns = self._columns(table)
        touched: set[Values | None] = set()
        for manifest in snapshot.manifests(table.io) if snapshot else ():
            if not whole and manifest.added_snapshot_id != snapshot.snapshot_id:
                continue
            fields = table.specs()[manifest.partition_spec_id].fields
            places = [_finest(table, fields, column) for column in columns]
            raw = {
                tuple(None if at is None else entry.data_file.partition[at] for at in places)
                for entry in manifest.fetch_manifest_entry(table.io, discard_deleted=whole)
                if whole
                or (entry.snapshot_id == snapshot.snapshot_id and entry.status != _EXISTING)
            }
            known = [at for at in places if at is not None]
            if raw:
                self._check_times(table, [fields[at] for at in known])
            for values in raw:
                pairs = zip(known, values, strict=False)
                readable = (_readable(table, fields[at], value) for at, value in pairs)
                touched.add(None if None in places else tuple(readable))
        return touched

    def _check_times(self, table: Any, fields: list[Any]) -> None:
        """Refuse a number that hides the time: 20250817 cut to tens would read as the 10th."""
        partitions = self._site.partitions
        if partitions.periods is None:
            return
        for field in fields[:-1] if partitions.keyed else fields:
            kind, source = str(field.transform), str(table.schema().find_type(field.source_id))
            if kind.startswith("bucket") or (kind.startswith("truncate") and source != "string"):
                raise WatchError(
                    f"The table's partition field {field.name!r} is a {kind}, which does not tell "
                    "the time. Set partition_by to a date or timestamp, or declare the asset "
                    "without partitions."
                )

    def _columns(self, table: Any) -> list[str]:
        if not self._site.partitions:
            return []
        fields = [field for field in table.spec().fields if str(field.transform) != "void"]
        if not self._spec.partition_by:  # a bucket only spreads the files of one partition
            fields = [f for f in fields if not str(f.transform).startswith("bucket")] or fields
        names = [table.schema().find_column_name(field.source_id) for field in fields]
        if self._spec.partition_by:
            names += [field.name for field in fields]
        return choose_columns(self._spec.partition_by, list(dict.fromkeys(names)))


def _connect(catalog: object) -> Any:
    module = import_extra("pyiceberg.catalog", "iceberg", "Watching an Iceberg table")
    if not isinstance(catalog, str | Mapping):
        return catalog
    properties = {"name": catalog} if isinstance(catalog, str) else dict(catalog)
    try:
        return module.load_catalog(properties.pop("name", "default"), **properties)
    except ValueError as error:
        raise WatchError(
            "Its catalog is not configured. Pass catalog={'uri': ...}, or add it to "
            f".pyiceberg.yaml. {error}"
        ) from None


def _load(catalog: Any, name: str) -> Any:
    from pyiceberg import exceptions

    try:
        return catalog.load_table(name)
    except (exceptions.NoSuchTableError, exceptions.NoSuchNamespaceError):
        return None
    except (
        exceptions.UnauthorizedError,
        exceptions.ForbiddenError,
        exceptions.OAuthError,
    ) as error:
        raise WatchError(
            f"The catalog refused the credentials. Check its token and its grants. {error}"
        ) from None


def _since(table: Any, seen: str) -> list[Any] | None:
    """Return the snapshots after the one seen, oldest first, or None if the line is broken."""
    by_id = {snapshot.snapshot_id: snapshot for snapshot in table.metadata.snapshots}
    line: list[Any] = []
    number = table.metadata.current_snapshot_id
    while str(number or "") != seen:
        if number not in by_id:
            return None
        line.append(by_id[number])
        number = line[-1].parent_snapshot_id
    # Expiry may clear a snapshot's parent, which makes it look like the first.
    if not seen and line and (line[-1].sequence_number or 0) > 1:
        return None
    return line[::-1]


def _finest(table: Any, fields: Any, column: str) -> int | None:
    """Return the place of the partition field that has this name, or that tells most of it."""
    ranks = (*_TIME_TRANSFORMS, "identity")
    candidates = [
        (field.name == column, ranks.index(kind) if kind in ranks else -1, at)
        for at, field in enumerate(fields)
        if (kind := str(field.transform)) != "void"
        and column in (field.name, table.schema().find_column_name(field.source_id))
    ]
    return max(candidates)[2] if candidates else None


def _readable(table: Any, field: Any, value: Any) -> object:
    """Return a partition value as a key is written. Times are stored as counts since 1970."""
    if not isinstance(value, int) or isinstance(value, bool):
        return value
    kind = str(field.transform)
    source = str(table.schema().find_type(field.source_id))
    if kind == "identity" and source == "date":
        kind = "day"
    zone = UTC if source.startswith("timestamptz") else None
    if kind == "identity" and source.startswith("timestamp"):
        microseconds = value // 1000 if source.endswith("_ns") else value
        return (_EPOCH + timedelta(microseconds=microseconds)).replace(tzinfo=zone).isoformat()
    if kind not in _TIME_TRANSFORMS:
        return value
    start, end = (_start(kind, count).replace(tzinfo=zone) for count in (value, value + 1))
    last = end - timedelta(seconds=1)
    if zone is None and kind != "hour":
        return Span(start.date().isoformat(), last.date().isoformat())
    return Span(start.isoformat(), last.isoformat())


def _start(kind: str, count: int) -> datetime:
    if kind in ("year", "month"):
        years, month = divmod(count * 12 if kind == "year" else count, 12)
        return datetime(1970 + years, month + 1, 1)
    return _EPOCH + timedelta(hours=count * 24 if kind == "day" else count)
