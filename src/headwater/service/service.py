"""One object through which a front end sees and does everything."""

import copy
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import TYPE_CHECKING, Self

from msgspec.structs import replace

from headwater.ledger import Ledger
from headwater.model.access import Signature
from headwater.model.commands import Command, Reply
from headwater.model.graph import Graph
from headwater.model.selection import Selection
from headwater.model.topology import Topology
from headwater.service.assets import Assets
from headwater.service.operations import Operations
from headwater.service.partitions import PartitionGrid
from headwater.service.present import Present, Reading
from headwater.service.quality import Quality
from headwater.service.requests import Requests
from headwater.service.runs import Runs
from headwater.service.sending import Send, accepted, through_inbox

if TYPE_CHECKING:
    from headwater.execute.store import Store


class Service:
    """Thread-safe. Bad input raises a `UsageError` that names its field.

    With `graph`, queries show those definitions in place of the ledger's. `deliver` has a command
    applied; by default it goes to the inbox of a running scheduler. `serving` is for a
    process that lives long: see `Present`.
    """

    def __init__(
        self,
        ledger: Ledger,
        store_url: str,
        *,
        graph: Graph | None = None,
        deliver: Send | None = None,
        clock: Callable[[], float] = time.time,
        serving: bool = False,
    ) -> None:
        self.ledger = ledger
        self.store_url = store_url
        self._deliver = deliver or through_inbox(ledger)
        self._present = Present(ledger, graph, clock, serving)
        self._by: Signature | None = None
        self._unsigned = self  # which keeps the store for all of its signed copies
        self._make_parts()

    def _make_parts(self) -> None:
        present = self._present
        self.assets = Assets(present, lambda: self.store)
        self.partitions = PartitionGrid(present, self.send)
        self.runs = Runs(present, self.send, lambda: self.store)
        self.requests = Requests(present, self.send, self._by)
        self.quality = Quality(present, self.send, lambda: self.store)
        self.operations = Operations(present, self.send)

    def signed(self, by: Signature) -> Self:
        """Return the same service, with its commands given in someone's name."""
        signed = copy.copy(self)
        signed._by = by
        signed._make_parts()
        return signed

    @property
    def by(self) -> Signature:
        assert self._by is not None, "only a signed service acts in someone's name"
        return self._by

    @property
    def topology(self) -> Topology:
        """The same object until the definitions change. Empty before any are loaded."""
        return self._present.topology

    @property
    def store(self) -> "Store":
        return self._unsigned._store

    @cached_property
    def _store(self) -> "Store":
        from headwater.execute.store import Store

        return Store(self.store_url)

    def read(self) -> AbstractContextManager[Reading]:
        """Borrow the kept reading of the ledger, for a query that is not here."""
        return self._present.read()

    def one_moment(self) -> AbstractContextManager[None]:
        """Within this, the calling thread's queries catch up with the ledger only once."""
        return self._present.one_moment()

    def revision(self) -> int:
        """Catch up with the ledger, and return the revision that queries now show."""
        with self.read() as reading:
            return reading.revision

    def select(self, terms: Sequence[str]) -> Selection:
        return Selection(self.topology, terms)

    def send(self, command: Command) -> Reply:
        """Return once the scheduler has applied a command, or raise its refusal."""
        reply = self._deliver(replace(command, signature=self._by))
        self._present.forget()
        return accepted(reply)
