"""The dictionaries that raw events are compressed with."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "dictionaries",
        sa.Column("codec", sa.Text(), primary_key=True),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.Column("trained_after", sa.BigInteger(), nullable=False),
    )
