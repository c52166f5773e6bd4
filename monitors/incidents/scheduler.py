"""Makes one fault of the missed runs of a silent scheduler. A job namespace stands for the scheduler."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime

from sqlalchemy import func, select

from lineage.facts import State
from lineage.runs.history import latest_run
from lineage.schedules.missed import miss_since
from lineage.schedules.sources import MOST_GRACE
from lineage.schedules.states import Reason
from lineage.snapshot import Snapshot
from lineage.status.explains import Link, Pair, explains
from lineage.status.faults import CauseKind, Fault, Subject, SubjectKind
from lineage.timestamps import EARLIEST, format_timestamp
from monitors.incidents.records import FaultReport, SilentScheduler, reports_by_subject
from monitors.incidents.sources import Ended, Faults, Incidents, OpenFault
from sql.schema import jobs, periods, run_events

# One job alone may just be paused.
LEAST_JOBS = 2


def with_silent_schedulers(snapshot: Snapshot, incidents: Incidents, faults: Faults) -> Faults:
    """The faults, with a scheduler's in the place of the missed runs that it explains."""
    known = {
        subject: OpenFault(report, notifies=False)
        for subject, report in reports_by_subject(incidents).items()
    }
    misses: dict[Subject, dict[Subject, OpenFault]] = {
        root: {} for root in incidents if root.kind is SubjectKind.SCHEDULER
    }
    for subject, fault in (known | faults).items():
        if not isinstance(fault, OpenFault) or (job := fault.report.cause.job) is None:
            continue
        if _awaits_scheduler(snapshot, subject, fault.report):
            misses.setdefault(Subject(SubjectKind.SCHEDULER, job.namespace), {})[subject] = fault
    grouped = dict(faults)
    for scheduler, found in misses.items():
        incident = incidents.get(scheduler)
        is_enough = _shows_silence([miss.report for miss in found.values()])
        if incident is None and (not is_enough or found.keys().isdisjoint(faults)):
            continue
        before = incident.report.silence if incident else None
        silence = _silence(
            snapshot, scheduler, before, {subject: miss.report for subject, miss in found.items()}
        )
        members = silence.members if silence else {}
        for subject in (before.members.keys() if before else set()) & found.keys() - members.keys():
            grouped[subject] = replace(found[subject], notifies=True)
        for subject in members:
            grouped.pop(subject, None)
        if silence:
            awaited = (incidents[root].notify_at for root in (scheduler, *members) if root in incidents)
            notifies = any(awaited) or any(found[subject].notifies for subject in members)
            if silence != before or notifies != bool(incident and incident.notify_at):
                grouped[scheduler] = OpenFault(_report(silence), notifies=notifies)
        elif incident:
            grouped[scheduler] = Ended()
    return grouped


def _shows_silence(misses: Collection[FaultReport]) -> bool:
    return len(misses) >= LEAST_JOBS or any(miss.cause.reason is Reason.SCHEDULER_DOWN for miss in misses)


def _awaits_scheduler(snapshot: Snapshot, subject: Subject, report: FaultReport) -> bool:
    """A missed run, or a run that stalled between the children that it schedules."""
    if report.cause.reason not in (None, Reason.SCHEDULER_DOWN):
        return False
    if report.cause.kind is not CauseKind.LOST or report.cause.job is None:
        return subject.kind is SubjectKind.SCHEDULE
    run = latest_run(snapshot, report.cause.job.key, snapshot.at)
    return run is not None and run.traits.schedules_children


