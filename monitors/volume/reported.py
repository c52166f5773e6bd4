"""Volume without a warehouse, from the row counts that events report for each write."""

from collections import defaultdict
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

from lineage.attempts import Attempt, attempts_before, is_backfill
from lineage.facts import Outcome, Role
from lineage.graph import is_on_the_side, jobs_touching, outputs_of, overwrites
from lineage.lookup import find_dataset
from lineage.names import Name
from lineage.tracing.changes import row_count_in
from lineage.view import View
from monitors.checks.base import CheckStatus, Verdict
from monitors.checks.buckets import WHOLE, Grid, Series
from monitors.checks.memory import Memory
from monitors.checks.monitor import Monitor
from monitors.checks.runner import Judged, within_severity
from monitors.checks.volume import Volume
from monitors.volume.judging import Sources
from sql.errors import NotFoundError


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
        return Judged(monitor, Verdict(CheckStatus.ERROR, None, " ".join(str(error).split())), view.now)
    verdict = within_severity(monitor, check.judge_latest(sources, view.now, zone, learned))
    return Judged(located(view, monitor), verdict, view.now, None if learned == memory.learned else learned)


def reported_sources(view: View, table: str, grid: Grid) -> Sources:
    dataset = find_dataset(view, table)

    def read(start: datetime, end: datetime) -> dict[str, Series]:
        writes: dict[datetime, list[Attempt]] = defaultdict(list)
        for write in _writes_since(view, dataset, grid.instant(start)):
            # By its start, which keeps to the schedule where its end may cross midnight.
            if start <= (wall := grid.wall(write.started_at)) < end:
                writes[wall].append(write)
        return {WHOLE: {wall: _rows_written(view, dataset, each) for wall, each in writes.items()}}

    return Sources(read)


def _writes_since(view: View, dataset: Name, since: datetime) -> Iterator[Attempt]:
    for job_id in jobs_touching(view, dataset, Role.WRITES):
        for attempt in attempts_before(view, job_id, view.at):
            if attempt.event.event_time < since:
                break
            run = attempt.run
            is_write = attempt.outcome is Outcome.SUCCEEDED and dataset in outputs_of(view, run)
            if is_write and not is_backfill(view, run) and not is_on_the_side(view, run):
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
