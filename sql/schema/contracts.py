"""The registry of contracts."""

from sqlalchemy import Column, Integer, Table, Text

from sql.columns import Timestamp
from sql.schema.base import hash_column, metadata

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
