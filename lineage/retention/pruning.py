"""Deletes expired runs, each whole, in transactions short enough to run beside ingest."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import Connection, bindparam, delete, exists, select

from lineage import log
from lineage.horizon import advance_horizon
from lineage.intake.derived import declarations_of
from lineage.retention.evidence import Question, gather_evidence
from lineage.retention.expiry import Expired, choose_spared, expired_pages, has_expired_events
from lineage.settings import Settings
from lineage.view import Moments
from sql.schema import (
    events,
    ignored_facets,
    periods,
    published_outcomes,
    queries,
    reports,
    run_events,
    shapes,
)
from sql.store import Store
from sql.upserts import delete_among

RUNS_PER_BATCH = 50

_run = run_events.c
_IS_IN_USE = exists().where(
    _run.job_id.in_([bindparam("job"), bindparam("declarations")]),
    _run.event_time.between(shapes.c.first_seen, shapes.c.last_seen),
    _run.shape_key == shapes.c.shape_key,
)

PeriodKey = tuple[int, int]


@dataclass(frozen=True)
class Pruned:
    deleted: int
    # Expired, but a verdict or the graph rests on them.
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
    evidence = gather_evidence(store, settings, now, cutoff, others)
    spared = choose_spared(store, cutoff, evidence)
    deleted = kept = 0
    held: set[PeriodKey] = set()
    for page in expired_pages(store, cutoff):
        doomed = _unattached(store, [each for each in page if not spared.holds(each)], cutoff)
        gone = {each.id for each in doomed}
        held |= {key for each in page if each.id not in gone for key in _periods_of(each)}
        kept += len(page) - len(doomed)
        if dry_run:
            deleted += len(doomed)
            continue
        for start in range(0, len(doomed), RUNS_PER_BATCH):
            with store.write() as connection:
                deleted += _delete(connection, doomed[start : start + RUNS_PER_BATCH], cutoff)
            rest()
    if deleted and not dry_run:
        _prune_periods(store, cutoff, held, evidence, rest)
    return Pruned(deleted, kept)


def _unattached(store: Store, expired: list[Expired], cutoff: datetime) -> list[Expired]:
    """Leaves out the runs that have a younger event or a younger child."""
    keys = [each.run_key for each in expired]
    is_young = (_run.arrived_at >= cutoff) | (_run.event_time >= cutoff)
    with store.read() as connection:
        attached = {
            key
            for column in (_run.run_key, _run.parent_key)
            for key in connection.scalars(select(column).where(column.in_(keys), is_young))
        }
    return [each for each in expired if each.run_key not in attached]


def _delete(connection: Connection, doomed: list[Expired], cutoff: datetime) -> int:
    log.hold(connection, alone=True)
    advance_horizon(connection, cutoff)
    whole_runs = delete(run_events).where(_run.run_key.in_([each.run_key for each in doomed]))
    # An event that has arrived since the runs were chosen stays.
    gone = connection.execute(
        whole_runs.where(_run.arrived_at < cutoff).returning(
            _run.digest, _run.job_id, _run.run_key, _run.shape_key
        )
    ).all()
    runless = [each for each in doomed if each.run_key is None]
    digests = [
        *(row.digest for row in gone),
        *connection.scalars(select(events.c.digest).where(events.c.id.in_([each.id for each in runless]))),
    ]
    for table in (ignored_facets, events):
        delete_among(connection, table.c.digest, digests)
    delete_among(connection, reports.c.run_key, {row.run_key for row in gone})
    if gone:
        outcome = published_outcomes.c
        stale = (outcome.job_id == bindparam("job")) & (outcome.run_key == bindparam("run"))
        runs = sorted({(row.job_id, row.run_key) for row in gone})
        connection.execute(delete(published_outcomes).where(stale), [{"job": a, "run": b} for a, b in runs])
    _delete_unused_shapes(connection, {row.shape_key for row in gone}, cutoff)
    return len(digests)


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
