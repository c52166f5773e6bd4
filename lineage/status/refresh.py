"""Works out anew only the stored statuses that new events, results and deadlines may have changed.

Each job and dataset is visited with the time from which its history may differ. A reader is visited only if
it has run since then, unless what the dataset passes on has changed, which concerns all that is downstream.
"""

import heapq
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import count, islice, takewhile
from typing import Any

from sqlalchemy import bindparam, select

from lineage.attempts import Run
from lineage.facts import Outcome, Role
from lineage.graph.declared_edges import configured_tables, declared_names_by_leaf, unplaced_table
from lineage.graph.edges import datasets_touched, jobs_touching
from lineage.graph.environments import builds_elsewhere, jobs_judged_with
from lineage.graph.identity import (
    canonical,
    datasets_declared_by,
    declared_by_leaf,
    declared_dataset,
    ending_with,
    namespace_aliases,
    same_datasets,
)
from lineage.graph.job_datasets import usual_datasets
from lineage.graph.lookup import in_name_order, is_known
from lineage.graph.parents import with_nested_jobs
from lineage.graph.projects import projects_key
from lineage.ingest.changes import due_marks
from lineage.names import Name, key_of, leaf_key
from lineage.runs.history import events_before, unsettled_runs
from lineage.schedules.assets import followers
from lineage.schedules.sources import declared_jobs
from lineage.schedules.states import shared_keys
from lineage.snapshot import Snapshot, in_bounded_memory
from lineage.status.assertion_faults import may_fail_tests, misfiled_under
from lineage.status.check_faults import checks_of
from lineage.status.dataset_faults import own_faults
from lineage.status.faults import Subject, SubjectKind
from lineage.status.table import (
    NOBODY,
    StatusUpdate,
    dataset_status_of,
    job_status_of,
    rows_among,
    stored_basis,
)
from lineage.status.writers import latest_build
from lineage.timestamps import EARLIEST, LATEST, TICK
from sql.schema import dataset_status, datasets, dependencies, edges, faults, job_status, jobs, outages

# With more new events than this, as after an import, the job's whole history is taken as changed.
MOST_NEW_EVENTS = 100
JOB_SUBJECTS = (SubjectKind.JOB, SubjectKind.SCHEDULE, SubjectKind.SKIP)

_FAULTY_DATASETS = select(
    dataset_status.c.namespace,
    dataset_status.c.name,
    faults.c.subject,
    faults.c.origin_key,
    faults.c.is_own,
    faults.c.latest_at,
).join(faults, faults.c.dataset_key == dataset_status.c.dataset_key)
_WITH_ORIGIN = _FAULTY_DATASETS.where(
    faults.c.origin_key == bindparam("key"), faults.c.latest_at >= bindparam("since")
)
_SIGNATURE = select(dataset_status.c.signature).where(dataset_status.c.dataset_key == bindparam("key"))
_AROUND_FAULTS = (
    select(edges.c.job_id)
    .join(faults, faults.c.dataset_key == edges.c.dataset_key)
    .where(faults.c.is_own, edges.c.role != Role.READS.value)
)
_FAULTY_JOBS = select(faults.c.job_id).where(faults.c.dataset_key == NOBODY)
_UNSETTLED = select(job_status.c.job_id).where(job_status.c.unsettled_since.is_not(None))
_READERS = select(jobs.c.job_id, jobs.c.last_seen, job_status.c.is_view).outerjoin(
    job_status, job_status.c.job_id == jobs.c.job_id
)


def pending_statuses(snapshot: Snapshot, *, everything: bool = False) -> StatusUpdate:
    """Writes nothing, so a list can be up to date between sweeps, or without a server."""
    down = sorted(snapshot.connection.scalars(select(outages.c.warehouse)))
    basis = _settings_key(snapshot), key_of(*down)
    stored = stored_basis(snapshot.connection)
    update = StatusUpdate(basis, due_marks(snapshot.connection, snapshot.at))
    update.is_complete = everything or stored is None or stored[0] != basis[0] or _has_moved(snapshot, update)
    refresh = Refresh(snapshot, update)
    if update.is_complete:
        refresh.visit_everything()
    else:
        refresh.visit_changes(have_outages_changed=stored != basis)
    return update


def has_stored_statuses(snapshot: Snapshot) -> bool:
    """Whether a sweep has stored them under the snapshot's settings."""
    stored = stored_basis(snapshot.connection)
    return stored is not None and stored[0] == _settings_key(snapshot)


