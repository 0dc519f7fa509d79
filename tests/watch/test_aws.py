import json
import time

import pytest

from headwater.watch import S3, SQS, Files
from tests.watch.rig import DAYS
from tests.watch.servers import serving

DAY = "2025-08-14"


@pytest.fixture
def bucket(aws):
    return aws.bucket()


@pytest.fixture
def put(aws, bucket):
    return lambda key, body="x": aws.client("s3").put_object(Bucket=bucket, Key=key, Body=body)


@pytest.fixture
def queue(aws):
    return aws.queue(VisibilityTimeout="1")


@pytest.fixture
def send(aws, queue):
    def send(body):
        text = body if isinstance(body, str) else json.dumps(body)
        aws.client("sqs").send_message(QueueUrl=queue, MessageBody=text)

    return send


def attributes(aws, queue):
    answer = aws.client("sqs").get_queue_attributes(QueueUrl=queue, AttributeNames=["All"])
    return answer["Attributes"]


def depth(aws, queue):
    counts = attributes(aws, queue)
    return sum(int(counts[f"ApproximateNumberOfMessages{kind}"]) for kind in ("", "NotVisible"))


def drain(aws, queue, *watchers):
    for _ in range(200):
        for each in watchers:
            if not depth(aws, queue):
                return
            each.look(0)
    raise AssertionError(f"The queue is not empty: {[each.error for each in watchers]}")


def record(bucket, key, event="ObjectCreated:Put", **fields):
    about = {"bucket": {"name": bucket}, "object": {"key": key, "size": 1, **fields}}
    return {"Records": [{"eventName": event, "eventTime": "2025-08-14T00:00:00Z", "s3": about}]}


def notify(aws, bucket, queue, route="direct"):
    arn = attributes(aws, queue)["QueueArn"]
    events = {"Events": ["s3:ObjectCreated:*", "s3:ObjectRemoved:*"]}
    if route == "direct":
        config = {"QueueConfigurations": [{"QueueArn": arn, **events}]}
    elif route == "eventbridge":
        config = {"EventBridgeConfiguration": {}}
        pattern = {"source": ["aws.s3"], "detail": {"bucket": {"name": [bucket]}}}
        aws.client("events").put_rule(Name=bucket, EventPattern=json.dumps(pattern))
        aws.client("events").put_targets(Rule=bucket, Targets=[{"Id": "queue", "Arn": arn}])
    else:
        topic = aws.client("sns").create_topic(Name=bucket)["TopicArn"]
        raw = {"RawMessageDelivery": str(route == "raw").lower()}
        aws.client("sns").subscribe(TopicArn=topic, Protocol="sqs", Endpoint=arn, Attributes=raw)
        config = {"TopicConfigurations": [{"TopicArn": topic, **events}]}
    aws.client("s3").put_bucket_notification_configuration(
        Bucket=bucket, NotificationConfiguration=config
    )


def test_new_changed_and_deleted_keys(aws, rig, bucket, put):
    watched = rig.watch(S3(f"s3a://{bucket}/t/"))
    for key in ("t/A", "t2/x", "T/x", "t/folder/", "t/_temporary/x"):
        put(key)
    assert [each.uri for each in watched.look()] == [f"s3://{bucket}/t/A"]
    for key in "ABC":
        put(f"t/{key}", "again")
    changes = {each.uri[-1]: each.extra["change"] for each in watched.look()}
    assert changes == {"A": "changed", "B": "new", "C": "new"}
    aws.client("s3").delete_object(Bucket=bucket, Key="t/A")
    rig.restart()
    assert watched.look() == []


def test_a_drop_with_a_manifest_and_a_single_object(rig, bucket, put):
    drop = rig.watch(Files(f"s3://{bucket}/dt={{partition}}", marker="OK", manifest="m.json"), DAYS)
    single = rig.watch(S3(f"s3://{bucket}/dt={DAY}/b"), name="single")
    for name, body in (("b2", "x"), ("m.json", '{"count": 2}'), ("OK", "")):
        put(f"dt={DAY}/{name}", body)
    assert drop.look() == single.look() == []
    assert "1 of 2" in drop.notes[DAY]
    put(f"dt={DAY}/b")
    assert drop.keys() == [DAY]
    assert [each.uri for each in single.look()] == [f"s3://{bucket}/dt={DAY}/b"]


def test_listing_is_paged_and_shared(rig):
    def answer(request):
        last = "continuation-token" in request.path
        more = "" if last else "<NextContinuationToken>2</NextContinuationToken>"
        return 200, (
            f"<ListBucketResult><IsTruncated>{str(not last).lower()}</IsTruncated>{more}"
            f"<Contents><Key>t/a.{'json' if last else 'csv'}</Key><Size>1</Size>"
            "<LastModified>2025-08-14T00:00:00Z</LastModified></Contents></ListBucketResult>"
        )

    with serving(answer) as server:
        options = {"endpoint_url": server.url}
        watchers = [
            rig.watch(S3("lake/t", pattern=f"*.{kind}", storage_options=options), name=kind)
            for kind in ("csv", "json")
        ]
        found = [each.uri for watched in watchers for each in watched.look(0)]
    assert found == ["s3://lake/t/a.csv", "s3://lake/t/a.json"]
    assert len(server.requests) == 2


