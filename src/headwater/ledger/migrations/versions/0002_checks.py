"""The results of checks."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    place = ["asset", "scheme", "key", "name"]
    op.create_table(
        "checks",
        sa.Column("id", ID, primary_key=True, autoincrement=False),
        *(sa.Column(name, NAME, nullable=False) for name in place),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("receipt", NAME),
        sa.Column("body", sa.Text, nullable=False),
    )
    op.create_index("checks_of_partition", "checks", [*place, "id"])
    some = sa.text("receipt IS NOT NULL")
    op.create_index(
        "checks_by_receipt",
        "checks",
        ["asset", "receipt"],
        sqlite_where=some,
        postgresql_where=some,
    )
