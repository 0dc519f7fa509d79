"""Each message of a Kafka topic is an update.

The offsets in the cursor are the truth, because they commit with the updates. The group's are
committed afterwards, for those who monitor its lag, and are read only when there is no cursor.
Partitions are assigned and not subscribed to: there is one reader, and so no rebalance to wait for.

An offset means nothing in a topic that was made again, so the cursor also has a *mark* of each
partition's last message. Whenever reading starts, that message is fetched and compared.
"""

import logging
import math
import time
import zlib
from collections.abc import Mapping
from functools import partial
from typing import Any

from headwater.model.errors import UsageError, import_extra
from headwater.model.watch import Kafka
from headwater.watch.api import Change, Look, Site, Watcher, WatchError
from headwater.watch.kafka_offsets import Bounds, marked_offsets, resume
from headwater.watch.losses import SKIPPED
from headwater.watch.messages import keys_of, read_body

BATCH_MESSAGES = 500
PREFETCH_KILOBYTES = 16 * 1024
WAIT_SECONDS = 1.0
TIMEOUT_SECONDS = 10.0
METADATA_SECONDS = 30.0  # an idle consumer is silent about lost brokers and new partitions
MAX_FALSE_STARTS = 3
_MARK = "mark:"


class KafkaWatcher(Watcher):
    every_seconds = 0.0

    def __init__(self, spec: Kafka, site: Site) -> None:
        self._kafka = import_extra("confluent_kafka", "kafka", "Watching Kafka")
        self._spec = spec
        self._site = site
        self._assigned: set[int] = set()  # empty until the offsets have been checked
        self._lost_touch = False
        self._false_starts = 0
        self._checked = -math.inf
        self._trouble = ""
        self._group = spec.group or f"headwater.{site.asset}"
        self._consumer = self._connect()

    def _connect(self) -> Any:
        config = {
            "queued.max.messages.kbytes": PREFETCH_KILOBYTES,
            "log_level": 0,
            "logger": logging.getLogger("headwater.watch.kafka"),
            **self._spec.config,
            "bootstrap.servers": self._spec.servers,
            "group.id": self._group,
            "enable.auto.commit": False,
            "auto.offset.reset": "error",  # any other setting jumps a gap without a word
            "enable.partition.eof": True,
            "error_cb": self._on_error,
        }
        try:
            consumer = self._kafka.Consumer(config)
        except self._kafka.KafkaException as error:
            raise WatchError(f"Its config is refused: {error.args[0].str()}. Correct it.") from None
        consumer.poll(0)  # older clients call oauth_cb only from here, and cannot connect before
        return consumer

    def look(self, cursor: Mapping[str, str]) -> Look:
        try:
            if not self._assigned:
                return self._start(cursor)
            due = not 0 <= self._site.clock() - self._checked < METADATA_SECONDS
            if due and self._partitions() != self._assigned:
                return self._start_again()
            return self._read(cursor)
        except self._kafka.KafkaException as error:
            self._consumer.poll(0)  # runs the callback that has the real cause
            raise WatchError(
                f"Kafka at {self._spec.servers} failed: {self._trouble or error.args[0].str()}. "
                "Check servers, and the credentials in config."
            ) from None

    def close(self) -> None:
        self._consumer.close()

    def _on_error(self, error: Any) -> None:
        if error.code() == self._kafka.KafkaError._ALL_BROKERS_DOWN:
            self._lost_touch = True  # and they may come back with another topic of this name
        else:
            self._trouble = error.str()

    def _partitions(self) -> set[int]:
        topic = self._spec.topic
        found = self._consumer.list_topics(topic, TIMEOUT_SECONDS).topics[topic]
        if found.error is not None:
            raise WatchError(
                f"The topic cannot be read: {found.error.str()}. "
                "Create it, correct its name, or grant access to it."
            )
        self._checked, self._trouble = self._site.clock(), ""
        return set(found.partitions)

    def _at(self, offsets: Mapping[int, int]) -> list[Any]:
        return [self._kafka.TopicPartition(self._spec.topic, *each) for each in offsets.items()]

    def _start_again(self) -> Look:
        """Drop what was fetched, with all that the client knows of the topic."""
        self._false_starts += 1
        if self._false_starts > MAX_FALSE_STARTS:
            raise WatchError("Reading keeps being cut off. Check the brokers and the topic.")
        self._consumer.close()
        self._consumer, self._assigned = self._connect(), set()
        return Look(again_seconds=0)

    def _start(self, cursor: Mapping[str, str]) -> Look:
        """Check the cursor against the topic, and begin to read each partition."""
        bounds = {}
        for each in self._at(dict.fromkeys(self._partitions(), 0)):
            if not (found := self._consumer.get_watermark_offsets(each, TIMEOUT_SECONDS)):
                raise self._timed_out()
            bounds[each.partition] = Bounds(*found)
        stored = {int(name): int(value) for name, value in cursor.items() if name.isdigit()}
        marks = {n: cursor[_MARK + str(n)] for n in stored if _MARK + str(n) in cursor}
        if not stored and self._spec.since == "now":
            stored = {number: each.high for number, each in bounds.items()}
        elif not stored:
            asked = self._at(dict.fromkeys(bounds, 0))
            committed = self._consumer.committed(asked, TIMEOUT_SECONDS)
            stored = {each.partition: each.offset for each in committed}
        found_marks = self._fetch_marks(marked_offsets(stored, marks, bounds))
        start = resume(stored, marks, bounds, found_marks)
        self._consumer.incremental_assign(self._at(start.offsets))
        self._assigned, self._lost_touch = set(bounds), False
        entries: dict[str, str | None] = dict.fromkeys(cursor)
        entries |= {str(number): str(offset) for number, offset in start.offsets.items()}
        entries |= {_MARK + str(number): mark for number, mark in start.marks.items()}
        return Look(cursor=entries, missed=start.missed, again_seconds=0)

    def _fetch_marks(self, offsets: Mapping[int, int]) -> dict[int, str]:
        """Return the marks of the messages at these offsets, where there still is one."""
        marks, waiting = {}, dict(offsets)
        if waiting:
            self._consumer.incremental_assign(self._at(waiting))
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while waiting:
            if time.monotonic() > deadline:
                raise self._timed_out()
            message = self._consumer.poll(WAIT_SECONDS)
            if message is None:
                continue
            if (error := message.error()) and not self._is_end(message):
                raise self._kafka.KafkaException(error)
            if (offset := waiting.pop(message.partition(), None)) is not None:
                if not error and message.offset() == offset:
                    marks[message.partition()] = _mark(message)
                self._consumer.incremental_unassign(self._at({message.partition(): offset}))
                deadline = time.monotonic() + TIMEOUT_SECONDS
        return marks

    def _timed_out(self) -> Any:
        errors = self._kafka.KafkaError
        return self._kafka.KafkaException(errors(errors._TIMED_OUT))

    def _is_end(self, message: Any) -> bool:
        return bool(message.error().code() == self._kafka.KafkaError._PARTITION_EOF)

    def _read(self, cursor: Mapping[str, str]) -> Look:
        first = self._consumer.poll(WAIT_SECONDS)
        messages = [] if first is None else [first, *self._consumer.consume(BATCH_MESSAGES - 1, 0)]
        if self._lost_touch:
            return self._start_again()
        changes: list[Change] = []
        missed: list[tuple[str, str]] = []
        offsets: dict[str, str] = {}
        last: dict[str, Any] = {}
        for message in messages:
            number = str(message.partition())
            if not (error := message.error()):
                offsets[number], last[number] = str(message.offset() + 1), message
                changes += self._changes(message, missed)
            elif self._is_end(message):
                # Transactions take offsets that hold no message, and those must not look missed.
                if message.offset() > int(offsets.get(number, cursor[number])):
                    offsets[number] = str(message.offset())
            elif error.code() == self._kafka.KafkaError._AUTO_OFFSET_RESET:
                return self._start_again()
            else:
                raise self._kafka.KafkaException(error)
        self._false_starts = 0
        return Look(
            changes,
            offsets | {_MARK + number: _mark(message) for number, message in last.items()},
            missed=missed,
            acknowledge=partial(self._commit, offsets) if offsets else None,
            again_seconds=0 if messages else None,
        )

    def _changes(self, message: Any, missed: list[tuple[str, str]]) -> list[Change]:
        uri = f"kafka://{self._spec.topic}/{message.partition()}/{message.offset()}"
        extra = read_body(message.value())
        try:
            keys = keys_of(extra, self._spec.partition_by, self._site)
        except UsageError as error:
            missed.append((SKIPPED, f"The message {uri} was skipped. {error}"))
            return []
        return [Change(key, uri, extra) for key in keys]

    def _commit(self, offsets: Mapping[str, str]) -> None:
        positions = self._at({int(number): int(offset) for number, offset in offsets.items()})
        try:
            self._consumer.commit(offsets=positions, asynchronous=False)
        except self._kafka.KafkaException as error:
            raise WatchError(
                f"Offsets could not be committed to the group {self._group!r}: "
                f"{error.args[0].str()}. Use a group of its own, and grant access to it."
            ) from None


def _mark(message: Any) -> str:
    return f"{message.offset()}:{message.timestamp()[1]}:{zlib.crc32(message.value() or b'')}"
