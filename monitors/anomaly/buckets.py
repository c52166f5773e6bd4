"""One result per bucket, from its total, its hours and its segments. Polls and backtests share it."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from statistics import median
from typing import Annotated, NamedTuple

from pydantic import BeforeValidator, PlainValidator

from lineage.text import shorten
from lineage.timestamps import DAY, HOUR, WEEK
from monitors.anomaly.baseline import DAYS_TO_LEARN, DOUBLED, HALVED, BucketScore, Point, assess
from monitors.anomaly.series import WHOLE, BucketGrid, Reader, Series, Sources
from monitors.checks.base import CheckStatus
from monitors.checks.masking import MASK
from monitors.validation import as_list

FORMS = "a date (2026-11-27), a yearly date (12-25) or a span (2026-11-27 14:00 to 2026-11-30)"

# A segment that has been empty this long has left, and must not hide the next one that drops.
SEGMENT_GONE = timedelta(days=14)
# Empty buckets pass for this long, or for this many times the longest earlier gap.
USUAL_SILENCE, SILENCE_MARGIN = timedelta(days=7), 1.5

HOURS_SEARCHED = timedelta(weeks=4)
LEAST_DAYS = 4
# Rows that arrive in a few batches may well come an hour late.
LEAST_BUSY_HOURS = 6
# A random count this large is nought about once in 160,000 hours.
BUSY = 12
MOST_EMPTY_SHARE = 0.02

ROW_COUNT = "count(*)"
MOST_NAMED = 5
NOTABLE_SHIFT = 1.3


class Exclusion(NamedTuple):
    """A known event, which is neither evaluated nor learned from. On the wall clock, and without `end`."""

    start: datetime
    end: datetime
    yearly: bool = False

    def overlaps(self, start: datetime, end: datetime) -> bool:
        if self.yearly:
            return (start.month, start.day) == (self.start.month, self.start.day)
        return start < self.end and self.start < end


def _exclusion(value: object) -> Exclusion:
    text = str(value).strip()
    is_yearly = re.fullmatch(r"\d\d-\d\d", text) is not None
    # A leap year, so that 02-29 is a date.
    first, _, last = (f"2000-{text}" if is_yearly else text).partition(" to ")
    try:
        start, end = (datetime.fromisoformat(bound.strip()) for bound in (first, last or first))
        if len((last or first).strip()) <= len(str(date.min)):
            end += DAY
        elif not last:
            end += timedelta(seconds=1)
    except (ValueError, OverflowError):
        raise ValueError(f"must be {FORMS}") from None
    if start.tzinfo or end.tzinfo:
        raise ValueError("is read in the dataset's timezone; leave the offset out")
    if end <= start:
        raise ValueError("must end after it starts")
    return Exclusion(start, end, is_yearly)


Exclusions = Annotated[tuple[Annotated[Exclusion, PlainValidator(_exclusion)], ...], BeforeValidator(as_list)]


@dataclass(frozen=True)
class VolumeRules:
    grid: BucketGrid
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
class BucketResult:
    start: datetime
    value: float | None
    status: CheckStatus
    message: str
    expected: float | None = None
    low: float | None = None
    high: float | None = None

    def is_usual(self, value: float) -> bool:
        return self.low is not None and self.high is not None and self.low <= value <= self.high


# Whether a bucket is kept out of what is learned.
Held = Callable[[BucketScore], bool] | None


def evaluate_buckets(
    rules: VolumeRules, sources: Sources, start: datetime, end: datetime, is_held: Held = None
) -> Iterator[BucketResult]:
    """Every bucket between the two wall-clock times. Nothing before `start - history` is read."""
    grid, since = rules.grid, start - rules.history
    total = sources.total(since, end).get(WHOLE, {})
    stretches = {
        wall: grid.stretch(wall)
        for wall in grid.walls(since, end)
        if not _is_excluded(rules.exclude, wall, grid.step)
    }
    found = {score.point.wall: score for score in _scored(rules, total, stretches, is_held)}
    # From the bucket before the first, to tell whether that one is the second odd one in a row.
    gaps = _gaps(rules, sources.hours, start - grid.step, since, end) if sources.hours else {}
    drops = _drops(rules, sources.segments(since, end), stretches, start, is_held) if sources.segments else {}
    # A measure such as a count of errors may be 0 for ever, so only buckets without rows are silent.
    silent = _long_silences(found, total)
    for wall in grid.walls(start, end):
        if wall not in found:
            yield _unscored(rules, wall, total.get(wall, 0), is_known_event=wall not in stretches)
            continue
        bucket, before = _of_total(rules, found[wall]), found.get(wall - grid.step)
        if wall in silent and bucket.status is CheckStatus.PASS:
            message = (
                f"Learning: there have been no rows since {bucket_label(silent[wall], grid)}, "
                "and its history cannot tell whether that is usual."
            )
            bucket = replace(bucket, status=CheckStatus.LEARNING, message=message)
        # A date that is known to differ may differ in its hours too.
        if wall in gaps and not (found[wall].occasion and not found[wall].is_odd):
            is_second = wall - grid.step in gaps or (before is not None and before.is_odd)
            bucket = _with_fault(bucket, _describe_hours(wall, gaps[wall], grid), fails=is_second)
        # When everything is gone, naming segments would only mislead.
        if wall in drops and bucket.value:
            message = _describe_segments(
                drops[wall], rules.by or "", rules.measure, masked=sources.masks_segments
            )
            bucket = _with_fault(
                bucket, message, fails=any(score.status is CheckStatus.FAIL for _, score in drops[wall])
            )
        yield bucket


def bucket_label(wall: datetime, grid: BucketGrid) -> str:
    return f"{wall:%a %Y-%m-%d}" + (f" {wall:%H:%M} {grid.zone.key}" if grid.unit == "hour" else "")


def describe_masked(measure: str) -> str:
    return f"{shorten(measure, 60)} was compared with its history. The figures are {MASK}."


def _is_excluded(exclusions: Sequence[Exclusion], wall: datetime, length: timedelta) -> bool:
    return any(exclusion.overlaps(wall, wall + length) for exclusion in exclusions)


def _scored(
    rules: VolumeRules, series: Series, stretches: dict[datetime, float], is_held: Held
) -> Iterator[BucketScore]:
    """From the first bucket that has rows: before that the table or segment did not exist."""
    first = min(series, default=None)
    points = (
        Point(wall, value, stretch)
        for wall, stretch in stretches.items()
        if first and wall >= first and (value := series.get(wall, 0.0)) is not None
    )
    return assess(points, hourly=rules.grid.unit == "hour", history=rules.history, is_held=is_held)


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


def _of_total(rules: VolumeRules, found: BucketScore) -> BucketResult:
    message = _describe(found, rules.grid, rules.measure)
    start, band = rules.grid.to_utc(found.point.wall), vars(found.band) if found.band else {}
    return BucketResult(start, found.point.value, found.status, message, **band)


def _unscored(
    rules: VolumeRules, wall: datetime, value: float | None, *, is_known_event: bool
) -> BucketResult:
    start, label = rules.grid.to_utc(wall), bucket_label(wall, rules.grid)
    if is_known_event:
        return BucketResult(
            start, value, CheckStatus.PASS, f"{label} is under `exclude`, and is not evaluated."
        )
    if value is None and rules.measure != ROW_COUNT:
        message = f"{label} has {shorten(rules.measure, 60)} = NaN or infinity."
        return BucketResult(start, None, CheckStatus.FAIL, message)
    if value is None:
        return BucketResult(start, None, CheckStatus.ERROR, f"No usable count was reported for {label}.")
    message = (
        f"Learning: it has 0 of the {DAYS_TO_LEARN} days of history that it needs. "
        f"There are no rows in the {rules.history.days} days up to {label}."
    )
    return BucketResult(start, value, CheckStatus.LEARNING, message)


def _with_fault(bucket: BucketResult, message: str, *, fails: bool) -> BucketResult:
    status = CheckStatus.FAIL if fails or bucket.status is CheckStatus.FAIL else CheckStatus.WARN
    is_odd = bucket.status in (CheckStatus.WARN, CheckStatus.FAIL)
    parts = (bucket.message, message) if is_odd else (message, f"In all, {bucket.message}")
    return replace(bucket, status=status, message=" ".join(parts))


def _gaps(
    rules: VolumeRules, read: Reader, start: datetime, since: datetime, end: datetime
) -> dict[datetime, list[datetime]]:
    series = read(max(since, start - HOURS_SEARCHED), end).get(WHOLE, {})
    grid = replace(rules.grid, unit="hour")
    usable = {
        wall
        for wall in grid.walls(start - HOURS_SEARCHED, end)
        if not _is_excluded(rules.exclude, wall, HOUR)
    }
    days = (day for day in rules.grid.walls(start, end) if any(wall in series for wall in _hours_of(day)))
    return {day: gap for day in days if (gap := _missing_hours(series, day, usable.__contains__))}


def _drops(
    rules: VolumeRules,
    segments: dict[str, Series],
    stretches: dict[datetime, float],
    start: datetime,
    is_held: Held,
) -> dict[datetime, list[tuple[str, BucketScore]]]:
    """For each bucket, the segments that dropped in it, largest loss first."""
    drops: dict[datetime, list[tuple[str, BucketScore]]] = defaultdict(list)
    wanted = [wall for wall in stretches if wall >= start]
    for segment, series in segments.items():
        if not any(_may_have_dropped(rules, series, wall) for wall in wanted):
            continue
        last_seen = min(series)
        for found in _scored(rules, series, stretches, is_held):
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


def _may_have_dropped(rules: VolumeRules, series: Series, wall: datetime) -> bool:
    """Spares a poll the model for most of a thousand tenants."""
    most = max(series.get(wall - back * WEEK) or 0 for back in range(1, 5))
    is_large = most >= HALVED * rules.min_segment_size
    return is_large and (series.get(wall) or 0) <= (1 - rules.min_segment_drop / 2) * most


def _missing_hours(hours: Series, day: datetime, counts: Callable[[datetime], bool]) -> list[datetime]:
    """Those that are empty, but busy on days of this kind. `counts` says whether an hour is to be used."""
    empty = [wall for wall in _hours_of(day) if not hours.get(wall, 0) and counts(wall)]
    if not empty or len(empty) == 24:
        return []
    earlier = (day - back * DAY for back in range(1, HOURS_SEARCHED.days + 1))
    alike = [other for other in earlier if (other.weekday() < 5) == (day.weekday() < 5)]
    days = [_hours_of(other) for other in alike if any(hours.get(wall) for wall in _hours_of(other))]
    if len(days) < LEAST_DAYS:
        return []
    by_hour = [[hours.get(walls[hour]) or 0 for walls in days if counts(walls[hour])] for hour in range(24)]
    busy = {hour: values for hour, values in enumerate(by_hour) if _is_busy(values)}
    pooled = [value for values in busy.values() for value in values]
    if len(busy) < LEAST_BUSY_HOURS or pooled.count(0) > MOST_EMPTY_SHARE * len(pooled):
        return []
    # A shop that closes early on Fridays has had that hour empty on the last two.
    return [
        wall
        for wall in empty
        if wall.hour in busy and any(hours.get(wall - weeks * WEEK) for weeks in (1, 2))
    ]


def _hours_of(day: datetime) -> list[datetime]:
    return [day + hour * HOUR for hour in range(24)]


def _is_busy(values: list[float]) -> bool:
    if len(values) < LEAST_DAYS:
        return False
    usual = median(values)
    is_steady = len(values) >= 2 * LEAST_DAYS and values.count(usual) >= len(values) - 1
    return usual >= BUSY or (usual > 0 and is_steady)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 10 or value == int(value) else f"{value:.2g}"


def _amount(value: float, measure: str) -> str:
    if measure.lower() == ROW_COUNT:
        return "no rows" if value == 0 else f"{_figure(value)} row{'s' * (_figure(value) != '1')}"
    return f"{shorten(measure, 60)} = {_figure(value)}"


def _describe(found: BucketScore, grid: BucketGrid, measure: str) -> str:
    wall, value, band = found.point.wall, found.point.value, found.band
    holds = f"{bucket_label(wall, grid)} has {_amount(value, measure)}"
    if band is None:
        seen = DAYS_TO_LEARN - found.days_needed
        return (
            f"Learning: it has {seen} of the {DAYS_TO_LEARN} days of history that it needs, "
            f"so {found.days_needed} more. {holds}."
        )
    peers = f"a {wall:%A}" + (f" at {wall:%H:%M}" if grid.unit == "hour" else "")
    # An empty bucket that was seen once before keeps the ordinary band.
    was_empty = found.occasion and found.status is CheckStatus.WARN and value == 0
    usual = found.occasion if found.occasion and not was_empty else peers
    notes = {
        f"It was empty on {found.occasion} before; `exclude` the date if that is by design.": was_empty,
        f"That is the second odd {grid.unit} in a row.": found.is_second_in_a_row,
        "That is back at the level of two weeks ago.": found.is_back_at_old_level,
        f"The usual level has moved by {found.shift - 1:+.0%} in two weeks.": (
            not 1 / NOTABLE_SHIFT < found.shift < NOTABLE_SHIFT
        ),
    }
    if not found.is_odd:
        main = f"{holds}; {_figure(band.low)} to {_figure(band.high)} is usual for {usual}."
    else:
        share = f"{_share(value / band.expected)} the" if value and band.expected > 0 else "against a"
        main = (
            f"{_fault(value, band.expected, grid)}: {holds}, {share} median of {_figure(band.expected)} "
            f"for {usual} ({_figure(band.low)} to {_figure(band.high)} is usual)."
        )
    return " ".join([main, *(note for note, applies in notes.items() if applies)])


def _describe_hours(day: datetime, missing: Sequence[datetime], grid: BucketGrid) -> str:
    starts = [hour for hour in missing if hour - HOUR not in missing]
    ends = [hour + HOUR for hour in missing if hour + HOUR not in missing]
    spans = ", ".join(f"{start:%H:%M} to {end:%H:%M}" for start, end in zip(starts, ends, strict=True))
    return (
        f"Missing hour{'s' * (len(missing) > 1)}: {bucket_label(day, grid)} has nothing from {spans} "
        f"{grid.zone.key}, when such days are busy."
    )


def _describe_segments(
    dropped: Sequence[tuple[str, BucketScore]], by: str, measure: str, *, masked: bool
) -> str:
    named = [
        f"{by} = {MASK if masked else shorten(segment, 60)} "
        f"has {_amount(found.point.value, measure)}, "
        f"{1 - found.point.value / found.band.expected:.0%} below its usual {_figure(found.band.expected)}"
        for segment, found in dropped[:MOST_NAMED]
        if found.band
    ]
    more = [f"and {len(dropped) - MOST_NAMED:,} more"] * (len(dropped) > MOST_NAMED)
    return f"Segment{'s' * (len(dropped) > 1)} dropped: {'; '.join(named + more)}."


def _fault(value: float, expected: float, grid: BucketGrid) -> str:
    if value == 0:
        return "Missing date partition" if grid.unit == "day" else "Missing hour"
    if expected > 0 and DOUBLED <= value / expected < 2.5:
        return "Doubled load"
    if expected > 0 and value / expected <= HALVED:
        return "Partial load"
    return "Low volume" if value < expected else "High volume"


def _share(ratio: float) -> str:
    if 0.08 <= ratio <= 0.12:
        return "a tenth of"
    if 0.45 <= ratio <= 0.55:
        return "half of"
    return f"{ratio:.1f} times" if ratio >= DOUBLED else f"{_figure(100 * ratio)}% of"
