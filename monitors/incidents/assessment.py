"""Works out, for one root cause, whether it still harms anything and what."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from datetime import timedelta

from lineage.graph.identity import canonical, declarations_for, environment_of, shown
from lineage.names import Name
from lineage.settings import PRODUCTION
from lineage.snapshot import Snapshot
from lineage.status.diagnosis import Diagnosis, Root, diagnose
from lineage.status.faults import Finding
from lineage.status.overdue import missed_without_datasets, scheduled_job_of
from lineage.status.rerun import rerun_steps
from lineage.status.versions import latest_build
from lineage.trace.answers import Cause, CauseKind
from lineage.trace.downstream import with_downstream
from lineage.trace.report import describe
from monitors.incidents.records import Report

# A failure that we hear of later than this is history, and wakes nobody.
HISTORY = timedelta(days=2)


@dataclass(frozen=True)
class Assessment:
    report: Report
    # Whether it is worth an incident, and whether that is worth a message.
    is_fault: bool
    is_news: bool


def assess(
    snapshot: Snapshot,
    root: str,
    seen_at: Iterable[Name],
    previous: Report | None,
    environments: Collection[str],
) -> Assessment | None:
    """None once nothing is affected. Only faults in the given environments are worth an incident."""
    known = (canonical(snapshot, each) for each in (previous.datasets if previous else ()))
    diagnoses = [diagnose(snapshot, each) for each in with_downstream(snapshot, [*seen_at, *known])]
    cases = [
        (each, roots) for each in diagnoses if (roots := [r for r in each.roots if r.finding.root == root])
    ]
    lingering = [
        (each, roots) for each in diagnoses if (roots := _lingering_symptoms(snapshot, each, previous))
    ]
    symptoms = _symptoms_of(snapshot, root, diagnoses)
    symptoms |= {each.finding.root for _, roots in lingering for each in roots}
    roots = [each for _, found in cases for each in found]
    if not symptoms and all(each.finding.kind is CauseKind.SKIPPED for each in roots):
        # A skip is routine again once no check fails because of it.
        roots = []
    overdue = _overdue(snapshot, root) if not roots else None
    roots += [Root(overdue, breaks=True, fixed=False, path=[])] if overdue else []

    cause: Cause
    if roots:
        cause = describe(
            snapshot, min(roots, key=lambda each: (each.fixed, not each.breaks, len(each.path), each.path))
        )
    elif lingering and previous:
        cause = replace(previous.cause, fixed=True)
    else:
        return None
    affected = sorted((*cases, *lingering), key=lambda case: len(case[1][0].path))
    report = Report(
        cause=cause,
        datasets=list(dict.fromkeys(shown(snapshot, each.walk.start.dataset) for each, _ in affected)),
        rerun=rerun_steps(snapshot, affected, [overdue] if overdue else []),
        symptoms=sorted(symptoms),
        runbook=next(
            (
                d.runbook
                for each, _ in affected
                for d in declarations_for(snapshot, each.walk.start.dataset)
                if d.runbook
            ),
            None,
        ),
        fixed_at=((previous and previous.fixed_at) or snapshot.now) if cause.fixed else None,
    )
    if _environment(snapshot, cause) not in environments:
        return Assessment(report, is_fault=False, is_news=False)
    faults = [each.finding for each in roots if not each.finding.quiet]
    return Assessment(report, bool(faults or symptoms), bool(symptoms) or any(map(_is_news, faults)))


def _symptoms_of(snapshot: Snapshot, root: str, diagnoses: list[Diagnosis]) -> set[str]:
    """The checks that it explains, but for those that also failed for a reason of their own."""
    explained = {finding for each in diagnoses for finding, cause in each.symptoms.items() if cause == root}
    episodes = {(each.root, each.since) for each in explained}
    tables = {each.dataset for each in explained if each.dataset}
    unexplained = {
        found.finding.root
        for each in (*diagnoses, *(diagnose(snapshot, table) for table in tables))
        for found in each.roots
        if (len(found.path) == 1 and not found.fixed)
        or (found.finding.root, found.finding.since) not in episodes
    }
    return {each.root for each in explained} - unexplained


def _environment(snapshot: Snapshot, cause: Cause) -> str:
    of_job = snapshot.settings.environments.of_shape(cause.job, (), ()) if cause.job else PRODUCTION
    if of_job != PRODUCTION or cause.dataset is None:
        return of_job
    return environment_of(snapshot, canonical(snapshot, cause.dataset))


def _overdue(snapshot: Snapshot, root: str) -> Finding | None:
    job_id = scheduled_job_of(root)
    return None if job_id is None else missed_without_datasets(snapshot, job_id)


def _lingering_symptoms(snapshot: Snapshot, diagnosis: Diagnosis, previous: Report | None) -> list[Root]:
    """A table that is still stale after its cause was fixed is no new fault until it has been rebuilt."""
    if previous is None:
        return []
    since, fixed_at = previous.cause.since, previous.fixed_at or snapshot.now

    def awaits_rebuild(finding: Finding) -> bool:
        build = latest_build(snapshot, finding.dataset, snapshot.at) if finding.dataset else None
        is_unproven = finding.quiet if finding.guessed else not finding.breaks
        # The rerun itself may have loaded too little, or twice.
        is_misloaded = finding.excess or (finding.loaded_at is not None and finding.loaded_at > since)
        return is_unproven or (not is_misloaded and (build is None or build.started_at < fixed_at))

    explained = previous.symptoms
    return [
        each for each in diagnosis.roots if each.finding.root in explained and awaits_rebuild(each.finding)
    ]


def _is_news(finding: Finding) -> bool:
    return finding.learned_at is None or finding.learned_at - finding.latest_at <= HISTORY
