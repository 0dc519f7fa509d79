"""The tables. A change here needs a migration, and its name in `REVISIONS`.

A row has columns for what is searched or constrained, and the whole record as JSON in `body`. So a
record gains a field that has a default with no migration.
"""

from headwater.ledger.tables import (
    BOOLEAN,
    DOUBLE,
    ID,
    INTEGER,
    LONG,
    NAME,
    SERIAL,
    TEXT,
    Column,
    Index,
    Table,
)

REVISIONS = ("0001", "0002", "0003", "0004")  # oldest first

_ID = Column("id", ID, key=True)
_NUMBERED = Column("id", SERIAL, key=True)
_BODY = Column("body", TEXT)


def _names(*names: str, key: bool = False) -> list[Column]:
    return [Column(name, NAME, key=key) for name in names]


# One row, which each of the writer's transactions updates and so checks.
state = Table(
    "ledger_state",
    _ID,
    Column("epoch", LONG),
    Column("revision", LONG),
    Column("graph_revision", LONG),
)

# One row. It is apart from `state` so that a long commit does not hold up its renewal.
lease = Table(
    "lease",
    _ID,
    Column("epoch", LONG),
    Column("holder", TEXT, null=True),
    Column("renewed", DOUBLE, null=True),  # PostgreSQL only, by the server's clock
    Column("backend", INTEGER, null=True),  # PostgreSQL only: the writer's server process
    Column("wanted", DOUBLE, null=True),  # when a scheduler last asked a command to hand over
)

# By revision, the keys of the rows that each recent commit touched.
commits = Table("commits", _ID, _BODY)

definitions = Table("definitions", *_names("name", key=True), _BODY)

facts = Table("facts", *_names("kind", "subject", key=True), _BODY)

slots = Table(
    "slots",
    *_names("job", "scheme", "key", key=True),
    Column("in_snapshot", BOOLEAN),
    _BODY,
    Index("slots_in_snapshot", "job", where="in_snapshot"),
    without_rowid=True,
)

updates = Table(
    "updates",
    _ID,
    *_names("asset", "scheme", "key"),
    Column("time", DOUBLE),
    Column("history", BOOLEAN),
    Column("receipt", NAME, null=True),
    _BODY,
    Index("updates_of_asset", "asset, id"),
    Index("updates_of_partition", "asset, key, id"),
    Index("one_update_per_receipt", "asset, receipt", where="receipt IS NOT NULL", unique=True),
)

heads = Table(
    "heads",
    *_names("asset", "scheme", "key", key=True),
    Column("position", LONG),
    Index("heads_in_snapshot", "position", where="key = ''"),
    without_rowid=True,
)

runs = Table(
    "runs",
    _ID,
    *_names("job", "scheme", "key", "state"),
    Column("ad_hoc", BOOLEAN),
    Column("request", LONG, null=True),
    Column("ended", DOUBLE, null=True),
    _BODY,
    Index("runs_by_state", "state, id"),
    Index("runs_of_job", "job, state, id"),
    Index("runs_of_partition", "key, job, id"),
    Index("runs_of_request", "request, state, id", where="request IS NOT NULL"),
    Index(
        "one_live_run_per_slot",
        "job, scheme, key",
        where="state IN ('queued', 'running') AND NOT ad_hoc",
        unique=True,
    ),
)

# Totals of ended runs, which outlast the runs themselves.
run_counts = Table(
    "run_counts", *_names("job", "state", key=True), Column("total", LONG), without_rowid=True
)

attempts = Table(
    "attempts",
    _ID,
    Column("run", LONG),
    *_names("step"),
    Column("live", BOOLEAN),
    _BODY,
    Index("attempts_of_run", "run"),
    Index("one_live_attempt_per_step", "run, step", where="live", unique=True),
)

requests = Table(
    "requests",
    _ID,
    *_names("kind"),
    Column("live", BOOLEAN),
    Column("ended", DOUBLE, null=True),
    _BODY,
    Index("requests_by_kind", "kind, id"),
    Index("live_requests", "id", where="live"),
)

alerts = Table(
    "alerts",
    _ID,
    *_names("kind", "asset"),
    Column("time", DOUBLE),
    _BODY,
    Index("alerts_by_kind", "kind, id"),
    Index("alerts_of_asset", "asset, id"),
)

checks = Table(
    "checks",
    _ID,
    *_names("asset", "scheme", "key", "name"),
    Column("time", DOUBLE),
    Column("receipt", NAME, null=True),
    _BODY,
    Index("checks_of_partition", "asset, scheme, key, name, id"),
    Index("checks_by_receipt", "asset, receipt", where="receipt IS NOT NULL"),
)

# The last alert that each destination has had.
deliveries = Table("deliveries", *_names("destination", key=True), Column("alert", LONG))

cursors = Table("cursors", *_names("watcher", "entry", key=True), _BODY)

# An id is never given out twice, or a sender could be handed another's reply.
inbox = Table("inbox", _NUMBERED, _BODY)

replies = Table("replies", _ID, Column("time", DOUBLE), _BODY, Index("replies_by_time", "time"))

# Named tokens and browsers' sessions, each by the digest of its secret.
credentials = Table("credentials", *_names("digest", key=True), _BODY)

# The database numbers these, because the scheduler is not the only one to add them.
audit = Table(
    "audit",
    _NUMBERED,
    Column("time", DOUBLE),
    *_names("actor"),
    _BODY,
    Index("audit_of_actor", "actor, id"),
)

TABLES = {each.name: each for each in list(globals().values()) if isinstance(each, Table)}
