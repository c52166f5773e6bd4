"""Looks at what has changed or fallen due, and brings the statuses and the incidents up to date."""

from collections.abc import Sequence
from datetime import datetime

from lineage.explore.sql_views import prepare, publish
from lineage.graph.sql_inputs import PARSING_SECONDS, link_parsed_inputs
from lineage.indexes import pending_indexes
from lineage.ingest.changes import clear_marks
from lineage.settings import Settings
from lineage.snapshot import MOST_REMEMBERED, MOST_REMEMBERED_IN_ORDER, open_snapshot
from lineage.status.faults import SubjectKind
from lineage.status.refresh import pending_statuses
from lineage.status.table import save_statuses
from monitors.airflow.progress import progress_of
from monitors.config.sections import Config
from monitors.config.settings import objectives_of
from monitors.contracts.catalog import ContractProblem
from monitors.gates.results import forget_changes, lock_gates, pending_changes
from monitors.incidents.causes import traced_faults, unfixed_endings
from monitors.incidents.deadlines import DeadlineFaults
from monitors.incidents.downtime import note_sweep
from monitors.incidents.gates import gate_faults
from monitors.incidents.grouping import Grouping
from monitors.incidents.lifecycle import IncidentLifecycle
from monitors.incidents.notifications import Notifier
from monitors.incidents.records import open_incidents
from monitors.incidents.scheduler import with_silent_schedulers
from monitors.incidents.slos import SloFaults
from monitors.incidents.sources import (
    backlog_at,
    check_errors,
    contract_faults,
    kafka_faults,
    scheduler_api_faults,
    warehouse_faults,
)
from monitors.slos.objectives import record_definitions
from monitors.slos.observations import append, sample
from monitors.watermarks import Watermarks
from sql.store import Store

# After this many missed sweeps, a command takes it that no server uses the store.
SWEEPS_MISSED = 4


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
    most_remembered = MOST_REMEMBERED_IN_ORDER if everything else MOST_REMEMBERED
    with open_snapshot(store, settings, now, most_remembered=most_remembered) as snapshot:
        statuses = pending_statuses(snapshot, everything=everything)
        incidents, watermarks = open_incidents(snapshot.connection), Watermarks(snapshot.connection)
        gates, backlog = pending_changes(snapshot.connection), backlog_at(snapshot, config, watermarks)
        is_due = Notifier(snapshot.connection, config, now).is_due
        due = {
            root: incident
            for root, incident in incidents.items()
            if not incident.notified and is_due(incident)
        }

        faults = traced_faults(snapshot, statuses, incidents, due, config.alerts.environments)
        if statuses.jobs or faults or any(root.kind is SubjectKind.SCHEDULER for root in incidents):
            faults = with_silent_schedulers(snapshot, incidents, faults)
        faults |= gate_faults(snapshot.connection, gates, incidents, now)
        faults |= warehouse_faults(snapshot, config, incidents, everything=everything)
        faults |= contract_faults(unusable, incidents, now)
        faults |= kafka_faults(backlog, incidents)
        polls = {api.namespace: progress_of(snapshot.connection, api.namespace) for api in config.airflow}
        faults |= scheduler_api_faults(polls, incidents, now)
        checked = None if everything else statuses.marks.datasets
        faults |= check_errors(snapshot, config, incidents, checked)
        holders = Grouping(incidents, faults).holders()
        lateness = DeadlineFaults(snapshot, incidents, holders, watermarks).evaluate(statuses)
        if lateness.faults:
            faults |= lateness.faults
            holders = Grouping(incidents, faults).holders()
        slos = SloFaults(snapshot, statuses, incidents, holders, watermarks, lateness.late)
        slos.evaluate(objectives)

        unfixed = unfixed_endings(snapshot, incidents, faults)
        observations = sample(snapshot, objectives, events_awaited=bool(backlog and backlog.is_awaited))
        indexes = pending_indexes(snapshot, statuses)
        publication = prepare(snapshot, statuses.since)
    with store.write() as connection:
        if gates:
            lock_gates(connection)
        notifier = Notifier(connection, config, now)
        lifecycle = IncidentLifecycle(
            notifier, note_sweep(connection, watermarks, config, now, is_first=everything)
        )
        notifier.repeat_closings()
        lifecycle.note_unfixed(unfixed, faults)
        lifecycle.apply(faults | slos.faults, slos.impacts, lateness.risks)
        lifecycle.notify(backlog)
        notifier.notify_new_routes(lifecycle.incidents.values())
        notifier.send_digests(watermarks)
        forget_changes(connection, gates)
        append(connection, observations + lateness.observations)
        save_statuses(connection, statuses)
        for index in indexes:
            index.save(connection)
        publish(connection, publication)
        watermarks.save(connection)
    clear_marks(store, statuses.marks)


def sweep_gates(store: Store, config: Config, now: datetime, *, notify: bool = False) -> bool:
    """The gates' part of a sweep, for a command. Returns False if it is left to a running server."""
    with store.write() as connection:
        swept_at = Watermarks(connection).get("swept")
        if swept_at and now - swept_at < SWEEPS_MISSED * config.sweep_every:
            return False
        lock_gates(connection)
        lifecycle, gates = IncidentLifecycle(Notifier(connection, config, now)), pending_changes(connection)
        lifecycle.apply(gate_faults(connection, gates, lifecycle.incidents, now), {})
        forget_changes(connection, gates)
        for root, incident in lifecycle.incidents.items():
            if notify and root.kind is SubjectKind.GATE:
                # Nobody will be there when `group_wait` is over.
                incident.notify_at = min(now, incident.notify_at or now)
                lifecycle.notifier.notify(incident)
    return True
