"""The faults of a job that no dataset shows: it writes none that we know of, or failed apart from them."""

from dataclasses import replace
from datetime import datetime
from itertools import takewhile

from lineage.attempts import FAILURES, Attempt, Run
from lineage.facts import Outcome, Role
from lineage.graph.edges import datasets_touched, writes_anything
from lineage.graph.environments import is_production_run, production_runs
from lineage.graph.job_datasets import current_outputs, datasets_concerned
from lineage.graph.overrides import is_out_of_service
from lineage.graph.parents import with_nested_jobs
from lineage.names import Name
from lineage.producers.registry import reconciler_of
from lineage.runs.attempts import attempts_before, innermost_failures, is_backfill
from lineage.schedules.sources import declared_job
from lineage.snapshot import Snapshot, cached
from lineage.status.blocked import blocked_child
from lineage.status.blockers import placed_fault
from lineage.status.faults import Fault, is_accepted, run_failure
from lineage.status.interval_faults import interval_faults
from lineage.status.missed_faults import misses_without_datasets
from lineage.status.sensors import awaited_miss
from lineage.status.writers import job_record


@cached
def faults_without_datasets(snapshot: Snapshot, job_id: int) -> list[Fault]:
    faults = misses_without_datasets(snapshot, job_id)
    last = next(production_runs(snapshot, job_id, snapshot.at), None)
    if last is None or not _answers_for_itself(last) or is_out_of_service(snapshot, job_id):
        return faults
    failures = _failures(snapshot, job_id)
    if last.traits.schedules_children:
        failures += _children_without_turn(snapshot, job_id)
    elif not has_tables(snapshot, job_id):
        by_interval = [
            fault
            for of_interval in interval_faults(snapshot, job_id, None, snapshot.at)
            for fault in _of_root(snapshot, of_interval)
        ]
        known = {(fault.subject, fault.intervals) for fault in by_interval}
        failures = by_interval + [
            fault for fault in failures if (fault.subject, fault.intervals) not in known
        ]
    return faults + [fault for fault in failures if not is_accepted(snapshot, fault)]


def has_tables(snapshot: Snapshot, job_id: int) -> bool:
    """Whether it, or a job inside it, writes any."""
    return any(
        writes_anything(snapshot, member) and current_outputs(snapshot, member)
        for member in with_nested_jobs(snapshot, [job_id])
    )


def reports_no_tables(snapshot: Snapshot, run: Run) -> bool:
    """Of a task that may well have some, and of which the config has not said otherwise."""
    is_declared = declared_job(snapshot, run.job_id).outputs is not None
    if not run.traits.may_only_test or run.spec.is_control_flow or is_declared:
        return False
    family = with_nested_jobs(snapshot, [run.job_id])
    return not any(datasets_touched(snapshot, member, role) for member in family for role in Role)


def _answers_for_itself(run: Run) -> bool:
    """A part of another job's work may fail without harm, and may share its name with other jobs' parts."""
    parent = run.parent
    return not reconciler_of(run).is_ad_hoc(run) and (
        parent is None or parent.traits.schedules_children or run.traits.schedules_children
    )


def _failures(snapshot: Snapshot, job_id: int) -> list[Fault]:
    streaks: dict[int | None, list[Attempt]] = {}
    for attempt in job_record(snapshot, job_id, snapshot.at).unsuccessful:
        if attempt.outcome in (*FAILURES, Outcome.MARKED_SUCCESS) and is_production_run(
            snapshot, attempt.run
        ):
            streaks.setdefault(attempt.run.map_index, []).append(attempt)
    return [
        fault
        for latest, *earlier in streaks.values()
        if latest.outcome in FAILURES and not _is_accounted_for(latest)
        for fault in _roots(snapshot, latest, (earlier or [latest])[-1].ended_at)
    ]


def _is_accounted_for(failure: Attempt) -> bool:
    """A scheduler's run that ends by itself fails only because of a child, perhaps in an earlier pass."""
    run = failure.run
    if failure.outcome is Outcome.LOST and not (run.traits.is_resumable or run.traits.selects_children):
        # Some producers never report an end.
        return not run.history.earlier_durations(run)
    return bool(failure.child_outcomes) and not failure.event.detail.was_stopped