def test_a_missing_bucket_or_queue_is_named(aws, rig, queue):
    bucket = rig.watch(S3("s3://no-such-bucket/t"))
    bucket.look()
    assert "The bucket no-such-bucket does not exist. Create it" in bucket.error
    missing = rig.watch(SQS(queue + "x"), name="queue")
    missing.look()
    assert "does not exist. Create it, or correct queue_url" in missing.error


def test_refused_credentials_are_named_and_not_shown(rig):
    with serving(lambda _: (403, "<Error><Code>InvalidAccessKeyId</Code></Error>")) as server:
        options = {"endpoint_url": server.url, "key": "AKIAWRONG", "secret": "hunter2"}
        watched = rig.watch(S3("s3://lake/t", storage_options=options))
        watched.look()
    assert "refused the credentials (InvalidAccessKeyId)" in watched.error
    assert "s3:ListBucket" in watched.error
    assert "AKIAWRONG" in server.requests[0].headers["Authorization"]
    assert "hunter2" not in watched.error


@pytest.mark.parametrize("route", ["direct", "sns", "raw", "eventbridge"])
def test_notifications_by_every_route(aws, rig, bucket, put, queue, route):
    put("t/unannounced")
    notify(aws, bucket, queue, route)
    watched = rig.watch(S3(f"s3://{bucket}/t", queue_url=queue))
    for key in ("t/a b+c.json", "t2/x", "t/x.tmp"):
        put(key)
    aws.client("s3").delete_object(Bucket=bucket, Key="t/a b+c.json")
    drain(aws, queue, watched)
    assert [each.uri for each in watched.updates] == [f"s3://{bucket}/t/a b+c.json"]


def test_a_notified_key_is_decoded_and_counts_once(aws, rig, queue, send):
    watched = rig.watch(S3("s3://lake/dt={partition}", queue_url=queue), DAYS)
    for _ in range(2):
        send(record("lake", "dt%3D2025-08-14/a+b.json", sequencer="0A"))
    drain(aws, queue, watched)
    (update,) = watched.updates
    assert (update.partition, update.uri) == (DAY, "s3://lake/dt=2025-08-14/a b.json")


def test_a_notified_drop_is_remembered_across_a_restart(aws, rig, bucket, put, queue):
    notify(aws, bucket, queue)
    spec = S3(f"s3://{bucket}/{{partition}}", marker="OK", manifest="m.json", queue_url=queue)
    watched = rig.watch(spec, DAYS)
    for name, body in (("a", "x"), ("m.json", '{"count": 2}'), ("OK", "")):
        put(f"{DAY}/{name}", body)
    drain(aws, queue, watched)
    rig.restart()
    assert watched.look() == []
    assert "1 of 2" in watched.notes[DAY]
    put(f"{DAY}/b")
    drain(aws, queue, watched)
    assert [(each.partition, each.extra["files"]) for each in watched.updates] == [(DAY, 2)]


def test_a_removal_that_comes_out_of_order_is_ignored(aws, rig, queue, send):
    watched = rig.watch(S3("s3://lake/t", marker="OK", queue_url=queue))
    for message in (
        record("lake", "t/a", sequencer="100"),
        record("lake", "t/a", "ObjectRemoved:Delete", sequencer="FF"),
        record("lake", "t/OK", sequencer="01"),
    ):
        send(message)
        drain(aws, queue, watched)
    assert [each.extra["files"] for each in watched.updates] == [1]


def test_watchers_of_one_queue_each_get_their_own(aws, rig, queue, send):
    one, two = (rig.watch(S3(f"s3://lake/{name}", queue_url=queue), name=name) for name in "ab")
    for key in ("a/1", "b/1"):
        send(record("lake", key))
    one.gather(1)
    assert depth(aws, queue) == 2  # until the other has stored them too
    drain(aws, queue, two, one)
    assert [[u.uri for u in each.updates] for each in (one, two)] == [
        ["s3://lake/a/1"],
        ["s3://lake/b/1"],
    ]


@pytest.mark.parametrize("moment", ["before", "after"])
def test_three_messages_and_a_crash_around_storing(aws, rig, queue, send, moment):
    for number in range(3):
        send({"n": number})
    watched = rig.watch(SQS(queue, wait="1s"))
    rig.sink.crash = moment
    watched.look()
    assert (len(watched.updates), depth(aws, queue)) == (0 if moment == "before" else 3, 3)
    rig.restart()
    drain(aws, queue, watched)
    assert sorted(each.extra["n"] for each in watched.updates) == [0, 1, 2]


