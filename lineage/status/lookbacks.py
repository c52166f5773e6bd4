"""The earlier intervals of its inputs that a partitioned job reads, as a seven-day sum does."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice
from typing import NamedTuple

from lineage.attempts import Run
from lineage.facts import DataInterval
from lineage.graph.sql_dates import Spans, dates_in
from lineage.graph.sql_inputs import query_with_dialect
from lineage.names import Name, ends_with
from lineage.producers.logical_dates import DAY, date_formats_in
from lineage.runs.polled import reported_successes
from lineage.schedules.partitions import ONE_DAY, RUNS_COMPARED, Partitioning, interval_of, partitioning_of
from lineage.snapshot import Snapshot, cached
from lineage.status.writers import latest_build
from lineage.timestamps import EARLIEST, LATEST, TICK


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
    return _lag(partitioning, own, spans) if spans and max(span.end for span in spans) < LATEST else None


def _lag(partitioning: Partitioning, own: DataInterval, spans: Spans) -> timedelta:
    newest = max(span.end for span in spans) - TICK
    if partitioning.is_by_day:
        return own.start.date() - newest.date()
    return max(own.start - newest, timedelta())


def _dates(snapshot: Snapshot, partitioning: Partitioning, run: Run, table: Name, *, is_read: bool) -> Spans:
    reported = _with_sql(snapshot, run)
    own, stated = interval_of(run), interval_of(reported)
    if own is None or stated is None:
        return []
    specs = {event.spec.query_key: event.spec for event in reported.events if event.spec.query_key}
    queries = [query_with_dialect(snapshot, spec) for spec in specs.values()]
    # SQL without the logical date is not worth parsing.
    formats = {text: found for text, _ in queries if (found := date_formats_in(text, stated))}
    parsed = [dates_in(text, dialect, stated.start) for text, dialect in queries if text in formats]
    listed = [
        spans
        for dates in parsed
        for name, spans in (dates.read if is_read else dates.deleted).items()
        if ends_with(table.name, name)
    ]
    if not is_read and not listed:
        listed = [dates.written for dates in parsed]
    # In `day = ... and hour = 6`, the day says too much.
    has_hour_apart = not partitioning.is_by_day and all(found == {DAY} for found in formats.values())
    return [
        _shifted(span, own.start - stated.start)
        for spans in listed
        for span in spans
        if not (has_hour_apart and span.end - span.start <= ONE_DAY)
    ]


def _with_sql(snapshot: Snapshot, run: Run) -> Run:
    """A run that sent no SQL is taken to have done what its job's latest did, for its own interval."""
    if run.latest(lambda event: event.spec.query_key):
        return run
    latest = islice(reported_successes(snapshot, run.job_id, snapshot.at), RUNS_COMPARED)
    return next((other for other in latest if other.latest(lambda event: event.spec.query_key)), run)


def _shifted(span: DataInterval, by: timedelta) -> DataInterval:
    start, end = (at if at in (EARLIEST, LATEST) else at + by for at in (span.start, span.end))
    return DataInterval(start, end)
