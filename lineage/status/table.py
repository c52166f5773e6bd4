"""The stored status of every dataset and job, with their open faults. All of it can be derived again."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

import msgspec
from sqlalchemy import Column, Connection, Select, delete, select

from lineage.attempts import Run
from lineage.environments import PRODUCTION
from lineage.facts import Outcome, Storage
from lineage.graph.edges import outputs_of, writes_anything
from lineage.graph.environments import builds_elsewhere, production_runs
from lineage.graph.identity import environment_of, same_datasets, shown
from lineage.graph.lookup import job_ids_named
from lineage.graph.overrides import (
    accepted_intervals,
    accepted_until,
    excused_until,
    is_out_of_service,
    is_retired,
)
from lineage.ingest.changes import Marks
from lineage.names import Name, key_of
from lineage.runs.history import declaration, latest_run
from lineage.schedules.missed import is_abandoned, is_overdue, next_deadline
from lineage.schedules.overruns import overruns_at
from lineage.schedules.states import current_state
from lineage.snapshot import Snapshot
from lineage.status.check_faults import checks_of
from lineage.status.dataset_faults import own_faults
from lineage.status.faults import CauseKind, Fault, Status, Subject
from lineage.status.job_faults import faults_without_datasets
from lineage.status.missed_faults import next_change_of_misses
from lineage.status.owners import runbook_of
from lineage.status.propagate import impact_on
from lineage.status.rerun import Repair, repair_of, repair_without_dataset
from lineage.status.root_causes import RootCause, as_causes, job_causes, root_causes, status_of
from lineage.status.versions import Read
from lineage.status.writers import writer_records
from lineage.timestamps import TICK
from sql.columns import microseconds, to_json
from sql.schema import dataset_status, faults, job_status, status_basis
from sql.upserts import Row, delete_among, replace_rows

KEYS_PER_QUERY = 500
# The key of the dataset in a job's own fault, and of the job in a dataset's.
NOBODY = 0
ABANDONED_RECHECK = timedelta(hours=1)


class StoredFault(msgspec.Struct, omit_defaults=True):
    """What one subject does to one dataset, or to a job that has none."""

    subject: Subject
    # The canonical name, and the one to show.
    dataset: Name | None
    shown: Name | None
    job_id: int
    origin: Name | None
    kind: CauseKind
    since: datetime
    latest_at: datetime
    breaks: bool
    fixed: bool
    # The number of datasets from the origin to this one.
    distance: int
    repair: Repair
    # It is a fault of this dataset's own writers or checks.
    is_own: bool = False
    # Somebody should hear of it. For those that are not quiet, how late the promptest was reported.
    is_alerting: bool = False
    delay: timedelta | None = None
    # A developer's copy, which must not keep production's incident open.
    is_copy: bool = False
    # The failing checks that it explains, each with the start of its streak.
    symptoms: list[tuple[Subject, datetime]] = []
    runbook: str | None = None


@dataclass(frozen=True)
class DatasetStatus:
    dataset: Name
    shown: Name
    status: Status
    # Changes whenever that of a dataset downstream might.
    signature: int
    has_checks: bool
    # When time alone may change it.
    due_at: datetime | None
    faults: list[StoredFault]


@dataclass(frozen=True)
class JobStatus:
    job_id: int
    # Of its last run in production.
    outcome: Outcome | None
    # A run of it, or of the job around it, is due and has not started.
    missed: bool
    retired: bool
    overrunning: bool
    # It writes a view, so it reads its inputs without running.
    is_view: bool
    # Changes whenever all its past runs, or those of the jobs inside it, must be read anew.
    signature: int
    # The start of its oldest run whose outcome may still change.
    unsettled_since: datetime | None
    due_at: datetime | None
    faults: list[StoredFault]


@dataclass
class StatusUpdate:
    """What differs, or may differ, from the stored rows."""

    basis: tuple[int, int]
    marks: Marks
    # True if it replaces them all.
    is_complete: bool = False
    # By the key of the canonical name. None for one that has joined another, or is no longer declared.
    datasets: dict[int, DatasetStatus | None] = field(default_factory=dict)
    jobs: dict[int, JobStatus] = field(default_factory=dict)
    # For each job, from when its runs may have changed.
    since: dict[int, datetime] = field(default_factory=dict)

    @cached_property
    def faults(self) -> dict[Subject, list[StoredFault]]:
        by_subject: dict[Subject, list[StoredFault]] = {}
        holders: list[DatasetStatus | JobStatus] = [
            *filter(None, self.datasets.values()),
            *self.jobs.values(),
        ]
        for holder in holders:
            for fault in holder.faults:
                by_subject.setdefault(fault.subject, []).append(fault)
        return by_subject


_FAULT = msgspec.json.Decoder(StoredFault)


def dataset_status_of(snapshot: Snapshot, dataset: Name) -> DatasetStatus:
    read, checks = Read(dataset, snapshot.at), checks_of(snapshot, dataset)
    causes, by_subject = root_causes(snapshot, dataset), defaultdict(list)
    for cause in causes:
        by_subject[cause.fault.subject].append(cause)
    symptoms: dict[Subject, set[Fault]] = defaultdict(set)
    passed_on = []
    for exposure in impact_on(snapshot, read).exposures.values():
        fault, now = exposure.fault, exposure.still_open
        symptoms[fault.subject] |= exposure.symptoms
        states = (exposure.breaks, exposure.is_carried, now and (now.kind, now.breaks, now.is_quiet))
        episodes = sorted((symptom.subject, symptom.since, symptom.breaks) for symptom in exposure.symptoms)
        passed_on.append(
            str(
                (
                    fault.subject,
                    fault.job,
                    fault.kind,
                    fault.reason,
                    fault.since,
                    fault.breaks,
                    fault.is_quiet,
                    fault.loaded_at,
                    fault.excess,
                    fault.intervals,
                    states,
                    episodes,
                )
            )
        )
    history = (
        same_datasets(snapshot, dataset),
        [
            (check.key, accepted_until(snapshot, check.key), sorted(accepted_intervals(snapshot, check.key)))
            for check in checks
        ],
    )
    deadlines = [fault.expires_at for fault in own_faults(snapshot, dataset, snapshot.at)]
    deadlines += [check.overdue_at(snapshot.connection, snapshot.at) for check in checks]
    deadlines += [
        _lapses_at(snapshot, record.job_id)
        for record in writer_records(snapshot, dataset, snapshot.at)
        if causes
    ]
    return DatasetStatus(
        dataset=dataset,
        shown=shown(snapshot, dataset),
        status=status_of(snapshot, dataset),
        signature=key_of(str(history), str(impact_on(snapshot, read).is_delayed), *sorted(passed_on)),
        has_checks=bool(checks),
        due_at=min(
            (deadline for deadline in deadlines if deadline and deadline > snapshot.now), default=None
        ),
        faults=[
            _dataset_fault(snapshot, read, group, symptoms[subject]) for subject, group in by_subject.items()
        ],
    )


def job_status_of(snapshot: Snapshot, job_id: int, runs: Iterable[Run]) -> JobStatus:
    """`runs` holds at least those whose outcome may still change."""
    last, retired = next(production_runs(snapshot, job_id, snapshot.at), None), is_retired(snapshot, job_id)
    waiting = [attempt for run in runs for attempt in run.attempts.values() if attempt.deadline]
    slow_at = [at for attempt in waiting if (at := overruns_at(snapshot, attempt))]
    deadlines = [
        next_deadline(snapshot, job_id),
        next_change_of_misses(snapshot, job_id),
        *(attempt.deadline for attempt in waiting),
        *(at for at in slow_at if at > snapshot.now),
    ]
    parent = last and (
        last.parent.job if last.parent else last.parent_link and last.parent_link.detail.parent
    )
    missed = not retired and any(
        is_overdue(snapshot, scheduled)
        for scheduled in (job_id, *(job_ids_named(snapshot, parent) if parent else ()))
    )
    described = last or declaration(snapshot, job_id, snapshot.at)
    accepted = sorted(accepted_intervals(snapshot, job_id))
    history = (
        is_out_of_service(snapshot, job_id),
        excused_until(snapshot, job_id),
        accepted,
        writes_anything(snapshot, job_id),
        current_state(snapshot, job_id).catches_up,
    )
    return JobStatus(
        job_id=job_id,
        outcome=last.final_attempt.outcome if last else None,
        missed=missed,
        retired=retired,
        overrunning=any(at <= snapshot.now for at in slow_at),
        is_view=described is not None
        and (
            described.streaming
            or any(ref.storage is not Storage.TABLE for ref in outputs_of(snapshot, described).values())
        ),
        # The last bit is kept apart, since a change of environment concerns other jobs too.
        signature=key_of(str(history)) & ~1 | builds_elsewhere(snapshot, job_id),
        unsettled_since=min((attempt.run.started_at for attempt in waiting), default=None),
        due_at=min(filter(None, deadlines), default=None),
        faults=list(_job_faults(snapshot, job_id)),
    )


def stored_faults(
    snapshot: Snapshot, update: StatusUpdate, subjects: Collection[Subject]
) -> dict[Subject, list[StoredFault]]:
    """All that these subjects affect, with the update applied, the nearest first."""
    found: dict[Subject, list[StoredFault]] = {
        subject: list(update.faults.get(subject, ())) for subject in subjects
    }
    stored = (
        ()
        if update.is_complete
        else rows_among(snapshot, select(faults), faults.c.subject, map(str, subjects))
    )
    current = (
        row for row in stored if row.dataset_key not in update.datasets and row.job_id not in update.jobs
    )
    for fault in (_FAULT.decode(row.body) for row in current):
        found[fault.subject].append(fault)
    return {
        subject: sorted(
            group, key=lambda fault: (not fault.dataset, fault.distance, str(fault.dataset), fault.job_id)
        )
        for subject, group in found.items()
    }


def root_cause_of(snapshot: Snapshot, affected: Iterable[StoredFault]) -> RootCause | None:
    """The whole fault behind the first of these rows, for its message, run and route."""
    for stored in affected:
        causes = (
            root_causes(snapshot, stored.dataset) if stored.dataset else job_causes(snapshot, stored.job_id)
        )
        if own := [cause for cause in causes if cause.fault.subject == stored.subject]:
            return _nearest(own)
    return None


def subjects_touched(snapshot: Snapshot, update: StatusUpdate) -> set[Subject]:
    """Those that had or now have a fault on any of the update's datasets and jobs."""
    query = select(faults.c.subject).distinct()
    rows = (
        *rows_among(snapshot, query, faults.c.dataset_key, update.datasets),
        *rows_among(snapshot, query, faults.c.job_id, update.jobs),
    )
    return {Subject.parse(row.subject) for row in rows} | update.faults.keys()


