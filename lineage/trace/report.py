"""A trace: a dataset's status with its root causes, the rerun plan, and what could not be seen."""

from collections.abc import Iterator

from sqlalchemy import bindparam, select

from lineage.attempts import Run
from lineage.facts import JobKind, Role, Storage
from lineage.graph.edges import inputs_of, jobs_touching, query_of
from lineage.graph.identity import canonical, declarations_for, environment_of, shown, spellings
from lineage.graph.overrides import Action, Decision, decision_on, is_retired
from lineage.graph.parents import parent_jobs
from lineage.names import Name
from lineage.runs.history import ancestors
from lineage.schedules.sources import schedule_of
from lineage.snapshot import FIX, Snapshot, is_beyond_horizon, why_pruned
from lineage.status.checks import checks_of
from lineage.status.diagnosis import Root, diagnose, roots_of
from lineage.status.examination import own_findings
from lineage.status.faults import Finding
from lineage.status.overdue import overruns_at
from lineage.status.owners import job_owner, responsible_for
from lineage.status.rerun import rerun_steps
from lineage.status.tests import was_tested
from lineage.status.versions import is_dropped, latest_build
from lineage.status.walk import Stop, Walk
from lineage.timestamps import TICK
from lineage.trace.answers import Cause, CauseKind, Gap, Status, Symptom, Trace
from lineage.trace.changes import changes_behind
from sql.schema import ignored_facets

STRUCTURED_LOGS = "Run dbt-ol with --consume-structured-logs, which reports every edge."

_IGNORED = (
    select(ignored_facets.c.facet, ignored_facets.c.reason)
    .where(ignored_facets.c.job_id == bindparam("job_id"), ignored_facets.c.digest == bindparam("digest"))
    .where(ignored_facets.c.facet.in_(["inputs", "timetable"]))
    .order_by(ignored_facets.c.facet)
)


def trace(snapshot: Snapshot, dataset: Name, asked_as: Name | None = None) -> Trace:
    """`dataset` is a canonical name, as `lineage.lookup.find_dataset` returns."""
    name = asked_as if asked_as and asked_as in spellings(snapshot, dataset) else shown(snapshot, dataset)
    if is_beyond_horizon(snapshot):
        gaps = [Gap(name, why_pruned(snapshot), FIX)]
        return Trace(name, environment_of(snapshot, dataset), snapshot.now, Status.UNKNOWN, [], [], gaps)
    diagnosis = diagnose(snapshot, dataset)
    build = latest_build(snapshot, dataset, snapshot.at)
    status = status_of(snapshot, dataset)
    upstream = dict.fromkeys(stop.dataset for stop in diagnosis.walk.reached_from)
    gaps = [gap for each in upstream for gap in gaps_at(snapshot, each)]
    overrunning = overruns_at(snapshot, upstream)
    symptoms = {
        (each.dataset, each.check): Symptom(
            shown(snapshot, each.dataset), each.check or "schedule", each.message
        )
        for each in sorted(diagnosis.symptoms, key=lambda each: each.latest_at)
        if each.dataset
    }
    return Trace(
        dataset=name,
        environment=environment_of(snapshot, dataset),
        at=snapshot.now,
        status=Status.AT_RISK if overrunning and status is Status.HEALTHY else status,
        causes=[describe(snapshot, root) for root in diagnosis.roots],
        rerun=rerun_steps(snapshot, [(diagnosis, diagnosis.roots)]) if diagnosis.roots else [],
        gaps=[why_unknown(snapshot, dataset), *gaps]
        if status is Status.UNKNOWN and is_unseen(snapshot, dataset)
        else gaps,
        symptoms=list(symptoms.values()),
        overrunning=overrunning,
        decisions=decisions_behind(snapshot, diagnosis.walk),
        built_at=build.ended_at if build else None,
        built_by=build.run.job if build else None,
        runbook=next((each.runbook for each in declarations_for(snapshot, dataset) if each.runbook), None),
    )


def describe(snapshot: Snapshot, root: Root) -> Cause:
    finding = root.finding
    turn = finding.turn
    own_run = turn.run if turn and turn.child is None and finding.kind is not CauseKind.MISSED else None
    family = [own_run, *ancestors(snapshot, own_run)] if own_run else []
    last_good = latest_build(snapshot, finding.dataset, finding.since - TICK) if finding.dataset else None
    return Cause(
        kind=finding.kind,
        job=finding.job,
        run_id=(own_run.run_id or None) if own_run else None,
        dataset=finding.dataset and shown(snapshot, finding.dataset),
        since=finding.since,
        fixed=root.fixed,
        message=finding.message,
        owner=_owner(snapshot, finding, own_run),
        log_url=next(filter(None, (run.latest(lambda event: event.detail.log_url) for run in family)), None),
        path=[shown(snapshot, each) for each in root.path],
        effect=Status.BROKEN if root.breaks else Status.AT_RISK,
        last_good=last_good.ended_at if last_good and not finding.bad_content and not finding.check else None,
        check=finding.check,
        changes=changes_behind(snapshot, finding),
    )


def _owner(snapshot: Snapshot, finding: Finding, run: Run | None) -> str | None:
    dataset = finding.dataset
    if finding.job is None:
        return responsible_for(snapshot, dataset) if dataset else None
    owner = job_owner(snapshot, run.job_id if run else finding.job.key, run, dataset)
    return (
        owner
        or (finding.turn and job_owner(snapshot, finding.turn.run.job_id, finding.turn.run, None))
        or job_owner(snapshot, finding.subject, None, None)
    )


