"""A task that a gate stopped then fails in its scheduler. That is the gate's incident, and no second one."""

from collections.abc import Mapping
from datetime import timedelta

from sqlalchemy import Connection, select

from lineage.trace.answers import Cause
from monitors.gates.history import read_gate
from monitors.incidents.assessment import Assessment
from monitors.incidents.records import Incident
from sql.schema.gates import gate_runs

# From a gate's verdict to its task's FAIL event, by two clocks.
REPORTED_WITHIN = timedelta(minutes=10)
LONGEST_GATE = timedelta(hours=12)


def explained_by_gates(
    incidents: Mapping[str, Incident],
    joined: Mapping[str, list[Incident]],
    standing: Mapping[str, Assessment],
) -> dict[str, str]:
    """Each root with the gate's that explains it. A fault that began later is one of its own."""
    return {
        symptom: root
        for root, holder in incidents.items()
        for incident in (holder, *joined.get(root, ()))
        if (gate := incident.report.gate)
        for symptom in incident.report.symptoms
        if symptom != root
        and symptom in standing
        and standing[symptom].report.cause.since <= gate.latest_at + REPORTED_WITHIN
    }


def is_old_stop(connection: Connection, cause: Cause) -> bool:
    """Whether the task failed on our word. Its gate's incident may be over before the table is rebuilt."""
    if cause.job is None:
        return False
    run = gate_runs.c
    near = run.submitted_at.between(cause.since - LONGEST_GATE, cause.since + REPORTED_WITHIN)
    bodies = connection.scalars(select(run.body).where(run.job_id == cause.job.key, near))
    ended = [
        (abs(cause.since - gate.finished_at), gate) for gate in map(read_gate, bodies) if gate.finished_at
    ]
    # Of each mapped index, the try that ended nearest to the failure.
    nearest = {
        gate.run and (gate.run.run_id, gate.run.map_index): gate
        for distance, gate in sorted(ended, key=lambda each: each[0], reverse=True)
        if distance <= REPORTED_WITHIN
    }
    return any(each.stop for each in nearest.values())