def save_statuses(connection: Connection, update: StatusUpdate) -> None:
    if update.is_complete:
        for table in (dataset_status, job_status, faults):
            connection.execute(delete(table))
    else:
        delete_among(
            connection,
            dataset_status.c.dataset_key,
            (key for key, status in update.datasets.items() if status is None),
        )
        delete_among(connection, faults.c.dataset_key, update.datasets)
        delete_among(connection, faults.c.job_id, update.jobs)
    replace_rows(connection, dataset_status, map(_dataset_row, filter(None, update.datasets.values())))
    replace_rows(connection, job_status, map(_job_row, update.jobs.values()))
    replace_rows(
        connection, faults, (_fault_row(fault) for group in update.faults.values() for fault in group)
    )
    if stored_basis(connection) != update.basis:
        replace_rows(
            connection,
            status_basis,
            [{"id": 1, "settings_key": update.basis[0], "outages_key": update.basis[1]}],
        )


def stored_basis(connection: Connection) -> tuple[int, int] | None:
    """The keys of the settings, and of the warehouse outages, under which the rows were worked out."""
    row = connection.execute(select(status_basis)).first()
    return (row.settings_key, row.outages_key) if row else None


def rows_among(
    snapshot: Snapshot, query: Select[*tuple[Any, ...]], column: Column[Any], values: Iterable[object]
) -> Iterator[Any]:
    wanted = list(values)
    for start in range(0, len(wanted), KEYS_PER_QUERY):
        yield from snapshot.connection.execute(
            query.where(column.in_(wanted[start : start + KEYS_PER_QUERY]))
        ).all()


