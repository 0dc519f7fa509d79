"""Cursors that 0.1.0 stored keep their place: nothing fires again, and what is new does.

Each source below is built the same every time. `cursors-0.1.0.json` holds what the watchers of
0.1.0 stored after following them to their end, with FOLDER for the folder. Never change it.
"""

import json
import os
from pathlib import Path

import pytest
from confluent_kafka import Producer

from headwater.watch import S3, Change, Delta, Files, Poll
from tests.watch.clouds import blob
from tests.watch.rig import DAYS, write
from tests.watch.test_aws import record
from tests.watch.test_kafka import Topic

OLD, NEW = "2025-08-01", "2025-08-02"
STORED = Path(__file__).with_name("cursors-0.1.0.json")


def dated(path, content="x"):
    os.utime(write(path, content), (1_755_000_000, 1_755_000_000))


def local(**options):
    def source(folder, _):
        def add(day):
            dated(folder / day / "a")
            dated(folder / day / "OK", '{"count": 1}')

        add("1999-01-01")
        return Files(folder / "{partition}", pattern="a", settle="0s", **options), add

    return source


def google(**options):
    def source(_, request):
        objects = request.getfixturevalue("cloud")

        def add(day):
            objects.update({f"lake/{day}/a": blob(0, touched=30), f"lake/{day}/OK": blob(1, 30)})

        return Files("gs://lake/{partition}", pattern="a", **options), add

    return source


def delta(folder, _):
    schema = json.dumps({"fields": [{"name": "day", "type": "date"}]})
    metadata = {"metaData": {"id": "t", "schemaString": schema, "partitionColumns": ["day"]}}

    def add(day):
        version = len(list(folder.glob("_delta_log/*")))
        actions = [metadata, {"add": {"path": day, "partitionValues": {"day": day}}}]
        dated(folder / "_delta_log" / f"{version:020d}.json", "\n".join(map(json.dumps, actions)))

    return Delta(folder), add


def kafka(*_):
    topic = Topic(Producer({"test.mock.num.brokers": 1, "log_level": 0}))
    return topic.spec(), lambda day: topic.send({"partition": day})


def notified(_, request):
    aws = request.getfixturevalue("aws")
    queue = aws.queue()

    def add(day):
        records = [*record("lake", f"{day}/a")["Records"], *record("lake", f"{day}/OK")["Records"]]
        aws.client("sqs").send_message(QueueUrl=queue, MessageBody=json.dumps({"Records": records}))

    return S3("s3://lake/{partition}", marker="OK", queue_url=queue), add


def poll(*_):
    days = []
    return Poll(lambda seen: ([Change(day) for day in days[seen or 0 :]], len(days))), days.append


SOURCES = {
    "files": local(),
    "marker": local(marker="OK"),
    "manifest": local(manifest="OK"),
    "google files": google(),
    "google marker": google(marker="OK"),
    "google manifest": google(manifest="OK"),
    "delta": delta,
    "kafka": kafka,
    "notified": notified,
    "poll": poll,
}


def upgraded(name, rig, folder, request):
    spec, add = SOURCES[name](folder, request)
    add(OLD)
    stored = STORED.read_text().replace("FOLDER", str(folder))
    rig.sink.cursors["landing"] = json.loads(stored)[name]
    return rig.watch(spec, DAYS), add


@pytest.mark.parametrize("name", SOURCES)
def test_only_what_is_new_fires(name, rig, tmp_path, request):
    watched, add = upgraded(name, rig, tmp_path, request)
    assert watched.look() == watched.look() == []
    rig.restart()
    add(NEW)
    assert [each.partition for each in watched.gather(1)] == [NEW]
    assert (watched.error, watched.missed) == (None, {})


@pytest.mark.parametrize(
    ("name", "looks"),
    [("google files", 0), ("google marker", 0), ("google manifest", 1)],
)
def test_nor_does_a_new_storage_class(name, looks, rig, tmp_path, request, cloud):
    watched, _ = upgraded(name, rig, tmp_path, request)
    for _ in range(looks):
        watched.look()
    cloud.update({f"lake/{OLD}/a": blob(0, touched=91), f"lake/{OLD}/OK": blob(1, touched=90)})
    assert (watched.look(), watched.notes) == ([], {})
    cloud.update({f"lake/{OLD}/a": blob(10**8), f"lake/{OLD}/OK": blob(10**8)})
    assert watched.keys() == [OLD]
