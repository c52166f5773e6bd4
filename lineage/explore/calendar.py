"""A dataset's last weeks, day by day: loaded, failed, missing or rebuilt. Days are in UTC."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from enum import StrEnum

from lineage.facts import IntervalState, Outcome
from lineage.graph.overrides import accepted_intervals, accepted_until
from lineage.names import Name
from lineage.producers.reconcile import RETRY_WAIT
from lineage.runs.intervals import endings, run_of
from lineage.schedules.partitions import Partitioning, troubles_of
from lineage.schedules.pauses import missed_intervals
from lineage.snapshot import Snapshot, horizon
from lineage.status.assertion_faults import failing_tests
from lineage.status.faults import CauseKind, Fault, is_accepted
from lineage.status.partition_loads import partitioned_table
from lineage.status.propagate import impact_on
from lineage.status.root_causes import root_causes
from lineage.status.versions import Read
from lineage.status.writer_faults import writer_faults
from lineage.status.writers import latest_build
from lineage.timestamps import DAY, TICK

WEEKS = 5


class DayState(StrEnum):
    """The worst first."""

    FAILED = "failed"
    MISSING = "missing"
    # It was loaded from a bad input, and has not been since.
    STALE = "stale"
    # It failed or is missing, and a person has said that this is fine.
    ACCEPTED = "accepted"
    REBUILT = "rebuilt"
    LOADED = "loaded"


@dataclass(frozen=True)
class Calendar:
    # From a Monday. None for a day on which nothing was loaded, or due.
    days: dict[date, DayState | None]
    # If so, a day is a logical date. Otherwise it is the day on which the runs ended.
    is_partitioned: bool


def calendar_of(snapshot: Snapshot, dataset: Name) -> Calendar:
    today = snapshot.now.replace(hour=0, minute=0, second=0, microsecond=0)
    first = today - timedelta(days=today.weekday(), weeks=WEEKS - 1)
    starts = [first + offset * DAY for offset in range((today - first).days + 1)]
    build = latest_build(snapshot, dataset, snapshot.at)
    table = partitioned_table(snapshot, build.run.job_id, dataset) if build else None
    if table is None:
        return Calendar({start.date(): _by_runs(snapshot, dataset, start) for start in starts}, False)
    found: dict[date, set[DayState]] = defaultdict(set)
    for start, state in _by_partition(snapshot, dataset, table.partitioning, first):
        found[start.date()].add(state)
    days = {start.date(): next(filter(found[start.date()].__contains__, DayState), None) for start in starts}
    return Calendar(days, True)


def _by_runs(snapshot: Snapshot, dataset: Name, start: datetime) -> DayState | None:
    """As the day ended."""
    end = min(start + DAY - TICK, snapshot.at)
    if end < horizon(snapshot):
        return None
    if faults := _breaking(snapshot, dataset, end):
        return _state_of(max(faults, key=lambda fault: fault.latest_at))
    build = latest_build(snapshot, dataset, end)
    if build is None or build.ended_at < start:
        return None
    exposures = impact_on(snapshot, Read(dataset, end)).exposures.values()
    if any(exposure.is_carried and exposure.breaks and exposure.is_inherited for exposure in exposures):
        return DayState.STALE
    earlier = _breaking(snapshot, dataset, build.started_at - TICK)
    return DayState.REBUILT if any(fault.latest_at >= start for fault in earlier) else DayState.LOADED


def _breaking(snapshot: Snapshot, dataset: Name, at: datetime) -> list[Fault]:
    return [
        fault for fault in _faults(snapshot, dataset, at) if fault.breaks or fault.kind is CauseKind.MISSED
    ]


def _faults(snapshot: Snapshot, dataset: Name, at: datetime) -> list[Fault]:
    """A load whose rows fail their tests is no good one."""
    tests = (fault for fault in failing_tests(snapshot, dataset, at) if fault.breaks and fault.bad_content)
    return [*writer_faults(snapshot, dataset, at), *tests]


def _state_of(fault: Fault) -> DayState:
    return (
        DayState.FAILED
        if fault.kind in (CauseKind.FAILED, CauseKind.LOST, CauseKind.TEST_FAILED)
        else DayState.MISSING
    )


def _by_partition(
    snapshot: Snapshot, dataset: Name, partitioning: Partitioning, first: datetime
) -> Iterator[tuple[datetime, DayState]]:
    loads = endings(snapshot, partitioning.loader_id, IntervalState.LOADED, first, snapshot.at)
    troubles = [
        *((trouble, DayState.FAILED) for trouble in troubles_of(snapshot, partitioning)),
        *(
            (trouble, DayState.MISSING)
            for pause in missed_intervals(snapshot, partitioning).values()
            for trouble in pause
        ),
    ]
    last = {partitioning.starts_alike(load.interval.start): load for load in loads}
    counts = Counter(partitioning.starts_alike(load.interval.start) for load in loads)
    done: set[tuple[date, DayState]] = set()
    for starts, load in last.items():
        # One success a day is read, since a job may load thousands of intervals. Others may be skips.
        found = load.interval.start.date(), DayState.REBUILT if counts[starts] > 1 else DayState.LOADED
        if found not in done and (run := run_of(snapshot, load)).final_attempt.outcome is Outcome.SUCCEEDED:
            done.add(found)
            yield load.interval.start, found[1] if run.map_index is None else DayState.LOADED
    own = [fault for fault in _faults(snapshot, dataset, snapshot.at) if not is_accepted(snapshot, fault)]
    still_open = {interval.start for fault in own for interval in fault.intervals}
    family = filter(None, (partitioning.job_id, partitioning.loader_id, partitioning.scheduler_id))
    accepts = [(accepted_until(snapshot, job_id), accepted_intervals(snapshot, job_id)) for job_id in family]
    for trouble, state in troubles:
        load_after = last.get(partitioning.starts_alike(trouble.interval.start))
        start = trouble.interval.start
        if load_after is None or load_after.at > trouble.since:
            is_excused = any(start in starts or trouble.since <= until for until, starts in accepts)
            excused = DayState.ACCEPTED if is_excused and start not in still_open else state
            # Until then a retry may come. A failure that is final is among the open faults.
            if load_after or is_excused or trouble.since + RETRY_WAIT <= snapshot.now:
                yield start, DayState.REBUILT if load_after else excused
    yield from ((interval.start, _state_of(fault)) for fault in own for interval in fault.intervals)
    for cause in root_causes(snapshot, dataset):
        if cause.breaks and cause.fault.is_partition:
            yield from ((interval.start, DayState.STALE) for interval in cause.intervals)
