"""Incidents, and the messages about them."""

from sqlalchemy import BigInteger, Column, Index, Integer, Table, Text

from sql.columns import RowId, Timestamp
from sql.schema.base import hash_column, index_where_set, metadata

incidents = Table(
    "incidents",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("root", Text, nullable=False),
    # The root while the incident is open, then NULL: the unique index allows one open incident per root.
    Column("open_root", Text),
    Column("merged_into", BigInteger),
    Column("opened_at", Timestamp, nullable=False),
    Column("resolved_at", Timestamp),
    Column("body", Text, nullable=False),
    # When it was acknowledged or resolved, until a sweep has made sure that all its routes know.
    Column("closed_at", Timestamp),
    index_where_set("incidents_closed", "closed_at"),
    Index("incidents_by_root", "root"),
    Index("incidents_open", "open_root", unique=True),
    Index("incidents_by_merge", "merged_into"),
)

outbox = Table(
    "outbox",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("event", Text, nullable=False),
    Column("incident_id", BigInteger),
    # A hash of the route's address, which is often a secret.
    hash_column("route_key"),
    Column("route_label", Text, nullable=False),
    Column("payload", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("created_at", Timestamp, nullable=False),
    Column("next_attempt_at", Timestamp, nullable=False),
    Column("last_error", Text),
    Index("outbox_by_state", "state", "next_attempt_at"),
    Index("outbox_by_incident", "incident_id"),
)

incident_entries = Table(
    "incident_entries",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("incident_id", BigInteger, nullable=False),
    Column("at", Timestamp, nullable=False),
    Column("action", Text, nullable=False),
    Column("person", Text),
    Column("note", Text),
    Index("incident_entries_by_incident", "incident_id"),
)

silences = Table(
    "silences",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("starts_at", Timestamp, nullable=False),
    Column("ends_at", Timestamp, nullable=False),
    Column("reason", Text, nullable=False),
    Column("created_by", Text),
    Column("incident", BigInteger),
    Column("dataset", Text),
    Column("job", Text),
    Column("namespace", Text),
)
