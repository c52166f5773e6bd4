"""What Airflow's API has said, and the repairs that were asked of it."""

from sqlalchemy import BigInteger, Column, Index, Integer, Table, Text

from sql.columns import RowId, Timestamp
from sql.schema.base import hash_column, metadata

# One row for each change.
scheduler_states = Table(
    "scheduler_states",
    metadata,
    hash_column("job_id", primary_key=True),
    Column("since", Timestamp, primary_key=True, autoincrement=False),
    Column("body", Text, nullable=False),
)

airflow_polls = Table(
    "airflow_polls",
    metadata,
    Column("namespace", Text, primary_key=True),
    Column("body", Text, nullable=False),
)

repairs = Table(
    "repairs",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("incident_id", BigInteger, nullable=False),
    # The incident while the repair runs, then NULL: the unique index allows one at a time.
    Column("running_for", BigInteger),
    # Rises with each change, so that of two processes only one takes a step.
    Column("version", Integer, nullable=False),
    Column("body", Text, nullable=False),
    Index("repairs_by_incident", "incident_id"),
    Index("repairs_running", "running_for", unique=True),
)
