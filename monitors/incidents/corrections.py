"""A late event can show that the cause we named was not the root. That is no recovery, and no new fault."""

from collections.abc import Mapping

from lineage.status.faults import CauseKind
from monitors.incidents.assessment import Assessment
from monitors.incidents.causes import TRACED
from monitors.incidents.records import Incident


def corrected_roots(
    incidents: Mapping[str, Incident], assessments: Mapping[str, Assessment | None]
) -> dict[str, str]:
    """Each root that has just been withdrawn, with the older fault that has just taken its place."""
    traced = {root: each for root, each in assessments.items() if root.startswith(TRACED)}
    found = {root: each.report for root, each in traced.items() if each and each.is_fault}
    return {
        root: successor
        for root, incident in incidents.items()
        if root in traced and traced[root] is None
        if not (incident.report.cause.fixed or incident.clear_since or incident.dismissed)
        for successor, report in found.items()
        if successor not in incidents
        and report.cause.kind is not CauseKind.CHECK_FAILED
        and report.cause.since <= incident.opened_at
        and not set(report.datasets).isdisjoint(incident.report.datasets)
    }
