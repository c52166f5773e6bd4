"""DAGs that should follow an asset: when one fell due, and whether it started."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from sqlalchemy import bindparam, func, select

from lineage.attempts import attempts_before, final_attempt
from lineage.facts import Outcome, Trigger
from lineage.graph import with_nested_jobs
from lineage.history import completions_after, latest_run, parent_of
from lineage.instants import EARLIEST, LATEST
from lineage.intake.derived import asset_key
from lineage.lookup import job_name
from lineage.schedules.slots import MOST_GRACE
from lineage.schedules.sources import ASSET, Schedule, declared_jobs, reported_timetable
from lineage.schedules.timetables import Assets
from lineage.view import View, per_view
from sql.bodies import to_json
from sql.schema import asset_links, periods

# A task's closing event can be stamped just after the run that it triggered.
STAMP_SKEW = timedelta(seconds=30)
PAGES_SEARCHED = 25

_seen = (periods.c.job_id == bindparam("job_id"), periods.c.first_seen <= bindparam("at"))
_LAST_TRIGGERED = select(func.max(periods.c.first_seen)).where(
    *_seen, periods.c.trigger == Trigger.ASSET.value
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


@per_view
def asset_schedule(view: View, job_id: int, instant: datetime) -> Schedule | None:
    reported, declared = reported_timetable(view, job_id, instant), declared_jobs(view).get(job_id)
    if reported is None or reported.assets is None:
        return None
    return Schedule(job_id, reported, ASSET, declared[1].grace if declared else None)


def awaited_run(
    view: View, schedule: Schedule, instant: datetime, after: datetime
) -> tuple[datetime, datetime] | None:
    """When updates later than `after` called for a run that has not started, and its deadline."""
    job, assets = job_name(view, schedule.job_id), schedule.timetable.assets
    if job is None or assets is None:
        return None
    asked = {"job_id": schedule.job_id, "at": instant, "text": to_json(schedule.timetable)}
    bounds = [view.connection.scalar(query, asked) or EARLIEST for query in (_LAST_TRIGGERED, _KNOWN_SINCE)]
    view.rely_on(schedule.job_id, *bounds)
    due_at, sure_at = _met(view, job.namespace, assets, max(after, max(bounds) + STAMP_SKEW))
    if due_at > instant:
        return None
    # With max_active_runs, the next run waits for the one under way.
    if run := latest_run(view, schedule.job_id, instant):
        last = final_attempt(view, run)
        if last.outcome is Outcome.RUNNING and run.started_at <= due_at:
            return due_at, last.deadline or LATEST
        sure_at = max(sure_at, last.ended_at if run.started_at <= due_at else EARLIEST)
    return due_at, sure_at + (MOST_GRACE if schedule.grace is None else schedule.grace)


def followers(view: View, job_ids: Iterable[int]) -> set[int]:
    """The DAGs that wait for an asset which these jobs, or their tasks, update."""
    links = view.connection.execute(_FOLLOWERS).all() if job_ids else []
    family = set(with_nested_jobs(view, job_ids)) if links else set()
    return {follower for updater, follower in links if updater in family}


def _met(view: View, namespace: str, assets: Assets, since: datetime) -> Due:
    if assets.uri:
        updaters = view.connection.scalars(_UPDATERS, {"key": asset_key(namespace, assets.uri)}).all()
        return min((_first_update(view, each, assets.uri, since) for each in updaters), default=NEVER)
    parts = [_met(view, namespace, each, since) for each in assets.parts] or [NEVER]
    return (max(due for due, _ in parts), max(sure for _, sure in parts)) if assets.needs_all else min(parts)


def _first_update(view: View, job_id: int, uri: str, since: datetime) -> Due:
    for _ in range(PAGES_SEARCHED):
        ends = completions_after(view, job_id, since)
        for end in ends:
            attempt = next(attempts_before(view, job_id, end), None)
            if attempt and attempt.outcome is Outcome.SUCCEEDED and uri in attempt.event.shape.outlets:
                # A task that skips itself sends COMPLETE too, and only its DAG's end tells them apart.
                parent = parent_of(view, attempt.run)
                dag = final_attempt(view, parent) if parent else attempt
                return end, max(end, dag.deadline or dag.ended_at)
        if not ends:
            break
        since = ends[-1]
    return NEVER
