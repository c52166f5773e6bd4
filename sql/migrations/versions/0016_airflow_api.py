"""Airflow is asked what happened, carries out repairs and vouches for logins. dbt's manifests are config."""

import sqlalchemy as sa
from alembic import op

from sql.columns import RowId, Timestamp

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.create_table(
        "scheduler_states",
        sa.Column("job_id", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("since", Timestamp, primary_key=True, autoincrement=False),
        sa.Column("body", sa.Text(), nullable=False),
    )
    op.create_table(
        "airflow_polls",
        sa.Column("namespace", sa.Text(), primary_key=True),
        sa.Column("body", sa.Text(), nullable=False),
    )
    op.create_table(
        "repairs",
        sa.Column("id", RowId, primary_key=True),
        sa.Column("incident_id", sa.BigInteger(), nullable=False),
        sa.Column("running_for", sa.BigInteger()),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
    )
    op.create_index("repairs_by_incident", "repairs", ["incident_id"])
    op.create_index("repairs_running", "repairs", ["running_for"], unique=True)
    op.create_table(
        "airflow_logins",
        sa.Column("digest", sa.Text(), primary_key=True),
        sa.Column("namespace", sa.Text(), nullable=False),
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("expires_at", Timestamp, nullable=False),
    )
    op.add_column("silences", sa.Column("namespace", sa.Text()))
    op.create_table(
        "projects",
        sa.Column("project_key", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("job", sa.Text(), nullable=False),
        sa.Column("namespace", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("first_seen", Timestamp, nullable=False),
        sa.Column("last_seen", Timestamp, nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
    )
    op.create_index("projects_by_sighting", "projects", ["last_seen"])
    op.create_table(
        "load_counts",
        sa.Column("dataset_key", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("written_at", Timestamp, primary_key=True, autoincrement=False),
        sa.Column("job_id", sa.BigInteger(), nullable=False),
        sa.Column("run_key", sa.BigInteger(), nullable=False),
        sa.Column("counted_at", Timestamp, nullable=False),
        sa.Column("not_before", Timestamp, nullable=False),
        sa.Column("total", sa.BigInteger()),
        sa.Column("added", sa.BigInteger()),
    )
    op.create_index("load_counts_by_run", "load_counts", ["run_key"])