def _has_moved(snapshot: Snapshot, update: StatusUpdate) -> bool:
    """Whether new events put a stored job in another environment. That is as rare as a change of config."""
    query = select(job_status.c.job_id, job_status.c.signature)
    stored = dict(rows_among(snapshot, query, job_status.c.job_id, update.marks.jobs))
    new = in_bounded_memory(snapshot, update.marks.jobs.keys() - stored.keys())
    related = {other for job_id in new for other in jobs_judged_with(snapshot, job_id)}
    stored |= dict(rows_among(snapshot, query, job_status.c.job_id, related))
    return any(
        stored[job_id] & 1 != builds_elsewhere(snapshot, job_id)
        for job_id in in_bounded_memory(snapshot, stored)
    )


def _settings_key(snapshot: Snapshot) -> int:
    return key_of(str(snapshot.settings.key), str(namespace_aliases(snapshot)), str(projects_key(snapshot)))


class Refresh:
    def __init__(self, snapshot: Snapshot, update: StatusUpdate) -> None:
        self._snapshot, self._update = snapshot, update
        self._stored_jobs: dict[int, Any] = {}
        # The jobs that matter to all those inside them, and not only to those that ran.
        self._parents: set[int] = set()
        self._queue: list[tuple[datetime, int, Name]] = []
        self._order = count()
        self._datasets_since: dict[Name, datetime] = {}
        self._readers_since: dict[int, datetime] = {}

    def visit_everything(self) -> None:
        snapshot, update = self._snapshot, self._update
        seen = select(jobs.c.job_id).where(jobs.c.first_seen <= snapshot.at)
        job_ids = {*snapshot.connection.scalars(seen), *declared_jobs(snapshot)}
        self._read_jobs(job_ids)
        for job_id in in_bounded_memory(snapshot, in_name_order(snapshot, job_ids)):
            update.since[job_id] = update.marks.jobs.get(job_id, snapshot.now)
            stored = self._stored_jobs[job_id]
            since = min(update.since[job_id], stored.unsettled_since or LATEST) if stored else EARLIEST
            update.jobs[job_id] = job_status_of(snapshot, job_id, unsettled_runs(snapshot, job_id, since))
        named = (
            select(datasets.c.namespace, datasets.c.name)
            .where(datasets.c.first_seen <= snapshot.at)
            .order_by(datasets.c.namespace, datasets.c.first_seen)
        )
        spelt = [canonical(snapshot, Name(*row)) for row in snapshot.connection.execute(named).all()]
        watched = snapshot.settings.watched(snapshot.connection, None) if snapshot.settings.watched else ()
        declared = [
            dataset
            for entry in (*snapshot.settings.datasets, *watched)
            for dataset in datasets_declared_by(snapshot, entry)
        ]
        for dataset in in_bounded_memory(
            snapshot, dict.fromkeys([*spelt, *declared, *sorted(configured_tables(snapshot))])
        ):
            update.datasets[dataset.key] = dataset_status_of(snapshot, dataset)

    def visit_changes(self, *, have_outages_changed: bool) -> None:
        snapshot, marks = self._snapshot, self._update.marks
        overdue = set(
            snapshot.connection.scalars(
                select(job_status.c.job_id).where(job_status.c.due_at <= snapshot.now)
            )
        )
        changed = dict.fromkeys(overdue, snapshot.now) | marks.jobs
        # A missed run may have started late since, and then only the jobs inside it show the miss.
        self._parents |= overdue
        if changed:
            self._visit_families(changed)
            self._queue_faults_of_jobs()
        for name, since in marks.datasets.items():
            self._queue_dataset(declared_dataset(snapshot, name), since)
        is_due = dataset_status.c.due_at <= snapshot.now
        due = select(dataset_status).where(
            is_due | dataset_status.c.has_checks if have_outages_changed else is_due
        )
        for row in snapshot.connection.execute(due).all():
            self._queue_row(row, LATEST)
        for dataset, since in in_bounded_memory(snapshot, self._queued()):
            self._visit_dataset(dataset, since)

    # Jobs

    def _visit_families(self, changed: dict[int, datetime]) -> None:
        snapshot, update = self._snapshot, self._update
        self._visit_jobs(changed)
        # The parents of the new runs, then the jobs that wait for any of these.
        self._visit_jobs({job_id: snapshot.now for job_id in update.since if job_id not in update.jobs})
        self._visit_waiting()
        inside: dict[int, datetime] = {}
        parents = [job_id for job_id in update.jobs if len(with_nested_jobs(snapshot, [job_id])) > 1]
        unsettled = {
            job_id
            for query in (_UNSETTLED, _AROUND_FAULTS, _FAULTY_JOBS)
            if parents
            for job_id in snapshot.connection.scalars(query)
        }
        for parent in parents:
            for job_id in with_nested_jobs(snapshot, [parent])[1:]:
                if parent in self._parents or job_id in unsettled:
                    inside[job_id] = min(update.since[parent], inside.get(job_id, LATEST))
        self._visit_jobs(
            {job_id: since for job_id, since in inside.items() if since < update.since.get(job_id, LATEST)},
            has_new_events=False,
        )

    def _visit_waiting(self) -> None:
        """The jobs that wait for a changed one, or have been held up by it, and so on."""
        snapshot, update = self._snapshot, self._update
        upstream = select(dependencies.c.job_id, jobs.c.job_id.label("upstream")).join(
            jobs, jobs.c.name_key == dependencies.c.upstream_job_id
        )
        done: set[int] = set()
        while changed := {*with_nested_jobs(snapshot, update.jobs.keys() - done)} - done:
            done |= changed
            waiting = dict.fromkeys(followers(snapshot, changed), snapshot.now)
            for row in rows_among(snapshot, upstream, jobs.c.job_id, changed):
                since = update.since.get(row.upstream, snapshot.now)
                waiting[row.job_id] = min(since, waiting.get(row.job_id, LATEST))
            self._parents |= waiting.keys()
            subjects = (subject for job_id in changed for subject in _subjects_of(snapshot, job_id))
            held_up = rows_among(snapshot, _FAULTY_JOBS, faults.c.subject, subjects)
            waiting = {row.job_id: snapshot.now for row in held_up if row.job_id not in update.jobs} | waiting
            self._visit_jobs(waiting)

    def _visit_jobs(self, changed: dict[int, datetime], *, has_new_events: bool = True) -> None:
        snapshot = self._snapshot
        self._read_jobs(changed)
        # One query for each level, in place of one for each job.
        with_nested_jobs(snapshot, changed)
        for job_id in in_bounded_memory(snapshot, in_name_order(snapshot, changed)):
            self._note(job_id, changed[job_id])
            if has_new_events or job_id not in self._update.jobs:
                self._visit_job(job_id, changed[job_id] if has_new_events else LATEST)
            self._queue_datasets_of(job_id, self._update.since[job_id])

    def _visit_job(self, job_id: int, changed_at: datetime) -> None:
        snapshot, stored = self._snapshot, self._stored_jobs[job_id]
        events = takewhile(
            lambda pair: pair[0].event_time >= changed_at, events_before(snapshot, job_id, snapshot.at)
        )
        runs = list(dict.fromkeys(run for _, run in islice(events, MOST_NEW_EVENTS)))
        is_import = next(events, None) is not None
        # A parent's run may be older than the events of its children that have just come.
        since = min(self._update.since[job_id], (stored and stored.unsettled_since) or LATEST)
        if is_import or since < changed_at < LATEST or (stored and stored.unsettled_since):
            runs += unsettled_runs(snapshot, job_id, since)
        for run in runs if changed_at < LATEST else ():
            family = (run, *run.ancestors)
            for member in family:
                self._note(member.job_id, family[-1].started_at)
                if len(with_nested_jobs(snapshot, [member.job_id])) > 1 and _matters_to_all_children(member):
                    self._parents.add(member.job_id)
        status = self._update.jobs[job_id] = job_status_of(snapshot, job_id, runs)
        is_reread = stored.signature != status.signature if stored else status.retired
        if is_import or is_reread:
            self._note(job_id, EARLIEST)
        if stored and stored.unsettled_since:
            self._note(job_id, stored.unsettled_since)
        is_late = any(row.missed or row.overrunning for row in (status, stored) if row)
        if is_import or is_reread or is_late or not stored:
            self._parents.add(job_id)

    def _note(self, job_id: int, since: datetime) -> None:
        self._update.since[job_id] = min(since, self._update.since.get(job_id, LATEST))

    def _read_jobs(self, job_ids: Iterable[int]) -> None:
        unread = [job_id for job_id in job_ids if job_id not in self._stored_jobs]
        self._stored_jobs |= dict.fromkeys(unread)
        self._stored_jobs |= {
            row.job_id: row
            for row in rows_among(self._snapshot, select(job_status), job_status.c.job_id, unread)
        }

    def _queue_datasets_of(self, job_id: int, since: datetime) -> None:
        snapshot = self._snapshot
        for role in (Role.WRITES, Role.TESTS, Role.READS):
            spans = datasets_touched(snapshot, job_id, role)
            named = [dataset for dataset, span in spans.items() if span.last_seen >= since]
            if role is not Role.READS and len(named) < len(spans):
                named += [
                    dataset
                    for at in (snapshot.at, since)
                    for dataset in usual_datasets(snapshot, job_id, role, at) or spans
                ]
            if role is Role.TESTS:
                named += [table for table, filed in misfiled_under(snapshot).items() if filed & spans.keys()]
            for dataset in named:
                # An input's history is as it was, but it may be new, or have been given another name.
                self._queue_dataset(dataset, LATEST if role is Role.READS else since)

    def _queue_faults_of_jobs(self) -> None:
        """A job can be at fault for datasets that it never touches."""
        since = {
            subject: at
            for job_id, at in self._update.since.items()
            for subject in _subjects_of(self._snapshot, job_id)
        }
        for row in rows_among(self._snapshot, _FAULTY_DATASETS, faults.c.subject, since):
            if row.is_own or row.latest_at >= since[row.subject]:
                self._queue_row(row, since[row.subject])

    # Datasets

    def _queue_dataset(self, dataset: Name, since: datetime) -> None:
        if dataset not in self._datasets_since or since < self._datasets_since[dataset]:
            self._datasets_since[dataset] = since
            heapq.heappush(self._queue, (since, next(self._order), dataset))

    def _queue_row(self, row: Any, since: datetime) -> None:
        self._queue_dataset(canonical(self._snapshot, Name(row.namespace, row.name)), since)

    def _queued(self) -> Iterator[tuple[Name, datetime]]:
        while self._queue:
            since, _, dataset = heapq.heappop(self._queue)
            if since == self._datasets_since[dataset]:
                yield dataset, since

    def _visit_dataset(self, dataset: Name, since: datetime) -> None:
        snapshot, update = self._snapshot, self._update
        if dataset.key not in update.datasets:
            update.datasets |= {name.key: None for name in same_datasets(snapshot, dataset)}
            if not is_known(snapshot, dataset):
                return
            status = update.datasets[dataset.key] = dataset_status_of(snapshot, dataset)
            signature = snapshot.connection.scalar(_SIGNATURE, {"key": dataset.key})
            names = same_datasets(snapshot, dataset)
            if signature is None or (len(names) > 1 and signature != status.signature):
                for name in names:
                    self._queue_namesakes(name)
            if signature != status.signature:
                since = EARLIEST
        if since == LATEST:
            return
        is_checked = checks_of(snapshot, dataset) or may_fail_tests(snapshot, dataset)
        if is_checked or since == EARLIEST:
            for row in snapshot.connection.execute(_WITH_ORIGIN, {"key": dataset.key, "since": since}).all():
                self._queue_row(row, LATEST)
        if (
            is_checked
            and since > EARLIEST
            and any(fault.latest_at >= since for fault in own_faults(snapshot, dataset, since - TICK))
        ):
            # A test speaks for the build before it, and so all who have read that build.
            build = latest_build(snapshot, dataset, since - TICK)
            since = build.ended_at if build else EARLIEST
        self._queue_readers(dataset, since)

    def _queue_namesakes(self, dataset: Name) -> None:
        """A new dataset may take an entry of the config over, or make it ambiguous."""
        snapshot, leaf = self._snapshot, leaf_key(dataset.name)
        for name in declared_names_by_leaf(snapshot, leaf):
            for other in (*ending_with(snapshot, name), unplaced_table(snapshot, name)):
                self._queue_dataset(other, EARLIEST)
        for declared in declared_by_leaf(snapshot, leaf):
            for other in (
                *ending_with(snapshot, declared.table),
                *([canonical(snapshot, declared.name)] if declared.name else []),
            ):
                self._queue_dataset(other, LATEST)

    def _queue_readers(self, dataset: Name, since: datetime) -> None:
        snapshot = self._snapshot
        readers = [
            job_id
            for job_id in jobs_touching(snapshot, dataset, Role.READS)
            if since < self._readers_since.get(job_id, LATEST)
        ]
        if since > EARLIEST:
            visited = {job_id for job_id in readers if job_id in self._update.jobs}
            rows = rows_among(
                snapshot, _READERS, jobs.c.job_id, (job_id for job_id in readers if job_id not in visited)
            )
            readers = sorted(visited | {row.job_id for row in rows if row.is_view or row.last_seen >= since})
        for job_id in readers:
            self._readers_since[job_id] = since
            for output in datasets_touched(snapshot, job_id, Role.WRITES):
                self._queue_dataset(output, since)


def _subjects_of(snapshot: Snapshot, job_id: int) -> list[str]:
    return [
        str(Subject.of(kind, key))
        for key in (job_id, *shared_keys(snapshot, job_id))
        for kind in JOB_SUBJECTS
    ]


def _matters_to_all_children(run: Run) -> bool:
    """Whether it may say something of the children that sent nothing."""
    is_plain = (
        attempt.outcome in (Outcome.SUCCEEDED, Outcome.RUNNING) and not attempt.child_outcomes
        for attempt in run.attempts.values()
    )
    return not all(is_plain) or run.has_failed_child
