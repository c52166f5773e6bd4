"""The faults that the config's checks, and the automatic monitors, find in a version of a dataset."""

from dataclasses import replace
from datetime import datetime, timedelta

from lineage.attempts import Attempt
from lineage.facts import DataInterval
from lineage.graph.identity import declarations_for
from lineage.graph.overrides import accepted_intervals, accepted_until
from lineage.names import Name
from lineage.settings import CheckHistory, CheckState
from lineage.snapshot import Snapshot, cached
from lineage.status.faults import CauseKind, Fault, Subject, SubjectKind
from lineage.status.partition_loads import partitioned_table
from lineage.status.writers import latest_build, recent_writes, version_ends_at
from lineage.timestamps import EARLIEST, TICK

AWAITING = "The dataset has been rebuilt since, and not checked again yet."
RECHECKED_WITHIN = timedelta(minutes=2)


def checks_of(snapshot: Snapshot, dataset: Name) -> list[CheckHistory]:
    return [check for declared in declarations_for(snapshot, dataset) for check in declared.checks]


def failing_checks(snapshot: Snapshot, dataset: Name, at: datetime) -> list[Fault]:
    return [
        fault
        for check in checks_of(snapshot, dataset)
        for fault in _failing_check(snapshot, check, dataset, at)
    ]


def has_caught_up(snapshot: Snapshot, dataset: Name, test: Fault, at: datetime) -> bool:
    """Whether a producer's test found the table late, and a check has since seen the rows arrive."""
    return not test.bad_content and any(
        check.has_recovered_since(snapshot.connection, test.latest_at, at)
        for check in checks_of(snapshot, dataset)
        if not (check.is_about_content or check.is_automatic)
    )


def _failing_check(snapshot: Snapshot, check: CheckHistory, dataset: Name, at: datetime) -> list[Fault]:
    build = latest_build(snapshot, dataset, at)
    built_at = build.ended_at if build else EARLIEST
    so_far = _failure(snapshot, check, at)
    if so_far and so_far.open_buckets:
        # A backfill may have filled one.
        written_at = max((write.ended_at for write in recent_writes(snapshot, dataset, at)), default=EARLIEST)
        if so_far.evaluated_at >= written_at and at == snapshot.at:
            return _bucket_faults(snapshot, check, dataset, so_far)
    elif so_far and so_far.evaluated_at >= built_at:
        return [_check_fault(check, dataset, _of_the_build(snapshot, check, so_far, built_at), built_at)]
    last = _failure(snapshot, check, version_ends_at(snapshot, dataset, at))
    if any(state and state.open_buckets for state in (so_far, last)):
        unfilled = so_far and _without_backfilled(snapshot, dataset, so_far, at)
        last = _before_backfills(snapshot, check, dataset, at, built_at) or last
        if at < snapshot.at and (read := _buckets_read(so_far, unfilled, last, built_at)):
            return _bucket_faults(snapshot, check, dataset, read)
    elif last and last.evaluated_at >= built_at:
        in_the_end = _of_the_build(snapshot, check, last, built_at)
        is_same_streak = so_far and in_the_end.failing_since == so_far.failing_since
        # A table that goes stale after a read has not affected the reader. One that was loaded short has.
        if is_same_streak or check.is_about_content or _was_loaded_so(in_the_end, built_at):
            return [_check_fault(check, dataset, in_the_end, built_at)]
    if not so_far or so_far != _failure(snapshot, check, snapshot.at):
        return []
    faults = _bucket_faults(snapshot, check, dataset, so_far) or [
        _check_fault(check, dataset, so_far, built_at)
    ]
    if at == snapshot.at and _outlasts_writes(snapshot, dataset, so_far):
        return [replace(fault, expires_at=so_far.evaluated_at + RECHECKED_WITHIN + TICK) for fault in faults]
    return [
        replace(fault, message=f"{fault.message}\n{AWAITING}", breaks=False, is_quiet=True, awaits_check=True)
        for fault in faults
    ]


def _before_backfills(
    snapshot: Snapshot, check: CheckHistory, dataset: Name, at: datetime, built_at: datetime
) -> CheckState | None:
    """The last failure of the rows as they were then. A later backfill does not help an earlier reader."""
    writes = recent_writes(snapshot, dataset, version_ends_at(snapshot, dataset, at))
    changed_at = min((write.ended_at for write in writes if write.ended_at > at), default=None)
    state = _failure(snapshot, check, changed_at - TICK) if changed_at else None
    return state if state and state.evaluated_at >= built_at else None


def _without_backfilled(snapshot: Snapshot, dataset: Name, state: CheckState, at: datetime) -> CheckState:
    """Without the buckets whose partitions have been loaded again since the check."""
    build = latest_build(snapshot, dataset, at)
    table = partitioned_table(snapshot, build.run.job_id, dataset) if build else None

    def is_left(bucket: DataInterval) -> bool:
        load = table.load_filling(bucket, at) if table else None
        return load is None or load.ended_at <= state.evaluated_at

    left = (bucket for bucket in state.open_buckets if is_left(DataInterval(bucket.start, bucket.end)))
    return replace(state, open_buckets=tuple(left))