def status_of(snapshot: Snapshot, dataset: Name) -> Status:
    if is_beyond_horizon(snapshot):
        return Status.UNKNOWN
    roots = roots_of(snapshot, dataset)
    if any(root.breaks for root in roots):
        return Status.BROKEN
    if is_unseen(snapshot, dataset):
        return Status.UNKNOWN
    if roots:
        return Status.AT_RISK
    is_unchecked = any(
        check.cannot_run(snapshot.connection, snapshot.at) for check in checks_of(snapshot, dataset)
    )
    return Status.UNKNOWN if is_unchecked else Status.HEALTHY


def is_unseen(snapshot: Snapshot, dataset: Name) -> bool:
    """Whether it has been dropped, or nothing has built, failed to build, tested or checked it."""
    if is_beyond_horizon(snapshot) or is_dropped(snapshot, dataset, snapshot.at):
        return True
    is_reported = latest_build(snapshot, dataset, snapshot.at) or own_findings(snapshot, dataset, snapshot.at)
    return not (is_reported or _was_checked(snapshot, dataset) or was_tested(snapshot, dataset))


def _was_checked(snapshot: Snapshot, dataset: Name) -> bool:
    connection = snapshot.connection
    return any(
        each.verdict(connection, snapshot.at) and not each.why_no_result(connection, snapshot.at)
        for each in checks_of(snapshot, dataset)
    )


def gaps_at(snapshot: Snapshot, dataset: Name) -> Iterator[Gap]:
    name = shown(snapshot, dataset)
    for check in checks_of(snapshot, dataset):
        if reason := check.why_no_result(snapshot.connection, snapshot.at):
            yield Gap(
                name, f"The check {check.name} cannot judge: {reason}", "Run `hopwatch check` to try it now."
            )
    if build := latest_build(snapshot, dataset, snapshot.at):
        for message, fix in (*_lineage_holes(snapshot, build.run), *_unread_facets(snapshot, build.run)):
            yield Gap(name, message, fix)


def why_unknown(snapshot: Snapshot, dataset: Name) -> Gap:
    name, writers = shown(snapshot, dataset), jobs_touching(snapshot, dataset, Role.WRITES)
    if writers and all(is_retired(snapshot, job_id) for job_id in writers):
        return Gap(
            name, "Its only writer is retired.", "The job is back in service as soon as it runs again."
        )
    if is_dropped(snapshot, dataset, snapshot.at):
        return Gap(name, "It has been dropped.", "It is judged again once a job writes it.")
    if writers:
        return Gap(name, "No run has finished writing it yet.", "Ask again when its job has ended.")
    if checks_of(snapshot, dataset):
        return Gap(name, "No job has reported writing it, and no check has a verdict.", "See why below.")
    fix = "Send OpenLineage events from the job that loads it, or give it a freshness check in the config."
    return Gap(name, "No job has reported writing it, and nothing has checked it.", fix)


def _lineage_holes(snapshot: Snapshot, run: Run) -> Iterator[tuple[str, str]]:
    from_sql = run.latest(lambda event: event.spec.query_names_inputs)
    parsed = query_of(snapshot, run) if from_sql else None
    if parsed and parsed.error:
        yield (
            f"The SQL of {run.job.name} could not be parsed, so inputs may be missing: {parsed.error}",
            STRUCTURED_LOGS,
        )
    if parsed:
        return
    for use in run.inputs:
        if use.storage is Storage.EPHEMERAL and not jobs_touching(
            snapshot, canonical(snapshot, use.dataset), Role.WRITES
        ):
            yield (
                f"It reads the ephemeral model {use.dataset.name}, whose own inputs were not sent.",
                STRUCTURED_LOGS,
            )
    if run.kind is JobKind.MODEL and not inputs_of(snapshot, run):
        yield (
            f"{run.job.name} listed no inputs and sent no SQL, so nothing above it can be seen.",
            STRUCTURED_LOGS,
        )


def _unread_facets(snapshot: Snapshot, run: Run) -> Iterator[tuple[str, str]]:
    asked = {"job_id": run.job_id, "digest": run.events[-1].digest}
    for facet, reason in snapshot.connection.execute(_IGNORED, asked):
        if facet == "inputs":
            yield (
                f"{run.job.name} listed an input that cannot be used: {reason}.",
                "Correct the name in the producer.",
            )
        elif not any(
            schedule_of(snapshot, each.job_id, snapshot.at)
            for each in parent_jobs(snapshot, run.job_id, snapshot.at)
        ):
            yield (
                f"Missed runs of {run.job.name} go unnoticed: {reason}.",
                "Declare the DAG's schedule in the config.",
            )


def decisions_behind(snapshot: Snapshot, walk: Walk) -> list[Decision]:
    found = {decision for stop in walk.reached_from for decision in _at_stop(snapshot, stop)}
    return sorted(found, key=lambda each: each.decided_at)


def _at_stop(snapshot: Snapshot, stop: Stop) -> Iterator[Decision]:
    """Those made since the version that the stop saw was built."""
    build = latest_build(snapshot, stop.dataset, stop.at)
    jobs = [
        job_id
        for role in (Role.WRITES, Role.MAY_FAIL_TESTS)
        for job_id in jobs_touching(snapshot, stop.dataset, role)
    ]
    jobs += [each.job_id for job_id in jobs for each in parent_jobs(snapshot, job_id, stop.at)]
    subjects = [
        (Action.ACCEPT, key) for key in (*jobs, *(each.key for each in checks_of(snapshot, stop.dataset)))
    ]
    for action, key in subjects + [
        (Action.RETIRE, job_id) for job_id in jobs if is_retired(snapshot, job_id)
    ]:
        if (decision := decision_on(snapshot, action, key)) and not (
            build and build.ended_at > decision.decided_at
        ):
            yield decision
