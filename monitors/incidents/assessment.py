"""Works out from the stored faults whether a root cause still affects anything, and what."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import timedelta

from lineage.graph.identity import canonical, environment_of
from lineage.settings import PRODUCTION
from lineage.snapshot import Snapshot
from lineage.status.faults import Subject, SubjectKind
from lineage.status.rerun import ordered_steps
from lineage.status.table import StatusUpdate, StoredFault, root_cause_of, stored_faults
from lineage.status.versions import latest_build
from lineage.trace.answers import Cause
from lineage.trace.report import describe
from monitors.incidents.records import Report

# A failure that we hear of later than this is imported history, and wakes nobody.
HISTORY = timedelta(days=2)


@dataclass(frozen=True)
class Assessment:
    report: Report
    # Whether it is worth an incident, and whether that is worth a message.
    is_fault: bool
    is_news: bool


def assess(
    snapshot: Snapshot,
    update: StatusUpdate,
    subject: Subject,
    affected: list[StoredFault],
    previous: Report | None,
    environments: Collection[str],
) -> Assessment | None:
    """None once nothing is affected. Only faults in the given environments are worth an incident."""
    affected = [fault for fault in affected if not fault.is_copy]
    explained = {episode for fault in affected for episode in fault.symptoms}
    earlier = {Subject.parse(root) for root in previous.symptoms} if previous else set()
    as_causes = stored_faults(snapshot, update, earlier | {symptom for symptom, _ in explained})
    # A check that also fails for a reason of its own is no symptom.
    symptoms = {
        symptom
        for symptom, _ in explained
        if all(
            (fault.distance > 1 or fault.fixed) and (symptom, fault.since) in explained
            for fault in as_causes[symptom]
        )
    }
    lingering = [
        symptom
        for symptom in sorted(earlier)
        if previous and _awaits_rebuild(snapshot, as_causes[symptom], previous)
    ]
    symptoms.update(lingering)
    if not symptoms and subject.kind is SubjectKind.SKIP:
        # A skip is routine again once no check fails because of it.
        affected = []
    if root := root_cause_of(snapshot, sorted(affected, key=lambda fault: (fault.fixed, not fault.breaks))):
        cause = describe(snapshot, root)
    elif lingering and previous:
        cause = replace(previous.cause, fixed=True)
    else:
        return None
    stale = (fault for symptom in lingering for fault in as_causes[symptom] if not fault.is_copy)
    nearest_first = sorted((*affected, *stale), key=lambda fault: fault.distance)
    report = Report(
        cause=cause,
        datasets=list(dict.fromkeys(fault.shown for fault in nearest_first if fault.shown)),
        rerun=ordered_steps([fault.repair for fault in nearest_first]),
        symptoms=sorted(map(str, symptoms)),
        runbook=next(filter(None, (fault.runbook for fault in nearest_first)), None),
        fixed_at=((previous and previous.fixed_at) or snapshot.now) if cause.fixed else None,
    )
    if _environment(snapshot, cause) not in environments:
        return Assessment(report, is_fault=False, is_news=False)
    delays = [fault.delay for fault in affected if fault.delay is not None]
    return Assessment(
        report, bool(delays or symptoms), bool(symptoms) or any(delay <= HISTORY for delay in delays)
    )


def _environment(snapshot: Snapshot, cause: Cause) -> str:
    of_job = snapshot.settings.environments.of_shape(cause.job, (), ()) if cause.job else PRODUCTION
    if of_job != PRODUCTION or cause.dataset is None:
        return of_job
    return environment_of(snapshot, canonical(snapshot, cause.dataset))


def _awaits_rebuild(snapshot: Snapshot, affected: list[StoredFault], previous: Report) -> bool:
    """A table that is still stale after its cause was fixed is no new fault until it has been rebuilt."""
    if (root := root_cause_of(snapshot, affected)) is None:
        return False
    fault = root.fault
    build = latest_build(snapshot, fault.dataset, snapshot.at) if fault.dataset else None
    is_unproven = fault.is_quiet if fault.is_automatic else not fault.breaks
    # The rerun itself may have loaded too little, or twice.
    is_misloaded = fault.excess or (fault.loaded_at is not None and fault.loaded_at > previous.cause.since)
    return is_unproven or (
        not is_misloaded and (build is None or build.started_at < (previous.fixed_at or snapshot.now))
    )