def _dataset_fault(
    snapshot: Snapshot, read: Read, causes: list[RootCause], symptoms: set[Fault]
) -> StoredFault:
    dataset, subject = read.dataset, causes[0].fault.subject
    repair = repair_of(snapshot, read, {subject})
    stored = _stored(causes, repair, dataset=dataset, shown=shown(snapshot, dataset))
    home = environment_of(snapshot, stored.origin or dataset)
    stored.is_own = any(fault.subject == subject for fault in own_faults(snapshot, dataset, read.at))
    # A skip is routine until a check fails because of it.
    stored.is_alerting |= stored.kind is CauseKind.SKIPPED and any(
        not symptom.is_quiet for symptom in symptoms
    )
    stored.is_copy = environment_of(snapshot, dataset) not in (home, PRODUCTION)
    stored.symptoms = sorted({(symptom.subject, symptom.since) for symptom in symptoms})
    stored.runbook = runbook_of(snapshot, dataset)
    return stored


def _job_faults(snapshot: Snapshot, job_id: int) -> Iterator[StoredFault]:
    by_subject: dict[Subject, list[Fault]] = defaultdict(list)
    for fault in faults_without_datasets(snapshot, job_id):
        by_subject[fault.subject].append(fault)
    for group in by_subject.values():
        yield _stored(as_causes(snapshot, group), repair_without_dataset(snapshot, group), job_id=job_id)


