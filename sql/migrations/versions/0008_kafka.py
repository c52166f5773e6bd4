"""How far Kafka has been read, and the messages that were no events."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "kafka_groups",
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("followed_since", sa.BigInteger(), nullable=False),
        sa.Column("read_until", sa.BigInteger()),
        sa.Column("moved_at", sa.BigInteger()),
        sa.Column("waiting", sa.BigInteger()),
        sa.Column("problem", sa.Text()),
        sa.Column("overrun_at", sa.BigInteger()),
    )
    op.create_table(
        "kafka_rejects",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("topic", sa.Text(), nullable=False),
        sa.Column("partition", sa.Integer(), nullable=False),
        sa.Column("offset", sa.BigInteger(), nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("rejected_at", sa.BigInteger(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "kafka_rejects_by_place", "kafka_rejects", ["topic", "partition", "offset", "digest"], unique=True
    )