def test_any_body_is_delivered(aws, rig, queue, send):
    deep = "[" * 500 + "]" * 500
    for body in ("plain words", "[1, 2]", '{"a": NaN}', deep):
        send(body)
    watched = rig.watch(SQS(queue, max_messages=2, wait=0))
    drain(aws, queue, watched)
    bodies = [each.extra["body"] for each in watched.updates]
    assert bodies == ["plain words", [1, 2], '{"a": NaN}', deep]
    assert max(len(command.updates) for command in rig.sink.commands) == 2


def test_a_message_with_no_valid_partition_stays_in_the_queue(aws, rig, queue, send):
    send({"date": DAY})
    send({"day": f"{DAY}T10:30:00Z"})
    watched = rig.watch(SQS(queue, wait=0, partition_by="day"), DAYS)
    assert [each.partition for each in watched.gather(1)] == [DAY]
    assert "left in the queue. It has no field 'day'" in watched.notes[""]
    assert depth(aws, queue) == 1


def test_since_now_takes_the_backlog_as_history(rig, queue, send):
    send("old")
    watched = rig.watch(SQS(queue, wait=0, since="now"))
    rig.now = time.time()
    watched.gather(1)
    send("new")
    assert [each.history for each in watched.gather(2)] == [True, False]


def test_a_message_that_is_left_is_missed_until_it_is_gone(aws, rig, queue, send):
    send({"date": DAY})
    watched = rig.watch(SQS(queue, wait=0), DAYS)
    watched.look()
    aws.client("sqs").purge_queue(QueueUrl=queue)
    rig.restart()
    watched.look(0)
    assert "It has no field 'partition'" in watched.missed["stranded"]  # it may only be hidden
    watched.look(10)
    assert (watched.missed, watched.notes) == ({}, {})


def test_a_bad_message_says_which_group_it_holds_up(aws, rig):
    sqs = aws.client("sqs")
    options = {"FifoQueue": "true", "ContentBasedDeduplication": "true", "VisibilityTimeout": "0"}
    queue = sqs.create_queue(QueueName="orders.fifo", Attributes=options)["QueueUrl"]
    sqs.send_message(QueueUrl=queue, MessageBody=json.dumps({"day": DAY}), MessageGroupId="eu")
    watched = rig.watch(SQS(queue, wait=0, max_messages=1), DAYS)
    watched.look()
    assert "holds up the later ones of group 'eu'" in watched.notes[""]
    watched = rig.watch(SQS(queue, wait=0, max_messages=1, partition_by="day"), DAYS)
    watched.gather(1)
    assert watched.missed == {}


def test_what_a_notified_watcher_cannot_use_is_missed(rig, queue, send):
    watched = rig.watch(S3("s3://lake/{partition}", queue_url=queue), DAYS)
    for message in ("hello", record("lake", "soon/a"), record("lake", f"{DAY}/a")):
        send(message)
    watched.gather(1)
    assert "It is not from S3" in watched.missed["stranded"]
    assert "s3://lake/soon/a: 'soon' is not a key" in watched.missed["skipped"]


def bridged(version, reason, kind):
    item = {"key": "t/a", "version-id": version, "sequencer": "09"}
    about = {"bucket": {"name": "lake"}, "object": item, "reason": reason, "deletion-type": kind}
    return {"detail-type": "Object Deleted", "detail": about}


@pytest.mark.parametrize(
    ("version", "removal", "files"),
    [
        ("v2", record("lake", "t/a", "LifecycleExpiration:Delete", versionId="v1"), 1),
        (None, record("lake", "t/a", "LifecycleExpiration:Delete", versionId="v1"), 1),
        ("v2", record("lake", "t/a", "ObjectRemoved:Delete", versionId="v1"), 1),
        ("v2", bridged("v1", "Lifecycle Expiration", "Permanently Deleted"), 1),
        ("v2", record("lake", "t/a", "ObjectRemoved:Delete", versionId="v2"), 0),
        ("v2", record("lake", "t/a", "LifecycleExpiration:DeleteMarkerCreated", versionId="v3"), 0),
        ("v2", bridged("v3", "DeleteObject", "Delete Marker Created"), 0),
        (None, record("lake", "t/a", "LifecycleExpiration:Delete"), 0),
    ],
)
def test_only_the_removal_of_the_current_version_counts(
    aws, rig, queue, send, version, removal, files
):
    watched = rig.watch(S3("s3://lake/t", marker="OK", queue_url=queue))
    for message in (record("lake", "t/a", versionId=version), removal, record("lake", "t/OK")):
        send(message)
        drain(aws, queue, watched)
        rig.restart()
    assert [each.extra["files"] for each in watched.updates] == [files]
