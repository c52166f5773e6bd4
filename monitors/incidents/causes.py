"""Finds the root causes that a sweep must look at again, from the jobs and tables that changed."""

from collections.abc import Iterator
from datetime import datetime
from itertools import chain

from lineage.facts import Role
from lineage.graph.edges import current_outputs, datasets_touched, with_nested_jobs
from lineage.graph.identity import canonical, declared_dataset, environment_of
from lineage.graph.lookup import in_name_order
from lineage.names import Name
from lineage.settings import PRODUCTION
from lineage.snapshot import Snapshot, in_bounded_memory
from lineage.status.diagnosis import diagnose, roots_of
from lineage.status.faults import Finding
from lineage.status.overdue import missed_root, missed_without_datasets
from lineage.trace.answers import CauseKind
from monitors.config.sections import Config
from monitors.incidents.assessment import Assessment, assess
from monitors.incidents.records import Incident, Report
from monitors.incidents.silence import group_silences, reports_by_root

# Incidents with other roots are not found by tracing.
TRACED = ("job:", "missed:", "check:", "skip:")

# The roots that may need an incident, each with the datasets where it was seen.
Suspects = dict[str, set[Name]]


def assess_causes(
    snapshot: Snapshot,
    config: Config,
    incidents: dict[str, Incident],
    jobs: set[int],
    checked: set[Name],
    *,
    everything: bool,
) -> dict[str, Assessment | None]:
    suspects: Suspects = {}
    datasets: set[Name] = set()
    declared = (declared_dataset(snapshot, each) for each in checked)
    for dataset in in_bounded_memory(snapshot, chain(_datasets_of(snapshot, jobs), declared)):
        if dataset not in datasets:
            datasets.add(dataset)
            _add_suspects(snapshot, dataset, suspects)
    for job_id in in_bounded_memory(snapshot, jobs):
        if missed_without_datasets(snapshot, job_id):
            suspects.setdefault(missed_root(job_id), set())
    reports = {root: each for root, each in reports_by_root(incidents).items() if root.startswith(TRACED)}
    untold = reports_by_root(
        {root: each for root, each in incidents.items() if _is_about_to_be_told(each, snapshot.now)}
    )
    for root, report in reports.items():
        if everything or root in untold or _is_touched(snapshot, report, jobs, datasets):
            suspects.setdefault(root, set())
    assessments = {
        root: assess(snapshot, root, seen_at, reports.get(root), config.alerts.environments)
        for root, seen_at in in_bounded_memory(snapshot, sorted(suspects.items()))
    }
    return group_silences(snapshot, incidents, assessments) if jobs or assessments else assessments


def _datasets_of(snapshot: Snapshot, jobs: set[int]) -> Iterator[Name]:
    """What happens to a DAG also concerns the tables of the tasks in it that stayed silent."""
    members = (
        each for job_id in in_name_order(snapshot, jobs) for each in with_nested_jobs(snapshot, [job_id])
    )
    for job_id in dict.fromkeys(members):
        yield from current_outputs(snapshot, job_id) | datasets_touched(snapshot, job_id, Role.TESTS)


def _add_suspects(snapshot: Snapshot, dataset: Name, suspects: Suspects) -> None:
    for root in roots_of(snapshot, dataset):
        if not root.finding.quiet or _is_harmful_skip(snapshot, dataset, root.finding):
            # A developer's copy that is never rebuilt must not keep production's incident open.
            home = environment_of(snapshot, root.path[0])
            reached = (each for each in root.path if environment_of(snapshot, each) in (home, PRODUCTION))
            suspects.setdefault(root.finding.root, set()).update(reached)


def _is_harmful_skip(snapshot: Snapshot, dataset: Name, finding: Finding) -> bool:
    """A skip is routine until a check fails because of it."""
    return finding.kind is CauseKind.SKIPPED and any(
        cause == finding.root and not symptom.quiet
        for symptom, cause in diagnose(snapshot, dataset).symptoms.items()
    )


def _is_touched(snapshot: Snapshot, report: Report, jobs: set[int], datasets: set[Name]) -> bool:
    if not report.datasets:
        return bool(jobs)
    return any(canonical(snapshot, each) in datasets for each in report.datasets)


def _is_about_to_be_told(incident: Incident, now: datetime) -> bool:
    return incident.announced is None and incident.announce_at is not None and incident.announce_at <= now
