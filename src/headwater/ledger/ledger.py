"""The ledger as any process sees it: read it, send commands, or take the lock."""

import contextlib
import os
import time
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar, cast

from msgspec.structs import replace

from headwater.ledger import codec, commits, schema, versions
from headwater.ledger.archive import read_snapshot
from headwater.ledger.changes import DEPLOYMENT_ROW, GRAPH_ROW
from headwater.ledger.history import History
from headwater.ledger.holder import Activity, Holder
from headwater.ledger.statements import (
    Statement,
    bodies,
    drop,
    insertion,
    upsert,
)
from headwater.ledger.urls import open_database
from headwater.ledger.writer import Writer
from headwater.model.commands import Command, Reply
from headwater.model.deployments import SINGLE, Deployment, Following
from headwater.model.facts import Fact
from headwater.model.graph import Graph, Origin
from headwater.model.merging import merge
from headwater.model.records import Alert
from headwater.model.storage import Snapshot, Touched
from headwater.model.topology import Topology

F = TypeVar("F", bound=Fact)
T = TypeVar("T")

REPLY_POLL_SECONDS = 0.25  # in case the announcement is lost
WANTED_SECONDS = 3.0
STANDBY_SECONDS = 6.0  # one that has been silent for so long is taken to be gone
_STANDBY_ROW = "standby"

_GRAPH = codec.Decoder[Graph](Graph)
_ORIGIN = codec.Decoder[Origin](Origin)
_FOLLOWING = codec.Decoder[Following](Following)
_DEPLOYMENT = codec.Decoder[Deployment](Deployment)

_REVISION = Statement("SELECT revision FROM ledger_state")
_GRAPH_REVISION = Statement("SELECT graph_revision FROM ledger_state")
_DEFINITION = bodies(schema.definitions, "name")
_DEFINITIONS = Statement(
    "SELECT name, body FROM definitions WHERE name >= :first AND name < :last ORDER BY name"
)
_PUT_DEFINITION = upsert(schema.definitions, "body")
_DROP_DEFINITION = drop(schema.definitions)
_FACTS = bodies(schema.facts, "kind")
_CURSOR = bodies(schema.cursors, "watcher")
_SEND = Statement(f"{insertion(schema.inbox)} RETURNING id")
_BACKLOG = Statement("SELECT count(*) FROM inbox")
_REPLIES = Statement("SELECT id, body FROM replies WHERE id BETWEEN :first AND :last")
_WANT = Statement("UPDATE lease SET wanted = :now")
_WANTED = Statement("SELECT wanted FROM lease")
_UNDELIVERED = Statement(
    "SELECT body FROM alerts "
    "WHERE id > coalesce((SELECT alert FROM deliveries WHERE destination = :destination), 0) "
    "ORDER BY id LIMIT :limit"
)
_ENROL = Statement(
    "INSERT INTO deliveries (destination, alert) "
    "VALUES (:destination, (SELECT coalesce(max(id), 0) FROM alerts WHERE time < :since)) "
    "ON CONFLICT DO NOTHING"
)
_MARK_DELIVERED = upsert(schema.deliveries, "alert")


def _by_project(
    query: Callable[..., list[Any]], kind: str, decoder: codec.Decoder[T]
) -> dict[str, T]:
    rows = query(_DEFINITIONS, first=kind, last=f"{kind};")  # ";" sorts just after ":"
    return {name.partition(":")[2]: decoder.one(body) for name, body in rows}


