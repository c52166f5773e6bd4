"""Deletes expired runs.

It first asks every question and notes what the answers read. Deleting the rest changes no answer, so no rule
needs a twin here.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

from sqlalchemy import BigInteger, Connection, Table, bindparam, delete, exists, select

from lineage.explore.catalog import summarise_job
from lineage.graph.identity import canonical
from lineage.graph.parents import parent_jobs
from lineage.ingest import log
from lineage.ingest.compression import unpack
from lineage.ingest.parse import rederive
from lineage.ingest.rows import declarations_of
from lineage.names import Name
from lineage.runs.history import declaration, latest_run, runs_relied_on
from lineage.schedules.learned import rely_on_habits
from lineage.schedules.missed import is_overdue, next_deadline
from lineage.schedules.overruns import overruns_since
from lineage.schedules.pauses import record_pauses
from lineage.schedules.selections import rely_on_selections
from lineage.settings import Settings
from lineage.snapshot import Moments, Snapshot, advance_horizon, open_snapshot
from lineage.status.root_causes import job_causes, root_causes, status_of
from lineage.trace.downstream import flows_into, flows_of, recent_runs
from lineage.trace.missed import LONGEST_RUN
from lineage.trace.report import gaps_at, trace
from sql import schema
from sql.schema import (
    datasets,
    events,
    ignored_facets,
    jobs,
    periods,
    published_outcomes,
    queries,
    reports,
    run_events,
    shapes,
)
from sql.store import Store
from sql.upserts import Row, delete_among, key_getter

# A snapshot remembers all that it reads, and keeps SQLite from emptying its WAL.
QUESTIONS_PER_SNAPSHOT = 200

Question = Callable[[Snapshot], object]

# The graph itself. Each row keeps the last expired event that named it, so that a rebuild finds it again.
LASTING = frozenset(
    (
        *(schema.jobs, schema.datasets, schema.edges, schema.nestings, schema.symlinks),
        *(schema.dependencies, schema.consumers, schema.asset_links, schema.asset_edges, schema.projects),
    )
)

RUNS_PER_BATCH = 50

_run = run_events.c
_IS_IN_USE = exists().where(
    _run.job_id.in_([bindparam("job"), bindparam("declarations")]),
    _run.event_time.between(shapes.c.first_seen, shapes.c.last_seen),
    _run.shape_key == shapes.c.shape_key,
)

PeriodKey = tuple[int, int]


def gather_evidence(
    store: Store, settings: Settings, now: datetime, cutoff: datetime, others: Sequence[Question]
) -> Moments:
    """As of now and as of the cutoff. The instants between rest on no more than those two and newer runs."""
    evidence: Moments = set()
    questions = [*_questions(store), *others]
    for start in range(0, len(questions), QUESTIONS_PER_SNAPSHOT):
        for at in (None, cutoff):
            with open_snapshot(store, settings, now, at, moments=set()) as snapshot:
                for question in questions[start : start + QUESTIONS_PER_SNAPSHOT]:
                    question(snapshot)
                _keep_outcomes(snapshot, cutoff)
                evidence.update(moment for moment in snapshot.moments or () if moment[1] < cutoff)
    return evidence


def _questions(store: Store) -> Iterator[Question]:
    with store.read() as connection:
        # Neighbours by name tend to share their upstream, which one snapshot then walks once.
        names = connection.execute(
            select(datasets.c.namespace, datasets.c.name).order_by("namespace", "name")
        )
        yield from (partial(_about_dataset, spelling=Name(*row)) for row in names)
        job_ids = dict.fromkeys(connection.scalars(select(jobs.c.job_id).order_by(jobs.c.name)))
        yield from (partial(_about_job, job_id=job_id) for job_id in job_ids)


def _about_dataset(snapshot: Snapshot, spelling: Name) -> None:
    dataset = canonical(snapshot, spelling)
    if root_causes(snapshot, dataset):
        trace(snapshot, dataset)
    else:
        # The rest of its trace is made of the same about the datasets upstream.
        status_of(snapshot, dataset)
        list(gaps_at(snapshot, dataset))
    flows_into(snapshot, dataset)


def _about_job(snapshot: Snapshot, job_id: int) -> None:
    for question in (summarise_job, flows_of, recent_runs, is_overdue, job_causes):
        question(snapshot, job_id)
    overruns_since(snapshot, job_id, snapshot.now - LONGEST_RUN)
    declaration(snapshot, job_id, snapshot.at)
    parent_jobs(snapshot, job_id, snapshot.at)
    if snapshot.at > snapshot.now and (run := latest_run(snapshot, job_id, snapshot.at)):
        # In the snapshot of the present, also what the job's next run will be measured against.
        next_deadline(snapshot, job_id)
        rely_on_habits(snapshot, job_id)
        rely_on_selections(snapshot, job_id)
        run.history.earlier_durations(run)


def _keep_outcomes(snapshot: Snapshot, cutoff: datetime) -> None:
    """A run that stays must keep its outcome, which its parent or its retry may decide."""
    for run in runs_relied_on(snapshot):
        if run.started_at < cutoff:
            _ = run.attempts
    for run in runs_relied_on(snapshot):
        _ = run.ancestors


@dataclass(frozen=True)
class Expired:
    id: int
    event_time: datetime
    rows: list[tuple[Table, Row]]

    @property
    def run_key(self) -> int | None:
        return next((row["run_key"] for table, row in self.rows if table is schema.run_events), None)


@dataclass(frozen=True)
class Needed:
    run_keys: set[int]
    # Events that belong to no run.
    event_ids: set[int]

    def holds(self, event: Expired) -> bool:
        return event.run_key in self.run_keys or event.id in self.event_ids


def has_expired_events(store: Store, cutoff: datetime) -> bool:
    with store.read() as connection:
        oldest = connection.scalar(select(schema.events.c.arrived_at).order_by(schema.events.c.id).limit(1))
    return oldest is not None and oldest < cutoff


def expired_pages(store: Store, cutoff: datetime) -> Iterator[list[Expired]]:
    """Ids follow arrival, so the scan ends where the events that are too young begin."""
    last_id = 0
    while True:
        with store.read() as connection:
            page = log.page_after(connection, last_id)
            old = [event for event in page if event.arrived_at < cutoff]
            if not old:
                return
            due = [event for event in old if event.event_time < cutoff]
            bodies = unpack(connection, due)
        last_id = page[-1].id
        yield [
            Expired(
                event.id, event.event_time, rederive(body, event.digest, event.event_time, event.arrived_at)
            )
            for event, body in zip(due, bodies, strict=True)
        ]


def find_needed(store: Store, cutoff: datetime, evidence: Moments) -> Needed:
    needed = Needed(set(), set())
    last_mentions: dict[object, tuple[datetime, int, int | None]] = {}
    for page in expired_pages(store, cutoff):
        for event in page:
            mention = event.event_time, event.id, event.run_key
            for table, row in event.rows:
                if table in LASTING:
                    key = table.name, key_getter(table)(row)
                    last_mentions[key] = max(last_mentions.get(key, mention), mention)
            if event.run_key is not None and _was_relied_on(event, evidence):
                needed.run_keys.add(event.run_key)
    for _, event_id, run_key in last_mentions.values():
        if run_key is None:
            needed.event_ids.add(event_id)
        else:
            needed.run_keys.add(run_key)
    return needed


def _was_relied_on(event: Expired, evidence: Moments) -> bool:
    timed = (row for table, row in event.rows if table in (schema.run_events, schema.periods))
    return any((row["job_id"], event.event_time) in evidence for row in timed)


@dataclass(frozen=True)
class Pruned:
    deleted: int
    # Expired, but a status or the graph rests on them.
    kept: int


def prune_events(
    store: Store,
    settings: Settings,
    now: datetime,
    keep: timedelta,
    *,
    others: Sequence[Question] = (),
    rest: Callable[[], object] = lambda: None,
    dry_run: bool = False,
) -> Pruned:
    """`others` are more questions whose answers must not change. `rest` is called between batches."""
    cutoff = now - keep
    if not has_expired_events(store, cutoff):
        return Pruned(0, 0)
    if not dry_run:
        record_pauses(store, settings, now)
    evidence = gather_evidence(store, settings, now, cutoff, others)
    needed = find_needed(store, cutoff, evidence)
    deleted = kept = 0
    held: set[PeriodKey] = set()
    for page in expired_pages(store, cutoff):
        deletable = _unattached(store, [event for event in page if not needed.holds(event)], cutoff)
        gone = {event.id for event in deletable}
        held |= {key for event in page if event.id not in gone for key in _periods_of(event)}
        kept += len(page) - len(deletable)
        if dry_run:
            deleted += len(deletable)
            continue
        for start in range(0, len(deletable), RUNS_PER_BATCH):
            with store.write() as connection:
                deleted += _delete(connection, deletable[start : start + RUNS_PER_BATCH], cutoff)
            rest()
    if deleted and not dry_run:
        _prune_periods(store, cutoff, held, evidence, rest)
    return Pruned(deleted, kept)


def _unattached(store: Store, expired: list[Expired], cutoff: datetime) -> list[Expired]:
    """Leaves out the runs that have a younger event or a younger child."""
    keys = [event.run_key for event in expired]
    is_young = (_run.arrived_at >= cutoff) | (_run.event_time >= cutoff)
    with store.read() as connection:
        attached = {
            key
            for column in (_run.run_key, _run.parent_key)
            for key in connection.scalars(select(column).where(column.in_(keys), is_young))
        }
    return [event for event in expired if event.run_key not in attached]


def _delete(connection: Connection, deletable: list[Expired], cutoff: datetime) -> int:
    log.hold(connection, alone=True)
    advance_horizon(connection, cutoff)
    whole_runs = delete(run_events).where(_run.run_key.in_([event.run_key for event in deletable]))
    # An event that has arrived since the runs were chosen stays.
    gone = connection.execute(
        whole_runs.where(_run.arrived_at < cutoff).returning(
            _run.digest, _run.job_id, _run.run_key, _run.shape_key
        )
    ).all()
    runless = [event for event in deletable if event.run_key is None]
    digests = [
        *(row.digest for row in gone),
        *connection.scalars(select(events.c.digest).where(events.c.id.in_([event.id for event in runless]))),
    ]
    for table in (ignored_facets, events):
        delete_among(connection, table.c.digest, digests)
    delete_among(connection, reports.c.run_key, {row.run_key for row in gone})
    if gone:
        outcome = published_outcomes.c
        stale = (outcome.job_id == bindparam("job")) & (outcome.run_key == bindparam("run"))
        runs = sorted({(row.job_id, row.run_key) for row in gone})
        connection.execute(
            delete(published_outcomes).where(stale), [{"job": job, "run": run} for job, run in runs]
        )
    _delete_unused_shapes(connection, {row.shape_key for row in gone}, cutoff)
    _delete_intervals(connection, deletable)
    return len(digests)


def _delete_intervals(connection: Connection, deletable: list[Expired]) -> None:
    keys = schema.intervals.primary_key
    rows = [
        {f"old_{key.name}": row[key.name] for key in keys}
        for event in deletable
        for table, row in event.rows
        if table is schema.intervals
    ]
    if rows:
        # The rows hold times as they are stored.
        is_row = (key == bindparam(f"old_{key.name}", type_=BigInteger) for key in keys)
        connection.execute(delete(schema.intervals).where(*is_row), rows)


def _delete_unused_shapes(connection: Connection, shape_keys: Collection[int], cutoff: datetime) -> None:
    """Templated SQL gives every run a shape and a query of its own."""
    old = select(shapes.c.shape_key, shapes.c.job_id, shapes.c.query_key).where(
        shapes.c.shape_key.in_(shape_keys), shapes.c.last_seen < cutoff
    )
    rows = connection.execute(old).all()
    if rows:
        connection.execute(
            delete(shapes).where(shapes.c.shape_key == bindparam("key"), ~_IS_IN_USE),
            [{"key": key, "job": job, "declarations": declarations_of(job)} for key, job, _ in rows],
        )
        is_used = exists().where(shapes.c.query_key == queries.c.query_key)
        connection.execute(delete(queries).where(queries.c.query_key.in_([row[2] for row in rows]), ~is_used))


def _periods_of(event: Expired) -> list[PeriodKey]:
    return [(row["job_id"], row["period_key"]) for table, row in event.rows if table is periods]


def _prune_periods(
    store: Store, cutoff: datetime, held: set[PeriodKey], evidence: Moments, rest: Callable[[], object]
) -> None:
    """A period is shared by a DAG run and its tasks, so it goes only once they all have."""
    row = periods.c
    with store.read() as connection:
        job_ids = connection.scalars(select(row.job_id).distinct()).all()
    old = select(row.period_key, row.first_seen).where(
        row.job_id == bindparam("job"), row.first_seen < cutoff, row.last_seen < cutoff
    )
    one = delete(periods).where(row.job_id == bindparam("job"), row.period_key == bindparam("key"))
    for job_id in job_ids:
        with store.read() as connection:
            unused = [
                {"job": job_id, "key": key}
                for key, first_seen in connection.execute(old, {"job": job_id})
                if (job_id, key) not in held and (job_id, first_seen) not in evidence
            ]
        for start in range(0, len(unused), log.PAGE):
            with store.write() as connection:
                log.hold(connection, alone=True)
                connection.execute(one.where(row.last_seen < cutoff), unused[start : start + log.PAGE])
            rest()
