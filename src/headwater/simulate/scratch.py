"""A journal that keeps its changes in memory, on top of a ledger that it never writes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from headwater.model.commands import Command
from headwater.model.records import Request, Run, Slot, Update
from headwater.model.storage import Address, Archive, Changes, Snapshot


class Scratch:
    """It keeps only current rows, so the steps of a forecast are given no events."""

    def __init__(self, snapshot: Snapshot | None = None, below: Archive | None = None) -> None:
        self._snapshot = snapshot or Snapshot()
        self._below = below
        self._slots: defaultdict[tuple[str, str], dict[str, Slot]] = defaultdict(dict)
        self._heads: defaultdict[tuple[str, str], dict[str, Update]] = defaultdict(dict)

    @property
    def archive(self) -> Archive:
        return self

    def snapshot(self) -> Snapshot:
        return self._snapshot

    def inbox(self, limit: int) -> list[tuple[int, Command]]:
        return []

    def commit(self, changes: Changes) -> None:
        for slot in changes.slots:
            self._slots[slot.job, slot.scheme][slot.key] = slot
        for slot in changes.dropped_slots:
            self._slots[slot.job, slot.scheme].pop(slot.key, None)
        for update in changes.updates:
            self._heads[update.asset, update.scheme][update.key] = update

    def updates_between(
        self, asset: str, scheme: str, keys: Sequence[str] | None, after: int, upto: int
    ) -> list[Update]:
        return []

    def head_at(self, asset: str, scheme: str, key: str, position: int) -> Update | None:
        return self.head(asset, scheme, key)

    def slot(self, job: str, scheme: str, key: str) -> Slot | None:
        own = self._slots[job, scheme].get(key)
        return own if own or self._below is None else self._below.slot(job, scheme, key)

    def slots(self, job: str, scheme: str) -> Iterable[Slot]:
        below = self._below.slots(job, scheme) if self._below else ()
        return ({slot.key: slot for slot in below} | self._slots[job, scheme]).values()

    def slots_of(self, addresses: Sequence[Address]) -> Iterable[Slot]:
        own = {at: self._slots[at[:2]].get(at[2]) for at in addresses}
        rest = [at for at, slot in own.items() if slot is None]
        below = self._below.slots_of(rest) if self._below and rest else ()
        return [*filter(None, own.values()), *below]

    def heads_of(self, addresses: Sequence[Address]) -> Iterable[Update]:
        own = {at: self._heads[at[:2]].get(at[2]) for at in addresses}
        rest = [at for at, head in own.items() if head is None]
        below = self._below.heads_of(rest) if self._below and rest else ()
        return [*filter(None, own.values()), *below]

    def head(self, asset: str, scheme: str, key: str) -> Update | None:
        own = self._heads[asset, scheme].get(key)
        return own if own or self._below is None else self._below.head(asset, scheme, key)

    def heads(self, asset: str, scheme: str) -> Iterable[Update]:
        below = self._below.heads(asset, scheme) if self._below else ()
        return ({head.key: head for head in below} | self._heads[asset, scheme]).values()

    def run(self, id: int) -> Run | None:
        return None

    def request(self, id: int) -> Request | None:
        return None

    def has_receipt(self, asset: str, receipt: str) -> bool:
        return False
