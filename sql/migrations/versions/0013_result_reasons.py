"""Columns for what had to be read from messages."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column("check_results", sa.Column("unmeasured", sa.Text()))
    op.execute(
        "UPDATE check_results SET unmeasured = 'no_rows' "
        "WHERE status = 'warn' AND value IS NULL AND failing_rows = 0"
    )
    op.execute(
        "UPDATE check_results SET unmeasured = 'unreachable' "
        "WHERE status = 'error' AND message LIKE 'the warehouse % is unreachable: %'"
    )
    op.add_column("outages", sa.Column("is_busy", sa.Boolean()))
    op.execute("UPDATE outages SET is_busy = reason LIKE '%a writer holds the lock%'")
    op.execute(
        """UPDATE watched_tables SET body = '{"by_count": true,' || substr(body, 2) """
        """WHERE body LIKE '{"signal":"rows %'"""
    )
