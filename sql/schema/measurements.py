"""Check results, what checks have learned, and SLOs."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, Table, Text

from sql.columns import RowId, Timestamp
from sql.schema.base import hash_column, index_where_set, metadata

# A gate has one row for each check in each task of each DAG run, which a retry updates. Its `check_key`
# stands for that check of that task, so no monitor takes the row for its own.
check_results = Table(
    "check_results",
    metadata,
    Column("id", RowId, primary_key=True),
    hash_column("check_key"),
    Column("dataset", Text, nullable=False),
    Column("check_name", Text, nullable=False),
    Column("status", Text, nullable=False),
    # Why it says nothing of the table: `no_rows` or `unreachable`.
    Column("unmeasured", Text),
    Column("value", Double),
    Column("low", Double),
    Column("high", Double),
    Column("message", Text, nullable=False),
    Column("warehouse", Text),
    Column("check_type", Text, nullable=False),
    Column("failing_rows", BigInteger),
    Column("sample", Text),
    Column("evaluated_at", Timestamp, nullable=False),
    # The rest is for gates.
    Column("gate_id", Text),
    # What shares one incident: a DAG run, or the gates on one table that name no run.
    Column("group_key", BigInteger),
    # The staging table, partition and parameters.
    Column("scope_key", BigInteger),
    Column("dag_key", BigInteger),
    Column("map_index", Integer),
    Column("try_number", Integer),
    # The point of the schedule that the run stands for.
    Column("period", Timestamp),
    Column("contract", Text),
    # On a volume check's own result: its open buckets.
    Column("anomaly", Text),
    # It failed or could not measure, and nothing has passed in its place.
    Column("alerting", Boolean),
    # Its incident was resolved all the same.
    Column("dismissed", Boolean),
    index_where_set("check_results_by_gate", "gate_id"),
    index_where_set("check_results_by_group", "group_key"),
    index_where_set("check_results_alerting", "alerting"),
    index_where_set("check_results_anomalies", "anomaly", by="evaluated_at"),
    Index("check_results_by_check", "check_key", "evaluated_at"),
    Index("check_results_by_dataset", "dataset", "id"),
    Index("check_results_by_status", "check_key", "status", "evaluated_at"),
)

# What a check has learned so far, such as the buckets that it need not read again.
check_memories = Table(
    "check_memories",
    metadata,
    hash_column("check_key", primary_key=True),
    Column("body", Text, nullable=False),
)

# What the automatic monitors have learned of each table, and when its catalog was last read.
watched_tables = Table(
    "watched_tables",
    metadata,
    hash_column("table_key", primary_key=True),
    hash_column("leaf_key"),
    Column("warehouse", Text, nullable=False),
    Column("parts", Text, nullable=False),
    Column("body", Text, nullable=False),
    Index("watched_tables_by_leaf", "leaf_key"),
)

catalog_polls = Table(
    "catalog_polls",
    metadata,
    Column("warehouse", Text, primary_key=True),
    Column("polls", BigInteger, nullable=False),
    Column("tried_at", Timestamp, nullable=False),
    Column("read_at", Timestamp),
    Column("error", Text),
)

outages = Table(
    "outages",
    metadata,
    Column("warehouse", Text, primary_key=True),
    Column("since", Timestamp, nullable=False),
    Column("reason", Text, nullable=False),
    # A writer holds the lock, which is part of normal loading.
    Column("is_busy", Boolean),
)

slo_definitions = Table(
    "slo_definitions",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("dataset", Text, nullable=False),
    Column("indicator", Text, nullable=False),
    Column("target", Double, nullable=False),
    Column("threshold", Double),
    Column("consumer", Text, nullable=False),
    Column("consequence", Text, nullable=False),
    Column("owner", Text),
    *(
        Column(f"{span}_us", BigInteger, nullable=False)
        for span in ("window", "page_long", "page_short", "warn_long", "warn_short")
    ),
    Column("removed", Boolean, nullable=False),
    Column("set_at", Timestamp, nullable=False),
)

observations = Table(
    "observations",
    metadata,
    Column("dataset", Text, primary_key=True),
    Column("indicator", Text, primary_key=True),
    Column("observed_at", Timestamp, primary_key=True, autoincrement=False),
    Column("passed", Boolean, nullable=False),
    Column("value", Double),
    Column("detail", Text),
)

# A table's rows after a write, and how many more that is than after the write before. Null where not known.
load_counts = Table(
    "load_counts",
    metadata,
    hash_column("dataset_key", primary_key=True),
    Column("written_at", Timestamp, primary_key=True, autoincrement=False),
    hash_column("job_id"),
    hash_column("run_key"),
    Column("counted_at", Timestamp, nullable=False),
    # When the table may be counted again.
    Column("not_before", Timestamp, nullable=False),
    Column("total", BigInteger),
    Column("added", BigInteger),
    Index("load_counts_by_run", "run_key"),
)
