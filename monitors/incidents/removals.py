"""An incident whose check was removed ends, but must not pass for a repair."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime

from sqlalchemy import Connection

from lineage.graph.identity import canonical
from lineage.snapshot import Snapshot
from lineage.status.check_faults import checks_of
from monitors.incidents.records import Incident, check_root, save
from monitors.incidents.timeline import TimelineEntry, add_entry

REMOVED = "The check was removed while it failed, so the fault may remain."


def roots_without_checks(snapshot: Snapshot, incidents: Mapping[str, Incident]) -> set[str]:
    return {
        root
        for root, incident in incidents.items()
        if root.startswith("check:")
        and (dataset := incident.report.cause.dataset)
        and not incident.clear_since
        and all(check_root(each.key) != root for each in checks_of(snapshot, canonical(snapshot, dataset)))
    }


def note_removals(connection: Connection, incidents: Iterable[Incident], now: datetime) -> None:
    for incident in incidents:
        cause = incident.report.cause
        if not cause.message.startswith(REMOVED):
            incident.report = replace(
                incident.report, cause=replace(cause, message=f"{REMOVED}\n{cause.message}")
            )
            save(connection, incident)
            add_entry(connection, incident.id, TimelineEntry(now, "note", note=REMOVED))
