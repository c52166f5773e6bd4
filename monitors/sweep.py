"""Looks at what has changed or fallen due, and brings the incidents up to date."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from lineage.environments import PRODUCTION
from lineage.facts import Role
from lineage.graph import current_outputs, datasets_touched, with_nested_jobs
from lineage.identity import canonical, declared_dataset, environment_of
from lineage.marks import clear_marks, due_marks
from lineage.names import Name
from lineage.publishing import prepare, publish
from lineage.schedules.assets import followers
from lineage.schedules.learned import learnable_job_ids
from lineage.schedules.sources import scheduled_job_ids
from lineage.settings import Settings
from lineage.sql_text import link_parsed_inputs
from lineage.tracing.diagnosis import diagnose
from lineage.tracing.overdue import missed_root, missed_without_datasets
from lineage.view import View, open_view
from lineage.wakeups import jobs_fallen_due, next_wakeup, save_wakeups
from monitors.alerts.dispatch import dispatch_digests
from monitors.bookmarks import Bookmarks
from monitors.config.sections import Config
from monitors.config.wiring import monitors_of, objectives_of
from monitors.incidents.announcer import Announcer
from monitors.incidents.assessment import Assessment, assess
from monitors.incidents.blind_spots import assess_blind_spots
from monitors.incidents.harms import Harms
from monitors.incidents.lifecycle import Downtime, Lifecycle
from monitors.incidents.outages import assess_outages
from monitors.incidents.records import Incident, Report, open_incidents
from monitors.incidents.silence import group_silences, reports_by_root
from monitors.slos.history import record_definitions
from monitors.slos.observations import append
from monitors.slos.sampling import sample
from sql.store import Store

# Senders retry for about this long, so a shorter absence of ours loses nothing.
HARMLESS_DOWNTIME = timedelta(seconds=10)
# Incidents with other roots are not found by tracing.
TRACED = ("job:", "missed:", "check:", "skip:")


def sweep(
    store: Store, config: Config, settings: Settings, now: datetime, *, everything: bool = False
) -> None:
    """`everything` is for the first sweep of a process, whose config may differ from the last one's."""
    link_parsed_inputs(store)
    objectives = objectives_of(config, settings)
    if everything:
        record_definitions(store, objectives, now, complete=True)
    with open_view(store, settings, now) as view:
        marks, incidents = due_marks(view.connection, view.at), open_incidents(view.connection)
        bookmarks = Bookmarks(view.connection)
        jobs = marks.job_ids | jobs_fallen_due(view)
        jobs |= followers(view, jobs)
        if everything:
            jobs.update(scheduled_job_ids(view), learnable_job_ids(view))
        assessments = _assess_causes(view, config, incidents, jobs, marks.datasets, everything=everything)
        assessments |= assess_outages(view, config, incidents)
        if everything or marks.datasets:
            assessments |= assess_blind_spots(
                view, monitors_of(config), None if everything else marks.datasets, incidents
            )
        harms = Harms(view, incidents, assessments, bookmarks)
        harms.weigh(objectives)
        observations = sample(view, objectives)
        wakeups = {job_id: next_wakeup(view, job_id) for job_id in jobs}
        publication = prepare(view, with_nested_jobs(view, jobs), marks.earliest)
    with store.write() as connection:
        announcer, downtime = (
            Announcer(connection, config, now),
            _downtime(bookmarks, config, now, is_first=everything),
        )
        Lifecycle(announcer, downtime).apply(assessments | harms.assessments, harms.by_root)
        dispatch_digests(
            connection, config.alerts.routes, config.public_url, bookmarks, announcer.is_silenced, now
        )
        append(connection, observations)
        save_wakeups(connection, wakeups)
        publish(connection, publication)
        bookmarks.save(connection)
        clear_marks(connection, marks)


def _assess_causes(
    view: View,
    config: Config,
    incidents: dict[str, Incident],
    jobs: set[int],
    checked: set[Name],
    *,
    everything: bool,
) -> dict[str, Assessment | None]:
    datasets = _datasets_of(view, jobs) | {declared_dataset(view, each) for each in checked}
    suspects = _suspects(view, jobs, datasets)
    reports = {root: each for root, each in reports_by_root(incidents).items() if root.startswith(TRACED)}
    untold = reports_by_root(
        {root: each for root, each in incidents.items() if _is_about_to_be_told(each, view.now)}
    )
    for root, report in reports.items():
        if everything or root in untold or _is_touched(view, report, jobs, datasets):
            suspects.setdefault(root, set())
    assessments = {
        root: assess(view, root, seen_at, reports.get(root), config.alerts.environments)
        for root, seen_at in sorted(suspects.items())
    }
    return group_silences(view, incidents, assessments) if jobs or assessments else assessments


def _downtime(bookmarks: Bookmarks, config: Config, now: datetime, *, is_first: bool) -> Downtime | None:
    """The last time that we were away, if ever."""
    last_sweep, bookmarks["swept"] = bookmarks.get("swept", now), now
    if is_first and now - last_sweep > config.sweep_every + HARMLESS_DOWNTIME:
        bookmarks.update(down=last_sweep, up=now)
    return (bookmarks["down"], bookmarks["up"]) if "down" in bookmarks else None


def _datasets_of(view: View, jobs: Iterable[int]) -> set[Name]:
    """What happens to a DAG also concerns the tables of the tasks in it that stayed silent."""
    return {
        dataset
        for job_id in with_nested_jobs(view, jobs)
        for dataset in current_outputs(view, job_id) | datasets_touched(view, job_id, Role.TESTS)
    }


def _suspects(view: View, jobs: Iterable[int], datasets: Iterable[Name]) -> dict[str, set[Name]]:
    """The roots that may need an incident, each with the datasets where it was seen."""
    suspects: dict[str, set[Name]] = {}
    for dataset in datasets:
        diagnosis = diagnose(view, dataset)
        for root in diagnosis.roots:
            if not root.finding.quiet:
                # A developer's copy that is never rebuilt must not keep production's incident open.
                home = environment_of(view, root.path[0])
                reached = (each for each in root.path if environment_of(view, each) in (home, PRODUCTION))
                suspects.setdefault(root.finding.root, set()).update(reached)
    for job_id in jobs:
        if missed_without_datasets(view, job_id):
            suspects.setdefault(missed_root(job_id), set())
    return suspects


def _is_touched(view: View, report: Report, jobs: set[int], datasets: set[Name]) -> bool:
    if not report.datasets:
        return bool(jobs)
    return any(canonical(view, each) in datasets for each in report.datasets)


def _is_about_to_be_told(incident: Incident, now: datetime) -> bool:
    return incident.announced is None and incident.announce_at is not None and incident.announce_at <= now
