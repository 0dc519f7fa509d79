"""Watchers turn changes in the outside world into updates. Pass one to `Asset(watch=...)`.

The names listed here are public. No client library is imported until a watcher first looks.
"""

from headwater.model.watch import S3, SQS, Delta, Files, Iceberg, Kafka, Poll, UnityCatalog
from headwater.watch.api import Change, Extension, Look, Site, Watcher, WatchError

__all__ = [
    "S3",
    "SQS",
    "Change",
    "Delta",
    "Extension",
    "Files",
    "Iceberg",
    "Kafka",
    "Look",
    "Poll",
    "Site",
    "UnityCatalog",
    "WatchError",
    "Watcher",
]
