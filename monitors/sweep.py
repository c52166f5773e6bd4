"""Looks at what has changed or fallen due, and brings the incidents up to date."""

from collections.abc import Sequence
from datetime import datetime

from lineage.explore.sql_views import prepare, publish
from lineage.graph.lookup import in_name_order
from lineage.graph.sql_inputs import PARSING_SECONDS, link_parsed_inputs
from lineage.ingest.changes import clear_marks, due_marks
from lineage.schedules.assets import followers
from lineage.schedules.learned import learnable_job_ids
from lineage.schedules.sources import scheduled_job_ids
from lineage.settings import Settings
from lineage.snapshot import in_bounded_memory, open_snapshot
from lineage.status.wakeups import jobs_fallen_due, next_wakeup, save_wakeups
from monitors.alerts.dispatch import dispatch_due
from monitors.bookmarks import Bookmarks
from monitors.config.sections import Config
from monitors.config.wiring import monitors_of, objectives_of
from monitors.contracts.catalog import ContractProblem
from monitors.contracts.faults import assess_contracts
from monitors.downtime import note_sweep
from monitors.incidents.announcer import Announcer
from monitors.incidents.blind_spots import assess_blind_spots
from monitors.incidents.causes import assess_causes
from monitors.incidents.harms import Harms
from monitors.incidents.lifecycle import Lifecycle
from monitors.incidents.outages import assess_outages
from monitors.incidents.records import open_incidents
from monitors.incidents.removals import note_removals, roots_without_checks
from monitors.kafka.backlog import assess_backlog, backlog_at
from monitors.slos.history import record_definitions
from monitors.slos.observations import append
from monitors.slos.sampling import sample
from sql.store import Store


def sweep(
    store: Store,
    config: Config,
    settings: Settings,
    now: datetime,
    *,
    everything: bool = False,
    unusable: Sequence[ContractProblem] = (),
) -> None:
    """`everything` is for the first sweep of a process or of a config, which may differ from the last."""
    link_parsed_inputs(store, PARSING_SECONDS)
    objectives = objectives_of(config, settings)
    # Every time, since a command that was run with another config records its own.
    record_definitions(store, objectives, now, complete=True)
    with open_snapshot(store, settings, now) as snapshot:
        marks, incidents = due_marks(snapshot.connection, snapshot.at), open_incidents(snapshot.connection)
        bookmarks = Bookmarks(snapshot.connection)
        jobs = marks.jobs.keys() | jobs_fallen_due(snapshot)
        jobs |= followers(snapshot, jobs)
        if everything:
            jobs.update(scheduled_job_ids(snapshot), learnable_job_ids(snapshot))
        assessments = assess_causes(snapshot, config, incidents, jobs, marks.datasets, everything=everything)
        assessments |= assess_outages(snapshot, config, incidents, everything=everything)
        assessments |= assess_contracts(unusable, incidents, now)
        backlog = backlog_at(snapshot, config, bookmarks)
        assessments |= assess_backlog(backlog, incidents)
        if everything or marks.datasets:
            assessments |= assess_blind_spots(
                snapshot, monitors_of(config), None if everything else marks.datasets, incidents
            )
        removed = roots_without_checks(snapshot, incidents) if everything else set()
        harms = Harms(snapshot, incidents, assessments, bookmarks)
        harms.weigh(objectives)
        observations = sample(snapshot, objectives, events_awaited=bool(backlog and backlog.is_awaited))
        wakeups = {
            job_id: next_wakeup(snapshot, job_id)
            for job_id in in_bounded_memory(snapshot, in_name_order(snapshot, jobs))
        }
        publication = prepare(snapshot, dict.fromkeys(jobs, now) | marks.jobs)
    with store.write() as connection:
        announcer = Announcer(connection, config, now)
        announcer.pass_on(bookmarks)
        downtime = note_sweep(connection, bookmarks, config, now, is_first=everything)
        lifecycle = Lifecycle(announcer, downtime, backlog.may_clear if backlog else None)
        note_removals(
            connection, (each for root, each in lifecycle.incidents.items() if root in removed), now
        )
        lifecycle.apply(assessments | harms.assessments, harms.by_root)
        dispatch_due(
            connection, config.alerts.routes, config.public_url, bookmarks, announcer.is_silenced, now
        )
        append(connection, observations)
        save_wakeups(connection, wakeups)
        publish(connection, publication)
        bookmarks.save(connection)
    clear_marks(store, marks)
