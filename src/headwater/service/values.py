"""Whole stored values, for programs that load them."""

from headwater.execute import formats
from headwater.model.errors import NotFoundError, UsageError
from headwater.model.keys import parse_key
from headwater.model.reasons import label
from headwater.service.service import Service
from headwater.service.views.assets import Download

NO_VALUE = "none"  # the format of what a job that returned None has stored


def download(
    service: Service, name: str, partition: str | None, *, pickles: bool, most_bytes: int | None
) -> Download:
    """Return the newest version that counts. One that a check has refused never does."""
    asset = service.topology.asset(name)
    if asset.partitions and not partition:
        raise UsageError(f"{asset.name} is partitioned, so name a partition.", "partition")
    key = parse_key(asset.partitions, partition) if partition else ""
    subject = label(asset.name, key)
    if (head := service.ledger.archive.head(asset.name, asset.scheme, key)) is None:
        raise NotFoundError(
            f"{subject} has no version yet. `headwater why` says what it waits for.", "name"
        )
    if (value := head.value) is None:
        if head.run is not None and not asset.asset.uri:
            return Download(NO_VALUE, b"")
        place = head.uri or asset.asset.uri
        where = f" Its data is at {place}." if place else ""
        raise NotFoundError(f"Headwater stores no value of {subject}.{where}", "name")
    if not (pickles or formats.is_parquet(value.format)):
        raise UsageError(
            f"The value of {subject} is a pickle, and loading one runs whatever code it names. "
            "If you trust the server and all who write its jobs, pass unpickle=True.",
            "unpickle",
        )
    if most_bytes is not None and value.size > most_bytes:
        raise UsageError(
            f"The value of {subject} is over the {most_bytes >> 20:,} MiB that a server sends. "
            "Load it on a machine that reaches the ledger and the store.",
            "name",
        )
    return Download(value.format, service.store.read(value))
