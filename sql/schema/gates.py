"""Gate runs and quarantined rows."""

from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, Table, Text

from sql.columns import RowId, Timestamp
from sql.schema.base import hash_column, metadata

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
    Index("gate_runs_free", "free_at"),
    Index("gate_runs_by_contract", "contract", "submitted_at"),
    Index("gate_runs_by_job", "job_id", "submitted_at"),
    Index("gate_runs_by_time", "submitted_at"),
)

# The standing result of each check in each task of each DAG run. A retry updates its row.
gate_results = Table(
    "gate_results",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("gate_id", Text, nullable=False),
    # What shares one alert: a DAG run, or the gates on one table that name no run.
    hash_column("group_key"),
    # The same check of the same task, from run to run.
    hash_column("series_key"),
    # The staging table, partition and parameters.
    hash_column("scope_key"),
    Column("dag_key", BigInteger),
    Column("map_index", Integer, nullable=False),
    Column("try_number", Integer, nullable=False),
    Column("submitted_at", Timestamp, nullable=False),
    # The point of the schedule that the run stands for.
    Column("period", Timestamp),
    Column("contract", Text),
    Column("dataset", Text, nullable=False),
    Column("check_name", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("failing_rows", BigInteger),
    Column("anomaly", Text),
    # It failed or could not measure, and nothing has passed in its place.
    Column("alerting", Boolean, nullable=False),
    Index("gate_results_by_gate", "gate_id"),
    Index("gate_results_by_group", "group_key"),
    Index("gate_results_by_series", "series_key", "submitted_at"),
    Index("gate_results_by_dag", "dag_key", "submitted_at"),
    Index("gate_results_by_contract", "contract", "submitted_at"),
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
