"""Gate runs and quarantined rows."""

from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, Table, Text

from sql.columns import RowId, Timestamp
from sql.schema.base import index_where_set, metadata

gate_runs = Table(
    "gate_runs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("contract", Text),
    Column("dataset", Text, nullable=False),
    # The job that the gate's task is in OpenLineage events.
    Column("job_id", BigInteger),
    Column("submitted_at", Timestamp, nullable=False),
    # When a worker may take it, which while one works is the end of its lease. NULL once it is done.
    Column("free_at", Timestamp),
    Column("lease", Text),
    Column("claims", Integer, nullable=False),
    # A retry has replaced all its results.
    Column("superseded", Boolean, nullable=False),
    Column("request", Text, nullable=False),
    Column("body", Text, nullable=False),
    # What the sweep has yet to take up of it.
    Column("change", Text),
    index_where_set("gate_runs_changed", "change", by="submitted_at"),
    Index("gate_runs_free", "free_at"),
    Index("gate_runs_by_contract", "contract", "submitted_at"),
    Index("gate_runs_by_job", "job_id", "submitted_at"),
    Index("gate_runs_by_time", "submitted_at"),
)

quarantined_rows = Table(
    "quarantined_rows",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("result_id", BigInteger, nullable=False),
    Column("gate_id", Text, nullable=False),
    Column("contract", Text),
    Column("dataset", Text, nullable=False),
    Column("check_name", Text, nullable=False),
    Column("body", Text, nullable=False),
    Column("quarantined_at", Timestamp, nullable=False),
    Column("resolved_at", Timestamp),
    Column("resolved_by", Text),
    Column("note", Text),
    Index("quarantined_rows_by_result", "result_id"),
    Index("quarantined_rows_by_check", "dataset", "check_name", "resolved_at"),
    # A retry deletes rows, and a person who resolves one by its id must not hit another.
    sqlite_autoincrement=True,
)
