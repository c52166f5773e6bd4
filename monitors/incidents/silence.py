"""Gathers the misses of a silent scheduler into one incident. A job namespace stands for the scheduler."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta

from sqlalchemy import func, select

from lineage.facts import State
from lineage.runs.history import latest_run
from lineage.schedules.missed import miss_since
from lineage.snapshot import Snapshot
from lineage.status.faults import CauseKind
from lineage.timestamps import EARLIEST, format_timestamp
from lineage.trace.answers import Cause
from monitors.incidents.assessment import Assessment
from monitors.incidents.records import Incident, Report, Silence, scheduled_job_of
from sql.schema import jobs, periods, run_events

# One job alone may just be paused.
LEAST_JOBS = 2
PREFIX = "silent:"
STALL_SLACK = timedelta(minutes=15)

Assessments = dict[str, Assessment | None]


def reports_by_root(incidents: Mapping[str, Incident]) -> dict[str, Report]:
    """The last report on each open cause, whether it has an incident of its own or shares one."""
    reports: dict[str, Report] = {}
    for root, incident in incidents.items():
        reports |= incident.report.silence.members if incident.report.silence else {root: incident.report}
    return reports


def group_silences(
    snapshot: Snapshot, incidents: Mapping[str, Incident], assessments: Assessments
) -> Assessments:
    known = {root: Assessment(report, True, False) for root, report in reports_by_root(incidents).items()}
    misses: dict[str, dict[str, Assessment]] = {
        root.removeprefix(PREFIX): {} for root in incidents if root.startswith(PREFIX)
    }
    for root, each in (known | assessments).items():
        if each and each.report.cause.job and _awaits_scheduler(snapshot, root, each.report):
            misses.setdefault(each.report.cause.job.namespace, {})[root] = each
    grouped = dict(assessments)
    for namespace, found in misses.items():
        incident = incidents.get(PREFIX + namespace)
        if incident is None and (len(found) < LEAST_JOBS or found.keys().isdisjoint(assessments)):
            continue
        before = incident.report.silence if incident else None
        silence = _silence(snapshot, namespace, before, {root: each.report for root, each in found.items()})
        members = silence.members if silence else {}
        for root in (before.members.keys() if before else set()) & found.keys() - members.keys():
            grouped[root] = replace(found[root], is_news=True)
        for root in members:
            grouped.pop(root, None)
        if silence:
            awaited = (
                incidents[root].announce_at for root in (PREFIX + namespace, *members) if root in incidents
            )
            is_news = any(awaited) or any(found[root].is_news for root in members)
            if silence != before or is_news != any(each.announce_at for each in filter(None, [incident])):
                grouped[PREFIX + namespace] = Assessment(_report(silence), True, is_news)
        elif incident:
            grouped[PREFIX + namespace] = None
    return grouped


def _awaits_scheduler(snapshot: Snapshot, root: str, report: Report) -> bool:
    """A missed run, or a DAG run that stalled between its tasks."""
    if report.cause.kind is not CauseKind.LOST or report.cause.job is None:
        return scheduled_job_of(root) is not None
    run = latest_run(snapshot, report.cause.job.key, snapshot.at)
    return run is not None and run.traits.schedules_children


def _fell_after(cause: Cause, instant: datetime) -> bool:
    """When a run stalled is only our guess, from its usual duration."""
    return cause.since + (STALL_SLACK if cause.kind is CauseKind.LOST else timedelta()) > instant


def _silence(
    snapshot: Snapshot, namespace: str, before: Silence | None, misses: dict[str, Report]
) -> Silence | None:
    heard_at = _last_start(snapshot, namespace)
    fresh = {
        root for root, each in misses.items() if _fell_after(each.cause, heard_at) and not each.cause.fixed
    }
    if before is None:
        members = {root: misses[root] for root in sorted(fresh)}
        return Silence(namespace, heard_at, None, members) if len(fresh) >= LEAST_JOBS else None
    roots, since = misses.keys() & before.members.keys(), before.since
    back_at = before.back_at or (heard_at if heard_at > since else None)
    if back_at:
        # Jobs that fell due in the silence belong to it, even if their grace ran out afterwards.
        roots |= {root for root, each in misses.items() if since < each.cause.since < back_at}
        again = {root: due_at for root in roots if (due_at := _missed_after(snapshot, root, back_at))}
        if len(fresh | {root for root, due_at in again.items() if due_at > heard_at}) >= LEAST_JOBS:
            since, back_at = heard_at, None
        else:
            # Passed over by a scheduler that is starting others: that is the job's own fault.
            roots -= {root for root, due_at in again.items() if due_at <= heard_at}
    members = {root: misses[root] for root in sorted(roots if back_at else roots | fresh)}
    return Silence(namespace, since, back_at, members) if members else None


def _missed_after(snapshot: Snapshot, root: str, instant: datetime) -> datetime | None:
    miss = miss_since(snapshot, scheduled_job_of(root) or 0, instant, snapshot.at)
    return miss.due_at if miss else None


def _last_start(snapshot: Snapshot, namespace: str) -> datetime:
    """Only runs that a scheduler begins count: tasks under way can outlive it."""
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
    # A DAG whose own events never arrive is seen to start by those of its tasks.
    reported = select(func.max(periods.c.first_seen)).where(
        periods.c.job_id == jobs.c.job_id, periods.c.first_seen <= snapshot.at
    )
    query = select(func.max(started.scalar_subquery()), func.max(reported.scalar_subquery())).where(
        jobs.c.namespace == namespace, newest.scalar_subquery().is_(None)
    )
    return max(filter(None, snapshot.connection.execute(query).one()), default=EARLIEST)


def _report(silence: Silence) -> Report:
    reports = sorted(
        silence.members.values(),
        key=lambda each: (each.cause.fixed, each.cause.kind is CauseKind.LOST, each.cause.since),
    )
    since = f" since {format_timestamp(silence.since)}" if silence.since > EARLIEST else ""
    message = (
        f"Nothing in {silence.namespace} has started{since}. Check its scheduler, and that events arrive."
    )
    if silence.back_at:
        message = f"Runs in {silence.namespace} are starting again, but not all that was missed is made up."
    return Report(
        cause=replace(reports[0].cause, message=message, fixed=silence.back_at is not None),
        datasets=list(dict.fromkeys(dataset for each in reports for dataset in each.datasets)),
        rerun=list(dict.fromkeys(step for each in reports for step in each.rerun)),
        symptoms=sorted({*silence.members, *(symptom for each in reports for symptom in each.symptoms)}),
        silence=silence,
        runbook=next(filter(None, (each.runbook for each in reports)), None),
    )