def _roots(snapshot: Snapshot, failure: Attempt, since: datetime) -> list[Fault]:
    """Leaves out those inside it that their datasets, or their own job, already show."""
    faults = []
    for root in innermost_failures(failure):
        datasets = [
            *sorted(datasets_concerned(snapshot, root, Role.WRITES)),
            *sorted(datasets_concerned(snapshot, root, Role.TESTS) if _has_failed_tests(root) else ()),
        ]
        chain = [root.run, *root.run.ancestors]
        if failure.run not in chain or awaited_miss(snapshot, root):
            # It only waited, and stays failed when the other job has been fixed.
            waited = placed_fault(snapshot, root, next(iter(datasets), None))
            faults.append(replace(waited, held_up=_place_in_parent(failure)))
        elif not datasets and not any(map(_answers_for_itself, chain[: chain.index(failure.run)])):
            faults.append(run_failure(snapshot, root, None, since))
    return faults


def _has_failed_tests(attempt: Attempt) -> bool:
    tests = attempt.event.detail.assertions
    return not tests or any(test.passed is False and not test.warns_only for test in tests)


def _of_root(snapshot: Snapshot, fault: Fault) -> list[Fault]:
    """The fault of an interval, blamed on what the job's run was itself a victim of."""
    run = fault.own_run
    if run is None or fault.held_up or run.final_attempt.outcome not in FAILURES:
        return [fault]
    roots = _roots(snapshot, run.final_attempt, fault.since)
    return [
        fault
        if root.own_run is run
        else replace(
            root, intervals=fault.intervals, is_partition=True, breaks=fault.breaks, is_quiet=fault.is_quiet
        )
        for root in roots
    ]


def _place_in_parent(attempt: Attempt) -> tuple[Attempt, Name] | None:
    parent = attempt.run.parent
    return (parent.final_attempt, attempt.run.job) if parent else None


def _children_without_turn(snapshot: Snapshot, job_id: int) -> list[Fault]:
    """Those of its latest run that were blocked, or failed without a word, and have no table to show it."""
    closings = (
        attempt
        for attempt in attempts_before(snapshot, job_id, snapshot.at)
        if attempt.run.ends and not is_backfill(snapshot, attempt.run)
    )
    closing = next(closings, None)
    if closing is None:
        return []
    silent = closing.run.latest(lambda event: event.spec.silent_children) or ()
    children = (
        Name(closing.run.job.namespace, name)
        for name, outcome in closing.child_outcomes.items()
        if outcome is Outcome.FAILED or (outcome is Outcome.BLOCKED and name not in silent)
    )
    waiting = [
        child
        for child in children
        if not has_tables(snapshot, child.key) and not _has_run_since(snapshot, child, closing)
    ]
    # A rerun of a part of it only repeats what became of the rest.
    same_run = takewhile(
        lambda earlier: earlier.run.scheduled_run_id == closing.run.scheduled_run_id, closings
    )
    passes = [closing, *(same_run if waiting and closing.run.scheduled_run_id else ())]
    return [fault for child in waiting for fault in _last_block(snapshot, child, passes)]


def _last_block(snapshot: Snapshot, child: Name, passes: list[Attempt]) -> list[Fault]:
    """In the passes since its last turn."""
    last = next(attempts_before(snapshot, child.key, snapshot.at), None)
    since = [
        passes[0],
        *(closing for closing in passes[1:] if last is None or closing.ended_at > last.started_at),
    ]
    return next(filter(None, (blocked_child(snapshot, closing, child, None) for closing in since)), [])


def _has_run_since(snapshot: Snapshot, child: Name, closing: Attempt) -> bool:
    last = next(attempts_before(snapshot, child.key, snapshot.at), None)
    return last is not None and last.ended_at > closing.ended_at and last.outcome is Outcome.SUCCEEDED
