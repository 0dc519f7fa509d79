"""A ledger as it will read once a scheduler has followed the renames of some definitions."""

from collections.abc import Iterable, Sequence

from msgspec.structs import asdict, replace

from headwater.model.graph import Graph
from headwater.model.records import Request, Run, Slot, Update
from headwater.model.renames import Renames, pending_renames
from headwater.model.storage import Address, Archive, Snapshot


def as_renamed(graph: Graph, snapshot: Snapshot, archive: Archive) -> tuple[Snapshot, Archive]:
    if not (renames := pending_renames(graph, snapshot.facts)):
        return snapshot, archive
    return _renamed(snapshot, renames), _RenamedArchive(archive, renames)


def _renamed(snapshot: Snapshot, renames: Renames) -> Snapshot:
    own = {run.id for run in snapshot.runs if run.job in renames.steps}
    attempts = [
        replace(each, step=renames.steps.get(each.step, each.step)) if each.run in own else each
        for each in snapshot.attempts
    ]
    rows = {name: list(map(renames.of, each)) for name, each in asdict(snapshot).items()}
    return replace(Snapshot(**rows), attempts=attempts)


class _RenamedArchive:
    def __init__(self, stored: Archive, renames: Renames) -> None:
        self._stored = stored
        self._new = renames.of
        self._jobs = {new: old for old, new in renames.jobs.items()}
        self._assets = {new: old for old, new in renames.assets.items()}

    def slot(self, job: str, scheme: str, key: str) -> Slot | None:
        return self._new(self._stored.slot(self._jobs.get(job, job), scheme, key))

    def slots(self, job: str, scheme: str) -> Iterable[Slot]:
        return map(self._new, self._stored.slots(self._jobs.get(job, job), scheme))

    def slots_of(self, addresses: Sequence[Address]) -> Iterable[Slot]:
        return map(self._new, self._stored.slots_of(_under(self._jobs, addresses)))

    def head(self, asset: str, scheme: str, key: str) -> Update | None:
        return self._new(self._stored.head(self._old(asset), scheme, key))

    def heads(self, asset: str, scheme: str) -> Iterable[Update]:
        return map(self._new, self._stored.heads(self._old(asset), scheme))

    def heads_of(self, addresses: Sequence[Address]) -> Iterable[Update]:
        return map(self._new, self._stored.heads_of(_under(self._assets, addresses)))

    def head_at(self, asset: str, scheme: str, key: str, position: int) -> Update | None:
        return self._new(self._stored.head_at(self._old(asset), scheme, key, position))

    def updates_between(
        self, asset: str, scheme: str, keys: Sequence[str] | None, after: int, upto: int
    ) -> list[Update]:
        found = self._stored.updates_between(self._old(asset), scheme, keys, after, upto)
        return list(map(self._new, found))

    def run(self, id: int) -> Run | None:
        return self._new(self._stored.run(id))

    def request(self, id: int) -> Request | None:
        return self._new(self._stored.request(id))

    def has_receipt(self, asset: str, receipt: str) -> bool:
        return self._stored.has_receipt(self._old(asset), receipt)

    def _old(self, asset: str) -> str:
        return self._assets.get(asset, asset)


def _under(names: dict[str, str], addresses: Sequence[Address]) -> list[Address]:
    return [(names.get(name, name), scheme, key) for name, scheme, key in addresses]
