"""A gate that stops for a fault upstream is part of that fault's incident, and no second alert."""

from collections.abc import Mapping

from sqlalchemy import Connection, select

from monitors.incidents.records import GATE, Incident, from_row
from sql.schema import incidents as stored


def joined_gates(connection: Connection, incidents: Mapping[str, Incident]) -> dict[str, list[Incident]]:
    """The gates' incidents that are merged into open ones and not over, by the root that holds them."""
    roots = {each.id: root for root, each in incidents.items()}
    query = select(stored).where(
        stored.c.merged_into.in_(roots), stored.c.resolved_at.is_(None), stored.c.root.startswith(GATE)
    )
    joined: dict[str, list[Incident]] = {}
    for row in connection.execute(query.order_by(stored.c.id)) if roots else ():
        joined.setdefault(roots[row.merged_into], []).append(from_row(row))
    return joined


def holder_of(
    gate: Incident, incidents: Mapping[str, Incident], joined: Mapping[str, list[Incident]]
) -> str | None:
    """The root to join. None unless each cause has an incident that people hear of."""
    causes = gate.report.gate.causes if gate.report.gate else []
    if not causes or gate.resolved_at:
        return None
    holders: dict[str, str] = {}
    for root, each in incidents.items():
        if each is not gate and each.announce_at and not (each.resolved_at or each.clear_since):
            members = each.report.silence.members if each.report.silence else ()
            symptoms = (name for one in (each, *joined.get(root, ())) for name in one.report.symptoms)
            holders |= dict.fromkeys((root, *members, *symptoms), root)
    return holders[causes[0]] if holders.keys() >= set(causes) else None


def stopped_runs(gates: list[Incident]) -> list[str]:
    troubles = (each.report.gate for each in gates)
    return [each.run for each in troubles if each and each.stopped and each.run]
