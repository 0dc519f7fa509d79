"""Each message of a Kafka topic is an update.

The offsets in the cursor are the truth, because they commit with the updates. The group's are
committed afterwards, for those who monitor its lag, and are read only when there is no cursor.
Partitions are assigned and not subscribed to: there is one reader, and so no rebalance to wait for.
"""

import logging
import math
from collections.abc import Mapping
from functools import partial
from typing import Any

from headwater.model.errors import UsageError, import_extra
from headwater.model.watch import Kafka
from headwater.watch.api import Change, Look, Site, Watcher, WatchError
from headwater.watch.messages import keys_of, read_body

BATCH_MESSAGES = 500
PREFETCH_KILOBYTES = 16 * 1024
WAIT_SECONDS = 1.0
TIMEOUT_SECONDS = 10.0
METADATA_SECONDS = 30.0  # an idle consumer is silent about lost brokers and new partitions


class KafkaWatcher(Watcher):
    every_seconds = 0.0

    def __init__(self, spec: Kafka, site: Site) -> None:
        self._kafka = import_extra("confluent_kafka", "kafka", "Watching Kafka")
        self._spec = spec
        self._site = site
        self._assigned: set[int] = set()
        self._checked = -math.inf
        self._trouble = ""
        self._note = ""
        self._group = spec.group or f"headwater.{site.asset}"
        config = {
            "queued.max.messages.kbytes": PREFETCH_KILOBYTES,
            "auto.offset.reset": "earliest",
            "log_level": 0,
            "logger": logging.getLogger("headwater.watch.kafka"),
            **spec.config,
            "bootstrap.servers": spec.servers,
            "group.id": self._group,
            "enable.auto.commit": False,
            "error_cb": self._on_error,
        }
        try:
            self._consumer = self._kafka.Consumer(config)
        except self._kafka.KafkaException as error:
            raise WatchError(f"Its config is refused: {error.args[0].str()}. Correct it.") from None

    def look(self, cursor: Mapping[str, str]) -> Look:
        try:
            if self._site.clock() - self._checked >= METADATA_SECONDS and (
                starts := self._assign(cursor)
            ):
                return Look(cursor=starts, again_seconds=0)
            return self._read()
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
            self._checked = -math.inf
        else:
            self._trouble = error.str()

    def _assign(self, cursor: Mapping[str, str]) -> dict[str, str]:
        """Begin to read the partitions that are new, and return where each begins."""
        topic = self._spec.topic
        found = self._consumer.list_topics(topic, TIMEOUT_SECONDS).topics[topic]
        if found.error is not None:
            raise WatchError(
                f"The topic cannot be read: {found.error.str()}. "
                "Create it, correct its name, or grant access to it."
            )
        self._checked, self._trouble = self._site.clock(), ""
        new = [
            self._kafka.TopicPartition(topic, n) for n in found.partitions.keys() - self._assigned
        ]
        if new and not cursor and self._spec.since == "beginning":
            new = self._consumer.committed(new, TIMEOUT_SECONDS)
        for each in new:
            if str(each.partition) in cursor:
                each.offset = int(cursor[str(each.partition)])
            elif not cursor and self._spec.since == "now":
                each.offset = self._consumer.get_watermark_offsets(each, TIMEOUT_SECONDS)[1]
            elif each.offset < 0:
                each.offset = self._kafka.OFFSET_BEGINNING
        if new:
            self._consumer.incremental_assign(new)
            self._assigned.update(each.partition for each in new)
        return {str(each.partition): str(each.offset) for each in new}

    def _read(self) -> Look:
        first = self._consumer.poll(WAIT_SECONDS)
        messages = [] if first is None else [first, *self._consumer.consume(BATCH_MESSAGES - 1, 0)]
        changes: list[Change] = []
        offsets: dict[str, str] = {}
        for message in messages:
            if error := message.error():
                if error.code() == self._kafka.KafkaError._PARTITION_EOF:
                    continue
                raise self._kafka.KafkaException(error)
            offsets[str(message.partition())] = str(message.offset() + 1)
            changes += self._changes(message)
        return Look(
            changes,
            offsets,
            notes={"": self._note},
            acknowledge=partial(self._commit, offsets) if offsets else None,
            again_seconds=0 if messages else None,
        )

    def _changes(self, message: Any) -> list[Change]:
        uri = f"kafka://{self._spec.topic}/{message.partition()}/{message.offset()}"
        extra = read_body(message.value())
        try:
            keys = keys_of(extra, self._spec.partition_by, self._site)
        except UsageError as error:
            self._note = f"The message {uri} was skipped. {error}"
            return []
        return [Change(key, uri, extra) for key in keys]

    def _commit(self, offsets: Mapping[str, str]) -> None:
        positions = [
            self._kafka.TopicPartition(self._spec.topic, int(number), int(offset))
            for number, offset in offsets.items()
        ]
        try:
            self._consumer.commit(offsets=positions, asynchronous=False)
        except self._kafka.KafkaException as error:
            raise WatchError(
                f"Offsets could not be committed to the group {self._group!r}: "
                f"{error.args[0].str()}. Use a group of its own, and grant access to it."
            ) from None
