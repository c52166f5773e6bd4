"""The tables of the first release."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.types import TypeEngine

revision = "0009"
down_revision = None

TEXT, BYTES, BOOL = sa.Text(), sa.LargeBinary(), sa.Boolean()
DOUBLE: TypeEngine[float] = sa.Double()
SMALLINT, INT, BIGINT = sa.SmallInteger(), sa.Integer(), sa.BigInteger()
ROW_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
# SQLite would give the id of a deleted row to a new one.
NEVER_REUSE_IDS = ("kafka_rejects", "quarantined_rows")


def upgrade() -> None:
    _table("asset_links", "asset_key job_id waits", asset_key=BIGINT, job_id=BIGINT, waits=BOOL)
    _table("bookmarks", "name", name=TEXT, instant=BIGINT)
    _table(
        "catalog_polls",
        "warehouse",
        nullable="read_at error",
        warehouse=TEXT,
        polls=BIGINT,
        tried_at=BIGINT,
        read_at=BIGINT,
        error=TEXT,
    )
    _table("check_memories", "check_key", check_key=BIGINT, body=TEXT)
    _table(
        "check_results",
        "id",
        nullable="value low high warehouse failing_rows sample",
        id=ROW_ID,
        check_key=BIGINT,
        dataset=TEXT,
        check_name=TEXT,
        status=TEXT,
        value=DOUBLE,
        low=DOUBLE,
        high=DOUBLE,
        message=TEXT,
        warehouse=TEXT,
        check_type=TEXT,
        failing_rows=BIGINT,
        sample=TEXT,
        evaluated_at=BIGINT,
    )
    op.create_index("check_results_by_check", "check_results", ["check_key", "evaluated_at"])
    op.create_index("check_results_by_dataset", "check_results", ["dataset", "id"])
    op.create_index("check_results_by_status", "check_results", ["check_key", "status", "evaluated_at"])
    _table(
        "consumers",
        "dataset_key consumer_key",
        dataset_key=BIGINT,
        consumer_key=BIGINT,
        body=TEXT,
        first_seen=BIGINT,
        last_seen=BIGINT,
    )
    _table("contract_files", "folder_key family", folder_key=BIGINT, family=TEXT, path=TEXT, body=TEXT)
    _table(
        "contract_retirements",
        "contract_id version",
        nullable="retired_by note",
        contract_id=TEXT,
        version=INT,
        retired_at=BIGINT,
        retired_by=TEXT,
        note=TEXT,
    )
    _table(
        "contract_versions",
        "contract_id version",
        nullable="saved_by note",
        contract_id=TEXT,
        version=INT,
        body=TEXT,
        saved_at=BIGINT,
        saved_by=TEXT,
        note=TEXT,
    )
    _table(
        "datasets",
        "name_key",
        name_key=BIGINT,
        dataset_key=BIGINT,
        leaf_key=BIGINT,
        namespace=TEXT,
        name=TEXT,
        first_seen=BIGINT,
        last_seen=BIGINT,
    )
    op.create_index("datasets_by_key", "datasets", ["dataset_key"])
    op.create_index("datasets_by_leaf", "datasets", ["leaf_key"])
    _table("deadlines", "job_id", job_id=BIGINT, due_at=BIGINT)
    op.create_index("deadlines_by_due", "deadlines", ["due_at"])
    _table(
        "decisions",
        "id",
        nullable="decided_by",
        id=ROW_ID,
        action=TEXT,
        name_key=BIGINT,
        subject=TEXT,
        reason=TEXT,
        decided_by=TEXT,
        decided_at=BIGINT,
    )
    _table("declarations", "name_key declared_at", name_key=BIGINT, declared_at=BIGINT, schedule=TEXT)
    _table("dependencies", "upstream_job_id job_id", upstream_job_id=BIGINT, job_id=BIGINT)
    _table("dictionaries", "codec", codec=TEXT, body=BYTES, trained_after=BIGINT)
    _table(
        "edges",
        "dataset_key role job_id",
        dataset_key=BIGINT,
        role=SMALLINT,
        job_id=BIGINT,
        first_seen=BIGINT,
        last_seen=BIGINT,
    )
    op.create_index("edges_by_job", "edges", ["job_id"])
    _table(
        "events", "id", id=ROW_ID, digest=BYTES, event_time=BIGINT, arrived_at=BIGINT, codec=TEXT, body=BYTES
    )
    op.create_index("events_by_digest", "events", ["digest"], unique=True)
    _table(
        "gate_results",
        "id",
        nullable="dag_key period contract failing_rows anomaly",
        id=ROW_ID,
        gate_id=TEXT,
        group_key=BIGINT,
        series_key=BIGINT,
        scope_key=BIGINT,
        dag_key=BIGINT,
        map_index=INT,
        try_number=INT,
        submitted_at=BIGINT,
        period=BIGINT,
        contract=TEXT,
        dataset=TEXT,
        check_name=TEXT,
        status=TEXT,
        failing_rows=BIGINT,
        anomaly=TEXT,
        alerting=BOOL,
    )
    op.create_index("gate_results_by_contract", "gate_results", ["contract", "submitted_at"])
    op.create_index("gate_results_by_dag", "gate_results", ["dag_key", "submitted_at"])
    op.create_index("gate_results_by_gate", "gate_results", ["gate_id"])
    op.create_index("gate_results_by_group", "gate_results", ["group_key"])
    op.create_index("gate_results_by_series", "gate_results", ["series_key", "submitted_at"])
    _table(
        "gate_runs",
        "id",
        nullable="contract job_id free_at lease",
        id=TEXT,
        contract=TEXT,
        dataset=TEXT,
        job_id=BIGINT,
        submitted_at=BIGINT,
        free_at=BIGINT,
        lease=TEXT,
        claims=INT,
        superseded=BOOL,
        request=TEXT,
        body=TEXT,
    )
    op.create_index("gate_runs_by_contract", "gate_runs", ["contract", "submitted_at"])
    op.create_index("gate_runs_by_job", "gate_runs", ["job_id", "submitted_at"])
    op.create_index("gate_runs_by_time", "gate_runs", ["submitted_at"])
    op.create_index("gate_runs_free", "gate_runs", ["free_at"])
    _table("ignored_facets", "job_id facet digest", job_id=BIGINT, facet=TEXT, digest=BYTES, reason=TEXT)
    op.create_index("ignored_facets_by_digest", "ignored_facets", ["digest"])
    _table(
        "incident_entries",
        "id",
        nullable="person note",
        id=ROW_ID,
        incident_id=BIGINT,
        at=BIGINT,
        action=TEXT,
        person=TEXT,
        note=TEXT,
    )
    op.create_index("incident_entries_by_incident", "incident_entries", ["incident_id"])
    _table(
        "incidents",
        "id",
        nullable="open_root merged_into resolved_at",
        id=ROW_ID,
        root=TEXT,
        open_root=TEXT,
        merged_into=BIGINT,
        opened_at=BIGINT,
        resolved_at=BIGINT,
        body=TEXT,
    )
    op.create_index("incidents_by_merge", "incidents", ["merged_into"])
    op.create_index("incidents_by_root", "incidents", ["root"])
    op.create_index("incidents_open", "incidents", ["open_root"], unique=True)
    _table(
        "jobs",
        "job_id name_key",
        job_id=BIGINT,
        name_key=BIGINT,
        namespace=TEXT,
        name=TEXT,
        first_seen=BIGINT,
        last_seen=BIGINT,
    )
    op.create_index("jobs_by_name", "jobs", ["name_key"])
    _table(
        "kafka_groups",
        "name",
        nullable="read_until moved_at waiting problem overrun_at",
        name=TEXT,
        followed_since=BIGINT,
        read_until=BIGINT,
        moved_at=BIGINT,
        waiting=BIGINT,
        problem=TEXT,
        overrun_at=BIGINT,
    )
    _table(
        "kafka_rejects",
        "id",
        id=ROW_ID,
        topic=TEXT,
        partition=INT,
        offset=BIGINT,
        digest=BYTES,
        reason=TEXT,
        rejected_at=BIGINT,
        size=BIGINT,
        body=BYTES,
    )
    op.create_index(
        "kafka_rejects_by_place", "kafka_rejects", ["topic", "partition", "offset", "digest"], unique=True
    )
    _table("layouts", "layout_key", layout_key=BIGINT, body=TEXT)
    _table("leases", "name", nullable="holder", name=TEXT, holder=TEXT, term=BIGINT)
    _table("marks", "id", nullable="job_id dataset", id=ROW_ID, job_id=BIGINT, dataset=TEXT, due_at=BIGINT)
    op.create_index("marks_by_due", "marks", ["due_at"])
    _table(
        "members",
        "id",
        nullable="session ingested_at config_key configured_at offers",
        id=TEXT,
        server=TEXT,
        duty=TEXT,
        session=INT,
        expires_at=BIGINT,
        ingested_at=BIGINT,
        config_key=BIGINT,
        configured_at=BIGINT,
        offers=TEXT,
    )
    _table("nestings", "parent_job_id job_id", parent_job_id=BIGINT, job_id=BIGINT)
    _table("notices", "kind subject", kind=TEXT, subject=TEXT, first_seen=BIGINT, last_seen=BIGINT)
    _table(
        "observations",
        "dataset indicator observed_at",
        nullable="value detail",
        dataset=TEXT,
        indicator=TEXT,
        observed_at=BIGINT,
        passed=BOOL,
        value=DOUBLE,
        detail=TEXT,
    )
    _table("outages", "warehouse", warehouse=TEXT, since=BIGINT, reason=TEXT)
    _table(
        "outbox",
        "id",
        nullable="incident_id last_error",
        id=ROW_ID,
        event=TEXT,
        incident_id=BIGINT,
        route_key=BIGINT,
        route_label=TEXT,
        payload=TEXT,
        state=TEXT,
        attempts=INT,
        created_at=BIGINT,
        next_attempt_at=BIGINT,
        last_error=TEXT,
    )
    op.create_index("outbox_by_incident", "outbox", ["incident_id"])
    op.create_index("outbox_by_state", "outbox", ["state", "next_attempt_at"])
    _table(
        "periods",
        "job_id period_key",
        nullable="due_at timetable",
        job_id=BIGINT,
        period_key=BIGINT,
        trigger=TEXT,
        due_at=BIGINT,
        timetable=TEXT,
        first_seen=BIGINT,
        last_seen=BIGINT,
    )
    op.create_index("periods_by_due", "periods", ["job_id", "due_at"])
    op.create_index("periods_by_sighting", "periods", ["job_id", "first_seen"])
    _table(
        "published_flows",
        "job_id upstream_key downstream_key",
        nullable="upstream downstream",
        job_id=BIGINT,
        upstream_key=BIGINT,
        downstream_key=BIGINT,
        upstream=TEXT,
        downstream=TEXT,
    )
    _table(
        "published_outcomes", "job_id run_key", job_id=BIGINT, run_key=BIGINT, outcome=TEXT, event_count=INT
    )
    _table(
        "quarantined_rows",
        "id",
        nullable="contract resolved_at resolved_by note",
        id=ROW_ID,
        result_id=BIGINT,
        gate_id=TEXT,
        contract=TEXT,
        dataset=TEXT,
        check_name=TEXT,
        body=TEXT,
        quarantined_at=BIGINT,
        resolved_at=BIGINT,
        resolved_by=TEXT,
        note=TEXT,
    )
    op.create_index("quarantined_rows_by_check", "quarantined_rows", ["dataset", "check_name", "resolved_at"])
    op.create_index("quarantined_rows_by_result", "quarantined_rows", ["result_id"])
    _table("queries", "query_key", nullable="parsed", query_key=BIGINT, dialect=TEXT, text=TEXT, parsed=TEXT)
    _table(
        "reports",
        "work_key run_key",
        nullable="dataset_namespace",
        work_key=BIGINT,
        run_key=BIGINT,
        secondhand=BOOL,
        dataset_namespace=TEXT,
        namespace_guessed=BOOL,
    )
    op.create_index("reports_by_run", "reports", ["run_key"])
    op.create_index("reports_with_a_guess", "reports", ["namespace_guessed"])
    _table(
        "run_events",
        "digest",
        nullable="parent_key",
        digest=BYTES,
        job_id=BIGINT,
        run_key=BIGINT,
        parent_key=BIGINT,
        run_id=TEXT,
        state=SMALLINT,
        event_time=BIGINT,
        arrived_at=BIGINT,
        shape_key=BIGINT,
        detail=TEXT,
    )
    op.create_index("run_events_by_job", "run_events", ["job_id", "event_time"])
    op.create_index("run_events_by_parent", "run_events", ["parent_key"])
    op.create_index("run_events_by_run", "run_events", ["run_key"])
    _table(
        "shapes",
        "shape_key",
        nullable="query_key",
        shape_key=BIGINT,
        job_id=BIGINT,
        body=TEXT,
        awaits_parsing=BOOL,
        first_seen=BIGINT,
        last_seen=BIGINT,
        query_key=BIGINT,
    )
    op.create_index("shapes_awaiting_parsing", "shapes", ["awaits_parsing"])
    op.create_index("shapes_by_query", "shapes", ["query_key"])
    _table(
        "silences",
        "id",
        nullable="created_by incident dataset job",
        id=ROW_ID,
        starts_at=BIGINT,
        ends_at=BIGINT,
        reason=TEXT,
        created_by=TEXT,
        incident=BIGINT,
        dataset=TEXT,
        job=TEXT,
    )
    _table(
        "slo_definitions",
        "id",
        nullable="threshold owner",
        id=ROW_ID,
        dataset=TEXT,
        indicator=TEXT,
        target=DOUBLE,
        threshold=DOUBLE,
        consumer=TEXT,
        consequence=TEXT,
        owner=TEXT,
        window_us=BIGINT,
        page_long_us=BIGINT,
        page_short_us=BIGINT,
        warn_long_us=BIGINT,
        warn_short_us=BIGINT,
        removed=BOOL,
        set_at=BIGINT,
    )
    _table(
        "symlinks", "dataset_key other_key", dataset_key=BIGINT, other_key=BIGINT, namespace=TEXT, name=TEXT
    )
    _table(
        "tokens",
        "id",
        nullable="active_name created_by last_used_at revoked_at revoked_by",
        id=ROW_ID,
        name=TEXT,
        active_name=TEXT,
        scopes=TEXT,
        digest=TEXT,
        login_digest=TEXT,
        created_at=BIGINT,
        created_by=TEXT,
        last_used_at=BIGINT,
        revoked_at=BIGINT,
        revoked_by=TEXT,
    )
    op.create_index("tokens_active", "tokens", ["active_name"], unique=True)
    _table("unpublished", "job_id", job_id=BIGINT, since=BIGINT)
    _table(
        "watched_tables",
        "table_key",
        table_key=BIGINT,
        leaf_key=BIGINT,
        warehouse=TEXT,
        parts=TEXT,
        body=TEXT,
    )
    op.create_index("watched_tables_by_leaf", "watched_tables", ["leaf_key"])
    _table("write_probes", "id", id=ROW_ID, ballast=BYTES)


def _table(table: str, primary_key: str, /, nullable: str = "", **types: TypeEngine[Any]) -> None:
    columns = (
        sa.Column(name, kind, nullable=name in nullable.split(), autoincrement=kind is ROW_ID)
        for name, kind in types.items()
    )
    key = sa.PrimaryKeyConstraint(*primary_key.split())
    op.create_table(table, *columns, key, sqlite_autoincrement=table in NEVER_REUSE_IDS)
