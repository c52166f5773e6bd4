"""A table's history by the hour or day: measured in its warehouse, or from the row counts in events."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from math import isfinite
from typing import Any
from zoneinfo import ZoneInfo

from lineage.attempts import Attempt, Run
from lineage.facts import Outcome, Role
from lineage.graph.edges import jobs_touching, outputs_of, overwrites
from lineage.graph.environments import is_development_run
from lineage.graph.lookup import find_dataset
from lineage.names import Name, key_of
from lineage.runs.attempts import attempts_before, due_at_of, is_backfill, period_holder
from lineage.snapshot import Snapshot, horizon
from lineage.timestamps import DAY, HOUR, as_datetime
from lineage.trace.changes import row_count_in
from monitors.checks.limits import number
from monitors.checks.masking import MASK
from monitors.checks.target import Target
from monitors.warehouses.engine import TimeKind, Unit, WarehouseError

# Late rows and repairs are looked for this far back.
REREAD = timedelta(days=3)
# A history shorter than this is read whole, in case it is being backfilled.
YOUNG = timedelta(days=15)
MOST_GROUPS = 1_000_000
WHOLE = ""

# By wall-clock start. An empty bucket is absent, and None is one whose value is unknown.
Series = dict[datetime, float | None]
# Takes wall-clock bounds. Gives a series per segment, or one under WHOLE.
Reader = Callable[[datetime, datetime], dict[str, Series]]

# A run that never ends must not hold up the check.
LONGEST_WAIT = timedelta(days=1)


@dataclass(frozen=True)
class BucketGrid:
    """The hours or days of a zone's wall clock."""

    unit: Unit
    zone: ZoneInfo

    @property
    def step(self) -> timedelta:
        return HOUR if self.unit == "hour" else DAY

    def wall(self, timestamp: datetime) -> datetime:
        """The start of the bucket that holds the timestamp."""
        local = timestamp.astimezone(self.zone).replace(
            minute=0, second=0, microsecond=0, fold=0, tzinfo=None
        )
        return local.replace(hour=0) if self.unit == "day" else local

    def to_utc(self, wall: datetime) -> datetime:
        return wall.replace(tzinfo=self.zone).astimezone(UTC)

    def stretch(self, wall: datetime) -> float:
        """The bucket's length over the usual one. Clock changes make it differ from 1."""
        return (self.to_utc(wall + self.step) - self.to_utc(wall)) / self.step

    def walls(self, start: datetime, end: datetime) -> Iterator[datetime]:
        """The hour that the clocks skip is no bucket."""
        every = (start + index * self.step for index in range((end - start) // self.step))
        return (wall for wall in every if self.stretch(wall) > 0)


@dataclass(frozen=True)
class Sources:
    total: Reader
    hours: Reader | None = None
    segments: Reader | None = None
    masks_segments: bool = False
    # Moves the end of the settled buckets back past those that are still being written.
    closed_before: Callable[[datetime], datetime] = lambda settled: settled
    # The buckets, of those that `total` has read, in which a load replaced the whole table.
    overwritten: set[datetime] = field(default_factory=set)


def table_reader(target: Target, measure: str, grid: BucketGrid, by: str | None = None) -> Reader:
    column = target.time
    if column.kind is TimeKind.DATE and grid.unit == "hour":
        raise WarehouseError(f"{column.name} holds dates, which have no hours; use `bucket: 1d`")
    keys = ", ".join([column.truncated(grid.unit), *([target.column(by)] if by else [])])

    def label(value: Any) -> str:
        """Masked segments must still be kept apart from one run to the next."""
        return f"{MASK}{key_of(str(value))}" if (by or "").lower() in target.masked else str(value)

    def read(start: datetime, end: datetime) -> dict[str, Series]:
        rows = target.select(
            f"{keys}, {target.fragment(measure)}",
            column.within(grid.to_utc(start), grid.to_utc(end)),
            rest=f"GROUP BY {'1, 2' if by else '1'} LIMIT {MOST_GROUPS + 1}",
        )
        if len(rows) > MOST_GROUPS:
            raise WarehouseError(f"{by} has too many values; shorten `history`, or narrow it with `where`")
        found: dict[str, Series] = {}
        for row in rows:
            segment = WHOLE if not by else "NULL" if row[1] is None else label(row[1])
            value, wall = float(number(row[-1]) or 0), as_datetime(row[0]).replace(tzinfo=None)
            found.setdefault(segment, {})[wall] = value if isfinite(value) else None
        return found

    return read


def remembering(
    reader: Reader,
    memory: dict[str, Any],
    name: str,
    again: tuple[datetime, datetime] | None = None,
    least: float | None = None,
) -> Reader:
    """Keeps what was read in `memory[name]`, except for segments that never reached `least`.

    The span `again` is read anew, however old it is.
    """

    def read(start: datetime, end: datetime) -> dict[str, Series]:
        kept, since = _recalled(memory.get(name), start, end)
        older = [(again[0], min(again[1], since))] if again and again[0] < since else []
        for low, high in (*older, (since, end)):
            kept = {
                segment: {wall: value for wall, value in series.items() if not low <= wall < high}
                for segment, series in kept.items()
            }
            for segment, series in reader(low, high).items():
                kept.setdefault(segment, {}).update(series)
        if least is not None:
            kept = {
                segment: series
                for segment, series in kept.items()
                if any((value or 0) >= least for value in series.values())
            }
        memory[name] = {
            "start": start.isoformat(),
            "end": end.isoformat(),
            "series": {
                segment: [[(wall - start) // HOUR, value] for wall, value in sorted(series.items())]
                for segment, series in kept.items()
                if series
            },
        }
        return kept

    return read


def reported_sources(snapshot: Snapshot, table: str, grid: BucketGrid) -> Sources:
    dataset, overwritten = find_dataset(snapshot, table), set[datetime]()

    def read(start: datetime, end: datetime) -> dict[str, Series]:
        writes: dict[datetime, list[Attempt]] = defaultdict(list)
        for write in _writes_since(snapshot, dataset, grid.to_utc(start)):
            if start <= (wall := grid.wall(_counts_at(snapshot, write))) < end:
                writes[wall].append(write)
                if overwrites(snapshot, write.run, dataset) and not is_backfill(snapshot, write.run):
                    overwritten.add(wall)
        series = {wall: _rows_written(snapshot, dataset, attempts) for wall, attempts in writes.items()}
        if series and (pruned := horizon(snapshot)) > grid.to_utc(start):
            # No write there may mean that it was deleted, which is not the same as no rows.
            series = dict.fromkeys(grid.walls(min(series), min(end, grid.wall(pruned)))) | series
        return {WHOLE: series}

    def closed_before(settled: datetime) -> datetime:
        since = grid.to_utc(settled - LONGEST_WAIT)
        running = _running_since(snapshot, dataset, since)
        return min([settled, *(grid.wall(attempt.started_at) for attempt in running)])

    return Sources(read, closed_before=closed_before, overwritten=overwritten)


def _recalled(stored: Any, start: datetime, end: datetime) -> tuple[dict[str, Series], datetime]:
    """What need not be read again, and where reading resumes."""
    if not stored or (origin := datetime.fromisoformat(stored["start"])) > start:
        return {}, start
    since = min(datetime.fromisoformat(stored["end"]), end) - REREAD
    kept = {
        segment: {wall: value for hours, value in pairs if start <= (wall := origin + hours * HOUR) < since}
        for segment, pairs in stored["series"].items()
    }
    oldest = min((min(series) for series in kept.values() if series), default=end)
    return (kept, since) if end - oldest >= YOUNG else ({}, start)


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
        if (
            is_write
            and not is_development_run(snapshot, attempt.run)
            and _has_a_bucket(snapshot, attempt.run)
        ):
            yield attempt


def _has_a_bucket(snapshot: Snapshot, run: Run) -> bool:
    """A backfill that names no earlier period belongs in none."""
    return not is_backfill(snapshot, run) or due_at_of(run) < run.started_at


def _counts_at(snapshot: Snapshot, write: Attempt) -> datetime:
    """Its start, which keeps to the schedule where its end may cross midnight. A rerun fills its own slot."""
    return due_at_of(write.run) if _is_rerun(snapshot, write.run) else write.started_at


def _is_rerun(snapshot: Snapshot, run: Run) -> bool:
    period = period_holder(run).period
    return bool(period and period.rerun) or is_backfill(snapshot, run)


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
    parts: dict[int | None, list[Run]] = defaultdict(list)
    for run in dict.fromkeys(write.run for write in sorted(writes, key=lambda write: write.event.order)):
        if run.job_id in counting:
            # A rebuilt table or a reloaded period holds its rows once, however often that was done.
            if overwrites(snapshot, run, dataset):
                parts[run.map_index].clear()
            elif _is_rerun(snapshot, run):
                slot = run.job_id, due_at_of(run)
                parts[run.map_index] = [
                    earlier
                    for earlier in parts[run.map_index]
                    if (earlier.job_id, due_at_of(earlier)) != slot
                ]
            parts[run.map_index].append(run)
    written = [counts[run] for part in parts.values() for run in part]
    return None if not written or None in written else float(sum(filter(None, written)))
