"""The faults of jobs and checks, from the statuses that the sweep has just worked out."""

from collections.abc import Collection
from dataclasses import replace
from datetime import timedelta

from lineage.attempts import Attempt
from lineage.environments import PRODUCTION
from lineage.explore.impact import exposures_of
from lineage.graph.identity import canonical, environment_of
from lineage.graph.lookup import in_name_order, job_name
from lineage.graph.overrides import is_out_of_service
from lineage.graph.parents import jobs_within
from lineage.snapshot import Snapshot, in_bounded_memory
from lineage.status.check_faults import checks_of
from lineage.status.explains import TRACED
from lineage.status.faults import CauseKind, Subject, SubjectKind
from lineage.status.load_faults import LOAD_SIZE
from lineage.status.load_sizes import LASTS
from lineage.status.owners import dataset_owner, job_owner, owner_names
from lineage.status.rerun import ordered_steps
from lineage.status.table import StatusUpdate, StoredFault, root_cause_of, stored_faults, subjects_touched
from lineage.status.writers import latest_build
from lineage.timestamps import DAY
from lineage.trace.answers import Cause
from lineage.trace.report import describe
from monitors.anomaly.automatic import DROP_REPORTED_FOR
from monitors.checks.base import AUTO_SCHEMA, AUTO_VOLUME
from monitors.incidents.gates import was_stopped_by_gate
from monitors.incidents.records import FaultReport, reports_by_subject
from monitors.incidents.sources import Ended, Faults, Incidents, OpenFault

# A failure that we hear of later than this is imported history, and wakes nobody.
HISTORY = timedelta(days=2)

REMOVED = "The check was removed while it failed, so the fault may remain."
LAPSED = "No fix was seen: the change has lasted, and now counts as normal."


def traced_faults(
    snapshot: Snapshot,
    update: StatusUpdate,
    incidents: Incidents,
    due: Incidents,
    environments: Collection[str],
) -> Faults:
    """Looks only at what the update touches, and at the incidents whose first message is `due`."""
    reports = {
        subject: report for subject, report in reports_by_subject(incidents).items() if subject.kind in TRACED
    }
    touched = (subjects_touched(snapshot, update) if reports else set()) | reports_by_subject(due).keys()
    subjects = {
        subject for subject, group in update.faults.items() if any(fault.is_alerting for fault in group)
    }
    subjects |= {
        subject
        for subject, report in reports.items()
        if update.is_complete or not touched.isdisjoint((subject, *report.symptoms))
    }
    affected = stored_faults(snapshot, update, subjects)
    return {
        subject: _assess(snapshot, update, subject, affected[subject], reports.get(subject), environments)
        for subject in in_bounded_memory(snapshot, sorted(subjects))
    }


def unfixed_endings(snapshot: Snapshot, incidents: Incidents, faults: Faults) -> dict[Subject, str]:
    """The faults that end without a fix, and so must not pass for one, each with the reason."""
    reasons = {}
    for root, incident in incidents.items():
        fault, report = faults.get(root), incident.report
        is_over = isinstance(fault, Ended) or (fault is not None and fault.report.cause.fixed)
        if is_over and not incident.clear_since:
            is_new = not (report.cause.fixed or report.unfixed)
            if reason := _why_unfixed(snapshot, root, report.cause) if is_new else report.unfixed:
                reasons[root] = reason
    return reasons


def _why_unfixed(snapshot: Snapshot, root: Subject, cause: Cause) -> str | None:
    age = snapshot.now - cause.since
    if cause.check == LOAD_SIZE and root.kind is not SubjectKind.CHECK:
        return LAPSED if age >= LASTS else None
    if root.kind is not SubjectKind.CHECK or cause.dataset is None:
        return None
    checks = checks_of(snapshot, canonical(snapshot, cause.dataset))
    check = next((check for check in checks if str(check.key) == root.key), None)
    if check is None:
        # The week of a dropped table starts one poll before it fails.
        return LAPSED if cause.check == AUTO_SCHEMA and age >= DROP_REPORTED_FOR - DAY else REMOVED
    is_relearning = check.is_automatic and check.is_learning(snapshot.connection, snapshot.at)
    return LAPSED if cause.check == AUTO_VOLUME and is_relearning else None


