"""One long poll of an SQS queue, shared by all the watchers that read it.

A queue gives each message to one receiver, so here it is passed on to every reader, and deleted
once all of them have stored it. What a failing reader misses comes again by the queue's own
timeout, and the others drop it by its id.
"""

import re
import threading
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from headwater.watch import aws
from headwater.watch.api import Site, WatchError

MAX_HELD_MESSAGES = 100  # for a reader that has fallen behind
MAX_BATCH = 10  # SQS's own limit
MAX_HIDDEN_SECONDS = 12 * 3600.0  # likewise
_REGION = re.compile(r"://(?:[\w-]+\.)?sqs(?:-fips)?\.([a-z]+(?:-[a-z]+)+-\d)\.")


@dataclass(eq=False)
class Message:
    id: str
    body: str
    sent: float
    handle: str
    readers_left: int
    group: str | None  # in a FIFO queue


class SharedQueue:
    def __init__(self, url: str, site: Site) -> None:
        self.url = url
        self._site = site
        self._changed = threading.Condition()
        self._inboxes: list[deque[Message]] = []
        self._polls = 0
        self._polling = False
        self._failure: Exception | None = None

    def add_reader(self) -> deque[Message]:
        self._inboxes.append(deque(maxlen=MAX_HELD_MESSAGES))
        return self._inboxes[-1]

    def take(self, inbox: deque[Message], count: int, wait_seconds: int) -> list[Message]:
        """Return a reader's next messages: those held for it, or else those of one poll."""
        with self._changed:
            if not inbox and self._polling:
                polls = self._polls
                self._changed.wait_for(lambda: self._polls != polls)
            elif not inbox:
                self._poll(count, wait_seconds)
            if not inbox and self._failure:
                raise self._failure
            return [inbox.popleft() for _ in range(min(count, len(inbox)))]

    def done(self, messages: Sequence[Message]) -> None:
        """Note that one reader has stored these, and delete those that all have."""
        with self._changed:
            for message in messages:
                message.readers_left -= 1
            handles = [message.handle for message in messages if not message.readers_left]
        if not handles:
            return
        entries = [{"Id": str(at), "ReceiptHandle": handle} for at, handle in enumerate(handles)]
        with aws.explained("sqs:DeleteMessage", self.url):
            answer = self._client().delete_message_batch(QueueUrl=self.url, Entries=entries)
        for failed in answer.get("Failed", ()):
            # An expired handle only means that the message comes again.
            if failed["Code"] not in ("ReceiptHandleIsInvalid", "InvalidParameterValue"):
                raise WatchError(
                    f"A stored message could not be deleted ({failed['Code']}). "
                    f"Check that the credentials allow sqs:DeleteMessage on {self.url}."
                )

    def hidden_seconds(self) -> float:
        """How long a message stays out of sight after it is received."""
        try:
            answer = self._client().get_queue_attributes(
                QueueUrl=self.url, AttributeNames=["VisibilityTimeout"]
            )
        except Exception as error:
            if not aws.error_code(error):
                raise
            return MAX_HIDDEN_SECONDS  # reading a queue takes no right to ask this
        return float(answer["Attributes"]["VisibilityTimeout"])

    def _poll(self, count: int, wait_seconds: int) -> None:
        self._polling = True
        self._changed.release()
        received: list[Message] = []
        failure = None
        try:
            received = self._receive(count, wait_seconds)
        except Exception as error:
            failure = error
        finally:
            self._changed.acquire()
        for inbox in self._inboxes:
            inbox.extend(received)
        self._polling, self._polls, self._failure = False, self._polls + 1, failure
        self._changed.notify_all()

    def _receive(self, count: int, wait_seconds: int) -> list[Message]:
        with aws.explained("sqs:ReceiveMessage", self.url):
            answer = self._client().receive_message(
                QueueUrl=self.url,
                MaxNumberOfMessages=count,
                WaitTimeSeconds=wait_seconds,
                AttributeNames=["SentTimestamp", "MessageGroupId"],
            )
        return [
            Message(
                each["MessageId"],
                each["Body"],
                int(each["Attributes"]["SentTimestamp"]) / 1000,
                each["ReceiptHandle"],
                len(self._inboxes),
                each["Attributes"].get("MessageGroupId") if self.url.endswith(".fifo") else None,
            )
            for each in answer.get("Messages", ())
        ]

    def _client(self) -> Any:
        region = _REGION.search(self.url)
        options = {"client_kwargs": {"region_name": region[1]}} if region else {}
        return aws.client("sqs", self._site, options)


@dataclass(frozen=True)
class Subscription:
    queue: SharedQueue
    inbox: deque[Message]

    def take(self, count: int, wait_seconds: int) -> list[Message]:
        return self.queue.take(self.inbox, count, wait_seconds)


def subscribe(url: str, site: Site) -> Subscription:
    queue = site.shared(("queue", url), lambda: SharedQueue(url, site))
    return Subscription(queue, queue.add_reader())
