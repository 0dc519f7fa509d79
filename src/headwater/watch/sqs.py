"""Each message of an SQS queue is an update."""

from collections.abc import Mapping
from functools import partial

from headwater.model.errors import UsageError
from headwater.model.watch import SQS
from headwater.watch.api import Change, Look, Site, Watcher
from headwater.watch.messages import keys_of, read_body
from headwater.watch.queues import Message, Subscription

LEFT_NOTE_SECONDS = 3600.0


class SqsWatcher(Watcher):
    def __init__(self, spec: SQS, site: Site, subscription: Subscription) -> None:
        self._spec = spec
        self._site = site
        self._subscription = subscription
        self._left = (0.0, "")
        self.every_seconds = 0.0 if spec.wait_seconds else 1.0

    def look(self, cursor: Mapping[str, str]) -> Look:
        if self._spec.since == "now" and not cursor:
            return Look(cursor={"since": repr(self._site.clock())}, again_seconds=0)
        since = float(cursor.get("since", 0))
        messages = self._subscription.take(self._spec.max_messages, self._spec.wait_seconds)
        changes: list[Change] = []
        taken: list[Message] = []
        for message in messages:
            try:
                changes += self._changes(message, history=message.sent < since)
                taken.append(message)
            except UsageError as error:
                # Deleting it would lose it, and a wrong partition_by would empty the queue.
                self._left = self._site.clock(), f"A message was left in the queue. {error}"
        left_at, note = self._left
        return Look(
            changes,
            notes={"": note} if self._site.clock() - left_at < LEFT_NOTE_SECONDS else {},
            acknowledge=partial(self._subscription.queue.done, taken),
            again_seconds=0 if messages else None,
        )

    def _changes(self, message: Message, history: bool) -> list[Change]:
        extra = read_body(message.body)
        return [
            Change(key, self._spec.place, extra, f"sqs:{message.id}:{key or ''}", history=history)
            for key in keys_of(extra, self._spec.partition_by, self._site)
        ]
