"""What the servers keep for themselves: tokens, logins, config hashes, leases and their progress in Kafka.

The times of members and leases are the database's own.
"""

from sqlalchemy import BigInteger, Column, Index, Integer, LargeBinary, Table, Text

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

# Of people whom Airflow has vouched for. The digest is that of the cookie.
airflow_logins = Table(
    "airflow_logins",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("namespace", Text, nullable=False),
    Column("person", Text, nullable=False),
    Column("expires_at", Timestamp, nullable=False),
    info={"transient": True},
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

members = Table(
    "members",
    metadata,
    Column("id", Text, primary_key=True),
    # The same for a server and its monitor process.
    Column("server", Text, nullable=False),
    Column("duty", Text, nullable=False),
    # PostgreSQL's process id for the connection that last renewed this row.
    Column("session", Integer),
    Column("expires_at", Timestamp, nullable=False),
    # When it was last able to take events.
    Column("ingested_at", Timestamp),
    Column("config_key", BigInteger),
    Column("configured_at", Timestamp),
    # The names of the leases that it would take, as a JSON array.
    Column("offers", Text),
    info={"transient": True},
)

leases = Table(
    "leases",
    metadata,
    Column("name", Text, primary_key=True),
    Column("holder", Text),
    # Rises with every change of hands, so that work begun in an earlier term cannot commit.
    Column("term", BigInteger, nullable=False),
    info={"transient": True},
)

kafka_groups = Table(
    "kafka_groups",
    metadata,
    Column("name", Text, primary_key=True),
    Column("followed_since", Timestamp, nullable=False),
    # Every message that Kafka held at this time is in the store.
    Column("read_until", Timestamp),
    # When the group last came nearer to a later `read_until`.
    Column("moved_at", Timestamp),
    Column("waiting", BigInteger),
    Column("problem", Text),
    # When Kafka was last found to have deleted messages before we read them.
    Column("overrun_at", Timestamp),
)

kafka_rejects = Table(
    "kafka_rejects",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("topic", Text, nullable=False),
    Column("partition", Integer, nullable=False),
    Column("offset", BigInteger, nullable=False),
    # A topic that is made anew uses its offsets again.
    Column("digest", LargeBinary, nullable=False),
    Column("reason", Text, nullable=False),
    Column("rejected_at", Timestamp, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("body", LargeBinary, nullable=False),
    Index("kafka_rejects_by_place", "topic", "partition", "offset", "digest", unique=True),
    # A person who discards one by its id must not hit another.
    sqlite_autoincrement=True,
)
