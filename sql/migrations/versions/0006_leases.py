"""Leases, by which replicas share the monitoring."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "members",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("server", sa.Text(), nullable=False),
        sa.Column("duty", sa.Text(), nullable=False),
        sa.Column("session", sa.Integer()),
        sa.Column("expires_at", sa.BigInteger(), nullable=False),
        sa.Column("ingested_at", sa.BigInteger()),
        sa.Column("config_key", sa.BigInteger()),
        sa.Column("configured_at", sa.BigInteger()),
        sa.Column("offers", sa.Text()),
    )
    op.create_table(
        "leases",
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("holder", sa.Text()),
        sa.Column("term", sa.BigInteger(), nullable=False),
    )
