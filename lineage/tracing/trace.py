"""Puts a diagnosis into the words of the answer."""

from lineage.history import ancestors
from lineage.horizon import FIX, is_beyond_horizon, why_untold
from lineage.identity import declarations_for, environment_of, shown, spellings
from lineage.instants import TICK
from lineage.names import Name
from lineage.owners import job_owner, responsible_for
from lineage.runs import Run
from lineage.tracing.answers import Cause, CauseKind, Gap, Status, Symptom, Trace
from lineage.tracing.changes import changes_behind
from lineage.tracing.checks import checks_of
from lineage.tracing.diagnosis import Root, diagnose, roots_of
from lineage.tracing.examination import own_findings
from lineage.tracing.findings import Finding
from lineage.tracing.gaps import gaps_at, why_unknown
from lineage.tracing.overdue import overruns_at
from lineage.tracing.rerun import rerun_steps
from lineage.tracing.set_aside import decisions_behind
from lineage.tracing.tests import was_tested
from lineage.tracing.writers import is_dropped, latest_build
from lineage.view import View


def trace(view: View, dataset: Name, asked_as: Name | None = None) -> Trace:
    """`dataset` is a canonical name, as `lineage.lookup.find_dataset` returns."""
    name = asked_as if asked_as and asked_as in spellings(view, dataset) else shown(view, dataset)
    if is_beyond_horizon(view):
        gaps = [Gap(name, why_untold(view), FIX)]
        return Trace(name, environment_of(view, dataset), view.now, Status.UNKNOWN, [], [], gaps)
    diagnosis = diagnose(view, dataset)
    build = latest_build(view, dataset, view.at)
    status = status_of(view, dataset)
    upstream = dict.fromkeys(stop.dataset for stop in diagnosis.walk.reached_from)
    gaps = [gap for each in upstream for gap in gaps_at(view, each)]
    overrunning = overruns_at(view, upstream)
    symptoms = {
        (each.dataset, each.check): Symptom(shown(view, each.dataset), each.check or "schedule", each.message)
        for each in sorted(diagnosis.symptoms, key=lambda each: each.latest_at)
        if each.dataset
    }
    return Trace(
        dataset=name,
        environment=environment_of(view, dataset),
        at=view.now,
        status=Status.AT_RISK if overrunning and status is Status.HEALTHY else status,
        causes=[describe(view, root) for root in diagnosis.roots],
        rerun=rerun_steps(view, [(diagnosis, diagnosis.roots)]) if diagnosis.roots else [],
        gaps=[why_unknown(view, dataset), *gaps]
        if status is Status.UNKNOWN and is_unseen(view, dataset)
        else gaps,
        symptoms=list(symptoms.values()),
        overrunning=overrunning,
        decisions=decisions_behind(view, diagnosis.walk),
        built_at=build.ended_at if build else None,
        built_by=build.run.job if build else None,
        runbook=next((each.runbook for each in declarations_for(view, dataset) if each.runbook), None),
    )


def describe(view: View, root: Root) -> Cause:
    finding = root.finding
    turn = finding.turn
    own_run = turn.run if turn and turn.child is None and finding.kind is not CauseKind.MISSED else None
    family = [own_run, *ancestors(view, own_run)] if own_run else []
    last_good = latest_build(view, finding.dataset, finding.since - TICK) if finding.dataset else None
    return Cause(
        kind=finding.kind,
        job=finding.job,
        run_id=(own_run.run_id or None) if own_run else None,
        dataset=finding.dataset and shown(view, finding.dataset),
        since=finding.since,
        fixed=root.fixed,
        message=finding.message,
        owner=_owner(view, finding, own_run),
        log_url=next(filter(None, (run.latest(lambda event: event.detail.log_url) for run in family)), None),
        path=[shown(view, each) for each in root.path],
        effect=Status.BROKEN if root.breaks else Status.AT_RISK,
        last_good=last_good.ended_at if last_good and not finding.bad_content and not finding.check else None,
        check=finding.check,
        changes=changes_behind(view, finding),
    )


def _owner(view: View, finding: Finding, run: Run | None) -> str | None:
    dataset = finding.dataset
    if finding.job is None:
        return responsible_for(view, dataset) if dataset else None
    owner = job_owner(view, run.job_id if run else finding.job.key, run, dataset)
    return (
        owner
        or (finding.turn and job_owner(view, finding.turn.run.job_id, finding.turn.run, None))
        or job_owner(view, finding.subject, None, None)
    )


def status_of(view: View, dataset: Name) -> Status:
    if is_beyond_horizon(view):
        return Status.UNKNOWN
    roots = roots_of(view, dataset)
    if any(root.breaks for root in roots):
        return Status.BROKEN
    if is_unseen(view, dataset):
        return Status.UNKNOWN
    if roots:
        return Status.AT_RISK
    is_unchecked = any(check.cannot_run(view.connection, view.at) for check in checks_of(view, dataset))
    return Status.UNKNOWN if is_unchecked else Status.HEALTHY


def is_unseen(view: View, dataset: Name) -> bool:
    """Whether it has been dropped, or nothing has built, failed to build, tested or checked it."""
    if is_beyond_horizon(view) or is_dropped(view, dataset, view.at):
        return True
    is_reported = latest_build(view, dataset, view.at) or own_findings(view, dataset, view.at)
    return not (is_reported or _was_checked(view, dataset) or was_tested(view, dataset))


def _was_checked(view: View, dataset: Name) -> bool:
    connection = view.connection
    return any(
        each.verdict(connection, view.at) and not each.blind_spot(connection, view.at)
        for each in checks_of(view, dataset)
    )
