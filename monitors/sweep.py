"""Looks at what has changed or fallen due, and brings the incidents up to date."""

from collections.abc import Sequence
from datetime import datetime

from lineage.explore.sql_views import prepare, publish
from lineage.graph.sql_inputs import PARSING_SECONDS, link_parsed_inputs
from lineage.ingest.changes import clear_marks
from lineage.settings import Settings
from lineage.snapshot import open_snapshot
from lineage.status.refresh import pending_statuses
from lineage.status.table import save_statuses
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
        statuses = pending_statuses(snapshot, everything=everything)
        marks, incidents = statuses.marks, open_incidents(snapshot.connection)
        bookmarks = Bookmarks(snapshot.connection)
        assessments = assess_causes(snapshot, config, incidents, statuses)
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
        publication = prepare(snapshot, statuses.since)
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
        save_statuses(connection, statuses)
        publish(connection, publication)
        bookmarks.save(connection)
    clear_marks(store, marks)
