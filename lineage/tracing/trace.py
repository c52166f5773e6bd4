"""Puts a diagnosis into the words of the answer."""

from lineage.attempts import Attempt
from lineage.history import ancestors, latest_run
from lineage.identity import declarations_for, shown, spellings
from lineage.instants import TICK
from lineage.names import Name
from lineage.runs import Run
from lineage.schedules.sources import declared_jobs
from lineage.tracing.answers import Cause, CauseKind, Status, Symptom, Trace
from lineage.tracing.checks import checks_of
from lineage.tracing.diagnosis import Diagnosis, Root, diagnose
from lineage.tracing.findings import Finding
from lineage.tracing.gaps import gaps_at, why_unknown
from lineage.tracing.overdue import overruns_at
from lineage.tracing.rerun import rerun_steps
from lineage.tracing.tests import was_tested
from lineage.tracing.writers import latest_build
from lineage.view import View


def trace(view: View, dataset: Name, asked_as: Name | None = None) -> Trace:
    """`dataset` is a canonical name, as `lineage.lookup.find_dataset` returns."""
    diagnosis = diagnose(view, dataset)
    build = latest_build(view, dataset, view.at)
    status = _status(view, dataset, diagnosis, build)
    upstream = dict.fromkeys(stop.dataset for stop in diagnosis.walk.reached_from)
    gaps = [gap for each in upstream for gap in gaps_at(view, each)]
    overrunning = overruns_at(view, upstream)
    symptoms = {
        (each.dataset, each.check): Symptom(shown(view, each.dataset), each.check, each.message)
        for each in sorted(diagnosis.symptoms, key=lambda each: each.latest_at)
        if each.dataset and each.check
    }
    return Trace(
        dataset=asked_as if asked_as and asked_as in spellings(view, dataset) else shown(view, dataset),
        at=view.now,
        status=Status.AT_RISK if overrunning and status is Status.HEALTHY else status,
        causes=[describe(view, root) for root in diagnosis.roots],
        rerun=rerun_steps(view, [(diagnosis, diagnosis.roots)]) if diagnosis.roots else [],
        gaps=[why_unknown(view, dataset), *gaps] if status is Status.UNKNOWN else gaps,
        symptoms=list(symptoms.values()),
        overrunning=overrunning,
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
    )


def dataset_owner(view: View, dataset: Name) -> str | None:
    """From the config, or else from the dataset's own ownership facet."""
    build = latest_build(view, dataset, view.at)
    reported = (
        use.owner for use in (build.run.outputs if build else ()) if use.dataset in spellings(view, dataset)
    )
    return next(filter(None, (*(each.owner for each in declarations_for(view, dataset)), *reported)), None)


def job_owner(view: View, job_id: int, run: Run | None, dataset: Name | None) -> str | None:
    """The job's own owner, else the dataset's, else that of the nearest job around it."""
    run = run or latest_run(view, job_id, view.at)
    family = [run, *ancestors(view, run)] if run else []
    declared = declared_jobs(view)

    def owner_of(member_id: int, member: Run | None) -> str | None:
        configured = declared[member_id][1].owner if member_id in declared else None
        return configured or (member and member.latest(lambda event: event.shape.owner)) or None

    outer = (owner_of(each.job_id, each) for each in family[1:])
    return (
        owner_of(job_id, run) or (dataset and dataset_owner(view, dataset)) or next(filter(None, outer), None)
    )


def _owner(view: View, finding: Finding, run: Run | None) -> str | None:
    dataset = finding.dataset
    if finding.job is None:
        build = latest_build(view, dataset, view.at) if dataset else None
        return (
            (dataset and dataset_owner(view, dataset))
            or (build and job_owner(view, build.run.job_id, build.run, None))
            or None
        )
    owner = job_owner(view, run.job_id if run else finding.job.key, run, dataset)
    return (
        owner
        or (finding.turn and job_owner(view, finding.turn.run.job_id, finding.turn.run, None))
        or job_owner(view, finding.subject, None, None)
    )


def _status(view: View, dataset: Name, diagnosis: Diagnosis, build: Attempt | None) -> Status:
    if any(root.breaks for root in diagnosis.roots):
        return Status.BROKEN
    has_own_finding = any(each.stop == diagnosis.walk.start for each in diagnosis.walk.sightings)
    if not (build or has_own_finding or _was_checked(view, dataset) or was_tested(view, dataset)):
        return Status.UNKNOWN
    return Status.AT_RISK if diagnosis.roots else Status.HEALTHY


def _was_checked(view: View, dataset: Name) -> bool:
    connection = view.connection
    return any(
        each.verdict(connection, view.at) and not each.blind_spot(connection, view.at)
        for each in checks_of(view, dataset)
    )
