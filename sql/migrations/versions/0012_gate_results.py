"""Gates' results join the other check results, and the sweep takes over their incidents."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

MOVED = {
    "gate_id": sa.Text,
    "group_key": sa.BigInteger,
    "scope_key": sa.BigInteger,
    "dag_key": sa.BigInteger,
    "map_index": sa.Integer,
    "try_number": sa.Integer,
    "period": sa.BigInteger,
    "contract": sa.Text,
    "anomaly": sa.Text,
    "alerting": sa.Boolean,
}


def upgrade() -> None:
    _move_results()
    op.add_column("gate_runs", sa.Column("change", sa.Text()))
    _index_where_set("gate_runs_changed", "gate_runs", "change", "submitted_at")
    _file_merged_gates()
    op.add_column("incidents", sa.Column("closed_at", sa.BigInteger()))
    _index_where_set("incidents_closed", "incidents", "closed_at")
    op.execute(
        "UPDATE incidents SET closed_at = (SELECT max(instant) FROM bookmarks "
        "WHERE name LIKE 'owed:' || CAST(incidents.id AS TEXT) || ':%') "
        "WHERE EXISTS (SELECT 1 FROM bookmarks WHERE name LIKE 'owed:%')"
    )
    op.execute("DELETE FROM bookmarks WHERE name LIKE 'owed:%'")


def _move_results() -> None:
    connection = op.get_bind()
    for name, kind in (*MOVED.items(), ("dismissed", sa.Boolean)):
        op.add_column("check_results", sa.Column(name, kind()))
    # Quarantined rows refer to results by id, so all ids move by the same amount.
    shift = int(connection.scalar(sa.text("SELECT coalesce(max(id), 0) FROM check_results")))
    same = ", ".join(("dataset", "check_name", "status", "failing_rows", *MOVED))
    op.execute(
        f"INSERT INTO check_results (id, check_key, evaluated_at, check_type, message, dismissed, {same}) "
        f"SELECT id + {shift}, series_key, submitted_at, '', '', NOT EXISTS (SELECT 1 FROM incidents "
        f"WHERE root = 'gate:' || CAST(group_key AS TEXT) AND resolved_at IS NULL), {same} FROM gate_results"
    )
    op.execute(f"UPDATE quarantined_rows SET result_id = result_id + {shift}")
    if connection.dialect.name == "postgresql":
        op.execute("SELECT setval(pg_get_serial_sequence('check_results', 'id'), max(id)) FROM check_results")
    op.drop_table("gate_results")
    _index_where_set("check_results_by_gate", "check_results", "gate_id")
    _index_where_set("check_results_by_group", "check_results", "group_key")
    _index_where_set("check_results_alerting", "check_results", "alerting")
    _index_where_set("check_results_anomalies", "check_results", "anomaly", "evaluated_at")


def _file_merged_gates() -> None:
    """An incident now holds the reports of the gates that it explains."""
    connection = op.get_bind()
    merged = "SELECT root, merged_into, body FROM incidents WHERE root LIKE :gate AND resolved_at IS NULL"
    for root, holder, gate in connection.execute(
        sa.text(f"{merged} AND merged_into > 0"), {"gate": "gate:%"}
    ).all():
        if text := connection.scalar(sa.text("SELECT body FROM incidents WHERE id = :id"), {"id": holder}):
            body = json.loads(text)
            body.setdefault("gates", {})[root] = json.loads(gate)["report"]
            change = sa.text("UPDATE incidents SET body = :body WHERE id = :id")
            connection.execute(change, {"id": holder, "body": json.dumps(body)})


def _index_where_set(name: str, table: str, column: str, by: str | None = None) -> None:
    is_set = sa.text(f"{column} IS NOT NULL")
    op.create_index(name, table, [by or column], sqlite_where=is_set, postgresql_where=is_set)
