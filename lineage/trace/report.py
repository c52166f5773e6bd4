"""A trace: a dataset's status with its root causes, the rerun plan, and what could not be seen."""

from collections.abc import Iterator

from sqlalchemy import bindparam, select

from lineage.attempts import Run
from lineage.facts import Role, Storage
from lineage.graph.edges import inputs_of, jobs_touching, query_of
from lineage.graph.identity import canonical, environment_of, shown, spellings
from lineage.graph.overrides import (
    Action,
    Decision,
    decision_on,
    has_decisions,
    is_out_of_service,
    is_retired,
)
from lineage.graph.parents import parent_jobs
from lineage.names import Name
from lineage.producers.registry import reconciler_of
from lineage.schedules.gaps import schedule_gaps
from lineage.schedules.overruns import describe_overruns
from lineage.snapshot import FIX, Snapshot, is_beyond_horizon, why_pruned
from lineage.status.assertion_faults import unanswered_tests
from lineage.status.check_faults import checks_of
from lineage.status.faults import Fault, Status
from lineage.status.owners import job_owner, responsible_for, runbook_of
from lineage.status.propagate import upstream_reads
from lineage.status.removed_writers import is_left_behind
from lineage.status.rerun import rerun_plan
from lineage.status.root_causes import RootCause, is_unseen, root_causes, status_of, symptoms_upstream
from lineage.status.versions import Read
from lineage.status.writer_faults import overruns_on
from lineage.status.writers import is_dropped, last_write, latest_attempt, latest_build
from lineage.timestamps import TICK
from lineage.trace.answers import Cause, Gap, Symptom, Trace
from lineage.trace.changes import changes_behind
from lineage.trace.downtime import downtime_gaps
from sql.schema import ignored_facets

_IGNORED = (
    select(ignored_facets.c.reason)
    .where(ignored_facets.c.job_id == bindparam("job_id"), ignored_facets.c.digest == bindparam("digest"))
    .where(ignored_facets.c.facet == "inputs")
)


def trace(snapshot: Snapshot, dataset: Name, asked_as: Name | None = None) -> Trace:
    """`dataset` is a canonical name, as `find_dataset` returns."""
    name = asked_as if asked_as and asked_as in spellings(snapshot, dataset) else shown(snapshot, dataset)
    if is_beyond_horizon(snapshot):
        gaps = [Gap(name, why_pruned(snapshot), FIX)]
        return Trace(name, environment_of(snapshot, dataset), snapshot.now, Status.UNKNOWN, [], [], gaps)
    status, reads = status_of(snapshot, dataset), upstream_reads(snapshot, dataset)
    gaps = (
        [why_unknown(snapshot, dataset)] if status is Status.UNKNOWN and is_unseen(snapshot, dataset) else []
    )
    upstream = list(dict.fromkeys(read.dataset for read in reads))
    gaps += [gap for table in upstream for gap in gaps_at(snapshot, table)]
    gaps += _unseen_sources(snapshot, upstream)
    attempts = filter(None, (latest_attempt(snapshot, table, snapshot.at) for table in upstream))
    gaps += downtime_gaps(snapshot, name, (attempt.run for attempt in attempts))
    symptoms = {
        (fault.dataset, fault.check): Symptom(
            shown(snapshot, fault.dataset),
            fault.check or ("row count" if fault.is_emptied else "schedule"),
            fault.message,
        )
        for fault in sorted(symptoms_upstream(snapshot, dataset), key=lambda fault: fault.latest_at)
        if fault.dataset
    }
    awaited = dict.fromkeys(read.dataset for read in reads if read.at == snapshot.at)
    decisions = {decision for read in reads for decision in _decisions_since_build(snapshot, read)}
    build, causes = last_write(snapshot, dataset), root_causes(snapshot, dataset)
    return Trace(
        dataset=name,
        environment=environment_of(snapshot, dataset),
        at=snapshot.now,
        status=status,
        causes=[describe(snapshot, cause) for cause in causes],
        rerun=rerun_plan(snapshot, {cause.fault.subject for cause in causes}, [dataset]),
        gaps=gaps,
        symptoms=list(symptoms.values()),
        overrunning=describe_overruns(
            (attempt, [shown(snapshot, table)])
            for table in awaited
            for attempt in overruns_on(snapshot, table)
        ),
        decisions=sorted(decisions, key=lambda decision: decision.decided_at),
        built_at=build.ended_at if build else None,
        built_by=build.run.job if build else None,
        runbook=runbook_of(snapshot, dataset),
    )


def describe(snapshot: Snapshot, cause: RootCause) -> Cause:
    fault, run = cause.fault, cause.fault.own_run
    log_urls = (
        member.latest(lambda event: event.detail.log_url) for member in ((run, *run.ancestors) if run else ())
    )
    last_good = latest_build(snapshot, fault.dataset, fault.since - TICK) if fault.dataset else None
    return Cause(
        kind=fault.kind,
        job=fault.job,
        run_id=(run.run_id or None) if run else None,
        dataset=fault.dataset and shown(snapshot, fault.dataset),
        since=fault.since,
        fixed=cause.fixed,
        message=fault.message,
        owner=_owner(snapshot, fault),
        log_url=next(filter(None, log_urls), None),
        path=[shown(snapshot, dataset) for dataset in cause.route.datasets()] if cause.route else [],
        effect=Status.BROKEN if cause.breaks else Status.AT_RISK,
        last_good=last_good.ended_at if last_good and not fault.bad_content and not fault.check else None,
        check=fault.check,
        changes=changes_behind(snapshot, fault),
        intervals=cause.intervals,
        reason=fault.reason,
    )


