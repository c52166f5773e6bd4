"""The stored status, which the first sweep fills."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.drop_table("deadlines")
    op.create_index("shapes_by_job", "shapes", ["job_id", "last_seen"])
    op.create_table(
        "dataset_status",
        sa.Column("dataset_key", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("namespace", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("signature", sa.BigInteger(), nullable=False),
        sa.Column("has_checks", sa.Boolean(), nullable=False),
        sa.Column("due_at", sa.BigInteger()),
    )
    op.create_index("dataset_status_by_due", "dataset_status", ["due_at"])
    op.create_table(
        "job_status",
        sa.Column("job_id", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("outcome", sa.Text()),
        sa.Column("missed", sa.Boolean(), nullable=False),
        sa.Column("retired", sa.Boolean(), nullable=False),
        sa.Column("overrunning", sa.Boolean(), nullable=False),
        sa.Column("is_view", sa.Boolean(), nullable=False),
        sa.Column("signature", sa.BigInteger(), nullable=False),
        sa.Column("unsettled_since", sa.BigInteger()),
        sa.Column("due_at", sa.BigInteger()),
    )
    op.create_index("job_status_by_due", "job_status", ["due_at"])
    op.create_index("job_status_unsettled", "job_status", ["unsettled_since"])
    op.create_table(
        "faults",
        sa.Column("dataset_key", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("job_id", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("subject", sa.Text(), primary_key=True),
        sa.Column("origin_key", sa.BigInteger(), nullable=False),
        sa.Column("is_own", sa.Boolean(), nullable=False),
        sa.Column("latest_at", sa.BigInteger(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
    )
    op.create_index("faults_by_job", "faults", ["job_id"])
    op.create_index("faults_by_subject", "faults", ["subject"])
    op.create_index("faults_by_origin", "faults", ["origin_key", "latest_at"])
    op.create_table(
        "status_basis",
        sa.Column("id", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("settings_key", sa.BigInteger(), nullable=False),
        sa.Column("outages_key", sa.BigInteger(), nullable=False),
    )
    _create_listing("dataset_listing", namespace=sa.Text(), name=sa.Text())
    _create_listing("job_listing", missed=sa.Boolean(), is_listed=sa.Boolean(), is_imported=sa.Boolean())
    op.create_index("job_listing_missed", "job_listing", ["missed", "sort_key"])
    op.create_table(
        "overdue_jobs",
        sa.Column("job_id", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("due_at", sa.BigInteger(), nullable=False),
    )
    op.create_table(
        "job_checkups",
        sa.Column("job_id", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("namespace_key", sa.BigInteger(), nullable=False),
        sa.Column("namespace", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("sort_key", sa.LargeBinary(), nullable=False),
        sa.Column("last_seen", sa.BigInteger(), nullable=False),
        sa.Column("missed_at", sa.BigInteger()),
        sa.Column("quiet_at", sa.BigInteger()),
        sa.Column("lacks_schedule", sa.Boolean(), nullable=False),
        sa.Column("has_advice", sa.Boolean(), nullable=False),
    )
    op.create_index("job_checkups_by_namespace", "job_checkups", ["namespace_key", "last_seen"])
    op.create_index("job_checkups_missed", "job_checkups", ["missed_at"])
    op.create_index("job_checkups_unscheduled", "job_checkups", ["lacks_schedule", "sort_key"])
    op.create_index("job_checkups_with_advice", "job_checkups", ["has_advice"])
    op.create_table(
        "similar_names",
        sa.Column("leaf_key", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("pairs", sa.Text(), nullable=False),
    )


def _create_listing(table: str, **more: sa.Text | sa.Boolean) -> None:
    op.create_table(
        table,
        sa.Column("owner_key", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("name_key", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("namespace_key", sa.BigInteger(), nullable=False),
        sa.Column("lower_name", sa.Text(), nullable=False),
        sa.Column("sort_key", sa.LargeBinary(), nullable=False),
        sa.Column("status", sa.Text()),
        *(sa.Column(name, kind, nullable=False) for name, kind in more.items()),
    )
    op.create_index(f"{table}_in_order", table, ["sort_key"])
    op.create_index(f"{table}_by_status", table, ["status", "sort_key"])
