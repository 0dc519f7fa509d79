"""S3's notifications as they reach a queue: direct, through SNS, or through EventBridge."""

import json
from typing import Any, NamedTuple
from urllib.parse import unquote_plus

from headwater.watch.files.layout import Entry
from headwater.watch.files.stores import seconds_of


class Notification(NamedTuple):
    path: str  # "bucket/key"
    entry: Entry | None  # None if the object was removed
    order: int | None  # among the notifications of this one key
    version: str | None = None  # in a bucket with versions
    purged: bool = False  # that one version was removed, and the object may still be there
    expired: bool = False  # by a lifecycle rule

    def concerns_old_version(self, known: "Notification | None") -> bool:
        """Whether it removes a version other than the object's current one."""
        if not self.purged:
            return False
        if known and known.version:
            return self.version != known.version
        # A rule ends a current version with a delete marker, and purges only older ones.
        return self.expired and self.version != "null"


def read_notifications(body: str) -> list[Notification] | None:
    """Return what a message says of objects, if anything, or None if S3 did not send it."""
    try:
        message = json.loads(body)
        if message.get("Type") == "Notification":
            message = json.loads(message["Message"])
        if message.get("Event") == "s3:TestEvent":
            return []
        if "detail-type" in message:
            found = [_from_event_bridge(message)]
        else:
            found = [_from_record(record) for record in message["Records"]]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return None
    return [each for each in found if each and not each.path.endswith("/")]


def _from_record(record: dict[str, Any]) -> Notification | None:
    event = record["eventName"].removeprefix("s3:")
    created = event.startswith("ObjectCreated")
    if not created and not event.startswith(("ObjectRemoved", "LifecycleExpiration")):
        return None
    about = record["s3"]
    key = unquote_plus(about["object"]["key"])
    found = _notification(about, key, created, record.get("eventTime"))
    return found._replace(
        purged=bool(found.version) and event.endswith(":Delete"),
        expired=event.startswith("Lifecycle"),
    )


def _from_event_bridge(event: dict[str, Any]) -> Notification | None:
    about = event["detail"]
    key = about["object"]["key"]  # which, unlike a record's, is not form-encoded
    if event["detail-type"] not in ("Object Created", "Object Deleted"):
        return None
    found = _notification(about, key, event["detail-type"] == "Object Created", event.get("time"))
    return found._replace(
        purged=bool(found.version) and about.get("deletion-type") == "Permanently Deleted",
        expired=about.get("reason") == "Lifecycle Expiration",
    )


def _notification(about: dict[str, Any], key: str, created: bool, time: object) -> Notification:
    item = about["object"]
    size, sequencer, modified = int(item.get("size") or 0), item.get("sequencer"), seconds_of(time)
    stamp = f"{size}:{item.get('eTag') or item.get('etag')}:{sequencer}:{modified:.0f}"
    return Notification(
        f"{about['bucket']['name']}/{key}",
        Entry(size, stamp, modified) if created else None,
        int(sequencer, 16) if sequencer else None,
        item.get("versionId") or item.get("version-id"),
    )
