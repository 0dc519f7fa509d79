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
from headwater.model.watch import STRANDED, WatchSpec
from headwater.watch import losses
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
        self._losses: str | None = None  # as stored
        self._stranded: str | None = None
        self._looked = False
        self._reported: WatcherHealth | None = None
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
                self._losses = self._cursor.pop(losses.ENTRY, None)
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
        if look.error is None or look.stranded:  # one that failed in part may not have seen it
            self._stranded, self._looked = look.stranded, True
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
        missed = list(look.missed)
        keyed: list[tuple[Change, str | None, bool]] = []
        for change in look.changes:
            try:
                keyed.append((change, self._key(change), True))
            except UsageError as error:
                keyed.append((change, None, False))
                missed.append((losses.SKIPPED, f"{change.uri or 'an update'}: {error}"))
        updates: list[NewUpdate] = []
        entries = self._account(missed, updated=any(valid for _, _, valid in keyed))
        size = 0
        for change, key, valid in keyed:
            if valid:
                encoded = self._encode(change.extra)
                updates.append(self._update(change, key, encoded))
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

    def _account(self, missed: list[tuple[str, str]], updated: bool) -> dict[str, str | None]:
        """Return the cursor's entry for what has been lost, if this look changes that."""
        if not missed and self._losses is None:
            return {}
        now, record = self._site.clock(), losses.Losses(self._losses)
        record.age(now, updated, (self._reported and self._reported.missed) or {})
        record.add(now, [(cause, presentable(text, self._spec)) for cause, text in missed])
        return {} if record.stored == self._losses else {losses.ENTRY: record.stored}

    def _cursor_change(self, entries: Mapping[str, str | None]) -> CursorChange | None:
        changed = {
            key: value
            for key, value in entries.items()
            if key == losses.ENTRY or self._cursor.get(key) != value
        }
        for key, value in changed.items():
            if not isinstance(key, str) or not isinstance(value, str | None):
                raise WatchError(f"A cursor maps text to text, and {key!r}: {value!r} does not.")
        return CursorChange(self.id, changed) if changed else None

    def _store(self, command: RecordUpdates) -> None:
        self._sink.store(command)
        for key, value in (command.cursor.entries if command.cursor else {}).items():
            if key == losses.ENTRY:
                self._losses = value
            elif value is None:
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

    def _update(self, change: Change, key: str | None, extra: bytes) -> NewUpdate:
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
            record = losses.Losses(self._losses)
            missed, general = record.going_on, [self._notes.get("", ""), *record.notes]
            if self._stranded:
                missed[STRANDED] = presentable(self._stranded, self._spec)
                if not any(self._stranded in note for note in notes.values()):
                    general.insert(0, self._stranded)
            notes[""] = " ".join(general)
            notes = {
                key: presentable(text, self._spec) for key, text in notes.items() if text.strip()
            }
            if error is not None:
                watch = self._spec.describe()
                error = presentable(f"{watch.kind} {watch.place}: {error}", self._spec)
            known = missed if self._looked else None
            before = self._reported
            if before and (before.error, before.notes, before.missed) == (error, notes, known):
                return
            health = WatcherHealth(self._site.asset, self.id, self._last_good, error, notes, known)
            self._sink.report(health)
            self._reported = health