def _buckets_read(
    so_far: CheckState | None, unfilled: CheckState | None, last: CheckState | None, built_at: datetime
) -> CheckState | None:
    """Those that were known to be wrong at the read, and those that its build turned out to have left so."""
    before = {bucket.start: bucket for bucket in so_far.open_buckets} if so_far else {}
    is_current = unfilled is not None and unfilled.evaluated_at >= built_at
    buckets = {bucket.start: bucket for bucket in unfilled.open_buckets} if unfilled and is_current else {}
    if last and last.evaluated_at >= built_at:
        later = {
            bucket.start: bucket
            for bucket in last.open_buckets
            if bucket.end <= built_at or bucket.start in before
        }
        buckets = later | buckets
    state = last or so_far
    return (
        replace(state, open_buckets=tuple(buckets[start] for start in sorted(buckets)))
        if state and buckets
        else None
    )


def _outlasts_writes(snapshot: Snapshot, dataset: Name, state: CheckState) -> bool:
    """A table that is written all the time has always been written since it was last checked."""
    checked = latest_build(snapshot, dataset, state.evaluated_at)
    if checked is None or checked.ended_at <= (state.failing_since or state.evaluated_at):
        return False
    return max(state.evaluated_at - checked.ended_at, snapshot.now - state.evaluated_at) <= RECHECKED_WITHIN


def _of_the_build(
    snapshot: Snapshot, check: CheckHistory, latest: CheckState, built_at: datetime
) -> CheckState:
    """An interval that was loaded wrong stays so, though the check has moved on to a missing one."""
    start, end = latest.lacking_since, latest.period_end
    if (
        check.is_about_content
        or start is None
        or end is None
        or not EARLIEST < built_at < end
        or end <= start
    ):
        return latest
    earlier = _failure(snapshot, check, built_at + (end - built_at) % (end - start))
    is_same_streak = earlier is not None and earlier.failing_since == latest.failing_since
    return earlier if earlier and is_same_streak and _was_loaded_so(earlier, built_at) else latest


def _was_loaded_so(state: CheckState, built_at: datetime) -> bool:
    """Whether the build should have brought all of the interval that was checked."""
    return state.period_end is not None and state.period_end <= built_at <= state.evaluated_at


@cached
def _failure(snapshot: Snapshot, check: CheckHistory, at: datetime) -> CheckState | None:
    state = check.state(snapshot.connection, at)
    since = state.failing_since if state else None
    if state is None or since is None:
        return None
    until = accepted_until(snapshot, check.key)
    if not state.open_buckets:
        return state if since > until else None
    accepted = set(accepted_intervals(snapshot, check.key))
    left = tuple(
        bucket for bucket in state.open_buckets if bucket.since > until and bucket.start not in accepted
    )
    return replace(state, open_buckets=left) if left else None


def _bucket_faults(snapshot: Snapshot, check: CheckHistory, dataset: Name, state: CheckState) -> list[Fault]:
    """One for each open bucket, since each may have a cause of its own."""
    faults = []
    for bucket in state.open_buckets:
        found_at = max(bucket.since, min(bucket.found_at, state.evaluated_at))
        own = replace(
            state,
            failing_since=found_at,
            lacking_since=bucket.start,
            period_end=bucket.end,
            excess=bucket.is_excess,
        )
        interval = DataInterval(bucket.start, bucket.end)
        build = _build_filling(snapshot, dataset, interval, found_at, state.evaluated_at)
        faults.append(_check_fault(check, dataset, own, build.ended_at if build else EARLIEST))
    return faults


def _build_filling(
    snapshot: Snapshot, dataset: Name, bucket: DataInterval, found_at: datetime, checked_at: datetime
) -> Attempt | None:
    """The one that should have filled the bucket, if there has been one."""
    build = latest_build(snapshot, dataset, found_at)
    if build and (table := partitioned_table(snapshot, build.run.job_id, dataset)):
        return table.load_filling(bucket, checked_at)
    if build and build.ended_at < bucket.end:
        # It came late, if at all.
        replaced_at = version_ends_at(snapshot, dataset, found_at) + TICK
        return latest_build(snapshot, dataset, min(replaced_at, checked_at))
    return build


def _check_fault(check: CheckHistory, dataset: Name, state: CheckState, built_at: datetime) -> Fault:
    since, start, end = state.failing_since or state.evaluated_at, state.lacking_since, state.period_end
    covered = (DataInterval(start, end),) if start and end and start < end else ()
    return Fault(
        kind=CauseKind.CHECK_FAILED,
        subject=Subject.of(SubjectKind.CHECK, check.key),
        culprit=check.key,
        dataset=dataset,
        since=since,
        latest_at=state.evaluated_at,
        message=state.message,
        intervals=covered,
        is_bucket=bool(state.open_buckets),
        check=check.name,
        breaks=not check.is_automatic,
        is_automatic=check.is_automatic,
        bad_content=check.is_about_content or state.excess,
        excess=state.excess,
        rows_arrived_until=start and min(start, since),
        loaded_at=built_at if _was_loaded_so(state, built_at) else None,
    )
