"""What passes between the planner and the ledger."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from msgspec import Struct

from headwater.model.access import Action
from headwater.model.commands import Command, CursorChange, Reply
from headwater.model.deployments import Deployment
from headwater.model.facts import Fact
from headwater.model.graph import Graph, Origin
from headwater.model.records import Alert, Attempt, CheckRecord, Request, Run, Slot, Update
from headwater.model.renames import Renames

Address = tuple[str, str, str]  # the name of a job or an asset, a scheme and a key


class Snapshot(Struct):
    """The current rows that a planner starts from, read at one moment."""

    facts: list[Fact] = []
    slots: list[Slot] = []  # those with no partition, and those that are `pending`
    heads: list[Update] = []  # the newest update of each unpartitioned asset
    runs: list[Run] = []  # live
    attempts: list[Attempt] = []  # with no outcome
    requests: list[Request] = []  # live


class Archive(Protocol):
    """The stored rows that a snapshot leaves out, fetched when first needed."""

    def slot(self, job: str, scheme: str, key: str) -> Slot | None: ...

    def slots(self, job: str, scheme: str) -> Iterable[Slot]: ...

    def slots_of(self, addresses: Sequence[Address]) -> Iterable[Slot]: ...

    def head(self, asset: str, scheme: str, key: str) -> Update | None: ...

    def heads(self, asset: str, scheme: str) -> Iterable[Update]: ...

    def heads_of(self, addresses: Sequence[Address]) -> Iterable[Update]: ...

    def head_at(self, asset: str, scheme: str, key: str, position: int) -> Update | None: ...

    def updates_between(
        self, asset: str, scheme: str, keys: Sequence[str] | None, after: int, upto: int
    ) -> list[Update]: ...

    def run(self, id: int) -> Run | None: ...

    def request(self, id: int) -> Request | None: ...

    def has_receipt(self, asset: str, receipt: str) -> bool: ...


class Changes(Struct):
    """One transaction. Each row appears once, as it now is."""

    updates: list[Update] = []  # new, in order; each becomes the head of its partition
    slots: list[Slot] = []
    dropped_slots: list[Slot] = []
    runs: list[Run] = []  # by id, so a slot's run ends before its next one is stored
    attempts: list[Attempt] = []
    steps: list[tuple[int, str]] = []  # by run: those that changed with no attempt to show for it
    requests: list[Request] = []
    dropped_requests: list[int] = []
    alerts: list[Alert] = []
    checks: list[CheckRecord] = []
    facts: list[Fact] = []
    dropped_facts: list[str] = []  # identities
    cursors: list[CursorChange] = []
    actions: list[Action] = []
    replies: dict[int, Reply] = {}  # by inbox row, which this transaction deletes
    graph: Graph | None = None
    origin: Origin | None = None
    graphs: dict[str, Graph] = {}  # each project's own. `graph` is that of a single one
    deployments: dict[str, Deployment | None] = {}  # None removes the project, with its graph

    def add_definitions(self, later: "Changes") -> None:
        self.graph, self.origin = later.graph or self.graph, later.origin or self.origin
        kept = {n: each for n, each in self.graphs.items() if later.deployments.get(n, True)}
        self.graphs = kept | later.graphs
        self.deployments = self.deployments | later.deployments

    def __bool__(self) -> bool:
        return any(getattr(self, name) for name in self.__struct_fields__)


class Touched(Struct, array_like=True, omit_defaults=True):
    """Which current rows were stored or dropped, in order. `add` leaves each there once."""

    facts: list[str] = []  # identities
    slots: list[Address] = []
    heads: list[Address] = []
    runs: list[int] = []
    requests: list[int] = []

    @classmethod
    def of(cls, changes: Changes) -> "Touched":
        return cls(
            [fact.identity for fact in changes.facts] + changes.dropped_facts,
            [(s.job, s.scheme, s.key) for s in changes.slots + changes.dropped_slots],
            [*{(u.asset, u.scheme, u.key): None for u in changes.updates}],
            [run.id for run in changes.runs],
            [request.id for request in changes.requests] + changes.dropped_requests,
        )

    def add(self, *others: "Touched") -> None:
        for name in self.__struct_fields__:
            rows = (row for each in (self, *others) for row in getattr(each, name))
            setattr(self, name, list(dict.fromkeys(rows)))

    def __len__(self) -> int:
        return sum(len(getattr(self, name)) for name in self.__struct_fields__)


class Journal(Protocol):
    """The ledger as its one writer, the scheduler, uses it."""

    @property
    def archive(self) -> Archive: ...

    def snapshot(self) -> Snapshot: ...

    def inbox(self, limit: int) -> list[tuple[int, Command]]: ...

    def commit(self, changes: Changes) -> None: ...

    def rename(self, renames: Renames, changes: Changes) -> None: ...

    def forget(self, name: str, changes: Changes) -> None: ...
