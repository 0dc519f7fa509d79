import json
import time
import uuid

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from headwater.model.watch import restore_body
from headwater.watch import Kafka, kafka
from headwater.watch.kafka_offsets import Bounds, resume
from tests.watch.rig import DAYS


class Topic:
    def __init__(self, producer, name=None):
        self.producer = producer
        self.name = name or f"topic-{uuid.uuid4().hex[:8]}"
        (broker,) = producer.list_topics(self.name, timeout=60).brokers.values()
        self.servers = f"{broker.host}:{broker.port}"

    def send(self, *bodies):
        for number, body in enumerate(bodies):
            value = json.dumps(body) if isinstance(body, dict) else body
            self.producer.produce(self.name, value, partition=number % 2)
        assert self.producer.flush(60) == 0

    def spec(self, **options):
        return Kafka(self.name, self.servers, self.name, {"fetch.wait.max.ms": 20}, **options)

    def committed(self):
        consumer = Consumer({"bootstrap.servers": self.servers, "group.id": self.name})
        try:
            found = consumer.committed([TopicPartition(self.name, n) for n in (0, 1)], timeout=60)
        finally:
            consumer.close()
        return sum(max(each.offset, 0) for each in found)


@pytest.fixture(scope="module")
def cluster():
    """librdkafka's mock cluster lives as long as the client that asks for it."""
    return Producer({"test.mock.num.brokers": 1, "log_level": 0})


@pytest.fixture
def topic(cluster):
    return Topic(cluster)


@pytest.mark.parametrize("moment", ["before", "after"])
def test_three_messages_and_a_crash_around_storing(rig, topic, moment):
    topic.send(*({"n": number} for number in range(3)))
    watched = rig.watch(topic.spec())
    rig.sink.crash = moment
    while rig.sink.crash:
        watched.look(0)
    assert topic.committed() == 0
    rig.restart()
    topic.send({"n": 3}, {"n": 4})
    assert sorted(each.extra["n"] for each in watched.gather(5)) == [0, 1, 2, 3, 4]
    assert topic.committed() == 5


def test_any_body_is_delivered(rig, topic):
    topic.send("words", b"\xff\x00", None)
    updates = rig.watch(topic.spec()).gather(3)
    assert {restore_body(each.extra)["body"] for each in updates} == {"words", b"\xff\x00", None}


def test_a_backlog_is_stored_in_bounded_batches(rig, topic):
    topic.send(*({"n": number} for number in range(3000)))
    updates = rig.watch(topic.spec()).gather(3000)
    assert sorted(each.extra["n"] for each in updates) == list(range(3000))
    assert max(len(command.updates) for command in rig.sink.commands) <= 500


def test_since_now_and_partitions(rig, topic):
    topic.send({"partition": "2025-01-01"})
    watched = rig.watch(topic.spec(since="now"), DAYS)
    watched.look(0)
    rig.restart()
    topic.send({"partition": "soon"})
    topic.send({"partition": "2025-01-02"})
    assert [each.partition for each in watched.gather(1)] == ["2025-01-02"]
    assert "was skipped. 'soon' is not a key" in watched.notes[""]


def test_a_new_ledger_goes_on_from_the_offsets_of_the_group(rig, topic):
    topic.send({"n": 0})
    watched = rig.watch(topic.spec())
    watched.gather(1)
    rig.sink.cursors.clear()
    rig.restart()
    topic.send({"n": 1})
    assert [each.extra["n"] for each in watched.gather(2)] == [0, 1]


def test_brokers_that_are_down_and_a_bad_config_are_named(rig, monkeypatch):
    monkeypatch.setattr(kafka, "TIMEOUT_SECONDS", 0.3)
    down = rig.watch(Kafka("orders", "127.0.0.1:9"))
    down.look()
    assert "Kafka at 127.0.0.1:9 failed" in down.error
    wrong = rig.watch(Kafka("orders", "127.0.0.1:9", config={"sasl.pasword": "hunter2"}), name="b")
    wrong.look()
    assert "sasl.pasword" in wrong.error
    assert "hunter2" not in wrong.error


