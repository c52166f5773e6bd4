"""Gate runs and quarantined rows."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

ROW_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "gate_runs",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("contract", sa.Text()),
        sa.Column("dataset", sa.Text(), nullable=False),
        sa.Column("job_id", sa.BigInteger()),
        sa.Column("submitted_at", sa.BigInteger(), nullable=False),
        sa.Column("free_at", sa.BigInteger()),
        sa.Column("lease", sa.Text()),
        sa.Column("claims", sa.Integer(), nullable=False),
        sa.Column("superseded", sa.Boolean(), nullable=False),
        sa.Column("request", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
    )
    op.create_index("gate_runs_free", "gate_runs", ["free_at"])
    op.create_index("gate_runs_by_contract", "gate_runs", ["contract", "submitted_at"])
    op.create_index("gate_runs_by_job", "gate_runs", ["job_id", "submitted_at"])
    op.create_index("gate_runs_by_time", "gate_runs", ["submitted_at"])
    op.create_table(
        "gate_results",
        sa.Column("id", ROW_ID, primary_key=True),
        sa.Column("gate_id", sa.Text(), nullable=False),
        sa.Column("group_key", sa.BigInteger(), nullable=False),
        sa.Column("series_key", sa.BigInteger(), nullable=False),
        sa.Column("scope_key", sa.BigInteger(), nullable=False),
        sa.Column("dag_key", sa.BigInteger()),
        sa.Column("map_index", sa.Integer(), nullable=False),
        sa.Column("try_number", sa.Integer(), nullable=False),
        sa.Column("submitted_at", sa.BigInteger(), nullable=False),
        sa.Column("period", sa.BigInteger()),
        sa.Column("contract", sa.Text()),
        sa.Column("dataset", sa.Text(), nullable=False),
        sa.Column("check_name", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("failing_rows", sa.BigInteger()),
        sa.Column("anomaly", sa.Text()),
        sa.Column("alerting", sa.Boolean(), nullable=False),
    )
    op.create_index("gate_results_by_gate", "gate_results", ["gate_id"])
    op.create_index("gate_results_by_group", "gate_results", ["group_key"])
    op.create_index("gate_results_by_series", "gate_results", ["series_key", "submitted_at"])
    op.create_index("gate_results_by_dag", "gate_results", ["dag_key", "submitted_at"])
    op.create_index("gate_results_by_contract", "gate_results", ["contract", "submitted_at"])
    op.create_table(
        "quarantined_rows",
        sa.Column("id", ROW_ID, primary_key=True),
        sa.Column("result_id", sa.BigInteger(), nullable=False),
        sa.Column("gate_id", sa.Text(), nullable=False),
        sa.Column("contract", sa.Text()),
        sa.Column("dataset", sa.Text(), nullable=False),
        sa.Column("check_name", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("quarantined_at", sa.BigInteger(), nullable=False),
        sa.Column("resolved_at", sa.BigInteger()),
        sa.Column("resolved_by", sa.Text()),
        sa.Column("note", sa.Text()),
        sqlite_autoincrement=True,
    )
    op.create_index("quarantined_rows_by_result", "quarantined_rows", ["result_id"])
    op.create_index("quarantined_rows_by_check", "quarantined_rows", ["dataset", "check_name", "resolved_at"])
