import subprocess
import sys

import pytest

import headwater as hw
from headwater.model.graph import Asset
from headwater.model.partitions import UNPARTITIONED
from headwater.model.watch import watcher_ids
from headwater.watch import S3, SQS, Delta, Files, Iceberg, Kafka, Poll, UnityCatalog
from tests.watch.rig import DAYS

QUEUE = "http://127.0.0.1:9/1/orders"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Files(""), "path must be text"),
        (lambda: Files("drop/{partiton}"), "Closest match: '{partition}'"),
        (lambda: Files("drop", settle=30), "settle: The duration 30 has no unit"),
        (lambda: Files("drop", marker="done/_SUCCESS"), "plain name of a file"),
        (lambda: Files("drop", since="yesterday"), '"now" or "beginning"'),
        (lambda: Files("drop", markr="_SUCCESS"), "Closest match: 'marker'"),
        (lambda: Files("drop", every="0s"), "at least"),
        (lambda: Files("drop").check(DAYS), "'drop/{partition}'"),
        (lambda: Files("drop/{partition}").check(UNPARTITIONED), "has no partitions"),
        (lambda: S3("gs://b/t"), "use watch.Files"),
        (lambda: SQS("orders"), "must be a URL"),
        (lambda: SQS(QUEUE, max_messages=11), "from 1 to 10"),
        (lambda: SQS(QUEUE, wait="21s"), '"20s"'),
        (lambda: Kafka("orders"), "where the brokers are"),
        (lambda: Kafka("my orders", "127.0.0.1:9"), "is not a topic"),
        (lambda: Delta("t", partition_by="day").check(UNPARTITIONED), "has no partitions"),
        (lambda: Iceberg("orders"), "needs its namespace"),
        (lambda: UnityCatalog("sales.orders"), "three parts"),
        (lambda: Poll([]), "without calling it"),
    ],
)
def test_a_mistake_is_named_with_its_fix(make, message):
    with pytest.raises(hw.DefinitionError) as caught:
        make()
    assert message in str(caught.value)


def test_spellings_of_one_prefix_are_one_place():
    places = {S3(each).describe() for each in ("s3://b/t", "s3://b/t/", "s3a://b/t", "b/t")}
    assert len(places) == 1
    assert S3("s3://b/T").describe() not in places


def test_what_is_shown_has_no_secrets():
    for spec in (
        Files("sftp://me:hunter2@127.0.0.1/in", storage_options={"password": "hunter2"}),
        Kafka("orders", "127.0.0.1:9", config={"sasl.password": "hunter2"}),
        UnityCatalog("a.b.c", "http://127.0.0.1:9", token="hunter2"),
        Iceberg("a.b", {"token": "hunter2"}),
    ):
        assert "hunter2" not in f"{spec!r} {spec.describe()}"


def test_two_watchers_of_one_place_keep_separate_cursors():
    watch = Files("drop").describe()
    one, two = watcher_ids(Asset("a", watches=(watch, watch)))
    assert one != two
    assert watcher_ids(Asset("a", watches=(watch,))) == [one]


def test_declaring_a_watcher_imports_no_client():
    heavy = {
        "boto3",
        "confluent_kafka",
        "deltalake",
        "fsspec",
        "pyarrow",
        "pyiceberg",
        "watchfiles",
    }
    code = f"import sys, headwater as hw; hw.watch.S3('b/t'); print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
