"""What the warehouse checks in the config say about a dataset."""

from datetime import datetime, timedelta

from lineage.graph.identity import declarations_for
from lineage.graph.overrides import accepted_until
from lineage.names import Name
from lineage.settings import CheckHistory, CheckState
from lineage.snapshot import Snapshot, cached
from lineage.status.faults import Finding
from lineage.status.versions import AWAITING, latest_build, version_ends_at
from lineage.timestamps import EARLIEST
from lineage.trace.answers import CauseKind

RECHECKED_WITHIN = timedelta(minutes=2)


def checks_of(snapshot: Snapshot, dataset: Name) -> list[CheckHistory]:
    return [check for declared in declarations_for(snapshot, dataset) for check in declared.checks]


def check_root(key: int) -> str:
    return f"check:{key}"


def check_faults(snapshot: Snapshot, dataset: Name, timestamp: datetime) -> list[Finding]:
    return [
        finding
        for check in checks_of(snapshot, dataset)
        if (finding := _judge(snapshot, check, dataset, timestamp))
    ]


def _judge(snapshot: Snapshot, check: CheckHistory, dataset: Name, timestamp: datetime) -> Finding | None:
    build = latest_build(snapshot, dataset, timestamp)
    built_at = build.ended_at if build else EARLIEST
    so_far = _failure(snapshot, check, timestamp)
    if so_far and so_far.evaluated_at >= built_at:
        return _finding(
            check, dataset, _of_the_build(snapshot, check, so_far, built_at), built_at, proven=True
        )
    last = _failure(snapshot, check, version_ends_at(snapshot, dataset, timestamp))
    if last and last.evaluated_at >= built_at:
        in_the_end = _of_the_build(snapshot, check, last, built_at)
        is_same_trouble = so_far and in_the_end.failing_since == so_far.failing_since
        # A table that goes stale after it was read has not harmed its reader. One that was loaded short has.
        if is_same_trouble or check.judges_content or _was_loaded_so(in_the_end, built_at):
            return _finding(check, dataset, in_the_end, built_at, proven=True)
    if so_far and so_far == _failure(snapshot, check, snapshot.at):
        proven = timestamp == snapshot.at and _outlasts_writes(snapshot, dataset, so_far)
        return _finding(check, dataset, so_far, built_at, proven=proven)
    return None


def _outlasts_writes(snapshot: Snapshot, dataset: Name, reading: CheckState) -> bool:
    """A table that is written all the time has always been written since it was last checked."""
    judged = latest_build(snapshot, dataset, reading.evaluated_at)
    if judged is None or judged.ended_at <= (reading.failing_since or reading.evaluated_at):
        return False
    return (
        max(reading.evaluated_at - judged.ended_at, snapshot.now - reading.evaluated_at) <= RECHECKED_WITHIN
    )


def _of_the_build(
    snapshot: Snapshot, check: CheckHistory, latest: CheckState, built_at: datetime
) -> CheckState:
    """A period that was loaded wrong stays so, though the check has moved on to one that was never loaded."""
    start, end = latest.lacking_since, latest.period_end
    if check.judges_content or start is None or end is None or not EARLIEST < built_at < end or end <= start:
        return latest
    next_close = built_at + (end - built_at) % (end - start)
    earlier = _failure(snapshot, check, next_close)
    is_same_trouble = earlier is not None and earlier.failing_since == latest.failing_since
    return earlier if earlier and is_same_trouble and _was_loaded_so(earlier, built_at) else latest


def _was_loaded_so(reading: CheckState, built_at: datetime) -> bool:
    """Whether the build should have brought all of the period that was judged."""
    return reading.period_end is not None and reading.period_end <= built_at <= reading.evaluated_at


@cached
def _failure(snapshot: Snapshot, check: CheckHistory, timestamp: datetime) -> CheckState | None:
    reading = check.verdict(snapshot.connection, timestamp)
    since = reading and reading.failing_since
    return reading if since and since > accepted_until(snapshot, check.key) else None


def _finding(
    check: CheckHistory, dataset: Name, reading: CheckState, built_at: datetime, *, proven: bool
) -> Finding:
    since = reading.failing_since or reading.evaluated_at
    return Finding(
        kind=CauseKind.CHECK_FAILED,
        root=check_root(check.key),
        subject=check.key,
        dataset=dataset,
        since=since,
        latest_at=reading.evaluated_at,
        message=reading.message if proven else f"{reading.message}\n{AWAITING}",
        check=check.name,
        breaks=proven and not check.is_automatic,
        guessed=check.is_automatic,
        quiet=not proven,
        bad_content=check.judges_content or reading.excess,
        excess=reading.excess,
        sound_until=reading.lacking_since and min(reading.lacking_since, since),
        loaded_at=built_at if _was_loaded_so(reading, built_at) else None,
    )
