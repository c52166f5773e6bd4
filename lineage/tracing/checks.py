"""What the warehouse checks in the config say about a dataset."""

from datetime import datetime, timedelta

from lineage.decisions import accepted_until
from lineage.identity import declarations_for
from lineage.instants import EARLIEST
from lineage.names import Name
from lineage.settings import CheckHistory, Reading
from lineage.tracing.answers import CauseKind
from lineage.tracing.findings import Finding
from lineage.tracing.versions import AWAITING, version_ends_at
from lineage.tracing.writers import latest_build
from lineage.view import View, per_view

RECHECKED_WITHIN = timedelta(minutes=2)


def checks_of(view: View, dataset: Name) -> list[CheckHistory]:
    return [check for declared in declarations_for(view, dataset) for check in declared.checks]


def check_root(key: int) -> str:
    return f"check:{key}"


def check_faults(view: View, dataset: Name, instant: datetime) -> list[Finding]:
    return [
        finding for check in checks_of(view, dataset) if (finding := _judge(view, check, dataset, instant))
    ]


def _judge(view: View, check: CheckHistory, dataset: Name, instant: datetime) -> Finding | None:
    build = latest_build(view, dataset, instant)
    built_at = build.ended_at if build else EARLIEST
    so_far = _failure(view, check, instant)
    if so_far and so_far.evaluated_at >= built_at:
        return _finding(check, dataset, _of_the_build(view, check, so_far, built_at), built_at, proven=True)
    last = _failure(view, check, version_ends_at(view, dataset, instant))
    if last and last.evaluated_at >= built_at:
        in_the_end = _of_the_build(view, check, last, built_at)
        is_same_trouble = so_far and in_the_end.failing_since == so_far.failing_since
        # A table that goes stale after it was read has not harmed its reader. One that was loaded short has.
        if is_same_trouble or check.judges_content or _was_loaded_so(in_the_end, built_at):
            return _finding(check, dataset, in_the_end, built_at, proven=True)
    if so_far and so_far == _failure(view, check, view.at):
        proven = instant == view.at and _outlasts_writes(view, dataset, so_far)
        return _finding(check, dataset, so_far, built_at, proven=proven)
    return None


def _outlasts_writes(view: View, dataset: Name, reading: Reading) -> bool:
    """A table that is written all the time has always been written since it was last checked."""
    judged = latest_build(view, dataset, reading.evaluated_at)
    if judged is None or judged.ended_at <= (reading.failing_since or reading.evaluated_at):
        return False
    return max(reading.evaluated_at - judged.ended_at, view.now - reading.evaluated_at) <= RECHECKED_WITHIN


def _of_the_build(view: View, check: CheckHistory, latest: Reading, built_at: datetime) -> Reading:
    """A period that was loaded wrong stays so, though the check has moved on to one that was never loaded."""
    start, end = latest.lacking_since, latest.period_end
    if check.judges_content or start is None or end is None or not EARLIEST < built_at < end or end <= start:
        return latest
    next_close = built_at + (end - built_at) % (end - start)
    earlier = _failure(view, check, next_close)
    is_same_trouble = earlier is not None and earlier.failing_since == latest.failing_since
    return earlier if earlier and is_same_trouble and _was_loaded_so(earlier, built_at) else latest


def _was_loaded_so(reading: Reading, built_at: datetime) -> bool:
    """Whether the build should have brought all of the period that was judged."""
    return reading.period_end is not None and reading.period_end <= built_at <= reading.evaluated_at


@per_view
def _failure(view: View, check: CheckHistory, instant: datetime) -> Reading | None:
    reading = check.verdict(view.connection, instant)
    since = reading and reading.failing_since
    return reading if since and since > accepted_until(view, check.key) else None


def _finding(
    check: CheckHistory, dataset: Name, reading: Reading, built_at: datetime, *, proven: bool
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
        breaks=proven and not check.is_guess,
        guessed=check.is_guess,
        quiet=not proven,
        bad_content=check.judges_content or reading.excess,
        excess=reading.excess,
        sound_until=reading.lacking_since and min(reading.lacking_since, since),
        loaded_at=built_at if _was_loaded_so(reading, built_at) else None,
    )
