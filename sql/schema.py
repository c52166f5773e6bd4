"""Every table. Keys named `*_key` and `job_id` are hashes, so writers never look an id up."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    Text,
)

from sql.columns import Instant, RowId

metadata = MetaData()


def _hash(name: str, *, primary_key: bool = False) -> Column[int]:
    return Column(name, BigInteger, primary_key=primary_key, autoincrement=False, nullable=False)


# The log: the truth from which DERIVED can be rebuilt.

events = Table(
    "events",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("digest", LargeBinary, nullable=False),
    Column("event_time", Instant, nullable=False),
    Column("arrived_at", Instant, nullable=False),
    Column("codec", Text, nullable=False),
    Column("body", LargeBinary, nullable=False),
    Index("events_by_digest", "digest", unique=True),
)

# Derived from the log.

jobs = Table(
    "jobs",
    metadata,
    _hash("job_id", primary_key=True),
    _hash("name_key", primary_key=True),
    Column("namespace", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("first_seen", Instant, nullable=False),
    Column("last_seen", Instant, nullable=False),
    Index("jobs_by_name", "name_key"),
)

datasets = Table(
    "datasets",
    metadata,
    _hash("name_key", primary_key=True),
    _hash("dataset_key"),
    _hash("leaf_key"),
    Column("namespace", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("first_seen", Instant, nullable=False),
    Column("last_seen", Instant, nullable=False),
    Index("datasets_by_key", "dataset_key"),
    Index("datasets_by_leaf", "leaf_key"),
)

edges = Table(
    "edges",
    metadata,
    _hash("dataset_key", primary_key=True),
    Column("role", SmallInteger, primary_key=True, autoincrement=False),
    _hash("job_id", primary_key=True),
    Column("first_seen", Instant, nullable=False),
    Column("last_seen", Instant, nullable=False),
    Index("edges_by_job", "job_id"),
)

nestings = Table(
    "nestings",
    metadata,
    _hash("parent_job_id", primary_key=True),
    _hash("job_id", primary_key=True),
)

shapes = Table(
    "shapes",
    metadata,
    _hash("shape_key", primary_key=True),
    _hash("job_id"),
    Column("body", Text, nullable=False),
    Column("awaits_parsing", Boolean, nullable=False),
    Column("first_seen", Instant, nullable=False),
    Column("last_seen", Instant, nullable=False),
    Index("shapes_awaiting_parsing", "awaits_parsing"),
)

queries = Table(
    "queries",
    metadata,
    _hash("query_key", primary_key=True),
    Column("dialect", Text, nullable=False),
    Column("text", Text, nullable=False),
    Column("parsed", Text),
)

run_events = Table(
    "run_events",
    metadata,
    Column("digest", LargeBinary, primary_key=True),
    _hash("job_id"),
    _hash("run_key"),
    Column("parent_key", BigInteger),
    Column("run_id", Text, nullable=False),
    Column("state", SmallInteger, nullable=False),
    Column("event_time", Instant, nullable=False),
    Column("arrived_at", Instant, nullable=False),
    _hash("shape_key"),
    Column("detail", Text, nullable=False),
    Index("run_events_by_job", "job_id", "event_time"),
    Index("run_events_by_run", "run_key"),
    Index("run_events_by_parent", "parent_key"),
)

periods = Table(
    "periods",
    metadata,
    _hash("job_id", primary_key=True),
    _hash("period_key", primary_key=True),
    Column("trigger", Text, nullable=False),
    Column("due_at", Instant),
    Column("timetable", Text),
    Column("first_seen", Instant, nullable=False),
    Column("last_seen", Instant, nullable=False),
    Index("periods_by_due", "job_id", "due_at"),
    Index("periods_by_sighting", "job_id", "first_seen"),
)

asset_links = Table(
    "asset_links",
    metadata,
    _hash("asset_key", primary_key=True),
    _hash("job_id", primary_key=True),
    # True for a DAG that the asset triggers, false for a task that updates it.
    Column("waits", Boolean, primary_key=True),
)

ignored_facets = Table(
    "ignored_facets",
    metadata,
    _hash("job_id", primary_key=True),
    Column("facet", Text, primary_key=True),
    Column("digest", LargeBinary, primary_key=True),
    Column("reason", Text, nullable=False),
)

symlinks = Table(
    "symlinks",
    metadata,
    _hash("dataset_key", primary_key=True),
    _hash("other_key", primary_key=True),
    Column("namespace", Text, nullable=False),
    Column("name", Text, nullable=False),
)

layouts = Table(
    "layouts",
    metadata,
    _hash("layout_key", primary_key=True),
    Column("body", Text, nullable=False),
)

dependencies = Table(
    "dependencies",
    metadata,
    _hash("upstream_job_id", primary_key=True),
    _hash("job_id", primary_key=True),
)

consumers = Table(
    "consumers",
    metadata,
    _hash("dataset_key", primary_key=True),
    _hash("consumer_key", primary_key=True),
    Column("body", Text, nullable=False),
    Column("first_seen", Instant, nullable=False),
    Column("last_seen", Instant, nullable=False),
)

# One piece of work may be reported twice: by its own events, and at second hand from its artifacts.
reports = Table(
    "reports",
    metadata,
    _hash("work_key", primary_key=True),
    _hash("run_key", primary_key=True),
    Column("secondhand", Boolean, nullable=False),
    Column("dataset_namespace", Text),
    Column("namespace_guessed", Boolean, nullable=False),
    Index("reports_with_a_guess", "namespace_guessed"),
)

DERIVED = (
    *(jobs, datasets, edges, nestings, shapes, queries, run_events, periods, ignored_facets),
    *(asset_links, symlinks, layouts, dependencies, consumers, reports),
)

# Records of their own, which a rebuild never touches.

marks = Table(
    "marks",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("job_id", BigInteger),
    Column("dataset", Text),
    Column("due_at", Instant, nullable=False),
    Index("marks_by_due", "due_at"),
)

deadlines = Table(
    "deadlines",
    metadata,
    _hash("job_id", primary_key=True),
    Column("due_at", Instant, nullable=False),
    Index("deadlines_by_due", "due_at"),
)

declarations = Table(
    "declarations",
    metadata,
    _hash("name_key", primary_key=True),
    Column("declared_at", Instant, primary_key=True),
    Column("schedule", Text, nullable=False),
)

notices = Table(
    "notices",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("subject", Text, primary_key=True),
    Column("first_seen", Instant, nullable=False),
    Column("last_seen", Instant, nullable=False),
)

decisions = Table(
    "decisions",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("action", Text, nullable=False),
    _hash("name_key"),
    Column("subject", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("decided_by", Text),
    Column("decided_at", Instant, nullable=False),
)

check_results = Table(
    "check_results",
    metadata,
    Column("id", RowId, primary_key=True),
    _hash("check_key"),
    Column("dataset", Text, nullable=False),
    Column("check_name", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("value", Double),
    Column("low", Double),
    Column("high", Double),
    Column("message", Text, nullable=False),
    Column("warehouse", Text),
    Column("check_type", Text, nullable=False),
    Column("failing_rows", BigInteger),
    Column("sample", Text),
    Column("evaluated_at", Instant, nullable=False),
    Index("check_results_by_check", "check_key", "evaluated_at"),
    Index("check_results_by_dataset", "dataset", "id"),
    Index("check_results_by_status", "check_key", "status", "evaluated_at"),
)

# What a check has learned so far, such as the buckets that it need not read again.
check_memories = Table(
    "check_memories",
    metadata,
    _hash("check_key", primary_key=True),
    Column("body", Text, nullable=False),
)

# What the automatic monitors have learned of each table, and when its catalog was last read.
watched_tables = Table(
    "watched_tables",
    metadata,
    _hash("table_key", primary_key=True),
    _hash("leaf_key"),
    Column("warehouse", Text, nullable=False),
    Column("parts", Text, nullable=False),
    Column("body", Text, nullable=False),
    Index("watched_tables_by_leaf", "leaf_key"),
)

catalog_polls = Table(
    "catalog_polls",
    metadata,
    Column("warehouse", Text, primary_key=True),
    Column("polls", BigInteger, nullable=False),
    Column("tried_at", Instant, nullable=False),
    Column("read_at", Instant),
    Column("error", Text),
)

outages = Table(
    "outages",
    metadata,
    Column("warehouse", Text, primary_key=True),
    Column("since", Instant, nullable=False),
    Column("reason", Text, nullable=False),
)

incidents = Table(
    "incidents",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("root", Text, nullable=False),
    # The root while the incident is open, then NULL: the unique index allows one open incident per root.
    Column("open_root", Text),
    Column("merged_into", BigInteger),
    Column("opened_at", Instant, nullable=False),
    Column("resolved_at", Instant),
    Column("body", Text, nullable=False),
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
    _hash("route_key"),
    Column("route_label", Text, nullable=False),
    Column("payload", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("created_at", Instant, nullable=False),
    Column("next_attempt_at", Instant, nullable=False),
    Column("last_error", Text),
    Index("outbox_by_state", "state", "next_attempt_at"),
    Index("outbox_by_incident", "incident_id"),
)

incident_entries = Table(
    "incident_entries",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("incident_id", BigInteger, nullable=False),
    Column("at", Instant, nullable=False),
    Column("action", Text, nullable=False),
    Column("person", Text),
    Column("note", Text),
    Index("incident_entries_by_incident", "incident_id"),
)

silences = Table(
    "silences",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("starts_at", Instant, nullable=False),
    Column("ends_at", Instant, nullable=False),
    Column("reason", Text, nullable=False),
    Column("created_by", Text),
    Column("incident", BigInteger),
    Column("dataset", Text),
    Column("job", Text),
)

slo_definitions = Table(
    "slo_definitions",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("dataset", Text, nullable=False),
    Column("indicator", Text, nullable=False),
    Column("target", Double, nullable=False),
    Column("threshold", Double),
    Column("consumer", Text, nullable=False),
    Column("consequence", Text, nullable=False),
    Column("owner", Text),
    *(
        Column(f"{span}_us", BigInteger, nullable=False)
        for span in ("window", "page_long", "page_short", "warn_long", "warn_short")
    ),
    Column("removed", Boolean, nullable=False),
    Column("set_at", Instant, nullable=False),
)

observations = Table(
    "observations",
    metadata,
    Column("dataset", Text, primary_key=True),
    Column("indicator", Text, primary_key=True),
    Column("observed_at", Instant, primary_key=True, autoincrement=False),
    Column("passed", Boolean, nullable=False),
    Column("value", Double),
    Column("detail", Text),
)

bookmarks = Table(
    "bookmarks",
    metadata,
    Column("name", Text, primary_key=True),
    Column("instant", Instant, nullable=False),
)

# Verdicts that the sweep writes down for the SQL views.

published_outcomes = Table(
    "published_outcomes",
    metadata,
    _hash("job_id", primary_key=True),
    _hash("run_key", primary_key=True),
    Column("outcome", Text, nullable=False),
    Column("event_count", Integer, nullable=False),
)

published_flows = Table(
    "published_flows",
    metadata,
    _hash("job_id", primary_key=True),
    _hash("upstream_key", primary_key=True),
    _hash("downstream_key", primary_key=True),
    Column("upstream", Text),
    Column("downstream", Text),
)
