"""Objects in S3, known only from their notifications: the bucket is never listed.

A plain object fires as it is announced. What must wait, for a marker, a manifest or `settle`, is
remembered in the cursor, since its notification is deleted.
"""

import json
import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from headwater.model.errors import UsageError
from headwater.model.watch import S3
from headwater.watch.api import Change, Look, Site, Watcher
from headwater.watch.files.arrivals import STARTED, Arrivals
from headwater.watch.files.layout import Entry, Layout, Place
from headwater.watch.files.notifications import Notification, read_notifications
from headwater.watch.files.stores import S3Store
from headwater.watch.leftovers import Leftovers
from headwater.watch.losses import SKIPPED
from headwater.watch.partitioning import DayOff
from headwater.watch.queues import MAX_BATCH, Message, Subscription

LONG_POLL_SECONDS = 20
_OBJECT = "object:"


class NotifiedWatcher(Watcher):
    every_seconds = 0.0

    def __init__(self, spec: S3, site: Site, subscription: Subscription) -> None:
        self._spec = spec
        self._site = site
        self._subscription = subscription
        self._store = S3Store(spec, site)
        self._layout = Layout(self._store.path, spec)
        self._arrivals = Arrivals(spec, site, self._layout, self._store)
        self._waits = self._arrivals.by_drop or bool(spec.settle_seconds)
        self._known: dict[str, dict[str, Notification]] = {}  # by drop or file, and path
        self._resumed = False
        self._note = ""
        self._leftovers = Leftovers(subscription.queue, site)

    def look(self, cursor: Mapping[str, str]) -> Look:
        if STARTED not in cursor:
            since = self._site.clock() if self._spec.since == "now" else 0.0
            return Look(cursor={STARTED: "yes", "since": repr(since)}, again_seconds=0)
        if self._waits and not self._resumed:
            return self._leftovers.account(self._resume(cursor), cursor, (), ())
        pending = self._arrivals.wait_seconds()
        wait = LONG_POLL_SECONDS if pending is None else min(LONG_POLL_SECONDS, math.ceil(pending))
        taken: list[Message] = []
        left: list[tuple[Message, str]] = []
        news: list[tuple[Notification, Place, bool]] = []
        for message in self._subscription.take(MAX_BATCH, wait):
            notifications = read_notifications(message.body)
            if notifications is None:
                left.append((message, "It is not from S3."))
                continue
            taken.append(message)
            history = message.sent < float(cursor.get("since", 0))
            news += [
                (each, place, history)
                for each in notifications
                if (place := self._layout.place(each.path))
            ]
        look = self._gather(news, cursor) if self._waits else self._announced(news)
        look.notes = {"": self._note, **look.notes}
        look.acknowledge = partial(self._subscription.queue.done, taken)
        look.again_seconds = 0 if taken else look.again_seconds
        return self._leftovers.account(look, cursor, taken, left)

    def _announced(self, news: list[tuple[Notification, Place, bool]]) -> Look:
        changes, missed = [], []
        for each, place, history in news:
            if each.entry and self._layout.is_data(place):
                uri, receipt = self._store.uri(each.path), f"s3:{each.path}:{each.entry.stamp}"
                try:
                    key = place.key(self._site.partitions)
                except UsageError as error:
                    if history or isinstance(error, DayOff):
                        self._note = f"Ignored {uri}: {error}"
                    else:
                        missed.append((SKIPPED, f"{uri}: {error}"))
                    continue
                changes.append(
                    Change(key, uri, {"size": each.entry.size}, receipt, history=history)
                )
        return Look(changes, missed=missed)

    def _resume(self, cursor: Mapping[str, str]) -> Look:
        self._resumed = True
        for name, value in cursor.items():
            path = name.removeprefix(_OBJECT)
            if name != path and (place := self._layout.place(path)):
                entry, *rest = json.loads(value)
                self._remember(Notification(path, Entry(*entry), *rest), place)
        look = self._examine(set(self._known), cursor)
        look.again_seconds = 0
        return look

    def _gather(
        self, news: list[tuple[Notification, Place, bool]], cursor: Mapping[str, str]
    ) -> Look:
        entries: dict[str, str | None] = {}
        scope = set(self._arrivals.due(self._site.clock()))
        old: set[str] = set()
        for each, place, history in news:
            if unit := self._remember(each, place):
                entries[_OBJECT + each.path] = each.entry and json.dumps(
                    [each.entry, each.order, each.version]
                )
                scope.add(unit)
                (old.add if history else old.discard)(self._store.uri(unit))
        look = self._examine(scope, cursor)
        # No change carries its own entries, so that all of this is one transaction.
        for change in look.changes:
            entries.update(change.cursor or {})
        look.changes = [
            replace(each, cursor=None, history=each.uri in old) for each in look.changes
        ]
        look.cursor = {**look.cursor, **entries}
        return look

    def _remember(self, notification: Notification, place: Place) -> str | None:
        """Return the drop or file that a notification changes, or None if it is out of date."""
        unit = place.folder if self._arrivals.by_drop else notification.path
        files = self._known.setdefault(unit, {})
        before = files.get(notification.path)
        if notification.concerns_old_version(before):
            return None
        if before and (notification.order or math.inf) < (before.order or 0):
            return None
        files[notification.path] = notification
        return unit

    def _examine(self, scope: set[str], cursor: Mapping[str, str]) -> Look:
        files = {
            path: each.entry
            for unit in scope
            for path, each in self._known[unit].items()
            if each.entry
        }
        return self._arrivals.examine(files, scope, cursor, self._site.clock())
