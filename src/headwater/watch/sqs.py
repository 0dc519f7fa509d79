"""Each message of an SQS queue is an update."""

from collections.abc import Mapping
from functools import partial

from headwater.model.errors import UsageError
from headwater.model.watch import SQS
from headwater.watch.api import Change, Look, Site, Watcher
from headwater.watch.leftovers import Leftovers
from headwater.watch.messages import keys_of, read_body
from headwater.watch.queues import Message, Subscription


class SqsWatcher(Watcher):
    def __init__(self, spec: SQS, site: Site, subscription: Subscription) -> None:
        self._spec = spec
        self._site = site
        self._subscription = subscription
        self._leftovers = Leftovers(subscription.queue, site)
        self.every_seconds = 0.0 if spec.wait_seconds else 1.0

    def look(self, cursor: Mapping[str, str]) -> Look:
        if self._spec.since == "now" and not cursor:
            return Look(cursor={"since": repr(self._site.clock())}, again_seconds=0)
        since = float(cursor.get("since", 0))
        messages = self._subscription.take(self._spec.max_messages, self._spec.wait_seconds)
        changes: list[Change] = []
        taken: list[Message] = []
        left: list[tuple[Message, str]] = []
        for message in messages:
            try:
                changes += self._changes(message, history=message.sent < since)
                taken.append(message)
            except UsageError as error:
                left.append((message, str(error)))
        look = Look(
            changes,
            acknowledge=partial(self._subscription.queue.done, taken),
            again_seconds=0 if messages else None,
        )
        return self._leftovers.account(look, cursor, taken, left)

    def _changes(self, message: Message, history: bool) -> list[Change]:
        extra = read_body(message.body)
        return [
            Change(key, self._spec.place, extra, f"sqs:{message.id}:{key or ''}", history=history)
            for key in keys_of(extra, self._spec.partition_by, self._site)
        ]
