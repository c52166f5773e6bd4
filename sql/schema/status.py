"""The status of every dataset and job, and their open faults, as the last sweep found them."""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, LargeBinary, Table, Text

from sql.columns import Timestamp
from sql.schema.base import hash_column, metadata

dataset_status = Table(
    "dataset_status",
    metadata,
    hash_column("dataset_key", primary_key=True),
    Column("namespace", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("status", Text, nullable=False),
    hash_column("signature"),
    Column("has_checks", Boolean, nullable=False),
    Column("due_at", Timestamp),
    Index("dataset_status_by_due", "due_at"),
)

job_status = Table(
    "job_status",
    metadata,
    hash_column("job_id", primary_key=True),
    Column("outcome", Text),
    Column("missed", Boolean, nullable=False),
    Column("retired", Boolean, nullable=False),
    Column("overrunning", Boolean, nullable=False),
    Column("is_view", Boolean, nullable=False),
    hash_column("signature"),
    Column("unsettled_since", Timestamp),
    Column("due_at", Timestamp),
    Index("job_status_by_due", "due_at"),
    Index("job_status_unsettled", "unsettled_since"),
)

# One row for each subject and each dataset that it affects, or for a job without datasets.
faults = Table(
    "faults",
    metadata,
    hash_column("dataset_key", primary_key=True),
    hash_column("job_id", primary_key=True),
    Column("subject", Text, primary_key=True),
    hash_column("origin_key"),
    Column("is_own", Boolean, nullable=False),
    Column("latest_at", Timestamp, nullable=False),
    Column("body", Text, nullable=False),
    Index("faults_by_job", "job_id"),
    Index("faults_by_subject", "subject"),
    Index("faults_by_origin", "origin_key", "latest_at"),
)

status_basis = Table(
    "status_basis",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("settings_key", BigInteger, nullable=False),
    Column("outages_key", BigInteger, nullable=False),
)


def _listing(table: str, *more: Column[Any] | Index) -> Table:
    """One row for each name under which a dataset or a job can be searched for."""
    return Table(
        table,
        metadata,
        hash_column("owner_key", primary_key=True),
        hash_column("name_key", primary_key=True),
        hash_column("namespace_key"),
        Column("lower_name", Text, nullable=False),
        Column("sort_key", LargeBinary, nullable=False),
        Column("status", Text),
        # In lower case, each between commas.
        Column("owners", Text),
        *more,
        Index(f"{table}_in_order", "sort_key"),
        Index(f"{table}_by_status", "status", "sort_key"),
    )


dataset_listing = _listing(
    "dataset_listing",
    Column("namespace", Text, nullable=False),
    Column("name", Text, nullable=False),
    # The latest description of its columns.
    Column("layout_key", BigInteger),
)

job_listing = _listing(
    "job_listing",
    Column("missed", Boolean, nullable=False),
    Column("is_listed", Boolean, nullable=False),
    Column("is_imported", Boolean, nullable=False),
    Index("job_listing_missed", "missed", "sort_key"),
)

overdue_jobs = Table(
    "overdue_jobs",
    metadata,
    hash_column("job_id", primary_key=True),
    Column("due_at", Timestamp, nullable=False),
)

# What `doctor` needs to know of each job that has sent an event.
job_checkups = Table(
    "job_checkups",
    metadata,
    hash_column("job_id", primary_key=True),
    hash_column("namespace_key"),
    Column("namespace", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("sort_key", LargeBinary, nullable=False),
    Column("last_seen", Timestamp, nullable=False),
    # When its first run that has not started was due.
    Column("missed_at", Timestamp),
    # For a job without a schedule, when its silence becomes unusual.
    Column("quiet_at", Timestamp),
    Column("lacks_schedule", Boolean, nullable=False),
    Column("has_advice", Boolean, nullable=False),
    # For a task that is worth knowing the tables of, and reports none: whether it has failed lately.
    Column("fails_without_tables", Boolean),
    Index("job_checkups_without_tables", "fails_without_tables", "sort_key"),
    Index("job_checkups_by_namespace", "namespace_key", "last_seen"),
    Index("job_checkups_missed", "missed_at"),
    Index("job_checkups_unscheduled", "lacks_schedule", "sort_key"),
    Index("job_checkups_with_advice", "has_advice"),
)

# The pairs of datasets with one last name that look like one dataset.
similar_names = Table(
    "similar_names",
    metadata,
    hash_column("leaf_key", primary_key=True),
    Column("pairs", Text, nullable=False),
)

STATUS = (
    *(dataset_status, job_status, faults, status_basis),
    *(dataset_listing, job_listing, overdue_jobs, job_checkups, similar_names),
)
