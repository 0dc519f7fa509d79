"""One watcher at work: look, store, acknowledge, and say how it is.

The order is the promise. Updates and their cursor are committed together, and only then is the
outside told. A crash in between brings the same messages again, and their ids drop them.
"""

import hashlib
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from types import MappingProxyType
from typing import Any

import msgspec

from headwater.model.commands import MAX_EXTRA_BYTES, CursorChange, NewUpdate, RecordUpdates
from headwater.model.errors import UsageError
from headwater.model.facts import WatcherHealth
from headwater.model.keys import parse_key
from headwater.model.times import format_duration
from headwater.model.watch import WatchSpec
from headwater.watch.api import Change, Look, Site, Watcher, WatchError
from headwater.watch.faults import describe_error, presentable
from headwater.watch.kinds import opener
from headwater.watch.sink import Sink

BATCH_UPDATES = 500
BATCH_BYTES = 8 * 1024 * 1024
FIRST_BACKOFF_SECONDS = 1.0
MAX_BACKOFF_SECONDS = 300.0
MAX_NOTES = 1000
MAX_RECEIPT_LENGTH = 200
SKIP_NOTE_SECONDS = 86400.0


class Follower:
    def __init__(self, id: str, spec: WatchSpec, site: Site, sink: Sink) -> None:
        self.id = id
        self._spec = spec
        self._site = site
        self._sink = sink
        self._open: Callable[[], Watcher] = opener(spec, site)
        self._watcher: Watcher | None = None
        self._cursor: dict[str, str] = {}
        self.failures = 0  # in a row
        self._last_good: float | None = None
        self._notes: Mapping[str, str] = {}
        self._skipped = 0
        self._last_skip = (0.0, "")
        self._reported: tuple[str | None, dict[str, str]] | None = None
        self._reporting = threading.Lock()

    @property
    def patience_seconds(self) -> float:
        return (self._watcher or Watcher).patience_seconds

    def run_once(self) -> float:
        """Take one look, and return the seconds until the next is due."""
        started = self._site.clock()
        try:
            if self._watcher is None:
                self._cursor = self._sink.cursor(self.id)
                self._watcher = self._open()
            every = self._spec.every_seconds or self._watcher.every_seconds
            look = self._watcher.look(MappingProxyType(self._cursor))
            for command in self._batches(look):
                self._store(command)
            if look.acknowledge:
                look.acknowledge()
        except BaseException as error:  # even a user's sys.exit() must end only this look
            self.close()
            self.failures += 1
            self._report(describe_error(error))
            return min(FIRST_BACKOFF_SECONDS * 2.0 ** min(self.failures - 1, 20), self._ceiling())
        self.failures = 0
        self._notes = look.notes
        if look.error is None:
            self._last_good = started
        self._report(look.error)
        return every if look.again_seconds is None else max(0.0, min(every, look.again_seconds))

    def report_stuck(self) -> None:
        """Say that the look under way is taking too long. This comes from another thread."""
        self._report(
            f"A look has gone on for more than {format_duration(self.patience_seconds)}. "
            "Check that the system answers, and give its client a timeout."
        )

    def close(self) -> None:
        watcher, self._watcher = self._watcher, None
        if watcher is not None:
            with suppress(Exception):  # a broken connection often fails to close as well
                watcher.close()

    def _ceiling(self) -> float:
        """Someone who asks for frequent looks also wants to hear soon that a fault is over."""
        every = self._spec.every_seconds
        return (
            MAX_BACKOFF_SECONDS
            if every is None
            else max(every, min(every * 30, MAX_BACKOFF_SECONDS))
        )

    def _batches(self, look: Look) -> Iterator[RecordUpdates]:
        updates: list[NewUpdate] = []
        entries: dict[str, str | None] = {}
        size = 0
        for change in look.changes:
            encoded = self._encode(change.extra)
            if update := self._update(change, encoded):
                updates.append(update)
                size += len(encoded)
            entries.update(change.cursor or {})
            # Only after a change that cannot be repeated is it safe to stop halfway.
            if (change.cursor or change.id) and (
                len(updates) >= BATCH_UPDATES or size >= BATCH_BYTES
            ):
                yield RecordUpdates(tuple(updates), self._cursor_change(entries))
                updates, entries, size = [], {}, 0
        cursor = self._cursor_change({**entries, **look.cursor})
        if updates or cursor:
            yield RecordUpdates(tuple(updates), cursor)

    def _cursor_change(self, entries: Mapping[str, str | None]) -> CursorChange | None:
        changed = {key: value for key, value in entries.items() if self._cursor.get(key) != value}
        for key, value in changed.items():
            if not isinstance(key, str) or not isinstance(value, str | None):
                raise WatchError(f"A cursor maps text to text, and {key!r}: {value!r} does not.")
        return CursorChange(self.id, changed) if changed else None

    def _store(self, command: RecordUpdates) -> None:
        self._sink.store(command)
        for key, value in (command.cursor.entries if command.cursor else {}).items():
            if value is None:
                del self._cursor[key]
            else:
                self._cursor[key] = value

    @staticmethod
    def _encode(extra: dict[str, Any] | None) -> bytes:
        try:
            encoded = msgspec.json.encode(extra)
        except (TypeError, ValueError, RecursionError) as error:
            raise WatchError(f"An update's extra must be JSON data: {error}.") from None
        if len(encoded) <= MAX_EXTRA_BYTES:
            return encoded
        return msgspec.json.encode(
            {"omitted": f"It has {len(encoded):,} bytes, and the limit is {MAX_EXTRA_BYTES:,}."}
        )

    def _update(self, change: Change, extra: bytes) -> NewUpdate | None:
        try:
            key = self._key(change)
        except UsageError as error:
            self._skipped += 1
            self._last_skip = self._site.clock(), f"{change.uri or 'an update'}: {error}"
            return None
        receipt = change.id
        if receipt is not None and (len(receipt) > MAX_RECEIPT_LENGTH or not receipt.isprintable()):
            receipt = hashlib.sha256(receipt.encode(errors="replace")).hexdigest()
        return NewUpdate(
            self._site.asset,
            partition=key,
            extra=msgspec.json.decode(extra),
            data_version=change.data_version,
            uri=change.uri,
            receipt=receipt,
            history=change.history,
            partitions_unknown=change.partitions_unknown,
        )

    def _key(self, change: Change) -> str | None:
        if change.partition is not None:
            return parse_key(self._site.partitions, change.partition)
        if self._site.partitions and not change.partitions_unknown:
            raise UsageError("It names no partition, and the asset has partitions.")
        return None

    def _report(self, error: str | None) -> None:
        with self._reporting:
            notes = dict(sorted(self._notes.items())[-MAX_NOTES:])
            general = [self._notes.get("", "")]
            skipped_at, last = self._last_skip
            if self._skipped and self._site.clock() - skipped_at < SKIP_NOTE_SECONDS:
                general.append(f"Skipped {self._skipped:,} with no valid partition. Last: {last}")
            notes[""] = " ".join(general)
            notes = {
                key: presentable(text, self._spec) for key, text in notes.items() if text.strip()
            }
            if error is not None:
                watch = self._spec.describe()
                error = presentable(f"{watch.kind} {watch.place}: {error}", self._spec)
            if (error, notes) == self._reported:
                return
            self._sink.report(
                WatcherHealth(self._site.asset, self.id, self._last_good, error, notes)
            )
            self._reported = error, notes
