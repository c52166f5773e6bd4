"""Finds and deletes old gates that nothing waits on."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Connection, Select, delete, exists, select

from sql.schema.gates import gate_results, gate_runs, quarantined_rows

_run, _result, _row = gate_runs.c, gate_results.c, quarantined_rows.c


def spent_gates(cutoff: datetime) -> Select[str]:
    """Not those with an open incident, or with rows that are open or were resolved after the cutoff."""
    is_wanted = _row.resolved_at.is_(None) | (_row.resolved_at >= cutoff)
    return select(_run.id).where(
        _run.submitted_at < cutoff,
        _run.free_at.is_(None),
        ~exists().where(_result.gate_id == _run.id, _result.alerting),
        _run.id.not_in(select(_row.gate_id).where(is_wanted)),
    )


def delete_gates(connection: Connection, ids: Sequence[object]) -> None:
    connection.execute(delete(quarantined_rows).where(_row.gate_id.in_(ids)))
    connection.execute(delete(gate_results).where(_result.gate_id.in_(ids)))
    connection.execute(delete(gate_runs).where(_run.id.in_(ids)))
