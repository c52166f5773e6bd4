"""Finds the root causes that a sweep must look at again, from the statuses that it has just worked out."""

from datetime import datetime

from lineage.snapshot import Snapshot, in_bounded_memory
from lineage.status.faults import Subject, SubjectKind
from lineage.status.table import StatusUpdate, stored_faults, subjects_touched
from monitors.config.sections import Config
from monitors.incidents.assessment import Assessment, assess
from monitors.incidents.records import Incident
from monitors.incidents.silence import group_silences, reports_by_root

# Incidents with other roots are not found by tracing.
TRACED = tuple(f"{kind}:" for kind in SubjectKind)


def assess_causes(
    snapshot: Snapshot, config: Config, incidents: dict[str, Incident], update: StatusUpdate
) -> dict[str, Assessment | None]:
    reports = {
        Subject.parse(root): report
        for root, report in reports_by_root(incidents).items()
        if root.startswith(TRACED)
    }
    due = reports_by_root(
        {root: incident for root, incident in incidents.items() if _is_due(incident, snapshot.now)}
    )
    touched = subjects_touched(snapshot, update) if reports else set()
    subjects = {
        subject for subject, group in update.faults.items() if any(fault.is_alerting for fault in group)
    }
    subjects |= {
        subject
        for subject, report in reports.items()
        if update.is_complete
        or str(subject) in due
        or not touched.isdisjoint((subject, *map(Subject.parse, report.symptoms)))
    }
    affected = stored_faults(snapshot, update, subjects)
    assessments = {
        str(subject): assess(
            snapshot, update, subject, affected[subject], reports.get(subject), config.alerts.environments
        )
        for subject in in_bounded_memory(snapshot, sorted(subjects))
    }
    return group_silences(snapshot, incidents, assessments) if update.jobs or assessments else assessments


def _is_due(incident: Incident, now: datetime) -> bool:
    """Its first message is about to go out."""
    return incident.announced is None and incident.announce_at is not None and incident.announce_at <= now
