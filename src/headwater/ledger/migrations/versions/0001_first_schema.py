"""The first schema."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def table(
    name: str, key: str, optional: str = "", /, *, rowid: bool = True, **kinds: Any
) -> sa.Table:
    columns = [
        sa.Column(
            column,
            kind,
            primary_key=column in key.split(),
            nullable=column in optional.split(),
            autoincrement=name == "inbox" and column == "id",
        )
        for column, kind in kinds.items()
    ]
    return op.create_table(
        name, *columns, sqlite_with_rowid=rowid, sqlite_autoincrement=name == "inbox"
    )


def index(name: str, on: str, columns: str, where: str = "", *, unique: bool = False) -> None:
    clause = sa.text(where) if where else None
    op.create_index(
        name, on, columns.split(), unique=unique, sqlite_where=clause, postgresql_where=clause
    )


def upgrade() -> None:
    number, time, flag, text = sa.BigInteger, sa.Double, sa.Boolean, sa.Text
    state = table("ledger_state", "id", id=ID, epoch=number, revision=number, graph_revision=number)
    lease = table(
        "lease",
        "id",
        "holder renewed backend wanted",
        id=ID,
        epoch=number,
        holder=text,
        renewed=time,
        backend=sa.Integer,
        wanted=time,
    )
    op.bulk_insert(state, [{"id": 1, "epoch": 0, "revision": 0, "graph_revision": 0}])
    op.bulk_insert(lease, [{"id": 1, "epoch": 0}])
    table("definitions", "name", name=NAME, body=text)
    table("facts", "kind subject", kind=NAME, subject=NAME, body=text)

    slot: dict[str, Any] = {"job": NAME, "scheme": NAME, "key": NAME}
    table("slots", "job scheme key", rowid=False, **slot, in_snapshot=flag, body=text)
    index("slots_in_snapshot", "slots", "job", "in_snapshot")

    part: dict[str, Any] = {"asset": NAME, "scheme": NAME, "key": NAME}
    table(
        "updates", "id", "receipt", id=ID, **part, time=time, history=flag, receipt=NAME, body=text
    )
    index("updates_of_asset", "updates", "asset id")
    index("updates_of_partition", "updates", "asset key id")
    index("one_update_per_receipt", "updates", "asset receipt", "receipt IS NOT NULL", unique=True)
    table("heads", "asset scheme key", rowid=False, **part, position=number)
    index("heads_in_snapshot", "heads", "position", "key = ''")

    table(
        "runs",
        "id",
        "request ended",
        id=ID,
        **slot,
        state=NAME,
        ad_hoc=flag,
        request=number,
        ended=time,
        body=text,
    )
    index("runs_by_state", "runs", "state id")
    index("runs_of_job", "runs", "job state id")
    index("runs_of_partition", "runs", "key job id")
    index("runs_of_request", "runs", "request state id", "request IS NOT NULL")
    live = "state IN ('queued', 'running') AND NOT ad_hoc"
    index("one_live_run_per_slot", "runs", "job scheme key", live, unique=True)
    table("run_counts", "job state", rowid=False, job=NAME, state=NAME, total=number)

    table("attempts", "id", id=ID, run=number, step=NAME, live=flag, body=text)
    index("attempts_of_run", "attempts", "run")
    index("one_live_attempt_per_step", "attempts", "run step", "live", unique=True)

    table("requests", "id", "ended", id=ID, kind=NAME, live=flag, ended=time, body=text)
    index("requests_by_kind", "requests", "kind id")
    index("live_requests", "requests", "id", "live")

    table("alerts", "id", id=ID, kind=NAME, asset=NAME, time=time, body=text)
    index("alerts_by_kind", "alerts", "kind id")
    index("alerts_of_asset", "alerts", "asset id")
    table("deliveries", "destination", destination=NAME, alert=number)

    table("cursors", "watcher entry", watcher=NAME, entry=NAME, body=text)
    table("inbox", "id", id=ID, body=text)
    table("replies", "id", id=ID, time=time, body=text)
    index("replies_by_time", "replies", "time")