class Ledger(History):
    """Thread-safe. After a fault of the database the same object works again."""

    @classmethod
    def open(cls, url: str) -> Self:
        """Open a ledger, creating it or upgrading it if need be. A newer one is refused."""
        database = open_database(url)
        try:
            versions.prepare(database)
        except BaseException:
            database.close()
            raise
        return cls(database)

    @staticmethod
    def exists(url: str) -> bool:
        """Whether a ledger has been created there. This creates nothing."""
        with contextlib.closing(open_database(url)) as database:
            if not database.shared and not os.path.exists(database.name):
                return False
            with database.connection() as connection:
                return versions.stored_revision(database, connection) is not None

    @classmethod
    def throwaway(cls) -> Self:
        from headwater.ledger.sqlite import SQLiteMemory

        database = SQLiteMemory()
        versions.prepare(database)
        return cls(database)

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @property
    def shared(self) -> bool:
        """Whether it is on a server, where further schedulers may stand by."""
        return self.database.shared

    def lock(self, holder: Holder) -> Writer:
        """Become the writer, or raise `LockHeld`."""
        versions.prepare(self.database)  # a newer release may have upgraded it since it was opened
        return Writer(self.database, holder)

    def holder(self) -> Holder | None:
        return self.database.holder()

    def activity(self) -> Activity | None:
        """What the scheduler that holds the lock is doing. A command does not count as one."""
        holder = self.holder()
        return holder.activity if holder and holder.role == "scheduler" else None

    def want_lock(self) -> None:
        """Ask commands to leave the lock to a scheduler, for the next `WANTED_SECONDS`."""
        self.database.query(_WANT, now=self.database.now())
        self.database.nudge()

    def lock_wanted(self) -> bool:
        wanted = self.database.query(_WANTED)[0][0]
        return wanted is not None and abs(self.database.now() - wanted) < WANTED_SECONDS

    def revision(self) -> int:
        """A number that grows with each of the writer's commits."""
        return int(self.database.query(_REVISION)[0][0])

    def graph_revision(self) -> int:
        return int(self.database.query(_GRAPH_REVISION)[0][0])

    def definitions(self) -> tuple[Graph, Origin | None] | None:
        """Return the graph that was last loaded, of all projects, and where it came from."""
        with self.database.transaction(write=False) as connection:
            graphs = _by_project(connection.query, GRAPH_ROW, _GRAPH)
            origin = _ORIGIN.first(connection.query(_DEFINITION, name="origin"))
        if SINGLE in graphs:
            return graphs[SINGLE], origin
        return (merge(graphs).graph, origin) if graphs else None

    def topology(self) -> Topology:
        """Return the arrows of that graph, which are none before the first load."""
        return merge(self.project_graphs() or {SINGLE: Graph()})

    def project_graphs(self) -> dict[str, Graph]:
        """Return each project's own last good graph. The merged one is not stored."""
        return _by_project(self.database.query, GRAPH_ROW, _GRAPH)

    def deployments(self) -> dict[str, Deployment]:
        return _by_project(self.database.query, DEPLOYMENT_ROW, _DEPLOYMENT)

    def note_standby(self, following: Following) -> None:
        """A standby repeats this well within `STANDBY_SECONDS`."""
        now = self.database.now()
        for name, each in _by_project(self.database.query, _STANDBY_ROW, _FOLLOWING).items():
            if now - each.time > STANDBY_SECONDS:
                self.database.query(_DROP_DEFINITION, name=f"{_STANDBY_ROW}:{name}")
        name = f"{_STANDBY_ROW}:{following.host}:{following.pid}"
        body = codec.encode(replace(following, time=now))
        self.database.query(_PUT_DEFINITION, name=name, body=body)

    def standbys(self) -> list[Following]:
        found = _by_project(self.database.query, _STANDBY_ROW, _FOLLOWING).values()
        now, holder = self.database.now(), self.holder()
        leader = (holder.host, holder.pid) if holder else None
        return [x for x in found if now - x.time <= STANDBY_SECONDS and (x.host, x.pid) != leader]

    def origin(self) -> Origin | None:
        return _ORIGIN.first(self.database.query(_DEFINITION, name="origin"))

    def snapshot(self) -> Snapshot:
        with self.database.connection() as connection:
            return read_snapshot(connection)

    def difference(self, after: int, also: Touched) -> commits.Difference | None:
        """The rows that commits have touched since a revision, and some others, if it can tell."""
        with self.database.connection() as connection:
            return commits.difference(connection, after, also)

    def facts(self, kind: type[F]) -> list[F]:
        rows = self.database.query(_FACTS, kind=kind.__struct_config__.tag)
        return cast(list[F], codec.FACT.all(rows))

    def cursor(self, watcher: str) -> dict[str, str]:
        rows = self.database.query(_CURSOR, watcher=codec.column(watcher))
        return dict(codec.CURSOR_ENTRY.all(rows))

    def send(self, commands: Sequence[Command]) -> list[int]:
        """Put commands in the inbox, all or none, and return their ids once they are durable."""
        encoded = [{"body": codec.encode_command(command)} for command in commands]
        with self.database.transaction(write=True) as connection:
            ids = connection.each(_SEND, encoded)
        self.database.nudge()
        return ids

    def backlog(self) -> int:
        """How many commands wait in the inbox."""
        return int(self.database.query(_BACKLOG)[0][0])

    def replies(self, ids: Sequence[int], timeout: float) -> dict[int, Reply]:
        """Wait up to `timeout` seconds for the replies to commands, and return those that came."""
        deadline = time.monotonic() + timeout
        missing, found = set(ids), {}

        def collect() -> bool:
            if missing:
                for id, body in self.database.query(
                    _REPLIES, first=min(missing), last=max(missing)
                ):
                    if id in missing:
                        missing.remove(id)
                        found[id] = codec.REPLY.one(body)
            return not missing

        if not collect() and timeout > 0:
            with self.database.awaiting_replies() as wait:
                while not collect() and (left := deadline - time.monotonic()) > 0:
                    wait(min(left, REPLY_POLL_SECONDS))
        return found

    def enrol(self, destination: str, since: float) -> None:
        """Start a destination that is new at the alerts from `since` on. A known one stays put."""
        self.database.query(_ENROL, destination=codec.digest(destination), since=since)

    def undelivered_alerts(self, destination: str, *, limit: int = 100) -> list[Alert]:
        """Return the oldest alerts after the last that was marked."""
        rows = self.database.query(_UNDELIVERED, destination=codec.digest(destination), limit=limit)
        return codec.ALERT.all(rows)

    def mark_delivered(self, destination: str, id: int) -> None:
        """Note that a destination, whose name may be a secret, has had every alert up to this."""
        self.database.query(_MARK_DELIVERED, destination=codec.digest(destination), alert=id)
