"""The event log, and the tables that can be derived from it again."""

from sqlalchemy import BigInteger, Boolean, Column, Index, LargeBinary, SmallInteger, Table, Text

from sql.columns import RowId, Timestamp
from sql.schema.base import hash_column, metadata

events = Table(
    "events",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("digest", LargeBinary, nullable=False),
    Column("event_time", Timestamp, nullable=False),
    Column("arrived_at", Timestamp, nullable=False),
    Column("codec", Text, nullable=False),
    Column("body", LargeBinary, nullable=False),
    Index("events_by_digest", "digest", unique=True),
)

dictionaries = Table(
    "dictionaries",
    metadata,
    Column("codec", Text, primary_key=True),
    Column("body", LargeBinary, nullable=False),
    # The id of the newest event at the time.
    Column("trained_after", BigInteger, nullable=False),
)

jobs = Table(
    "jobs",
    metadata,
    hash_column("job_id", primary_key=True),
    hash_column("name_key", primary_key=True),
    Column("namespace", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("first_seen", Timestamp, nullable=False),
    Column("last_seen", Timestamp, nullable=False),
    Index("jobs_by_name", "name_key"),
)

datasets = Table(
    "datasets",
    metadata,
    hash_column("name_key", primary_key=True),
    hash_column("dataset_key"),
    hash_column("leaf_key"),
    Column("namespace", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("first_seen", Timestamp, nullable=False),
    Column("last_seen", Timestamp, nullable=False),
    Index("datasets_by_key", "dataset_key"),
    Index("datasets_by_leaf", "leaf_key"),
)

edges = Table(
    "edges",
    metadata,
    hash_column("dataset_key", primary_key=True),
    Column("role", SmallInteger, primary_key=True, autoincrement=False),
    hash_column("job_id", primary_key=True),
    Column("first_seen", Timestamp, nullable=False),
    Column("last_seen", Timestamp, nullable=False),
    Index("edges_by_job", "job_id"),
)

nestings = Table(
    "nestings",
    metadata,
    hash_column("parent_job_id", primary_key=True),
    hash_column("job_id", primary_key=True),
)

shapes = Table(
    "shapes",
    metadata,
    hash_column("shape_key", primary_key=True),
    hash_column("job_id"),
    Column("body", Text, nullable=False),
    Column("awaits_parsing", Boolean, nullable=False),
    Column("first_seen", Timestamp, nullable=False),
    Column("last_seen", Timestamp, nullable=False),
    Column("query_key", BigInteger),
    Index("shapes_awaiting_parsing", "awaits_parsing"),
    Index("shapes_by_query", "query_key"),
    Index("shapes_by_job", "job_id", "last_seen"),
)

queries = Table(
    "queries",
    metadata,
    hash_column("query_key", primary_key=True),
    Column("dialect", Text, nullable=False),
    Column("text", Text, nullable=False),
    Column("parsed", Text),
)

run_events = Table(
    "run_events",
    metadata,
    Column("digest", LargeBinary, primary_key=True),
    hash_column("job_id"),
    hash_column("run_key"),
    Column("parent_key", BigInteger),
    Column("run_id", Text, nullable=False),
    Column("state", SmallInteger, nullable=False),
    Column("event_time", Timestamp, nullable=False),
    Column("arrived_at", Timestamp, nullable=False),
    hash_column("shape_key"),
    Column("detail", Text, nullable=False),
    Index("run_events_by_job", "job_id", "event_time"),
    Index("run_events_by_run", "run_key"),
    Index("run_events_by_parent", "parent_key"),
)

periods = Table(
    "periods",
    metadata,
    hash_column("job_id", primary_key=True),
    hash_column("period_key", primary_key=True),
    Column("trigger", Text, nullable=False),
    Column("due_at", Timestamp),
    Column("timetable", Text),
    Column("first_seen", Timestamp, nullable=False),
    Column("last_seen", Timestamp, nullable=False),
    Index("periods_by_due", "job_id", "due_at"),
    Index("periods_by_sighting", "job_id", "first_seen"),
)

asset_links = Table(
    "asset_links",
    metadata,
    hash_column("asset_key", primary_key=True),
    hash_column("job_id", primary_key=True),
    # True for a job that the asset triggers, false for a task that updates it.
    Column("waits", Boolean, primary_key=True),
)

# The tables that assets with plain names may stand for. Which table that is, is decided when reading.
asset_edges = Table(
    "asset_edges",
    metadata,
    hash_column("job_id", primary_key=True),
    Column("role", SmallInteger, primary_key=True, autoincrement=False),
    hash_column("name_key", primary_key=True),
    hash_column("leaf_key"),
    Column("name", Text, nullable=False),
    Column("first_seen", Timestamp, nullable=False),
    Column("last_seen", Timestamp, nullable=False),
    Index("asset_edges_by_leaf", "leaf_key"),
)

# Finds a job's runs by the data interval that they were for, without reading the others.
intervals = Table(
    "intervals",
    metadata,
    hash_column("job_id", primary_key=True),
    Column("state", SmallInteger, primary_key=True, autoincrement=False),
    Column("starts_at", Timestamp, primary_key=True, autoincrement=False),
    Column("event_time", Timestamp, primary_key=True, autoincrement=False),
    hash_column("run_key", primary_key=True),
    Column("ends_at", Timestamp, nullable=False),
    Column("map_index", BigInteger),
)

ignored_facets = Table(
    "ignored_facets",
    metadata,
    hash_column("job_id", primary_key=True),
    Column("facet", Text, primary_key=True),
    Column("digest", LargeBinary, primary_key=True),
    Column("reason", Text, nullable=False),
    Index("ignored_facets_by_digest", "digest"),
)

symlinks = Table(
    "symlinks",
    metadata,
    hash_column("dataset_key", primary_key=True),
    hash_column("other_key", primary_key=True),
    Column("namespace", Text, nullable=False),
    Column("name", Text, nullable=False),
)

layouts = Table(
    "layouts",
    metadata,
    hash_column("layout_key", primary_key=True),
    Column("body", Text, nullable=False),
)

dependencies = Table(
    "dependencies",
    metadata,
    hash_column("upstream_job_id", primary_key=True),
    hash_column("job_id", primary_key=True),
)

consumers = Table(
    "consumers",
    metadata,
    hash_column("dataset_key", primary_key=True),
    hash_column("consumer_key", primary_key=True),
    Column("body", Text, nullable=False),
    Column("first_seen", Timestamp, nullable=False),
    Column("last_seen", Timestamp, nullable=False),
)

# One piece of work may be reported twice: by its own events, and at second hand from its artifacts.
reports = Table(
    "reports",
    metadata,
    hash_column("work_key", primary_key=True),
    hash_column("run_key", primary_key=True),
    Column("secondhand", Boolean, nullable=False),
    Column("dataset_namespace", Text),
    Column("namespace_guessed", Boolean, nullable=False),
    Index("reports_with_a_guess", "namespace_guessed"),
    Index("reports_by_run", "run_key"),
)

# Each version of a project's definition, with one table that it builds.
projects = Table(
    "projects",
    metadata,
    hash_column("project_key", primary_key=True),
    Column("job", Text, nullable=False),
    Column("namespace", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("first_seen", Timestamp, nullable=False),
    Column("last_seen", Timestamp, nullable=False),
    Column("body", Text, nullable=False),
    Index("projects_by_sighting", "last_seen"),
)

DERIVED = (
    *(jobs, datasets, edges, nestings, shapes, queries, run_events, periods, ignored_facets),
    *(asset_links, symlinks, layouts, dependencies, consumers, reports, asset_edges, intervals, projects),
)
