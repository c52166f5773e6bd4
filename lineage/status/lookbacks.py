"""The earlier intervals of its inputs that a partitioned job reads, as a seven-day sum does."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain, islice
from typing import NamedTuple

from lineage.attempts import Run
from lineage.facts import DataInterval
from lineage.graph.sql_inputs import query_with_dialect
from lineage.graph.sql_spans import FURTHEST, Dates, Filter, Spans, dates_in
from lineage.names import Name, ends_with
from lineage.producers.logical_dates import DAY, date_formats_in
from lineage.runs.polled import reported_successes
from lineage.schedules.partitions import ONE_DAY, RUNS_COMPARED, Partitioning, interval_of, partitioning_of
from lineage.snapshot import Snapshot, cached
from lineage.status.writers import latest_build
from lineage.timestamps import TICK


class Hole(NamedTuple):
    """Where a table is wrong: the interval of one of its loads, or a check's bucket of its rows."""

    interval: DataInterval
    is_bucket: bool = False


@dataclass(frozen=True)
class Lookback:
    """What one run reads of one input, in the dates of the input's rows."""

    own: DataInterval
    spans: tuple[DataInterval, ...]
    # How long before its logical date the rows of one of the input's loads are dated.
    lag: timedelta
    # It writes all the dates that it reads, so a wrong day stays one wrong day.
    is_rewritten: bool

    def reaches(self, hole: Hole) -> bool:
        at = self._date_of(hole)
        return hole.interval.start < self.own.start and any(
            span.start <= at < span.end for span in self.spans
        )

    def has_passed(self, hole: Hole) -> bool:
        """Whether it reads only later rows, as the runs after it will."""
        return all(self._date_of(hole) < span.start for span in self.spans)

    def _date_of(self, hole: Hole) -> datetime:
        return hole.interval.start if hole.is_bucket else hole.interval.start - self.lag


@cached
def lookback_of(
    snapshot: Snapshot, partitioning: Partitioning, run: Run, dataset: Name, source: Name
) -> Lookback | None:
    own, spans = interval_of(run), _dates(snapshot, partitioning, run, source, is_read=True)
    if own is None or not spans:
        return None
    lag = _lag_of(snapshot, source)
    if lag is None:
        # Both are taken to mean the same day by one logical date.
        lag = min(max(_lag(partitioning, own, spans), timedelta()), ONE_DAY)
    written = dates_written(snapshot, partitioning, run, dataset)
    return Lookback(own, tuple(spans), lag, is_rewritten=covers(written, spans))


@cached
def dates_written(snapshot: Snapshot, partitioning: Partitioning, run: Run, dataset: Name) -> Spans:
    """Empty if they are not known."""
    return _dates(snapshot, partitioning, run, dataset, is_read=False)


def covers(outer: Spans, inner: Spans) -> bool:
    return bool(inner) and all(
        any(span.start <= part.start and part.end <= span.end for span in outer) for part in inner
    )


@cached
def _lag_of(snapshot: Snapshot, table: Name) -> timedelta | None:
    build = latest_build(snapshot, table, snapshot.at)
    partitioning = partitioning_of(snapshot, build.run.job_id, table) if build else None
    if build is None or partitioning is None or (own := interval_of(build.run)) is None:
        return None
    spans = dates_written(snapshot, partitioning, build.run, table)
    is_near = spans and abs(max(span.end for span in spans) - own.start) < FURTHEST
    return _lag(partitioning, own, spans) if is_near else None


def _lag(partitioning: Partitioning, own: DataInterval, spans: Spans) -> timedelta:
    newest = max(span.end for span in spans) - TICK
    if partitioning.is_by_day:
        return own.start.date() - newest.date()
    return max(own.start - newest, timedelta())


def _dates(snapshot: Snapshot, partitioning: Partitioning, run: Run, table: Name, *, is_read: bool) -> Spans:
    parsed, shift, formats = _parsed(snapshot, run)
    if is_read:
        filters = _on(table, (dates.read for dates in parsed))
        column = _partition_column(snapshot, table) if filters else None
        spans = [span for found in filters for span in found.spans(column)]
    elif filters := _on(table, (dates.replaced for dates in parsed)):
        spans = [span for found in filters for span in found.spans()]
    else:
        spans = [span for dates in parsed for span in dates.written]
    # In `day = ... and hour = 6`, the day says too much.
    has_hour_apart = not partitioning.is_by_day and formats == {DAY}
    return [
        _shifted(span, shift) for span in spans if not (has_hour_apart and span.end - span.start <= ONE_DAY)
    ]


@cached
def _partition_column(snapshot: Snapshot, table: Name) -> str | None:
    """The one by which the table's own load deletes."""
    build = latest_build(snapshot, table, snapshot.at)
    parsed = _parsed(snapshot, build.run)[0] if build else []
    return next((found.column() for found in _on(table, (dates.replaced for dates in parsed))), None)


def _on(table: Name, listings: Iterable[dict[str, list[Filter]]]) -> list[Filter]:
    named = (
        filters for listing in listings for name, filters in listing.items() if ends_with(table.name, name)
    )
    return list(chain.from_iterable(named))


@cached
def _parsed(snapshot: Snapshot, run: Run) -> tuple[list[Dates], timedelta, set[str]]:
    """Its queries, how far their dates are behind its own, and the formats of the logical date in them."""
    reported = _with_sql(snapshot, run)
    own, stated = interval_of(run), interval_of(reported)
    if own is None or stated is None:
        return [], timedelta(), set()
    specs = {event.spec.query_key: event.spec for event in reported.events if event.spec.query_key}
    queries = [query_with_dialect(snapshot, spec) for spec in specs.values()]
    formats = {text: date_formats_in(text, stated) for text, _ in queries}
    # SQL without the logical date is not worth parsing.
    parsed = [dates_in(text, dialect, stated.start) for text, dialect in queries if formats[text]]
    return parsed, own.start - stated.start, set().union(*formats.values())


def _with_sql(snapshot: Snapshot, run: Run) -> Run:
    """A run that sent no SQL is taken to have done what its job's latest did, for its own interval."""
    if run.latest(lambda event: event.spec.query_key):
        return run
    latest = islice(reported_successes(snapshot, run.job_id, snapshot.at), RUNS_COMPARED)
    return next((other for other in latest if other.latest(lambda event: event.spec.query_key)), run)


def _shifted(span: DataInterval, by: timedelta) -> DataInterval:
    """A date that stands for the start or the end of time stays, or it could overflow."""
    start, end = (at + by if 1900 < at.year < 2200 else at for at in (span.start, span.end))
    return DataInterval(start, end)