def numbered(start, stop):
    return [{"n": number} for number in range(start, stop)]


@pytest.mark.parametrize("count", [2, 5, 8])
def test_a_recreated_topic_is_read_whole(rig, topic, count):
    topic.send(*numbered(0, 5))
    rig.watch(topic.spec()).gather(5)
    again = Topic(Producer({"test.mock.num.brokers": 1, "log_level": 0}), topic.name)
    again.send(*numbered(100, 100 + count))
    watched = rig.watch(again.spec())
    watched.look(0)
    assert "was recreated" in watched.missed["recreated"]
    found = sorted(each.extra["n"] for each in watched.gather(5 + count))
    assert found == [*range(5), *range(100, 100 + count)]
    rig.restart()
    again.send({"n": 200})
    assert watched.gather(6 + count)[5 + count].extra == {"n": 200}


@pytest.mark.parametrize("running", [False, True])
def test_retention_that_passes_the_cursor_is_reported(rig, topic, running):
    """The mock cluster keeps 5 MiB of a partition. A client that is not read fetches little."""
    topic.send({"n": 0})
    config = {"fetch.wait.max.ms": 20, "queued.max.messages.kbytes": 1, "fetch.queue.backoff.ms": 5}
    watched = rig.watch(Kafka(topic.name, topic.servers, topic.name, config))
    watched.gather(1)
    if not running:
        watched.follower.close()
    for number in range(1, 13):
        topic.send({"n": number, "padding": "x" * 900_000})
    deadline = time.monotonic() + 60
    while not watched.missed:
        assert time.monotonic() < deadline
        watched.look(0)
    read = len(watched.updates)
    assert f"Up to {8 - read} messages were missed" in watched.missed["gap"]
    assert f"offsets {read} to 7 of partition 0" in watched.missed["gap"]
    assert [each.extra["n"] for each in watched.gather(read + 5)[read:]] == [8, 9, 10, 11, 12]
    assert watched.missed == {} and "were missed" in watched.notes[""]


@pytest.mark.parametrize(
    ("stored", "found", "bounds", "offsets", "causes"),
    [
        ({0: 5}, {0: "4:a"}, {0: (0, 9), 1: (0, 3)}, {0: 5, 1: 0}, []),
        ({0: 5}, {0: "4:a"}, {0: (0, 9), 1: (2, 3)}, {0: 5, 1: 2}, ["gap"]),
        ({0: 5, 1: 7}, {0: "4:a"}, {0: (0, 9), 1: (0, 3)}, {0: 5, 1: 3}, ["truncated"]),
        ({0: 5, 1: 0}, {}, {0: (6, 9)}, {0: 6}, ["recreated"]),
        ({0: 5}, {}, {0: (0, 9)}, {0: 5}, []),
        ({0: 5}, {}, {0: (5, 5)}, {0: 5}, []),
    ],
    ids=["added", "added and expired", "one cut back", "fewer", "compacted", "read, then expired"],
)
def test_partitions_that_the_mock_cluster_cannot_change(stored, found, bounds, offsets, causes):
    start = resume(stored, {0: "4:a"}, {n: Bounds(*each) for n, each in bounds.items()}, found)
    assert (start.offsets, [cause for cause, _ in start.missed]) == (offsets, causes)


def test_the_token_is_asked_for_before_the_first_request(rig, topic, monkeypatch):
    order = []

    def token(_):
        order.append("token")
        return "a-token", time.time() + 3600

    def refuse(self):
        order.append("request")
        raise RuntimeError("The mock cluster has no SASL.")

    monkeypatch.setattr(kafka.KafkaWatcher, "_partitions", refuse)
    config = {"security.protocol": "sasl_plaintext", "sasl.mechanisms": "OAUTHBEARER"}
    rig.watch(Kafka(topic.name, topic.servers, config={**config, "oauth_cb": token})).look()
    assert order == ["token", "request"]