def _stored(
    causes: list[RootCause],
    repair: Repair,
    *,
    dataset: Name | None = None,
    shown: Name | None = None,
    job_id: int = NOBODY,
) -> StoredFault:
    cause = _nearest(causes)
    fault, alerting = cause.fault, [other.fault for other in causes if not other.fault.is_quiet]
    return StoredFault(
        subject=fault.subject,
        dataset=dataset,
        shown=shown,
        job_id=job_id,
        origin=fault.dataset,
        kind=fault.kind,
        since=fault.since,
        latest_at=max(other.fault.latest_at for other in causes),
        breaks=cause.breaks,
        fixed=cause.fixed,
        distance=cause.route.length if cause.route else 0,
        repair=repair,
        is_alerting=bool(alerting),
        delay=min(
            ((other.learned_at or other.latest_at) - other.latest_at for other in alerting), default=None
        ),
    )


def _nearest(causes: Iterable[RootCause]) -> RootCause:
    """Of one subject's, the one to show."""
    return min(
        causes, key=lambda cause: (cause.fixed, not cause.breaks, cause.route.length if cause.route else 0)
    )


def _lapses_at(snapshot: Snapshot, job_id: int) -> datetime | None:
    """When an input that the job stopped reading long ago may no longer put its table at risk."""
    run = latest_run(snapshot, job_id, snapshot.at)
    if run is None or is_abandoned(snapshot, job_id):
        return None
    expires_at = run.events[-1].event_time + snapshot.settings.edges_expire_after + TICK
    return expires_at if expires_at > snapshot.now else snapshot.now + ABANDONED_RECHECK


def _dataset_row(status: DatasetStatus) -> Row:
    return {
        "dataset_key": status.dataset.key,
        "namespace": status.shown.namespace,
        "name": status.shown.name,
        "status": status.status.value,
        "signature": status.signature,
        "has_checks": status.has_checks,
        "due_at": status.due_at and microseconds(status.due_at),
    }


def _job_row(status: JobStatus) -> Row:
    return {
        "job_id": status.job_id,
        "outcome": status.outcome and status.outcome.value,
        "missed": status.missed,
        "retired": status.retired,
        "overrunning": status.overrunning,
        "is_view": status.is_view,
        "signature": status.signature,
        "unsettled_since": status.unsettled_since and microseconds(status.unsettled_since),
        "due_at": status.due_at and microseconds(status.due_at),
    }


def _fault_row(fault: StoredFault) -> Row:
    return {
        "dataset_key": fault.dataset.key if fault.dataset else NOBODY,
        "job_id": fault.job_id,
        "subject": str(fault.subject),
        "origin_key": fault.origin.key if fault.origin else NOBODY,
        "is_own": fault.is_own,
        "latest_at": microseconds(fault.latest_at),
        "body": to_json(fault),
    }
