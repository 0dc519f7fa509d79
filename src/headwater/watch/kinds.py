"""Which watcher serves which spec."""

from collections.abc import Callable
from functools import partial

from headwater.model import watch as specs
from headwater.watch.api import Extension, Site, Watcher, WatchError
from headwater.watch.delta import DeltaWatcher
from headwater.watch.files.listed import ListingWatcher
from headwater.watch.files.local import LocalWatcher, is_local
from headwater.watch.files.notified import NotifiedWatcher
from headwater.watch.iceberg import IcebergWatcher
from headwater.watch.kafka import KafkaWatcher
from headwater.watch.poll import PollWatcher
from headwater.watch.queues import subscribe
from headwater.watch.sqs import SqsWatcher
from headwater.watch.unity import UnityWatcher


def opener(spec: specs.WatchSpec, site: Site) -> Callable[[], Watcher]:
    """Return what opens a spec's watcher. This itself does no I/O.

    Readers of a queue subscribe here, before any of them looks, so that none misses a message.
    """
    match spec:
        case Extension():
            return partial(spec.open, site)
        case specs.S3(queue_url=str(url)):
            return partial(NotifiedWatcher, spec, site, subscribe(url, site))
        case specs.Files():
            return partial(LocalWatcher if is_local(spec.path) else ListingWatcher, spec, site)
        case specs.SQS():
            return partial(SqsWatcher, spec, site, subscribe(spec.queue_url, site))
        case specs.Kafka():
            return partial(KafkaWatcher, spec, site)
        case specs.Delta():
            return partial(DeltaWatcher, spec, site)
        case specs.Iceberg():
            return partial(IcebergWatcher, spec, site)
        case specs.UnityCatalog():
            return partial(UnityWatcher, spec, site)
        case specs.Poll():
            return partial(PollWatcher, spec)
    return _refuse


def _refuse() -> Watcher:
    raise WatchError("It cannot be opened. Derive it from headwater.watch.Extension.")
