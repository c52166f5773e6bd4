"""Volume without a warehouse, from the row counts that events report for each write."""

from collections import defaultdict
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from lineage.attempts import Attempt
from lineage.facts import Outcome, Role
from lineage.graph.edges import is_development_run, jobs_touching, outputs_of, overwrites
from lineage.graph.lookup import find_dataset
from lineage.names import Name
from lineage.runs.attempts import attempts_before, is_backfill
from lineage.snapshot import Snapshot, horizon
from lineage.trace.changes import row_count_in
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


def located(snapshot: Snapshot, monitor: Monitor) -> Monitor:
    """With its dataset's full name, which only events can tell."""
    try:
        return replace(monitor, dataset=find_dataset(snapshot, monitor.table))
    except NotFoundError:
        return monitor


def judge_reported(snapshot: Snapshot, monitor: Monitor, memory: Memory) -> Judged:
    check, zone, learned = monitor.check, ZoneInfo(monitor.timezone), deepcopy(memory.learned)
    assert isinstance(check, Volume)
    try:
        sources = reported_sources(snapshot, monitor.table, check.rules(zone).grid)
    except NotFoundError as error:
        return _unlocated(snapshot, monitor, memory, error)
    verdict = within_severity(monitor, check.judge_latest(sources, snapshot.now, zone, learned))
    return Judged(
        located(snapshot, monitor), verdict, snapshot.now, None if learned == memory.learned else learned
    )


def _unlocated(snapshot: Snapshot, monitor: Monitor, memory: Memory, error: NotFoundError) -> Judged:
    message = " ".join(str(error).split())
    learned = memory.learned or {"sought_since": snapshot.now.isoformat()}
    is_new = learned.keys() == {"sought_since"} and not isinstance(error, AmbiguousError)
    if is_new and snapshot.now - datetime.fromisoformat(learned["sought_since"]) < FIRST_EVENT_WAIT:
        verdict = Verdict(CheckStatus.LEARNING, None, f"Learning: it needs a first event. {message}")
        return Judged(monitor, verdict, snapshot.now, None if memory.learned else learned)
    return Judged(monitor, Verdict(CheckStatus.ERROR, None, message), snapshot.now)


def reported_sources(snapshot: Snapshot, table: str, grid: Grid) -> Sources:
    dataset = find_dataset(snapshot, table)

    def read(start: datetime, end: datetime) -> dict[str, Series]:
        writes: dict[datetime, list[Attempt]] = defaultdict(list)
        for write in _writes_since(snapshot, dataset, grid.instant(start)):
            # By its start, which keeps to the schedule where its end may cross midnight.
            if start <= (wall := grid.wall(write.started_at)) < end:
                writes[wall].append(write)
        series = {wall: _rows_written(snapshot, dataset, each) for wall, each in writes.items()}
        if series and (pruned := horizon(snapshot)) > grid.instant(start):
            # No write there may mean that it was deleted, which is not the same as no rows.
            series = dict.fromkeys(grid.walls(min(series), min(end, grid.wall(pruned)))) | series
        return {WHOLE: series}

    def closed_before(settled: datetime) -> datetime:
        since = grid.instant(settled - LONGEST_WAIT)
        return min(
            [settled, *(grid.wall(each.started_at) for each in _running_since(snapshot, dataset, since))]
        )

    return Sources(read, closed_before=closed_before)


def _running_since(snapshot: Snapshot, dataset: Name, since: datetime) -> Iterator[Attempt]:
    for attempt in _attempts_since(snapshot, dataset, since):
        if attempt.outcome is Outcome.RUNNING and attempt.started_at >= since:
            # Many producers name a run's outputs only when it ends.
            outputs = outputs_of(snapshot, attempt.run)
            if (dataset in outputs or not outputs) and _is_regular(snapshot, attempt):
                yield attempt


def _writes_since(snapshot: Snapshot, dataset: Name, since: datetime) -> Iterator[Attempt]:
    for attempt in _attempts_since(snapshot, dataset, since):
        is_write = attempt.outcome is Outcome.SUCCEEDED and dataset in outputs_of(snapshot, attempt.run)
        if is_write and _is_regular(snapshot, attempt):
            yield attempt


def _is_regular(snapshot: Snapshot, attempt: Attempt) -> bool:
    return not is_backfill(snapshot, attempt.run) and not is_development_run(snapshot, attempt.run)


def _attempts_since(snapshot: Snapshot, dataset: Name, since: datetime) -> Iterator[Attempt]:
    for job_id in jobs_touching(snapshot, dataset, Role.WRITES):
        for attempt in attempts_before(snapshot, job_id, snapshot.at):
            if attempt.event.event_time < since:
                break
            yield attempt


def _rows_written(snapshot: Snapshot, dataset: Name, writes: list[Attempt]) -> float | None:
    """None if a job's counts have a hole. A job that gives none, such as a wrapper, is passed over."""
    counts = {write.run: row_count_in(snapshot, write.run, dataset) for write in writes}
    counting = {run.job_id for run, count in counts.items() if count is not None}
    parts: dict[int | None, list[int | None]] = defaultdict(list)
    for run in dict.fromkeys(write.run for write in sorted(writes, key=lambda each: each.event.order)):
        if run.job_id in counting:
            # A rebuilt table holds its rows once, however often it was rebuilt.
            if overwrites(snapshot, run, dataset):
                parts[run.map_index].clear()
            parts[run.map_index].append(counts[run])
    written = [count for part in parts.values() for count in part]
    return None if not written or None in written else float(sum(filter(None, written)))
