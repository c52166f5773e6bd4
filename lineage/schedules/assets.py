"""Jobs that should follow an asset: when one fell due, and whether it started."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from sqlalchemy import bindparam, func, select

from lineage.facts import Outcome, Trigger
from lineage.graph.lookup import job_name
from lineage.graph.parents import with_nested_jobs
from lineage.ingest.rows import asset_key
from lineage.runs.attempts import attempts_before
from lineage.runs.history import completions_after, latest_run
from lineage.schedules.sources import ASSET, MOST_GRACE, Schedule, declared_job, reported_timetable
from lineage.snapshot import Snapshot, cached
from lineage.timestamps import EARLIEST, LATEST
from lineage.timetables import Assets
from sql.columns import to_json
from sql.schema import asset_links, periods

# A task's closing event can be stamped just after the run that it triggered.
STAMP_SKEW = timedelta(seconds=30)

_seen = (periods.c.job_id == bindparam("job_id"), periods.c.first_seen <= bindparam("at"))
_LAST_TRIGGERED = select(func.max(periods.c.first_seen)).where(
    *_seen, periods.c.trigger == bindparam("trigger")
)
_KNOWN_SINCE = select(func.min(periods.c.first_seen)).where(*_seen, periods.c.timetable == bindparam("text"))
_UPDATERS = select(asset_links.c.job_id).where(
    asset_links.c.asset_key == bindparam("key"), ~asset_links.c.waits
)
_waiting = asset_links.alias("waiting")
_FOLLOWERS = (
    select(asset_links.c.job_id, _waiting.c.job_id)
    .join(_waiting, _waiting.c.asset_key == asset_links.c.asset_key)
    .where(~asset_links.c.waits, _waiting.c.waits)
)

# When a run fell due, and from when we could be sure of that.
Due = tuple[datetime, datetime]
NEVER: Due = (LATEST, LATEST)


@cached
def asset_schedule(snapshot: Snapshot, job_id: int, timestamp: datetime) -> Schedule | None:
    reported = reported_timetable(snapshot, job_id, timestamp)
    if reported is None or reported.assets is None:
        return None
    return Schedule(job_id, reported, ASSET, declared_job(snapshot, job_id).grace)


def awaited_run(
    snapshot: Snapshot, schedule: Schedule, timestamp: datetime, after: datetime
) -> tuple[datetime, datetime] | None:
    """When updates later than `after` called for a run that has not started, and its deadline."""
    job, assets = job_name(snapshot, schedule.job_id), schedule.timetable.assets
    if job is None or assets is None:
        return None
    timetable = schedule.timetable
    trigger = Trigger.SCHEDULED if timetable.waits_for_assets else Trigger.ASSET
    asked = {"job_id": schedule.job_id, "at": timestamp, "text": to_json(timetable), "trigger": trigger.value}
    bounds = [
        snapshot.connection.scalar(query, asked) or EARLIEST for query in (_LAST_TRIGGERED, _KNOWN_SINCE)
    ]
    snapshot.rely_on(schedule.job_id, *bounds)
    due_at, sure_at = _met(snapshot, job.namespace, assets, max(after, max(bounds) + STAMP_SKEW))
    if due_at > timestamp:
        return None
    if timetable.waits_for_assets:
        if (slot := timetable.after(max(after, *bounds))) is None:
            return None
        due_at, sure_at = max(due_at, slot), max(sure_at, timetable.latest_reading(slot))
    # With max_active_runs, the next run waits for the one under way.
    if run := latest_run(snapshot, schedule.job_id, timestamp):
        last = run.final_attempt
        if last.outcome is Outcome.RUNNING and run.started_at <= due_at:
            return due_at, last.deadline or LATEST
        sure_at = max(sure_at, last.ended_at if run.started_at <= due_at else EARLIEST)
    return due_at, sure_at + (MOST_GRACE if schedule.grace is None else schedule.grace)


def updaters_of(snapshot: Snapshot, job_id: int) -> list[int]:
    """The jobs that update an asset which this one waits for."""
    reported, job = reported_timetable(snapshot, job_id, snapshot.at), job_name(snapshot, job_id)
    if job is None or reported is None or reported.assets is None:
        return []
    keys = (asset_key(job.namespace, uri) for uri in sorted(reported.assets.uris()))
    return [updater for key in keys for updater in snapshot.connection.scalars(_UPDATERS, {"key": key})]


def never_updated(snapshot: Snapshot, namespace: str, assets: Assets) -> list[str]:
    """Those that no job is known to update. A watcher or a call to the scheduler may, and sends no event."""
    return [
        uri
        for uri in sorted(assets.uris())
        if snapshot.connection.scalar(_UPDATERS, {"key": asset_key(namespace, uri)}) is None
    ]


def followers(snapshot: Snapshot, job_ids: Iterable[int]) -> set[int]:
    """The jobs that wait for an asset which these jobs, or their tasks, update."""
    links = snapshot.connection.execute(_FOLLOWERS).all() if job_ids else []
    family = set(with_nested_jobs(snapshot, job_ids)) if links else set()
    return {follower for updater, follower in links if updater in family}


def _met(snapshot: Snapshot, namespace: str, assets: Assets, since: datetime) -> Due:
    if assets.uri:
        updaters = snapshot.connection.scalars(_UPDATERS, {"key": asset_key(namespace, assets.uri)}).all()
        return min(
            (_first_update(snapshot, updater, assets.uri, since) for updater in updaters), default=NEVER
        )
    parts = [_met(snapshot, namespace, part, since) for part in assets.parts] or [NEVER]
    return (max(due for due, _ in parts), max(sure for _, sure in parts)) if assets.needs_all else min(parts)


def _first_update(snapshot: Snapshot, job_id: int, uri: str, since: datetime) -> Due:
    for end in completions_after(snapshot, job_id, since):
        attempt = next(attempts_before(snapshot, job_id, end), None)
        if attempt and attempt.outcome is Outcome.SUCCEEDED and uri in attempt.event.spec.outlets:
            # A job that skips itself sends COMPLETE too, and only its parent's end tells them apart.
            outer = attempt.run.parent.final_attempt if attempt.run.parent else attempt
            return end, max(end, outer.deadline or outer.ended_at)
    return NEVER
