"""One verdict per bucket, from its total, its hours and its segments. Polls and backtests share it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from lineage.timestamps import DAY, HOUR
from monitors.baseline.model import DAYS_TO_LEARN, HALVED, Assessment, Point, assess
from monitors.checks.base import CheckStatus
from monitors.checks.buckets import WHOLE, Grid, Reader, Series
from monitors.volume import hours, wording
from monitors.volume.exclusions import Exclusion, is_excluded

# A segment that has been empty this long has left, and must not hide the next one that drops.
SEGMENT_GONE = timedelta(days=14)
# Empty buckets pass for this long, or for this many times the longest earlier gap.
USUAL_SILENCE, SILENCE_MARGIN = timedelta(days=7), 1.5


@dataclass(frozen=True)
class Rules:
    grid: Grid
    measure: str
    history: timedelta
    settle: timedelta
    exclude: Sequence[Exclusion]
    by: str | None
    min_segment_size: float
    min_segment_drop: float

    def settled_until(self, at: datetime) -> datetime:
        return self.grid.wall(at - self.settle)


@dataclass(frozen=True)
class Sources:
    total: Reader
    hours: Reader | None = None
    segments: Reader | None = None
    # Moves the end of the settled buckets back past those that are still being written.
    closed_before: Callable[[datetime], datetime] = lambda settled: settled


@dataclass(frozen=True)
class JudgedBucket:
    start: datetime
    value: float | None
    status: CheckStatus
    message: str
    expected: float | None = None
    low: float | None = None
    high: float | None = None


def judge_buckets(rules: Rules, sources: Sources, start: datetime, end: datetime) -> Iterator[JudgedBucket]:
    """Every bucket between the two wall-clock times. Nothing before `start - history` is read."""
    grid, since = rules.grid, start - rules.history
    total = sources.total(since, end).get(WHOLE, {})
    stretches = {
        wall: grid.stretch(wall)
        for wall in grid.walls(since, end)
        if not is_excluded(rules.exclude, wall, grid.step)
    }
    found = {each.point.wall: each for each in _assessed(rules, total, stretches)}
    # From the bucket before the first, to tell whether that one is the second odd one in a row.
    gaps = _gaps(rules, sources.hours, start - grid.step, since, end) if sources.hours else {}
    drops = _drops(rules, sources.segments(since, end), stretches, start) if sources.segments else {}
    # A measure such as a count of errors may be 0 for ever, so only buckets without rows are silent.
    silent = _long_silences(found, total)
    for wall in grid.walls(start, end):
        if wall not in found:
            yield _unjudged(rules, wall, total.get(wall, 0), is_known_event=wall not in stretches)
            continue
        bucket, before = _of_total(rules, found[wall]), found.get(wall - grid.step)
        if wall in silent and bucket.status is CheckStatus.PASS:
            message = (
                f"Learning: there have been no rows since {wording.when(silent[wall], grid)}, "
                "and its history cannot tell whether that is usual."
            )
            bucket = replace(bucket, status=CheckStatus.LEARNING, message=message)
        # A date that is known to differ may differ in its hours too.
        if wall in gaps and not (found[wall].occasion and not found[wall].is_odd):
            is_second = wall - grid.step in gaps or (before is not None and before.is_odd)
            bucket = _with_fault(bucket, wording.describe_hours(wall, gaps[wall], grid), fails=is_second)
        # When everything is gone, naming segments would only mislead.
        if wall in drops and bucket.value:
            message = wording.describe_segments(drops[wall], rules.by or "", rules.measure)
            bucket = _with_fault(bucket, message, fails=any(each.status == "fail" for _, each in drops[wall]))
        yield bucket


def _assessed(rules: Rules, series: Series, stretches: dict[datetime, float]) -> Iterator[Assessment]:
    """From the first bucket that has rows: before that the table or segment did not exist."""
    first = min(series, default=None)
    points = (
        Point(wall, value, stretch)
        for wall, stretch in stretches.items()
        if first and wall >= first and (value := series.get(wall, 0.0)) is not None
    )
    return assess(points, hourly=rules.grid.unit == "hour", history=rules.history)


def _long_silences(walls: Iterable[datetime], series: Series) -> dict[datetime, datetime]:
    """Each bucket deep in a silence, and the last one with rows. A table that died young learns zeros."""
    silent, last, allowed = {}, None, USUAL_SILENCE
    for wall in walls:
        last = last or wall
        if wall in series:
            last, allowed = wall, max(allowed, SILENCE_MARGIN * (wall - last))
        elif wall - last > allowed:
            silent[wall] = last
    return silent


def _of_total(rules: Rules, found: Assessment) -> JudgedBucket:
    message = wording.describe(found, rules.grid, rules.measure)
    start, band = rules.grid.instant(found.point.wall), vars(found.band) if found.band else {}
    return JudgedBucket(start, found.point.value, CheckStatus(found.status), message, **band)


def _unjudged(rules: Rules, wall: datetime, value: float | None, *, is_known_event: bool) -> JudgedBucket:
    start, when = rules.grid.instant(wall), wording.when(wall, rules.grid)
    if is_known_event:
        return JudgedBucket(start, value, CheckStatus.PASS, f"{when} is under `exclude`, and is not judged.")
    if value is None:
        return JudgedBucket(start, None, CheckStatus.ERROR, f"No usable count was reported for {when}.")
    message = (
        f"Learning: it has 0 of the {DAYS_TO_LEARN} days of history that it needs. "
        f"There are no rows in the {rules.history.days} days up to {when}."
    )
    return JudgedBucket(start, value, CheckStatus.LEARNING, message)


def _with_fault(bucket: JudgedBucket, message: str, *, fails: bool) -> JudgedBucket:
    status = CheckStatus.FAIL if fails or bucket.status is CheckStatus.FAIL else CheckStatus.WARN
    is_odd = bucket.status in (CheckStatus.WARN, CheckStatus.FAIL)
    parts = (bucket.message, message) if is_odd else (message, f"In all, {bucket.message}")
    return replace(bucket, status=status, message=" ".join(parts))


def _gaps(
    rules: Rules, read: Reader, start: datetime, since: datetime, end: datetime
) -> dict[datetime, list[datetime]]:
    series = read(max(since, start - hours.SEARCHED), end).get(WHOLE, {})
    grid = replace(rules.grid, unit="hour")
    usable = {
        wall for wall in grid.walls(start - hours.SEARCHED, end) if not is_excluded(rules.exclude, wall, HOUR)
    }
    days = (day for day in rules.grid.walls(start, end) if any(day + n * HOUR in series for n in range(24)))
    return {day: gap for day in days if (gap := hours.missing_hours(series, day, usable.__contains__))}


def _drops(
    rules: Rules, segments: dict[str, Series], stretches: dict[datetime, float], start: datetime
) -> dict[datetime, list[tuple[str, Assessment]]]:
    """For each bucket, the segments that dropped in it, largest loss first."""
    drops: dict[datetime, list[tuple[str, Assessment]]] = defaultdict(list)
    judged = [wall for wall in stretches if wall >= start]
    for segment, series in segments.items():
        if not any(_may_have_dropped(rules, series, wall) for wall in judged):
            continue
        last_seen = min(series)
        for found in _assessed(rules, series, stretches):
            wall, value = found.point.wall, found.point.value
            last_seen = wall if value else last_seen
            if not (wall >= start and found.is_odd and found.band and wall - last_seen <= SEGMENT_GONE):
                continue
            expected = found.band.expected
            if expected >= rules.min_segment_size and value <= (1 - rules.min_segment_drop) * expected:
                drops[wall].append((segment, found))
    for dropped in drops.values():
        dropped.sort(key=lambda pair: pair[1].point.value - (pair[1].band.expected if pair[1].band else 0))
    return drops


def _may_have_dropped(rules: Rules, series: Series, wall: datetime) -> bool:
    """Spares a poll the model for most of a thousand tenants."""
    weeks = (series.get(wall - back * 7 * DAY) or 0 for back in range(1, 5))
    most = max(weeks)
    is_large = most >= HALVED * rules.min_segment_size
    return is_large and (series.get(wall) or 0) <= (1 - rules.min_segment_drop / 2) * most
