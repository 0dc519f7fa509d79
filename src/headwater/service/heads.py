"""Which version of an asset is meant when people ask for its value."""

from msgspec.structs import replace

from headwater.ledger.newest import last_heads
from headwater.model.keys import parse_key
from headwater.model.partitions import Partitions
from headwater.model.records import Update
from headwater.service.declared import Subject
from headwater.service.present import Present


def shown_head(present: Present, name: str, partition: str | None) -> Update | None:
    """Return the head of a partition, or else that of the newest partition that has one.

    A backfill writes old periods last, so the last write is not it. Keys alone have no order in
    time, so among those it is.
    """
    subject, ledger = Subject.find(present.topology, name), present.ledger
    partitions = subject.partitions
    if partition or not partitions:
        key = parse_key(partitions, partition) if partition else ""
        return ledger.archive.head(subject.name, partitions.scheme, key)
    current = current_partitions(present, subject.name, partitions)
    by_key = partitions.periods is not None
    for page in last_heads(ledger.database, subject.name, partitions.scheme, by_key=by_key):
        # As text, the two hours of a night on which the clocks go back may sort the wrong way.
        if heads := [head for head in page if head.key and current.has(head.key)]:
            return max(heads, key=lambda head: (partitions.number(head.key), head.id))
    return None


def current_partitions(present: Present, name: str, partitions: Partitions) -> Partitions:
    """Return partitions without the retired keys, which the definitions do not know."""
    if not partitions.keyed:
        return partitions
    with present.read() as reading:
        return replace(partitions, retired=reading.outlook.retired(name))
