"""Which rows each recent commit touched."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "commits",
        sa.Column("id", ID, primary_key=True, autoincrement=False),
        sa.Column("body", sa.Text, nullable=False),
    )