def _assess(
    snapshot: Snapshot,
    update: StatusUpdate,
    subject: Subject,
    affected: list[StoredFault],
    previous: FaultReport | None,
    environments: Collection[str],
) -> OpenFault | Ended:
    """It has ended once it affects nothing. Only faults in the given environments are worth an incident."""
    affected = [fault for fault in affected if not fault.is_copy]
    explained = {episode for fault in affected for episode in fault.symptoms}
    earlier = set(previous.symptoms if previous else ())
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
    is_fixed = all(fault.fixed for fault in affected)
    lingering = [
        symptom
        for symptom in sorted(earlier)
        if previous and _awaits_rebuild(snapshot, as_causes[symptom], previous, is_fixed=is_fixed)
    ]
    symptoms.update(lingering)
    if not symptoms and subject.kind is SubjectKind.SKIP:
        # A skip is routine again once no check fails because of it.
        affected = []
    # A job may fail on one table after another. Its latest failure is the news.
    failures = sorted(filter(_is_open_failure, affected), key=lambda fault: fault.latest_at, reverse=True)
    has_several = len({fault.latest_at for fault in failures}) > 1
    worst_first = sorted(affected, key=lambda fault: (fault.fixed, not fault.breaks))
    if root := root_cause_of(snapshot, failures if has_several else worst_first):
        cause = describe(snapshot, root)
    elif lingering and previous:
        cause = replace(previous.cause, fixed=True)
    else:
        return Ended()
    scheduled = previous.scheduled_job if previous else None
    if root and (scheduled_id := root.fault.scheduled_job_id):
        scheduled = job_name(snapshot, scheduled_id)
        if scheduled != cause.job:
            cause = replace(cause, owner=_all_owners(snapshot, cause, scheduled_id, affected))
    stale = (fault for symptom in lingering for fault in as_causes[symptom] if not fault.is_copy)
    nearest_first = sorted((*affected, *stale), key=lambda fault: fault.distance)
    plan = ordered_steps([fault.repair for fault in nearest_first])
    tables = dict.fromkeys(fault.dataset for fault in nearest_first if fault.dataset)
    exposures = [exposure for table in tables for exposure in exposures_of(snapshot, table)]
    report = FaultReport(
        cause=cause,
        datasets=list(dict.fromkeys(fault.shown for fault in nearest_first if fault.shown)),
        rerun=[planned.step for planned in plan],
        actions=[planned.actions for planned in plan],
        symptoms=sorted(symptoms),
        exposures=list({exposure.consumer: exposure for exposure in exposures}.values()),
        runbook=next(filter(None, (fault.runbook for fault in nearest_first)), None),
        fixed_at=((previous and previous.fixed_at) or snapshot.now) if cause.fixed else None,
        last_failed_at=failures[0].latest_at if failures else None,
        has_several_failures=has_several,
        scheduled_job=scheduled if scheduled != cause.job else None,
    )
    if _environment(snapshot, cause) not in environments:
        return OpenFault(report, opens=False, notifies=False)
    delays = [fault.delay for fault in affected if fault.delay is not None]
    return OpenFault(
        report,
        opens=bool(delays or symptoms),
        notifies=bool(symptoms) or any(delay <= HISTORY for delay in delays),
        is_excused=previous is None and was_stopped_by_gate(snapshot.connection, cause),
    )


def _all_owners(
    snapshot: Snapshot, cause: Cause, scheduled_id: int, affected: list[StoredFault]
) -> str | None:
    """A run that did not start concerns the owner of each job in it."""
    jobs = in_name_order(snapshot, jobs_within(snapshot, scheduled_id))
    tables = (canonical(snapshot, fault.shown) for fault in affected if fault.is_own and fault.shown)
    others = {
        *(
            job_owner(snapshot, job_id, None, None)
            for job_id in jobs
            if not is_out_of_service(snapshot, job_id)
        ),
        *(dataset_owner(snapshot, table) for table in tables),
    }
    return ", ".join(owner_names(cause.owner, *sorted(filter(None, others)))) or None


def _is_open_failure(fault: StoredFault) -> bool:
    """On the dataset where it arose."""
    return fault.kind is CauseKind.FAILED and fault.distance == 1 and fault.breaks and not fault.fixed


def _environment(snapshot: Snapshot, cause: Cause) -> str:
    of_job = snapshot.settings.environments.of_shape(cause.job, (), ()) if cause.job else PRODUCTION
    if of_job != PRODUCTION or cause.dataset is None:
        return of_job
    return environment_of(snapshot, canonical(snapshot, cause.dataset))


def _awaits_rebuild(
    snapshot: Snapshot, affected: list[StoredFault], previous: FaultReport, *, is_fixed: bool
) -> bool:
    """A table that is still stale after its cause was fixed is no new fault until it has been rebuilt."""
    if (root := root_cause_of(snapshot, affected)) is None:
        return False
    fault = root.fault
    build = latest_build(snapshot, fault.dataset, snapshot.at) if fault.dataset else None
    is_unproven = fault.is_quiet if fault.is_automatic else not fault.breaks
    # The rerun itself may have loaded too little, or twice.
    is_misloaded = fault.excess or (fault.loaded_at is not None and fault.loaded_at > previous.cause.since)
    if fault.is_bucket and build:
        is_misloaded |= max(previous.cause.since, fault.intervals[0].end) < build.ended_at <= fault.latest_at
    is_rebuilt = build is not None and is_fixed and _follows_the_fix(snapshot, build, previous)
    return is_unproven or not (is_misloaded or is_rebuilt)


def _follows_the_fix(snapshot: Snapshot, build: Attempt, previous: FaultReport) -> bool:
    """The run that fixed it, and those right behind that, began before any sweep saw the fix."""
    cause, seen_at = previous.cause, previous.fixed_at or snapshot.now
    fix = latest_build(snapshot, canonical(snapshot, cause.dataset), seen_at) if cause.dataset else None
    if fix is None or fix.ended_at <= cause.since:
        return build.started_at >= seen_at
    return build.run is fix.run or build.started_at >= fix.ended_at
