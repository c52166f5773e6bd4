"""The logins that were signed out of, and hashes of the server's config."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.create_table(
        "ended_logins",
        sa.Column("digest", sa.Text(), primary_key=True),
        sa.Column("ended_at", sa.BigInteger(), nullable=False),
    )
    op.create_table(
        "served_config",
        sa.Column("section", sa.Text(), primary_key=True),
        sa.Column("section_key", sa.BigInteger(), nullable=False),
    )
