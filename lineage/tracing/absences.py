"""Notices that a writer did not run, from what happened to the jobs around it. No event is not success."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice

from lineage.attempts import FAILURES, Attempt, attempts_before, attempts_of, is_backfill, period_due
from lineage.enclosure import ATTEMPTS_SEARCHED, Encloser, enclosers
from lineage.facts import JobKind, Outcome
from lineage.history import ancestors, descendants, failed_runs, has_failed_child, parent_of, runs_before
from lineage.names import Name
from lineage.runs import Run
from lineage.tracing import blame
from lineage.tracing.dag_runs import (
    cycle_attempts,
    decided_at,
    repeats_old_word,
    task_attempts,
    task_name,
    words_of,
)
from lineage.tracing.findings import Finding, Turn
from lineage.tracing.writers import WriterRecord
from lineage.view import View

BLOCKS_KEPT = 5
NEIGHBOURS = 3


@dataclass(frozen=True)
class Absence:
    """`outcome` is what the writer would have reported, had it sent anything."""

    outcome: Outcome
    at: datetime
    findings: list[Finding]


def absences(view: View, record: WriterRecord, dataset: Name, instant: datetime) -> list[Absence]:
    """The turns that the writer has missed since its last write: per encloser, the latest of each sort."""
    around = enclosers(view, record.job_id, instant)
    found: list[Absence] = []
    for encloser in around:
        sorts: set[tuple[object, ...]] = set()
        # What blocked a model before is found among its inputs. For a task only its DAG's runs tell.
        blocks_wanted = (
            BLOCKS_KEPT if encloser.child.key == record.job_id and encloser.kind is JobKind.DAG else 1
        )
        for attempt in _attempts_since(view, encloser, record.written_at, instant):
            if words_of(attempt):
                absence = _from_verdict(view, attempt, encloser, record, dataset)
            else:
                absence = _from_outcome(view, attempt, around, record, dataset)
            if absence is None or not record.written_at <= absence.at <= instant:
                continue
            backfill = is_backfill(view, attempt.run)
            is_block = absence.outcome in (Outcome.BLOCKED, Outcome.FAILED) and not backfill
            skipped = [each.root for each in absence.findings if absence.outcome is Outcome.SKIPPED]
            sort = (absence.outcome, backfill, *skipped)
            if (is_block or sort not in sorts) and not _made_up_for(view, record, attempt):
                sorts.add(sort)
                found.append(_for_backfill(absence) if backfill else absence)
            blocks_wanted -= is_block
            if not blocks_wanted:
                break
    return found


def _attempts_since(view: View, encloser: Encloser, since: datetime, instant: datetime) -> Iterator[Attempt]:
    # By run, with hindsight: a run that ended after the instant may tell of a turn lost before it.
    for count, run in enumerate(runs_before(view, encloser.job_id, instant)):
        last_heard = run.events[-1].event_time
        if last_heard < since:
            return
        # Other selections soon bury the invocation that blocked a model, so further back failures are sought.
        is_far_back = count == ATTEMPTS_SEARCHED
        runs = failed_runs(view, encloser.job_id, since, last_heard, count) if is_far_back else [run]
        yield from (attempt for each in runs for attempt in reversed(attempts_of(view, each).values()))
        if is_far_back:
            return


def _from_verdict(
    view: View, verdict: Attempt, encloser: Encloser, record: WriterRecord, dataset: Name
) -> Absence | None:
    task = encloser.child.name
    word = words_of(verdict).get(task)
    if word is Outcome.SUCCEEDED:
        vouched = encloser.child.key == record.job_id and _only_said_to_succeed(view, verdict, task, record)
        return Absence(Outcome.MARKED_SUCCESS, verdict.ended_at, []) if vouched else None
    if word is None:
        return None
    own = task_attempts(view, [verdict.run], task)
    if any(each.outcome in FAILURES for each in own) or (own and word is not Outcome.FAILED):
        return None
    if not own and repeats_old_word(view, verdict, task):
        return None
    if word is Outcome.FAILED:
        return Absence(word, verdict.ended_at, [blame.silent_failure(view, verdict, task, dataset)])
    at = max(decided_at(view, verdict, task), min(record.written_at, verdict.ended_at))
    if word is Outcome.BLOCKED:
        return Absence(word, at, blame.behind_blocked_task(view, verdict, task, dataset))
    return Absence(
        word, at, [blame.skip(view, verdict, Turn(verdict.run, task_name(verdict.run, task)), dataset, at)]
    )


def _only_said_to_succeed(view: View, verdict: Attempt, task: str, record: WriterRecord) -> bool:
    """Airflow 2 sends no event for a task that is marked successful."""
    if record.write and verdict.run in ancestors(view, record.write.run):
        return False
    attempts = cycle_attempts(view, verdict.run, task)
    did_work = any(each.outcome is Outcome.SUCCEEDED or each.run.map_index is not None for each in attempts)
    return not did_work and not is_backfill(view, verdict.run)


def _from_outcome(
    view: View, attempt: Attempt, around: list[Encloser], record: WriterRecord, dataset: Name
) -> Absence | None:
    run = attempt.run
    stopped = attempt.outcome in (*FAILURES, Outcome.SKIPPED)
    # `dbt-ol send-events` reports its invocation complete, whatever became of the models. So does Spark.
    stopped = stopped or (run.kind is JobKind.APPLICATION and bool(run.ends) and has_failed_child(view, run))
    if not stopped and not (run.kind is JobKind.INVOCATION and has_failed_child(view, run)):
        return None
    scope = (parent_of(view, run) or run) if run.kind is JobKind.INVOCATION else run
    if _had_its_turn(view, record, scope) or _is_branch_not_taken(view, attempt, around):
        return None
    if attempt.outcome is Outcome.SKIPPED:
        findings = [blame.skip(view, verdict_on(view, attempt), Turn(run), dataset, attempt.ended_at)]
        return Absence(Outcome.SKIPPED, attempt.ended_at, findings)
    if scope is not run and scope.job_id not in {each.job_id for each in around}:
        return None
    # An invocation by itself may have selected anything, so only a failed input shows that it held this up.
    alone = scope.kind is JobKind.INVOCATION or not stopped
    findings = (
        blame.behind_inputs(view, run, dataset) if alone else blame.behind_failed_run(view, attempt, dataset)
    )
    return Absence(Outcome.BLOCKED, attempt.ended_at, findings) if findings else None


def _is_branch_not_taken(view: View, attempt: Attempt, around: list[Encloser]) -> bool:
    """A DAG run whose end was lost does not say what it skipped. Its neighbours suggest it."""
    run = attempt.run
    if attempt.outcome is not Outcome.LOST or run.kind is not JobKind.DAG or has_failed_child(view, run):
        return False
    tasks = [each.child.name for each in around if each.job_id == run.job_id]
    closings = islice(attempts_before(view, run.job_id, view.at), NEIGHBOURS)
    return any(words_of(each).get(task) is Outcome.SKIPPED for each in closings for task in tasks)


def verdict_on(view: View, attempt: Attempt) -> Attempt | None:
    """The closing of the DAG run that the attempt was part of."""
    parent = parent_of(view, attempt.run)
    closings = attempts_of(view, parent).values() if parent else ()
    return next((each for each in closings if words_of(each) and each.ended_at >= attempt.started_at), None)


def _had_its_turn(view: View, record: WriterRecord, scope: Run) -> bool:
    if record.write:
        for outer in ancestors(view, record.write.run):
            # A retry, or a DAG run that was cleared, may leave out what an earlier try has done.
            is_tried_again = outer.kind in (JobKind.TASK, JobKind.DAG) and outer.cycle is not None
            same_cycle = is_tried_again and outer.cycle == scope.cycle
            if outer is scope or (outer.job_id == scope.job_id and same_cycle):
                return True
    return any(run.job_id == record.job_id for run in descendants(view, scope))


def _made_up_for(view: View, record: WriterRecord, attempt: Attempt) -> bool:
    due_at = period_due(view, attempt.run)
    return any(
        each.ended_at > attempt.ended_at and period_due(view, each.run) >= due_at for each in record.backfills
    )


def _for_backfill(absence: Absence) -> Absence:
    return replace(absence, findings=[replace(each, breaks=False, quiet=True) for each in absence.findings])
