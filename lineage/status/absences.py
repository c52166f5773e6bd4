"""Notices that a writer did not run, from what happened to the jobs around it. No event is not success."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice

from lineage.attempts import Run
from lineage.facts import JobKind, Outcome
from lineage.graph.parents import ATTEMPTS_SEARCHED, ParentJob, parent_jobs
from lineage.names import Name
from lineage.producers.airflow_runs import (
    cycle_attempts,
    decided_at,
    repeats_old_word,
    task_attempts,
    task_name,
    words_of,
)
from lineage.runs.attempts import FAILURES, Attempt, attempts_before, attempts_of, is_backfill, period_due
from lineage.runs.history import ancestors, descendants, failed_runs, has_failed_child, parent_of, runs_before
from lineage.snapshot import Snapshot
from lineage.status import blame
from lineage.status.faults import Finding, Turn
from lineage.status.versions import WriterRecord

BLOCKS_KEPT = 5
NEIGHBOURS = 3


@dataclass(frozen=True)
class Absence:
    """`outcome` is what the writer would have reported, had it sent anything."""

    outcome: Outcome
    at: datetime
    findings: list[Finding]


def absences(snapshot: Snapshot, record: WriterRecord, dataset: Name, timestamp: datetime) -> list[Absence]:
    """The turns that the writer has missed since its last write: per encloser, the latest of each sort."""
    around = parent_jobs(snapshot, record.job_id, timestamp)
    found: list[Absence] = []
    for parent_job in around:
        sorts: set[tuple[object, ...]] = set()
        # What blocked a model before is found among its inputs. For a task only its DAG's runs tell.
        blocks_wanted = (
            BLOCKS_KEPT if parent_job.child.key == record.job_id and parent_job.kind is JobKind.DAG else 1
        )
        for attempt in _attempts_since(snapshot, parent_job, record.written_at, timestamp):
            if words_of(attempt):
                absence = _from_verdict(snapshot, attempt, parent_job, record, dataset)
            else:
                absence = _from_outcome(snapshot, attempt, around, record, dataset)
            if absence is None or not record.written_at <= absence.at <= timestamp:
                continue
            backfill = is_backfill(snapshot, attempt.run)
            is_block = absence.outcome in (Outcome.BLOCKED, Outcome.FAILED) and not backfill
            skipped = [each.root for each in absence.findings if absence.outcome is Outcome.SKIPPED]
            sort = (absence.outcome, backfill, *skipped)
            if (is_block or sort not in sorts) and not _made_up_for(snapshot, record, attempt):
                sorts.add(sort)
                found.append(_for_backfill(absence) if backfill else absence)
            blocks_wanted -= is_block
            if not blocks_wanted:
                break
    return found


def _attempts_since(
    snapshot: Snapshot, parent_job: ParentJob, since: datetime, timestamp: datetime
) -> Iterator[Attempt]:
    # By run, with hindsight: a run that ended after the instant may tell of a turn lost before it.
    for count, run in enumerate(runs_before(snapshot, parent_job.job_id, timestamp)):
        last_heard = run.events[-1].event_time
        if last_heard < since:
            return
        # Other selections soon bury the invocation that blocked a model, so further back failures are sought.
        is_far_back = count == ATTEMPTS_SEARCHED
        runs = failed_runs(snapshot, parent_job.job_id, since, last_heard, count) if is_far_back else [run]
        yield from (attempt for each in runs for attempt in reversed(attempts_of(snapshot, each).values()))
        if is_far_back:
            return


def _from_verdict(
    snapshot: Snapshot, verdict: Attempt, parent_job: ParentJob, record: WriterRecord, dataset: Name
) -> Absence | None:
    task = parent_job.child.name
    word = words_of(verdict).get(task)
    if word is Outcome.SUCCEEDED:
        vouched = parent_job.child.key == record.job_id and _only_said_to_succeed(
            snapshot, verdict, task, record
        )
        return Absence(Outcome.MARKED_SUCCESS, verdict.ended_at, []) if vouched else None
    if word is None:
        return None
    own = task_attempts(snapshot, [verdict.run], task)
    if any(each.outcome in FAILURES for each in own) or (own and word is not Outcome.FAILED):
        return None
    if not own and repeats_old_word(snapshot, verdict, task):
        return None
    if word is Outcome.FAILED:
        return Absence(word, verdict.ended_at, [blame.silent_failure(snapshot, verdict, task, dataset)])
    at = max(decided_at(snapshot, verdict, task), min(record.written_at, verdict.ended_at))
    if word is Outcome.BLOCKED:
        return Absence(word, at, blame.behind_blocked_task(snapshot, verdict, task, dataset))
    return Absence(
        word,
        at,
        [blame.skip(snapshot, verdict, Turn(verdict.run, task_name(verdict.run, task)), dataset, at)],
    )


def _only_said_to_succeed(snapshot: Snapshot, verdict: Attempt, task: str, record: WriterRecord) -> bool:
    """Airflow 2 sends no event for a task that is marked successful."""
    if record.write and verdict.run in ancestors(snapshot, record.write.run):
        return False
    attempts = cycle_attempts(snapshot, verdict.run, task)
    did_work = any(each.outcome is Outcome.SUCCEEDED or each.run.map_index is not None for each in attempts)
    return not did_work and not is_backfill(snapshot, verdict.run)


def _from_outcome(
    snapshot: Snapshot, attempt: Attempt, around: list[ParentJob], record: WriterRecord, dataset: Name
) -> Absence | None:
    run = attempt.run
    stopped = attempt.outcome in (*FAILURES, Outcome.SKIPPED)
    # `dbt-ol send-events` reports its invocation complete, whatever became of the models. So does Spark.
    stopped = stopped or (
        run.kind is JobKind.APPLICATION and bool(run.ends) and has_failed_child(snapshot, run)
    )
    if not stopped and not (run.kind is JobKind.INVOCATION and has_failed_child(snapshot, run)):
        return None
    scope = (parent_of(snapshot, run) or run) if run.kind is JobKind.INVOCATION else run
    if _had_its_turn(snapshot, record, scope) or _is_branch_not_taken(snapshot, attempt, around):
        return None
    if attempt.outcome is Outcome.SKIPPED:
        findings = [blame.skip(snapshot, verdict_on(snapshot, attempt), Turn(run), dataset, attempt.ended_at)]
        return Absence(Outcome.SKIPPED, attempt.ended_at, findings)
    if scope is not run and scope.job_id not in {each.job_id for each in around}:
        return None
    # An invocation by itself may have selected anything, so only a failed input shows that it held this up.
    alone = scope.kind is JobKind.INVOCATION or not stopped
    findings = (
        blame.behind_inputs(snapshot, run, dataset)
        if alone
        else blame.behind_failed_run(snapshot, attempt, dataset)
    )
    return Absence(Outcome.BLOCKED, attempt.ended_at, findings) if findings else None


def _is_branch_not_taken(snapshot: Snapshot, attempt: Attempt, around: list[ParentJob]) -> bool:
    """A DAG run whose end was lost does not say what it skipped. Its neighbours suggest it."""
    run = attempt.run
    if attempt.outcome is not Outcome.LOST or run.kind is not JobKind.DAG or has_failed_child(snapshot, run):
        return False
    tasks = [each.child.name for each in around if each.job_id == run.job_id]
    closings = islice(attempts_before(snapshot, run.job_id, snapshot.at), NEIGHBOURS)
    return any(words_of(each).get(task) is Outcome.SKIPPED for each in closings for task in tasks)


def verdict_on(snapshot: Snapshot, attempt: Attempt) -> Attempt | None:
    """The closing of the DAG run that the attempt was part of."""
    parent = parent_of(snapshot, attempt.run)
    closings = attempts_of(snapshot, parent).values() if parent else ()
    return next((each for each in closings if words_of(each) and each.ended_at >= attempt.started_at), None)


def _had_its_turn(snapshot: Snapshot, record: WriterRecord, scope: Run) -> bool:
    if record.write:
        for outer in ancestors(snapshot, record.write.run):
            # A retry, or a DAG run that was cleared, may leave out what an earlier try has done.
            is_tried_again = outer.kind in (JobKind.TASK, JobKind.DAG) and outer.cycle is not None
            same_cycle = is_tried_again and outer.cycle == scope.cycle
            if outer is scope or (outer.job_id == scope.job_id and same_cycle):
                return True
    return any(run.job_id == record.job_id for run in descendants(snapshot, scope))


def _made_up_for(snapshot: Snapshot, record: WriterRecord, attempt: Attempt) -> bool:
    due_at = period_due(snapshot, attempt.run)
    return any(
        each.ended_at > attempt.ended_at and period_due(snapshot, each.run) >= due_at
        for each in record.backfills
    )


def _for_backfill(absence: Absence) -> Absence:
    return replace(absence, findings=[replace(each, breaks=False, quiet=True) for each in absence.findings])
