"""From the files that are there to the updates that are due, however the files were found.

The cursor has an entry for each file, or each drop, that has fired and still exists, and one for
each that is *stranded*: a change that cannot fire as it stands.
"""

import json
from collections.abc import Collection, Mapping
from typing import NamedTuple, Protocol

from headwater.model.errors import UsageError
from headwater.model.times import format_duration
from headwater.model.watch import Files
from headwater.watch.api import Change, Look, Site
from headwater.watch.files.drops import Drop, Sent
from headwater.watch.files.layout import Entry, Layout, Place
from headwater.watch.files.manifest import Manifest, ManifestError, read_manifest
from headwater.watch.partitioning import DayOff, OutOfRange

DEFAULT_SETTLE_SECONDS = 2.0
# Creating a marker and then filling it, or setting its time, is one act and not two.
SAME_MARKER_SECONDS = 2.0
# Sending a drop again rewrites its files and then its marker, which may take a while.
RESEND_SECONDS = 600.0
STARTED = "started"
_FILE, _DROP, _STRANDED = "file:", "drop:", "stranded:"
_SURVEYED = "surveyed"  # the value of STARTED once the strays that were there already are known


class Store(Protocol):
    atomic: bool  # a file appears only once it is whole

    def uri(self, path: str) -> str: ...

    def read(self, path: str) -> bytes:
        """Return a manifest, or enough of it to show that it is too large."""

    def being_written(self, path: str) -> bool: ...


class _Held(NamedTuple):
    """Why a file or a drop has not fired."""

    key: str | None  # None if it names no partition
    note: str
    stamp: str = ""
    since: float = 0.0  # when it was first seen with this stamp
    until: float | None = None  # when to look at it again
    broken: bool = False
    patience: float | None = None  # it is stranded once it has stayed the same for this long
    stranded: bool = False


