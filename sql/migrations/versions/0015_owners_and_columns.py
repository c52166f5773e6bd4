"""Lists can be narrowed by owner, and searched for columns."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.add_column("dataset_listing", sa.Column("owners", sa.Text()))
    op.add_column("dataset_listing", sa.Column("layout_key", sa.BigInteger()))
    op.add_column("job_listing", sa.Column("owners", sa.Text()))
    # So that the next sweep works every status out anew.
    op.execute("DELETE FROM status_basis")
