"""The tables. A change here needs a migration, and its name in `REVISIONS`.

A row has columns for what is searched or constrained, and the whole record as JSON in `body`. So a
record gains a field that has a default with no migration.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    text,
)

REVISIONS = ("0001", "0002", "0003")  # oldest first

# In SQLite only a key of type INTEGER is the row's own id, which needs no second tree.
_ID = BigInteger().with_variant(Integer(), "sqlite")
_NAME = Text().with_variant(Text(collation="C"), "postgresql")

metadata = MetaData()


def _id() -> Column[int]:
    return Column("id", _ID, primary_key=True, autoincrement=False)


def _names(*names: str, key: bool = False) -> list[Column[str]]:
    return [Column(name, _NAME, nullable=False, primary_key=key) for name in names]


def _required(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _body() -> Column[str]:
    return _required("body", Text)


def _partial(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    """SQLite uses such an index only for a query that repeats `where` word for word."""
    return Index(
        name, *columns, unique=unique, sqlite_where=text(where), postgresql_where=text(where)
    )


# One row, which each of the writer's transactions updates and so checks.
state = Table(
    "ledger_state",
    metadata,
    _id(),
    _required("epoch", BigInteger),
    _required("revision", BigInteger),
    _required("graph_revision", BigInteger),
)

# One row. It is apart from `state` so that a long commit does not hold up its renewal.
lease = Table(
    "lease",
    metadata,
    _id(),
    _required("epoch", BigInteger),
    Column("holder", Text),
    Column("renewed", Double),  # PostgreSQL only, by the server's clock
    Column("backend", Integer),  # PostgreSQL only: the server process of the writer's connection
    Column("wanted", Double),  # when a scheduler last asked a command to hand over
)

definitions = Table("definitions", metadata, *_names("name", key=True), _body())

facts = Table("facts", metadata, *_names("kind", "subject", key=True), _body())

slots = Table(
    "slots",
    metadata,
    *_names("job", "scheme", "key", key=True),
    _required("in_snapshot", Boolean),
    _body(),
    _partial("slots_in_snapshot", "job", where="in_snapshot"),
    sqlite_with_rowid=False,
)

updates = Table(
    "updates",
    metadata,
    _id(),
    *_names("asset", "scheme", "key"),
    _required("time", Double),
    _required("history", Boolean),
    Column("receipt", _NAME),
    _body(),
    Index("updates_of_asset", "asset", "id"),
    Index("updates_of_partition", "asset", "key", "id"),
    _partial(
        "one_update_per_receipt", "asset", "receipt", where="receipt IS NOT NULL", unique=True
    ),
)

heads = Table(
    "heads",
    metadata,
    *_names("asset", "scheme", "key", key=True),
    _required("position", BigInteger),
    _partial("heads_in_snapshot", "position", where="key = ''"),
    sqlite_with_rowid=False,
)

runs = Table(
    "runs",
    metadata,
    _id(),
    *_names("job", "scheme", "key", "state"),
    _required("ad_hoc", Boolean),
    Column("request", BigInteger),
    Column("ended", Double),
    _body(),
    Index("runs_by_state", "state", "id"),
    Index("runs_of_job", "job", "state", "id"),
    Index("runs_of_partition", "key", "job", "id"),
    _partial("runs_of_request", "request", "state", "id", where="request IS NOT NULL"),
    _partial(
        "one_live_run_per_slot",
        "job",
        "scheme",
        "key",
        where="state IN ('queued', 'running') AND NOT ad_hoc",
        unique=True,
    ),
)

# Totals of ended runs, which outlast the runs themselves.
run_counts = Table(
    "run_counts",
    metadata,
    *_names("job", "state", key=True),
    _required("total", BigInteger),
    sqlite_with_rowid=False,
)

attempts = Table(
    "attempts",
    metadata,
    _id(),
    _required("run", BigInteger),
    *_names("step"),
    _required("live", Boolean),
    _body(),
    Index("attempts_of_run", "run"),
    _partial("one_live_attempt_per_step", "run", "step", where="live", unique=True),
)

requests = Table(
    "requests",
    metadata,
    _id(),
    *_names("kind"),
    _required("live", Boolean),
    Column("ended", Double),
    _body(),
    Index("requests_by_kind", "kind", "id"),
    _partial("live_requests", "id", where="live"),
)

alerts = Table(
    "alerts",
    metadata,
    _id(),
    *_names("kind", "asset"),
    _required("time", Double),
    _body(),
    Index("alerts_by_kind", "kind", "id"),
    Index("alerts_of_asset", "asset", "id"),
)

checks = Table(
    "checks",
    metadata,
    _id(),
    *_names("asset", "scheme", "key", "name"),
    _required("time", Double),
    Column("receipt", _NAME),
    _body(),
    Index("checks_of_partition", "asset", "scheme", "key", "name", "id"),
    _partial("checks_by_receipt", "asset", "receipt", where="receipt IS NOT NULL"),
)

# The last alert that each destination has had.
deliveries = Table(
    "deliveries", metadata, *_names("destination", key=True), _required("alert", BigInteger)
)

cursors = Table("cursors", metadata, *_names("watcher", "entry", key=True), _body())

# An id is never given out twice, or a sender could be handed another's reply.
inbox = Table(
    "inbox", metadata, Column("id", _ID, primary_key=True), _body(), sqlite_autoincrement=True
)

replies = Table(
    "replies", metadata, _id(), _required("time", Double), _body(), Index("replies_by_time", "time")
)

# Named tokens and browsers' sessions, each by the digest of its secret.
credentials = Table("credentials", metadata, *_names("digest", key=True), _body())

# The database numbers these, because the scheduler is not the only one to add them.
audit = Table(
    "audit",
    metadata,
    Column("id", _ID, primary_key=True),
    _required("time", Double),
    *_names("actor"),
    _body(),
    Index("audit_of_actor", "actor", "id"),
    sqlite_autoincrement=True,
)
