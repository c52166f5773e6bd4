"""Volume without a warehouse, from the row counts that events report for each write."""

from collections import defaultdict
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from lineage.attempts import Attempt, attempts_before, is_backfill
from lineage.facts import Outcome, Role
from lineage.graph import is_on_the_side, jobs_touching, outputs_of, overwrites
from lineage.horizon import horizon
from lineage.lookup import find_dataset
from lineage.names import Name
from lineage.tracing.changes import row_count_in
from lineage.view import View
from monitors.checks.base import CheckStatus, Verdict
from monitors.checks.buckets import WHOLE, Grid, Series
from monitors.checks.kinds.volume import Volume
from monitors.checks.memory import Memory
from monitors.checks.monitor import Monitor
from monitors.checks.runner import Judged, within_severity
from monitors.volume.judging import Sources
from sql.errors import AmbiguousError, NotFoundError

# A run that never ends must not stop the judging.
LONGEST_WAIT = timedelta(days=1)
# A new installation hears of a daily table within this time. After it, the name is likelier wrong.
FIRST_EVENT_WAIT = timedelta(days=2)


def located(view: View, monitor: Monitor) -> Monitor:
    """With its dataset's full name, which only events can tell."""
    try:
        return replace(monitor, dataset=find_dataset(view, monitor.table))
    except NotFoundError:
        return monitor


def judge_reported(view: View, monitor: Monitor, memory: Memory) -> Judged:
    check, zone, learned = monitor.check, ZoneInfo(monitor.timezone), deepcopy(memory.learned)
    assert isinstance(check, Volume)
    try:
        sources = reported_sources(view, monitor.table, check.rules(zone).grid)
    except NotFoundError as error:
        return _unlocated(view, monitor, memory, error)
    verdict = within_severity(monitor, check.judge_latest(sources, view.now, zone, learned))
    return Judged(located(view, monitor), verdict, view.now, None if learned == memory.learned else learned)


def _unlocated(view: View, monitor: Monitor, memory: Memory, error: NotFoundError) -> Judged:
    message = " ".join(str(error).split())
    learned = memory.learned or {"sought_since": view.now.isoformat()}
    is_new = learned.keys() == {"sought_since"} and not isinstance(error, AmbiguousError)
    if is_new and view.now - datetime.fromisoformat(learned["sought_since"]) < FIRST_EVENT_WAIT:
        verdict = Verdict(CheckStatus.LEARNING, None, f"Learning: it needs a first event. {message}")
        return Judged(monitor, verdict, view.now, None if memory.learned else learned)
    return Judged(monitor, Verdict(CheckStatus.ERROR, None, message), view.now)


def reported_sources(view: View, table: str, grid: Grid) -> Sources:
    dataset = find_dataset(view, table)

    def read(start: datetime, end: datetime) -> dict[str, Series]:
        writes: dict[datetime, list[Attempt]] = defaultdict(list)
        for write in _writes_since(view, dataset, grid.instant(start)):
            # By its start, which keeps to the schedule where its end may cross midnight.
            if start <= (wall := grid.wall(write.started_at)) < end:
                writes[wall].append(write)
        series = {wall: _rows_written(view, dataset, each) for wall, each in writes.items()}
        if series and (pruned := horizon(view)) > grid.instant(start):
            # No write there may mean that it was deleted, which is not the same as no rows.
            series = dict.fromkeys(grid.walls(min(series), min(end, grid.wall(pruned)))) | series
        return {WHOLE: series}

    def closed_before(settled: datetime) -> datetime:
        since = grid.instant(settled - LONGEST_WAIT)
        return min([settled, *(grid.wall(each.started_at) for each in _running_since(view, dataset, since))])

    return Sources(read, closed_before=closed_before)


def _running_since(view: View, dataset: Name, since: datetime) -> Iterator[Attempt]:
    for attempt in _attempts_since(view, dataset, since):
        if attempt.outcome is Outcome.RUNNING and attempt.started_at >= since:
            # Many producers name a run's outputs only when it ends.
            outputs = outputs_of(view, attempt.run)
            if (dataset in outputs or not outputs) and _is_regular(view, attempt):
                yield attempt


def _writes_since(view: View, dataset: Name, since: datetime) -> Iterator[Attempt]:
    for attempt in _attempts_since(view, dataset, since):
        is_write = attempt.outcome is Outcome.SUCCEEDED and dataset in outputs_of(view, attempt.run)
        if is_write and _is_regular(view, attempt):
            yield attempt


def _is_regular(view: View, attempt: Attempt) -> bool:
    return not is_backfill(view, attempt.run) and not is_on_the_side(view, attempt.run)


def _attempts_since(view: View, dataset: Name, since: datetime) -> Iterator[Attempt]:
    for job_id in jobs_touching(view, dataset, Role.WRITES):
        for attempt in attempts_before(view, job_id, view.at):
            if attempt.event.event_time < since:
                break
            yield attempt


def _rows_written(view: View, dataset: Name, writes: list[Attempt]) -> float | None:
    """None if a job's counts have a hole. A job that gives none, such as a wrapper, is passed over."""
    counts = {write.run: row_count_in(view, write.run, dataset) for write in writes}
    counting = {run.job_id for run, count in counts.items() if count is not None}
    parts: dict[int | None, list[int | None]] = defaultdict(list)
    for run in dict.fromkeys(write.run for write in sorted(writes, key=lambda each: each.event.order)):
        if run.job_id in counting:
            # A rebuilt table holds its rows once, however often it was rebuilt.
            if overwrites(view, run, dataset):
                parts[run.map_index].clear()
            parts[run.map_index].append(counts[run])
    written = [count for part in parts.values() for count in part]
    return None if not written or None in written else float(sum(filter(None, written)))
