"""Messages that were left in an SQS queue because they could not become updates.

Deleting one would lose it, and a wrong `partition_by` would empty the queue. The cursor keeps it
until it is taken in after all, or has stopped coming back: deleted, expired or dead-lettered.
"""

from collections.abc import Mapping, Sequence

from headwater.watch.api import Look, Site
from headwater.watch.queues import Message, SharedQueue

MAX_REMEMBERED = 100
# How long after a message is due back it counts as gone. A backlog may keep it away for longer.
GRACE_SECONDS = 5.0
BACKLOG_GRACE_SECONDS = 3600.0
_LEFT = "left:"


class Leftovers:
    def __init__(self, queue: SharedQueue, site: Site) -> None:
        self._queue = queue
        self._site = site
        self._seen: dict[str, float] = {}
        self._hidden_seconds: float | None = None

    def account(
        self,
        look: Look,
        cursor: Mapping[str, str],
        taken: Sequence[Message],
        left: Sequence[tuple[Message, str]],
    ) -> Look:
        """Add to a look what is left in the queue. Each of `left` comes with the reason."""
        before = {name: text for name, text in cursor.items() if name.startswith(_LEFT)}
        if not before and not left:
            return look
        if self._hidden_seconds is None:
            self._hidden_seconds = self._queue.hidden_seconds()
        now, after = self._site.clock(), dict(before)
        for message in taken:
            after.pop(_LEFT + message.id, None)
        for message, reason in left:
            name = _LEFT + message.id
            if name in after or len(after) < MAX_REMEMBERED:
                after[name], self._seen[name] = _describe(message, reason), now
        patience = self._hidden_seconds + (
            BACKLOG_GRACE_SECONDS if taken or left else GRACE_SECONDS
        )
        self._seen = {name: self._seen.get(name, now) for name in after}
        after = {name: text for name, text in after.items() if now - self._seen[name] <= patience}
        look.cursor = {**look.cursor, **dict.fromkeys(before), **after}
        if after:
            least = "at least " * (len(after) == MAX_REMEMBERED)
            others = f" So were {least}{len(after) - 1} more." * (len(after) > 1)
            text = f"{after[min(after)]}{others} Delete it, or give the queue a dead-letter queue."
            look.stranded = " ".join(filter(None, (look.stranded, text)))
        return look


def _describe(message: Message, reason: str) -> str:
    text = f"The message {message.id} was left in the queue. {reason}"
    if message.group is None:
        return text
    return f"{text} The queue is FIFO, so it holds up the later ones of group {message.group!r}."