def _silence(
    snapshot: Snapshot, scheduler: Subject, before: SilentScheduler | None, misses: dict[Subject, FaultReport]
) -> SilentScheduler | None:
    heard_at = _last_start(snapshot, scheduler.key)
    silent = Fault(CauseKind.MISSED, scheduler, 0, None, heard_at, snapshot.at, "")
    fresh = {
        subject
        for subject, miss in misses.items()
        if explains(Pair(miss.as_fault(subject), silent, link=Link.SCHEDULES))
    }
    if before is None:
        members = {subject: misses[subject] for subject in sorted(fresh)}
        return (
            SilentScheduler(scheduler.key, heard_at, None, members)
            if _shows_silence(members.values())
            else None
        )
    kept, since = misses.keys() & before.members.keys(), before.since
    back_at = before.back_at or (heard_at if heard_at > since else None)
    if back_at:
        # Jobs that fell due in the silence belong to it, even if their grace ran out afterwards.
        kept |= {subject for subject, miss in misses.items() if since < miss.cause.since < back_at}
        again = {subject: due_at for subject in kept if (due_at := _missed_after(snapshot, subject, back_at))}
        if len(fresh | {subject for subject, due_at in again.items() if due_at > heard_at}) >= LEAST_JOBS:
            since, back_at = heard_at, None
        else:
            # Passed over by a scheduler that is starting others: that is the job's own fault.
            kept -= {subject for subject, due_at in again.items() if due_at <= heard_at}
            if snapshot.now - back_at > MOST_GRACE:
                kept -= {subject for subject in kept if _was_not_made_up(snapshot, subject, misses[subject])}
    members = {subject: misses[subject] for subject in sorted(kept if back_at else kept | fresh)}
    return SilentScheduler(scheduler.key, since, back_at, members) if members else None


def _was_not_made_up(snapshot: Snapshot, subject: Subject, miss: FaultReport) -> bool:
    """A scheduler that comes back starts the latest run of each of its timetables, unless that is paused."""
    run = (
        latest_run(snapshot, int(subject.key), snapshot.at) if subject.kind is SubjectKind.SCHEDULE else None
    )
    return run is not None and run.traits.schedules_children and run.started_at < miss.cause.since


def _missed_after(snapshot: Snapshot, subject: Subject, since: datetime) -> datetime | None:
    miss = (
        miss_since(snapshot, int(subject.key), since, snapshot.at)
        if subject.kind is SubjectKind.SCHEDULE
        else None
    )
    return miss.due_at if miss else None


def _last_start(snapshot: Snapshot, namespace: str) -> datetime:
    """Only runs that a scheduler begins count: their children can outlive it."""
    run = run_events.c
    started = (
        select(run.event_time)
        .where(run.job_id == jobs.c.job_id, run.event_time <= snapshot.at, run.parent_key.is_(None))
        .where(run.state == State.START.value)
        .order_by(run.event_time.desc())
        .limit(1)
    )
    newest = (
        select(run.parent_key).where(run.job_id == jobs.c.job_id).order_by(run.event_time.desc()).limit(1)
    )
    # A job whose own events never arrive is seen to start by those of its children.
    reported = select(func.max(periods.c.first_seen)).where(
        periods.c.job_id == jobs.c.job_id, periods.c.first_seen <= snapshot.at, periods.c.due_at.is_not(None)
    )
    query = select(func.max(started.scalar_subquery()), func.max(reported.scalar_subquery())).where(
        jobs.c.namespace == namespace, newest.scalar_subquery().is_(None)
    )
    return max(filter(None, snapshot.connection.execute(query).one()), default=EARLIEST)


def _report(silence: SilentScheduler) -> FaultReport:
    reports = sorted(
        silence.members.values(),
        key=lambda report: (report.cause.fixed, report.cause.kind is CauseKind.LOST, report.cause.since),
    )
    since = f" since {format_timestamp(silence.since)}" if silence.since > EARLIEST else ""
    message = (
        f"Nothing in {silence.namespace} has started{since}. Check its scheduler, and that events arrive."
    )
    if any(report.cause.reason is Reason.SCHEDULER_DOWN for report in reports):
        message = f"The scheduler of {silence.namespace} is down, by its own health check. Start it again."
    if silence.back_at:
        message = f"Runs in {silence.namespace} are starting again, but not all that was missed is made up."
    plan = dict(step for report in reports for step in report.plan)
    return FaultReport(
        cause=replace(reports[0].cause, message=message, fixed=silence.back_at is not None),
        datasets=list(dict.fromkeys(dataset for report in reports for dataset in report.datasets)),
        rerun=list(plan),
        exposures=list(
            {exposure.consumer: exposure for report in reports for exposure in report.exposures}.values()
        ),
        actions=list(plan.values()),
        symptoms=sorted({*silence.members, *(symptom for report in reports for symptom in report.symptoms)}),
        silence=silence,
        runbook=next(filter(None, (report.runbook for report in reports)), None),
    )
