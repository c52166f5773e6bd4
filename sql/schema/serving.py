"""What the server keeps for itself: tokens, ended logins, its config's hashes, and room for a test write."""

from sqlalchemy import BigInteger, Column, Index, LargeBinary, Table, Text

from sql.columns import RowId, Timestamp
from sql.schema.base import metadata

tokens = Table(
    "tokens",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("name", Text, nullable=False),
    # The name until it is revoked, then NULL: the unique index allows one usable token per name.
    Column("active_name", Text),
    Column("scopes", Text, nullable=False),
    Column("digest", Text, nullable=False),
    Column("login_digest", Text, nullable=False),
    Column("created_at", Timestamp, nullable=False),
    Column("created_by", Text),
    Column("last_used_at", Timestamp),
    Column("revoked_at", Timestamp),
    Column("revoked_by", Text),
    Index("tokens_active", "active_name", unique=True),
)

# Kept until the login would have expired anyway.
ended_logins = Table(
    "ended_logins",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("ended_at", Timestamp, nullable=False),
)

# A hash of each section of the config that a server last monitored by. It outlives the server.
served_config = Table(
    "served_config",
    metadata,
    Column("section", Text, primary_key=True),
    Column("section_key", BigInteger, nullable=False),
)

# Always empty: a probe deletes its row before it commits.
write_probes = Table(
    "write_probes",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("ballast", LargeBinary, nullable=False),
    info={"transient": True},
)
