"""How far Kafka has been read, and the messages that were no events."""

from sqlalchemy import BigInteger, Column, Index, Integer, LargeBinary, Table, Text

from sql.columns import RowId, Timestamp
from sql.schema.base import metadata

kafka_groups = Table(
    "kafka_groups",
    metadata,
    Column("name", Text, primary_key=True),
    Column("followed_since", Timestamp, nullable=False),
    # Every message that Kafka held at this instant is in the store.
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
