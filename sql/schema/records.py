"""What the sweep and people write down about the graph and its contracts. A rebuild never touches it."""

from sqlalchemy import BigInteger, Column, Index, Integer, Table, Text

from sql.columns import RowId, Timestamp
from sql.schema.base import hash_column, metadata

marks = Table(
    "marks",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("job_id", BigInteger),
    Column("dataset", Text),
    Column("due_at", Timestamp, nullable=False),
    Index("marks_by_due", "due_at"),
)

declarations = Table(
    "declarations",
    metadata,
    hash_column("name_key", primary_key=True),
    Column("declared_at", Timestamp, primary_key=True),
    Column("schedule", Text, nullable=False),
)

notices = Table(
    "notices",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("subject", Text, primary_key=True),
    Column("first_seen", Timestamp, nullable=False),
    Column("last_seen", Timestamp, nullable=False),
)

decisions = Table(
    "decisions",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("action", Text, nullable=False),
    hash_column("name_key"),
    Column("subject", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("decided_by", Text),
    Column("decided_at", Timestamp, nullable=False),
)

bookmarks = Table(
    "bookmarks",
    metadata,
    Column("name", Text, primary_key=True),
    Column("instant", Timestamp, nullable=False),
)

# Statuses for the SQL views.
published_outcomes = Table(
    "published_outcomes",
    metadata,
    hash_column("job_id", primary_key=True),
    hash_column("run_key", primary_key=True),
    Column("outcome", Text, nullable=False),
    Column("event_count", Integer, nullable=False),
)

published_flows = Table(
    "published_flows",
    metadata,
    hash_column("job_id", primary_key=True),
    hash_column("upstream_key", primary_key=True),
    hash_column("downstream_key", primary_key=True),
    Column("upstream", Text),
    Column("downstream", Text),
)

# The jobs whose statuses wait for a later sweep.
unpublished = Table(
    "unpublished",
    metadata,
    hash_column("job_id", primary_key=True),
    Column("since", Timestamp, nullable=False),
)

# Rows are only ever added.
contract_versions = Table(
    "contract_versions",
    metadata,
    Column("contract_id", Text, primary_key=True),
    Column("version", Integer, primary_key=True, autoincrement=False),
    Column("body", Text, nullable=False),
    Column("saved_at", Timestamp, nullable=False),
    Column("saved_by", Text),
    Column("note", Text),
)

# A contract is retired while its newest version has a row here.
contract_retirements = Table(
    "contract_retirements",
    metadata,
    Column("contract_id", Text, primary_key=True),
    Column("version", Integer, primary_key=True, autoincrement=False),
    Column("retired_at", Timestamp, nullable=False),
    Column("retired_by", Text),
    Column("note", Text),
)

# Each contract file as it last worked, which stays in force while the file is broken.
contract_files = Table(
    "contract_files",
    metadata,
    hash_column("folder_key", primary_key=True),
    Column("family", Text, primary_key=True),
    Column("path", Text, nullable=False),
    Column("body", Text, nullable=False),
)
