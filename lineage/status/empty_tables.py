"""A successful run can still leave a table without rows, or leave an earlier failure as it was."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from itertools import dropwhile, islice, pairwise, takewhile

from lineage.attempts import FAILURES, Attempt, Run
from lineage.facts import Outcome, Role, RunFacts, Storage
from lineage.graph.edges import outputs_of, overwrites
from lineage.graph.identity import canonical
from lineage.graph.job_datasets import attempts_from
from lineage.names import Name
from lineage.snapshot import Snapshot, cached
from lineage.status.faults import Fault, Subject, SubjectKind, run_failure
from lineage.status.writers import latest_build

# A table that has been empty for this many runs is taken to be meant so.
LONGEST_STREAK = 100
# Whether it is often empty is judged by so many runs before that.
RUNS_COMPARED = 20
OFTEN_EMPTY_SHARE = 0.25
# A table that has only ever shown a handful of rows may well have none.
LEAST_ROWS = 10
DRY_RUN = "It was run on no input rows (--empty), so the table has lost its data."
DRY_APPEND = "It was run on no input rows (--empty), so it loaded nothing."


def empty_table_faults(snapshot: Snapshot, dataset: Name, at: datetime) -> list[Fault]:
    build = latest_build(snapshot, dataset, at)
    return _faults_of_build(snapshot, build, dataset) if build else []


@cached
def _faults_of_build(snapshot: Snapshot, build: Attempt, dataset: Name) -> list[Fault]:
    if not _loaded_nothing(build):
        return _fall_to_zero(snapshot, build, dataset)
    faults: list[Fault] = []
    for attempt in islice(attempts_from(snapshot, build, Role.WRITES, dataset), LONGEST_STREAK):
        if attempt.outcome in FAILURES:
            return [run_failure(snapshot, attempt, dataset)]
        if attempt.outcome is not Outcome.SUCCEEDED:
            continue
        if not _loaded_nothing(attempt):
            return _fall_to_zero(snapshot, attempt, dataset) or faults
        if _is_dry_run(attempt.run) and not any(fault.breaks for fault in faults):
            faults = [_dry_run(snapshot, attempt, dataset)]
    return faults


def _loaded_nothing(write: Attempt) -> bool:
    return write.event.detail.wrote_nothing or _is_dry_run(write.run)


def _dry_run(snapshot: Snapshot, write: Attempt, dataset: Name) -> Fault:
    """One command has emptied them all, so they are one incident."""
    is_wiped, parent = overwrites(snapshot, write.run, dataset), write.run.parent
    return replace(
        run_failure(snapshot, write, dataset),
        subject=Subject.of(SubjectKind.JOB, (parent or write.run).job_id),
        message=DRY_RUN if is_wiped else DRY_APPEND,
        breaks=is_wiped,
        is_quiet=not is_wiped,
        bad_content=is_wiped,
    )


def _fall_to_zero(snapshot: Snapshot, build: Attempt, dataset: Name) -> list[Fault]:
    if not (fall := _own_fall(snapshot, build, dataset)):
        return []
    since, before = fall
    message = f"It succeeded, but left the table empty. Its row count was {before[0]:,} before."
    is_telling = sum(before) >= LEAST_ROWS
    fault = run_failure(snapshot, build, dataset, since)
    return [
        replace(
            fault,
            message=message,
            bad_content=True,
            is_emptied=True,
            breaks=fault.breaks and is_telling,
            is_quiet=fault.is_quiet or not is_telling,
        )
    ]


@cached
def _own_fall(snapshot: Snapshot, build: Attempt, dataset: Name) -> tuple[datetime, list[int]] | None:
    """Since when a table that seldom is has been empty, and its row counts before, the latest first."""
    if _rows_left(snapshot, build, dataset) != 0 or build.run.map_index is not None:
        return None
    attempts = islice(attempts_from(snapshot, build, Role.WRITES, dataset), LONGEST_STREAK + RUNS_COMPARED)
    writes = (attempt for attempt in attempts if attempt.outcome is Outcome.SUCCEEDED)
    counts = [(write, rows) for write in writes if (rows := _rows_left(snapshot, write, dataset)) is not None]
    streak = list(takewhile(lambda pair: pair[1] == 0, counts))
    before = [rows for _, rows in islice(dropwhile(lambda pair: pair[1] == 0, counts), RUNS_COMPARED)]
    if not before or len(streak) > LONGEST_STREAK:
        return None
    times_emptied = sum(bool(later) and not earlier for later, earlier in pairwise(before))
    is_often_empty = times_emptied > 1 or before.count(0) > OFTEN_EMPTY_SHARE * len(before)
    return None if is_often_empty else (streak[-1][0].ended_at, before)


def _rows_left(snapshot: Snapshot, write: Attempt, dataset: Name) -> int | None:
    """An append that found no new rows says nothing of the table's."""
    if outputs_of(snapshot, write.run)[dataset].storage is not Storage.TABLE:
        return None
    counts = (
        rows
        for facts in _reports(write.run)
        for name, rows in reversed(facts.row_counts)
        if canonical(snapshot, name) == dataset
    )
    rows = next(counts, None)
    if rows == 0 and (not overwrites(snapshot, write.run, dataset) or _is_dry_run(write.run)):
        return None
    return rows


@cached
def _is_dry_run(run: Run) -> bool:
    statements = (
        (event.detail for child in run.children for event in child.events) if _says_little(run) else ()
    )
    return any(facts.is_dry_run for facts in (*_reports(run), *statements))


def _reports(run: Run) -> Iterator[RunFacts]:
    """What its closing events say, the latest first. A START may hold the count from before the run."""
    for report in (run, *(run.history.other_reports(run) if _says_little(run) else ())):
        yield from (end.detail for end in reversed(report.ends))


def _says_little(run: Run) -> bool:
    """A node that sends no SQL of its own is told of by its statements and its artifacts."""
    return run.traits.is_leaf and not run.spec.secondhand and not run.spec.query_key
