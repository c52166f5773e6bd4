"""Indexes of data intervals and of assets. New events fill them, and `rebuild` adds the old ones."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.create_table(
        "intervals",
        sa.Column("job_id", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("state", sa.SmallInteger(), primary_key=True, autoincrement=False),
        sa.Column("starts_at", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("event_time", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("run_key", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("ends_at", sa.BigInteger(), nullable=False),
        sa.Column("map_index", sa.BigInteger()),
    )
    op.create_table(
        "asset_edges",
        sa.Column("job_id", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("role", sa.SmallInteger(), primary_key=True, autoincrement=False),
        sa.Column("name_key", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("leaf_key", sa.BigInteger(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("first_seen", sa.BigInteger(), nullable=False),
        sa.Column("last_seen", sa.BigInteger(), nullable=False),
    )
    op.create_index("asset_edges_by_leaf", "asset_edges", ["leaf_key"])
    op.add_column("job_checkups", sa.Column("fails_without_tables", sa.Boolean()))
    op.create_index("job_checkups_without_tables", "job_checkups", ["fails_without_tables", "sort_key"])
    # So that the next sweep works every status out anew.
    op.execute("DELETE FROM status_basis")
