"""Which processes are alive, and which holds each piece of work. All times here are the database's."""

from sqlalchemy import BigInteger, Column, Integer, Table, Text

from sql.columns import Timestamp
from sql.schema.base import metadata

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