class Arrivals:
    def __init__(self, spec: Files, site: Site, layout: Layout, store: Store) -> None:
        self._spec = spec
        self._site = site
        self._layout = layout
        self._store = store
        self.by_drop = bool(spec.marker or spec.manifest)
        self._prefix = _DROP if self.by_drop else _FILE
        self._held: dict[str, _Held] = {}
        self._manifests: dict[str, tuple[str, Manifest | str]] = {}
        self._keys: dict[tuple[str, ...], str] = {}

    def due(self, now: float) -> list[str]:
        """Return the paths that have waited long enough to be looked at again."""
        return [path for path, held in self._held.items() if held.until and held.until <= now]

    def wait_seconds(self) -> float | None:
        times = [held.until for held in self._held.values() if held.until]
        return max(0.0, min(times) - self._site.clock()) if times else None

    def examine(
        self,
        files: Mapping[str, Entry],
        scope: Collection[str] | None,
        cursor: Mapping[str, str],
        now: float,
    ) -> Look:
        """`files` is all that there is, or with a `scope`, all at or under those paths."""
        history = self._spec.since == "now" and STARTED not in cursor
        entries: dict[str, str | None] = {STARTED: _SURVEYED}
        first = cursor.get(STARTED) != _SURVEYED
        units = self._units(files)
        changes: list[tuple[float, Change]] = []
        for path, (place, unit) in units.items():
            before = self._held.pop(path, None)
            name, mark = self._prefix + _printable(path), _STRANDED + _printable(path)
            fired, stranded = cursor.get(name), cursor.get(mark)
            outcome: Change | _Held | str | None
            try:
                key = self._key(place)
            except UsageError as error:
                outcome = self._stray(path, error)
                old = first and (history or isinstance(error, OutOfRange))
                if stranded is None and (old or _has_fired(unit, fired)):
                    stranded = json.dumps([_stamp(unit), None])
            else:
                if isinstance(unit, Drop):
                    outcome = self._drop(path, key, unit, fired, before, now, history)
                    time = unit.marker.modified if unit.marker else 0.0
                else:
                    outcome = self._file(path, key, unit, fired, before, now, history)
                    time = unit.modified
            if isinstance(outcome, _Held) and outcome.patience is not None:
                entries[mark], outcome = _strand(outcome, _stamp(unit), stranded, now)
            elif mark in cursor:
                entries[mark] = None
            if isinstance(outcome, _Held):
                self._held[path] = outcome
            elif isinstance(outcome, Change):
                changes.append((time, outcome))
            elif outcome is not None and outcome != fired:
                entries[name] = outcome
        for path in (set(self._held) if scope is None else set(scope)) - units.keys():
            self._held.pop(path, None)
            self._manifests.pop(path, None)
            if (mark := _STRANDED + _printable(path)) in cursor and scope is not None:
                entries[mark] = None
        # Nothing at all is what an unmounted disk looks like, and its return must replay nothing.
        if scope is None and units:
            prefixes = (self._prefix, _STRANDED)
            kept = {prefix + _printable(path) for path in units for prefix in prefixes}
            entries |= {n: None for n in cursor if n.startswith(prefixes) and n not in kept}
        changes.sort(key=lambda each: (each[0], each[1].uri or ""))
        broken = [held.note for held in self._held.values() if held.broken]
        return Look(
            [change for _, change in changes],
            entries,
            self._notes(),
            error=min(broken, default=None),
            again_seconds=self.wait_seconds(),
            stranded=self._stranded(),
        )

    def _key(self, place: Place) -> str:
        if place.values not in self._keys:
            self._keys[place.values] = place.key(self._site.partitions) or ""
        return self._keys[place.values]

    def _stray(self, path: str, reason: Exception | str) -> _Held:
        """Hold what fits no partition. A writer may be about to rename it."""
        patience = 0.0 if self._store.atomic else DEFAULT_SETTLE_SECONDS
        note = f"{self._uri(path)}: {reason}"
        return _Held(None, note, patience=None if isinstance(reason, DayOff) else patience)

    def _units(self, files: Mapping[str, Entry]) -> Mapping[str, tuple[Place, Entry | Drop]]:
        places = [(path, place) for path in files if (place := self._layout.place(path))]
        if not self.by_drop:
            return {
                path: (each, files[path]) for path, each in places if self._layout.is_data(each)
            }
        marker, manifest = (
            name and name.casefold() for name in (self._spec.marker, self._spec.manifest)
        )
        drops: dict[str, tuple[Place, Drop]] = {}
        for path, place in places:
            if place.folder not in drops:
                drops[place.folder] = place, Drop()
            drop, entry = drops[place.folder][1], files[path]
            drop.everything[place.name] = entry
            # One file may be both: a manifest that is written last.
            if place.name.casefold() == marker:
                drop.marker = entry
            if place.name.casefold() == manifest:
                drop.manifest = path, entry
            if place.name.casefold() not in (marker, manifest) and self._layout.is_data(place):
                drop.data[place.name] = entry
        return drops

    def _file(
        self,
        path: str,
        key: str,
        entry: Entry,
        fired: str | None,
        before: _Held | None,
        now: float,
        history: bool,
    ) -> Change | _Held | str | None:
        if entry.matches(fired):
            return None if fired == entry.stamp else entry.stamp
        if held := self._settling(path, [path], key, entry.stamp, before, now, history):
            return held
        cursor = {_FILE + _printable(path): entry.stamp}
        extra = {"size": entry.size, "change": "new" if fired is None else "changed"}
        return Change(key or None, self._uri(path), extra, history=history, cursor=cursor)

    def _drop(
        self,
        folder: str,
        key: str,
        drop: Drop,
        fired: str | None,
        before: _Held | None,
        now: float,
        history: bool,
    ) -> Change | _Held | str | None:
        """A text is a new entry for the cursor, with no update."""
        marker, state = drop.marker, json.dumps(drop.state)
        sent = Sent(*json.loads(fired)) if fired else None
        # Readers have been built from what was sent, so a change to that must not wait for ever.
        patience = RESEND_SECONDS if sent and drop.has_news(sent, self._spec) else None
        if sent is not None:
            same = drop.has_digest(sent.digest)
            if marker and marker.matches(sent.marker_stamp):
                if patience:
                    note = f"Files changed after {self._spec.marker}. Write it again to send them."
                    return _Held(key, note, patience=patience)
                return state if same or sent.files is None else None
            if same and not marker:
                return state if sent.marker_stamp is None else None
            if (
                same
                and marker
                and abs(marker.modified - (sent.marker_time or 0.0)) <= SAME_MARKER_SECONDS
            ):
                return state
        if "" in drop.everything:
            return self._stray(folder, "With a marker or manifest, name a folder.")
        manifest = self._manifest(folder, drop)
        if isinstance(manifest, str):
            # It may be half-written, so it is a fault only once it has stayed so.
            since = before.since if before and before.stamp == state else now
            until = since + DEFAULT_SETTLE_SECONDS
            return _Held(key, manifest, state, since, until if now < until else None, now >= until)
        if shortfall := drop.shortfall(self._spec, manifest):
            return _Held(key, shortfall, patience=patience)
        if self._spec.settle_seconds is not None or not marker or drop.grew_after_marker:
            paths = [f"{folder}/{name}" for name in drop.data]
            if held := self._settling(folder, paths, key, state, before, now, history):
                return held
        self._manifests.pop(folder, None)
        extra = {"files": len(drop.data), "size": sum(each.size for each in drop.data.values())}
        cursor = {_DROP + _printable(folder): state}
        return Change(key or None, self._uri(folder), extra, history=history, cursor=cursor)

    def _manifest(self, folder: str, drop: Drop) -> Manifest | str | None:
        """Return a drop's manifest, or what is wrong with it."""
        if drop.manifest is None:
            return None
        path, entry = drop.manifest
        if self._manifests.get(folder, ("",))[0] != entry.stamp:
            try:
                manifest = read_manifest(self._store.read(path), self._spec.encoding)
                self._manifests[folder] = entry.stamp, manifest
            except FileNotFoundError:
                return None
            except PermissionError:  # not kept, since granting access leaves the stamp as it was
                return f"{self._uri(path)} may not be read. Give Headwater read access to it."
            except ManifestError as error:
                self._manifests[folder] = entry.stamp, f"{self._uri(path)} {error}"
        return self._manifests[folder][1]

    def _settling(
        self,
        unit: str,
        paths: list[str],
        key: str,
        stamp: str,
        before: _Held | None,
        now: float,
        history: bool,
    ) -> _Held | None:
        """Quiet is timed by our own looks, because a file's times may come from another clock."""
        seconds = self._spec.settle_seconds
        if seconds is None:
            seconds = 0.0 if self._store.atomic else DEFAULT_SETTLE_SECONDS
        since = before.since if before and before.stamp == stamp else now
        if now < since + seconds and not history:
            note = f"{self._uri(unit)} has arrived and must rest for {format_duration(seconds)}."
            return _Held(key, note, stamp, since, since + seconds)
        if self._spec.settle_seconds is None and any(map(self._store.being_written, paths)):
            note = f"{self._uri(unit)} is still being written."
            return _Held(key, note, stamp, since, now + DEFAULT_SETTLE_SECONDS)
        return None

    def _notes(self) -> dict[str, str]:
        by_key: dict[str | None, list[str]] = {}
        for held in self._held.values():
            by_key.setdefault(held.key, []).append(held.note)
        strays = by_key.pop(None, None)
        notes = {
            key or "": min(texts) + (f" {len(texts) - 1:,} more wait too." if texts[1:] else "")
            for key, texts in by_key.items()
        }
        if strays:
            ignored = f"Ignored {len(strays):,} that fit no partition, such as {max(strays)}"
            notes[""] = f"{notes.get('', '')} {ignored}"
        return notes

    def _stranded(self) -> str | None:
        held = {path: each for path, each in self._held.items() if each.stranded}
        if not held:
            return None
        path = max(held)
        others = f" {len(held) - 1:,} more have given none either." * (len(held) > 1)
        if held[path].key is not None:
            return f"{self._uri(path)} has changed and given no update. {held[path].note}{others}"
        return (
            f"No update for {held[path].note} Rename or remove it, or change the watcher's path "
            f"or the asset's partitions.{others}"
        )

    def _uri(self, path: str) -> str:
        return _printable(self._store.uri(path))


def _stamp(unit: Entry | Drop) -> str:
    return unit.digest if isinstance(unit, Drop) else unit.stamp


def _has_fired(unit: Entry | Drop, fired: str | None) -> bool:
    if isinstance(unit, Drop):
        return fired is not None and unit.has_digest(json.loads(fired)[0])
    return unit.matches(fired)


def _strand(held: _Held, stamp: str, stored: str | None, now: float) -> tuple[str, _Held]:
    """Return the cursor's entry for what cannot fire, and how it is held.

    The entry has the time since which it has been as it is, or None if it is not news.
    """
    patience = held.patience or 0.0
    old_stamp, since = json.loads(stored) if stored else (None, now)
    if stamp != old_stamp and (since is None or now < since + patience):
        since = now
    entry = json.dumps([stamp, since])
    if since is None:
        return entry, held
    if now < since + patience:
        return entry, held._replace(until=since + patience)
    return entry, held._replace(stranded=True)


def _printable(path: str) -> str:
    """A local name need not be valid Unicode, and what is stored must be."""
    return path.encode(errors="backslashreplace").decode()