def _owner(snapshot: Snapshot, fault: Fault) -> str | None:
    dataset, run = fault.dataset, fault.own_run
    if fault.job is None:
        return responsible_for(snapshot, dataset) if dataset else None
    return (
        job_owner(snapshot, run.job_id if run else fault.job.key, run, dataset)
        or (fault.place and job_owner(snapshot, fault.place.run.job_id, fault.place.run, None))
        or job_owner(snapshot, fault.culprit, None, None)
    )


def gaps_at(snapshot: Snapshot, dataset: Name) -> Iterator[Gap]:
    name = shown(snapshot, dataset)
    for check in checks_of(snapshot, dataset):
        if reason := check.why_no_result(snapshot.connection, snapshot.at):
            message = f"The check {check.name} has no result: {reason.rstrip('.')}."
            is_learning = check.is_learning(snapshot.connection, snapshot.at)
            waits = is_learning and not check.cannot_run(snapshot.connection, snapshot.at)
            yield Gap(
                name, message, "Wait for it to learn." if waits else "Run `hopwatch check` to try it now."
            )
    for test, reason in unanswered_tests(snapshot, dataset):
        yield Gap(name, f"The test {test} has no result: {reason}", "Run it again, and read its log.")
    if build := latest_build(snapshot, dataset, snapshot.at):
        for message, fix in (*_lineage_holes(snapshot, build.run), *_unread_facets(snapshot, build.run)):
            yield Gap(name, message, fix)


def why_unknown(snapshot: Snapshot, dataset: Name) -> Gap:
    name, writers = shown(snapshot, dataset), jobs_touching(snapshot, dataset, Role.WRITES)
    if writers and all(is_out_of_service(snapshot, job_id) for job_id in writers):
        fate = "is retired" if any(is_retired(snapshot, job_id) for job_id in writers) else "has been removed"
        return Gap(name, f"Its only writer {fate}.", "The job is back in service as soon as it runs again.")
    if is_dropped(snapshot, dataset, snapshot.at):
        return Gap(name, "It has been dropped.", "It has a status again once a job writes it.")
    if is_left_behind(snapshot, dataset):
        return Gap(name, "Its model has left the project.", "It has a status again once a job writes it.")
    if writers:
        return Gap(name, "No run has finished writing it yet.", "Ask again when its job has ended.")
    if checks_of(snapshot, dataset):
        return Gap(name, "No job has reported writing it, and no check has a result.", "See why below.")
    fix = "In the config, list it under the outputs of the job that loads it, or give it a freshness check."
    return Gap(name, "No job has reported writing it, and nothing has checked it.", fix)


def _unseen_sources(snapshot: Snapshot, upstream: list[Name]) -> list[Gap]:
    """Whatever goes wrong there is invisible. The first dataset is the traced one."""
    builds = filter(None, (latest_build(snapshot, table, snapshot.at) for table in upstream))
    ephemeral = {
        source
        for build in builds
        for source, ref in inputs_of(snapshot, build.run).items()
        if ref.storage is Storage.EPHEMERAL
    }
    unseen = (table for table in upstream[1:] if table not in ephemeral and is_unseen(snapshot, table))
    return [why_unknown(snapshot, table) for table in unseen]


def _lineage_holes(snapshot: Snapshot, run: Run) -> Iterator[tuple[str, str]]:
    parsed = query_of(snapshot, run) if run.latest(lambda event: event.spec.query_names_inputs) else None
    ephemeral = (ref.dataset for ref in run.inputs if ref.storage is Storage.EPHEMERAL)
    unseen = [
        name for name in ephemeral if not jobs_touching(snapshot, canonical(snapshot, name), Role.WRITES)
    ]
    if gap := reconciler_of(run).lineage_gap(run, parsed.error if parsed else None, unseen):
        yield gap


def _unread_facets(snapshot: Snapshot, run: Run) -> Iterator[tuple[str, str]]:
    asked = {"job_id": run.job_id, "digest": run.events[-1].digest}
    for reason in snapshot.connection.scalars(_IGNORED, asked):
        yield (
            f"{run.job.name} listed an input that cannot be used: {reason}.",
            "Correct the name in the producer.",
        )
    yield from schedule_gaps(snapshot, run.job_id)


def _decisions_since_build(snapshot: Snapshot, read: Read) -> Iterator[Decision]:
    """So that an accepted failure does not pass for a repair."""
    if not has_decisions(snapshot):
        return
    build = latest_build(snapshot, read.dataset, read.at)
    jobs = [
        job_id
        for role in (Role.WRITES, Role.MAY_FAIL_TESTS)
        for job_id in jobs_touching(snapshot, read.dataset, role)
    ]
    jobs += [parent.job_id for job_id in jobs for parent in parent_jobs(snapshot, job_id, read.at)]
    accepted = [
        (Action.ACCEPT, key) for key in (*jobs, *(check.key for check in checks_of(snapshot, read.dataset)))
    ]
    for action, key in (
        *accepted,
        *((Action.RETIRE, job_id) for job_id in jobs if is_retired(snapshot, job_id)),
    ):
        decision = decision_on(snapshot, action, key)
        if decision and not (build and build.ended_at > decision.decided_at):
            yield decision
