"""The status of every dataset and job, and their open faults, as the last sweep found them."""

from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, Table, Text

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

STATUS = (dataset_status, job_status, faults, status_basis)
