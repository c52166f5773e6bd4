"""A run that succeeded, but wrote nothing, half or double. It puts its table at risk, and breaks nothing."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from enum import Enum
from itertools import takewhile

from lineage.attempts import Attempt
from lineage.facts import Outcome, Role, Storage, Trigger
from lineage.graph.edges import outputs_of, overwrites
from lineage.graph.identity import canonical
from lineage.graph.job_datasets import attempts_on
from lineage.graph.parents import parent_jobs
from lineage.names import Name
from lineage.runs.attempts import is_backfill, period_holder
from lineage.runs.row_counts import measured_counts, reported_counts
from lineage.schedules.partitions import partitioning_of
from lineage.snapshot import Snapshot, cached
from lineage.status.faults import CauseKind, Fault, Subject, SubjectKind, data_intervals_of, run_failure
from lineage.status.load_sizes import DAYS_BACK, LASTS, Load, LoadHistory, Outlier, is_near
from lineage.status.writers import writer_records
from lineage.timestamps import DAY, TICK

LOAD_SIZE = "load_size"


class Measure(Enum):
    REPORTED = "It wrote {rows}, where it usually writes about {usual:,.0f}."
    TOTAL = "It left {rows} in the table, which usually holds about {usual:,.0f}."
    ADDED = "It added {rows} to the table, where it usually adds about {usual:,.0f}."


@dataclass(frozen=True)
class _Series:
    measure: Measure
    # Both by the keys of the runs.
    rows: dict[int, int]
    odd: dict[int, Outlier]


def odd_loads(snapshot: Snapshot, dataset: Name, at: datetime) -> Iterator[Fault]:
    for record in writer_records(snapshot, dataset, at):
        write = record.write
        if (
            write
            and not write.run.streaming
            and outputs_of(snapshot, write.run)[dataset].storage is Storage.TABLE
        ):
            is_reported = any(
                canonical(snapshot, name) == dataset for name, _ in write.event.detail.row_counts
            )
            shape = is_reported, overwrites(snapshot, write.run, dataset)
            for series in _odd_series(snapshot, record.job_id, dataset, *shape):
                if faults := list(_open_faults(snapshot, record.job_id, dataset, series, at)):
                    yield from faults
                    break


@cached
def _odd_series(
    snapshot: Snapshot, job_id: int, dataset: Name, is_reported: bool, is_whole: bool
) -> list[_Series]:
    since = snapshot.now - DAYS_BACK * DAY - LASTS
    counted = [row for row in measured_counts(snapshot, dataset, since) if row.job_id == job_id]
    loads = {
        Measure.REPORTED: [
            Load(at, run_key, rows)
            for at, run_key, name, rows in (reported_counts(snapshot, job_id, since) if is_reported else ())
            if canonical(snapshot, name) == dataset
        ],
        Measure.TOTAL: [
            Load(row.written_at, row.run_key, row.total) for row in counted if row.total is not None
        ],
        Measure.ADDED: [
            Load(row.written_at, row.run_key, row.added) for row in counted if row.added is not None
        ],
    }
    found = []
    for measure, every in loads.items():
        series = list({load.run_key: load for load in every}.values())
        if series and series[-1].at - series[0].at > 6 * DAY:
            is_bounded = measure is Measure.TOTAL or (is_whole and measure is Measure.REPORTED)
            grows = not (is_bounded or partitioning_of(snapshot, job_id, dataset))
            outliers = LoadHistory(sorted(series), grows_with_gap=grows).outliers(series[-1].at - LASTS)
            keys = [load.run_key for load in sorted(series)]
            if odd := {keys[index]: outlier for index, outlier in outliers.items()}:
                found.append(_Series(measure, {load.run_key: load.rows for load in series}, odd))
                for load in series:
                    snapshot.rely_on(job_id, load.at)
    return found


def _open_faults(
    snapshot: Snapshot, job_id: int, dataset: Name, series: _Series, at: datetime
) -> Iterator[Fault]:
    """The next scheduled load closes it. For a partition, only a rerun of that one does, or a week's time."""
    partitioning = partitioning_of(snapshot, job_id, dataset)

    def partition_of(write: Attempt) -> object:
        return partitioning and [
            partitioning.starts_alike(interval.start) for interval in data_intervals_of(write.run)
        ]

    first = min(outlier.since for outlier in series.odd.values())
    attempts = takewhile(
        lambda attempt: attempt.ended_at >= first, attempts_on(snapshot, job_id, Role.WRITES, dataset, at)
    )
    later: list[Attempt] = []
    for write in (attempt for attempt in attempts if attempt.outcome is Outcome.SUCCEEDED):
        if not _is_scheduled(snapshot, write):
            later.append(write)
            continue
        partition = partition_of(write)
        is_partition = bool(partition) and series.measure is not Measure.TOTAL
        reruns = [rerun for rerun in later if not is_partition or partition_of(rerun) == partition]
        outlier = series.odd.get(write.run.run_key)
        if outlier and _stands(snapshot, write, reruns, dataset, series):
            fault = _fault(snapshot, write, dataset, series, outlier, is_partition=is_partition)
            if not is_partition or at < write.ended_at + LASTS:
                yield fault
        if not is_partition:
            return


def _is_scheduled(snapshot: Snapshot, write: Attempt) -> bool:
    period = period_holder(write.run).period
    if period is None:
        # What a scheduler usually starts has been run by hand.
        parents = parent_jobs(snapshot, write.run.job_id, write.ended_at)
        return not any(parent.traits.schedules_children for parent in parents)
    return not (period.rerun or period.trigger is Trigger.MANUAL or is_backfill(snapshot, write.run))


def _stands(
    snapshot: Snapshot, write: Attempt, reruns: list[Attempt], dataset: Name, series: _Series
) -> bool:
    """A rerun may have replaced the load, or made up what it lacked. One of unknown size is believed."""
    earlier = attempts_on(snapshot, write.run.job_id, Role.WRITES, dataset, write.started_at - TICK)
    before = next((attempt for attempt in earlier if attempt.outcome is Outcome.SUCCEEDED), write)
    is_full_refresh = overwrites(snapshot, write.run, dataset) and not overwrites(
        snapshot, before.run, dataset
    )
    if (
        is_full_refresh
        or write.event.detail.wrote_nothing
        or any(rerun.run.run_key not in series.rows for rerun in reruns)
    ):
        return False
    sizes, usual = (
        [series.rows[load.run.run_key] for load in (*reruns, write)],
        series.odd[write.run.run_key].usual,
    )
    return not (is_near(sizes[0], usual) or (series.measure is Measure.ADDED and is_near(sum(sizes), usual)))


def _fault(
    snapshot: Snapshot,
    write: Attempt,
    dataset: Name,
    series: _Series,
    outlier: Outlier,
    *,
    is_partition: bool,
) -> Fault:
    rows = series.rows[write.run.run_key]
    failure = run_failure(
        snapshot, write, dataset, None if is_partition else outlier.since, is_partition=is_partition
    )
    return replace(
        failure,
        kind=CauseKind.CHECK_FAILED,
        subject=Subject.of(SubjectKind.LOAD, write.run.job_id),
        message=series.measure.value.format(
            rows=f"{rows:,} rows" if rows else "no rows", usual=outlier.usual
        ),
        check=LOAD_SIZE,
        breaks=False,
        is_quiet=False,
        is_automatic=True,
        bad_content=outlier.is_excess,
        excess=outlier.is_excess,
        loaded_at=write.ended_at,
        expires_at=write.ended_at + LASTS if is_partition else None,
    )
