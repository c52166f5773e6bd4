"""What went wrong in one job's turns since its last success: failures, blocks, skips and marks by hand."""

from collections import defaultdict
from dataclasses import replace
from datetime import datetime
from itertools import dropwhile, takewhile

from lineage.attempts import FAILURES, Attempt, Run
from lineage.facts import Outcome
from lineage.graph.job_datasets import usual_outputs
from lineage.graph.overrides import accepted_until, failures_accepted_until
from lineage.names import Name
from lineage.runs.attempts import has_succeeded_since, is_backfill
from lineage.snapshot import Snapshot, cached
from lineage.status.blocked import (
    BLOCKS,
    MARKED,
    NotRun,
    blocking_faults,
    reported_block,
    reported_skip,
    times_not_run,
)
from lineage.status.faults import CauseKind, Fault, run_failure
from lineage.status.partition_loads import is_still_owed
from lineage.status.writers import WriterRecord, job_record
from lineage.timestamps import EARLIEST


def failed_run(fault: Fault) -> Run | None:
    return fault.own_run if fault.kind in (CauseKind.FAILED, CauseKind.LOST) else None


def unsuccessful_turns(snapshot: Snapshot, record: WriterRecord, dataset: Name, at: datetime) -> list[Fault]:
    failures, reported, marked = (
        _own_reports(snapshot, record, dataset) if record.unsuccessful else ([], [], [])
    )
    accepted = accepted_until(snapshot, record.job_id)
    inferred = times_not_run(snapshot, record, dataset, at)
    if inferred and dataset not in usual_outputs(snapshot, record.job_id, at):
        inferred = []
    not_run = [turn for turn in (*reported, *inferred) if turn.at > accepted]
    not_run.sort(key=lambda turn: turn.at, reverse=True)
    failed_at = max((fault.latest_at for fault in failures if fault.breaks), default=EARLIEST)
    # A writer that has run and failed since is no longer held up by whatever blocked it.
    blocks = [turn for turn in not_run if turn.outcome in BLOCKS and turn.at > failed_at]
    faults = failures + (blocking_faults(snapshot, blocks, record, dataset) if blocks else [])

    marked_at = max((turn.at for turn in not_run if turn.outcome is Outcome.MARKED_SUCCESS), default=EARLIEST)
    faults = [as_marked(fault) if _was_marked(fault, marked, marked_at) else fault for fault in faults]
    if marked and not any(fault.kind is CauseKind.MARKED_SUCCESS for fault in faults):
        faults.append(replace(as_marked(run_failure(snapshot, marked[0], dataset)), message=MARKED))

    from_latest_skip = dropwhile(lambda turn: turn.outcome is not Outcome.SKIPPED, not_run)
    skips = list(takewhile(lambda turn: turn.outcome is Outcome.SKIPPED, from_latest_skip))
    # A skip clears nothing. But once the blockers are fixed, it is why the table is still not built.
    if skips and all(is_fixed_block(snapshot, fault, skips[0].at) for fault in faults):
        return faults + _skipped_jobs(snapshot, skips)
    # Nor would a rerun of the failure bring the rows of an input that has been skipped since.
    since = max((fault.latest_at for fault in faults), default=EARLIEST)
    return faults + [fault for skip in skips[:1] if skip.at > since for fault in skip.faults if fault.via]


def latest_blocks(snapshot: Snapshot, job_id: int) -> list[Fault]:
    """For a job without tables: all that has kept it from running since it last ran, and still counts."""
    record = job_record(snapshot, job_id, snapshot.at)
    ran_at = max(
        [accepted_until(snapshot, job_id), *(attempt.ended_at for attempt in record.unsuccessful[:1])]
    )
    turns = times_not_run(snapshot, record, None, snapshot.at)
    blocks = [turn for turn in turns if turn.outcome in BLOCKS and turn.at > ran_at]
    blocks.sort(key=lambda turn: turn.at, reverse=True)
    return (
        [fault for fault in blocking_faults(snapshot, blocks, record, None) if fault.breaks] if blocks else []
    )


def latest_skips(snapshot: Snapshot, job_id: int, waiting: Name) -> list[Fault]:
    """Why the job has not run since its last success, if it was skipped. It need not write any table."""
    record = job_record(snapshot, job_id, snapshot.at)
    dataset = min(usual_outputs(snapshot, job_id, snapshot.at), default=waiting)
    reported = _own_reports(snapshot, record, dataset)[1] if record.unsuccessful else []
    turns = (*reported, *times_not_run(snapshot, record, dataset, snapshot.at))
    failures = (attempt.ended_at for attempt in record.unsuccessful if attempt.outcome in FAILURES)
    tried_at = max([EARLIEST, *failures, *(turn.at for turn in turns if turn.outcome in BLOCKS)])
    skips = [turn for turn in turns if turn.outcome is Outcome.SKIPPED and turn.at > tried_at]
    skips.sort(key=lambda turn: turn.at, reverse=True)
    return _skipped_jobs(snapshot, skips) if skips else []


@cached
def _own_reports(
    snapshot: Snapshot, record: WriterRecord, dataset: Name
) -> tuple[list[Fault], list[NotRun], list[Attempt]]:
    """The writer's failures, the latest skip and block that it reported itself, and its marks by hand."""
    accepted = failures_accepted_until(snapshot, record.job_id, dataset)
    streaks: dict[tuple[int | None, bool], list[Attempt]] = {}
    others: dict[Outcome, list[Attempt]] = defaultdict(list)
    for attempt in (attempt for attempt in record.unsuccessful if attempt.ended_at > accepted):
        if attempt.outcome in FAILURES:
            streaks.setdefault((attempt.run.map_index, is_backfill(snapshot, attempt.run)), []).append(
                attempt
            )
        else:
            others[attempt.outcome].append(attempt)
    not_run = [reported_skip(snapshot, attempt, dataset) for attempt in others[Outcome.SKIPPED][:1]]
    not_run += [reported_block(snapshot, attempt, dataset) for attempt in others[Outcome.BLOCKED][:1]]
    # The latest failure of each mapped index, dated by its first.
    failures = [run_failure(snapshot, streak[0], dataset, streak[-1].ended_at) for streak in streaks.values()]
    return failures, not_run, others[Outcome.MARKED_SUCCESS]


def is_fixed_block(snapshot: Snapshot, fault: Fault, at: datetime) -> bool:
    return (
        bool(fault.via or fault.held_up)
        and has_succeeded_since(snapshot, fault.culprit, fault.since, at)
        and not is_still_owed(snapshot, fault, at)
    )


def _skipped_jobs(snapshot: Snapshot, skips: list[NotRun]) -> list[Fault]:
    """The job that was skipped last, and those that were before it and have not run since."""
    latest, *earlier = skips
    faults = (fault for skip in reversed(earlier) for fault in skip.faults)
    still_open = [
        fault for fault in faults if not has_succeeded_since(snapshot, fault.culprit, fault.since, latest.at)
    ]
    return list({fault.subject: fault for fault in (*still_open, *latest.faults)}.values())


def _was_marked(fault: Fault, marked: list[Attempt], marked_at: datetime) -> bool:
    failed = failed_run(fault)
    marks = [mark.ended_at for mark in marked if not failed or mark.run is failed or failed.map_index is None]
    return max([marked_at, *marks]) >= fault.latest_at


def as_marked(fault: Fault) -> Fault:
    if fault.via:
        return replace(fault, breaks=False, is_quiet=True)
    message = f"{MARKED} Before that: {fault.message}"
    return replace(fault, kind=CauseKind.MARKED_SUCCESS, message=message, breaks=False, is_quiet=True)
