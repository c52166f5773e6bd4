"""Finds the roots behind a job that did not get to run. Wrappers and blocked jobs are only consequences."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime

from lineage.attempts import Run
from lineage.facts import JobKind, Outcome
from lineage.graph.edges import outputs_of, sources_of, usual_outputs, writes_anything
from lineage.names import Name
from lineage.producers.airflow_runs import chain_above, cycle_attempts, task_name, words_of
from lineage.producers.dbt_runs import invocation_of
from lineage.runs.attempts import FAILURES, Attempt, final_attempt
from lineage.runs.history import children, descendants
from lineage.snapshot import Snapshot, cached
from lineage.status.failed_runs import (
    findings_by_dataset,
    innermost_failures,
    origin_among,
    root_finding,
    succeeded_since,
)
from lineage.status.faults import Finding, Turn, died_with_dbt, failure, job_root
from lineage.status.tests import test_faults
from lineage.status.versions import latest_build, writer_records
from lineage.trace.answers import CauseKind
from lineage.traversal import reachable

SILENT_FAILURE = (
    "Its DAG run reports it as failed, but it sent no failure of its own; its log has the reason."
)
SKIPPED = "It was skipped, so it wrote nothing."


def behind_failed_run(snapshot: Snapshot, attempt: Attempt, dataset: Name) -> list[Finding]:
    """The roots for a dataset whose writer had no turn inside this failed run."""
    family = (attempt.run, *descendants(snapshot, attempt.run))
    by_inputs = [
        f for run in family if run.kind is JobKind.INVOCATION for f in behind_inputs(snapshot, run, dataset)
    ]
    roots = innermost_failures(snapshot, attempt)
    if by_inputs:
        # If dbt was killed as well, mending the input is not enough.
        is_named = any(each.kind is CauseKind.LOST for each in by_inputs)
        roots = [each for each in roots if not is_named and died_with_dbt(snapshot, each)]
    return by_inputs + [root_finding(snapshot, root, dataset) for root in roots]


def behind_inputs(snapshot: Snapshot, invocation: Run, dataset: Name) -> list[Finding]:
    """The failures in this invocation that reach the dataset through tables that it did not build."""
    culprits, built = _invocation_results(snapshot, invocation)
    if not culprits:
        return []
    ended_at = invocation.events[-1].event_time
    routes = _routes_to(snapshot, dataset, ended_at, lambda each: each not in built and each not in culprits)
    return [
        replace(finding, via=via) for source, via in routes.items() for finding in culprits.get(source, ())
    ]


def still_in_the_way(snapshot: Snapshot, dataset: Name, write: Attempt, timestamp: datetime) -> list[Finding]:
    """For a blocked dbt model: the nodes above it that failed on their last turn, and still block it."""
    project = invocation_of(snapshot, write.run)
    if project is None:
        return []

    def is_unbuilt(source: Name) -> bool:
        build = latest_build(snapshot, source, timestamp)
        return build is None or build.ended_at <= write.ended_at

    def blocks(finding: Finding) -> bool:
        invocation = invocation_of(snapshot, finding.turn.run) if finding.turn else None
        is_ours = invocation is not None and invocation.job.name == project.job.name
        return is_ours and lasts_until_mended(snapshot, finding) and finding.latest_at > write.ended_at

    return [
        replace(finding, via=via)
        for source, via in _routes_to(snapshot, dataset, timestamp, is_unbuilt).items()
        for finding in (
            *_last_failures(snapshot, source, timestamp),
            *test_faults(snapshot, source, timestamp),
        )
        if blocks(finding)
    ]


def lasts_until_mended(snapshot: Snapshot, finding: Finding) -> bool:
    """True of a job that does its own work. A wrapper's fault or a kill is over once dbt runs again."""
    if finding.turn is None or not finding.breaks:
        return False
    if invocation_of(snapshot, finding.turn.run):
        return finding.kind is not CauseKind.LOST
    return writes_anything(snapshot, finding.subject)


def behind_standing_inputs(snapshot: Snapshot, blocked: Attempt, dataset: Name) -> list[Finding]:
    """For a model whose invocation is unknown: the failures that stood above it when it was passed over."""

    def was_blocked(source: Name) -> bool:
        records = writer_records(snapshot, source, blocked.ended_at)
        return any(each.outcome is Outcome.BLOCKED for record in records for each in record.troubles[:1])

    return [
        replace(finding, via=via)
        for source, via in _routes_to(snapshot, dataset, blocked.ended_at, was_blocked).items()
        for finding in _last_failures(snapshot, source, blocked.ended_at)
    ]


def _routes_to(
    snapshot: Snapshot, dataset: Name, timestamp: datetime, is_passable: Callable[[Name], bool]
) -> dict[Name, tuple[Name, ...]]:
    """Each table above the dataset, with the shortest way down from it."""
    routes: dict[Name, tuple[Name, ...]] = {dataset: ()}

    def inputs(table: Name) -> list[Name]:
        sources = (
            sorted(_planned_inputs(snapshot, table, timestamp))
            if table == dataset or is_passable(table)
            else []
        )
        for source in sources:
            routes.setdefault(source, (table, *routes[table]))
        return sources

    return {each: routes[each] for each in reachable([dataset], inputs)[1:]}


@cached
def _last_failures(snapshot: Snapshot, dataset: Name, timestamp: datetime) -> list[Finding]:
    latest = (
        next((each for each in record.troubles if each.outcome is not Outcome.BLOCKED), None)
        for record in writer_records(snapshot, dataset, timestamp)
    )
    return [failure(snapshot, each, dataset) for each in latest if each and each.outcome in FAILURES]


def behind_blocked_task(snapshot: Snapshot, verdict: Attempt, task: str, dataset: Name) -> list[Finding]:
    line, above = chain_above(snapshot, verdict, task, Outcome.BLOCKED)
    found = []
    for name in above:
        last_by_index = {
            each.run.map_index: each
            for each in cycle_attempts(snapshot, verdict.run, name)
            # A mark made afterwards must not hide the failure that did the blocking.
            if each.outcome is not Outcome.MARKED_SUCCESS or each.ended_at <= verdict.ended_at
        }
        failed = [each for each in last_by_index.values() if each.outcome in FAILURES]
        found += [
            root_finding(snapshot, root, dataset)
            for each in failed
            for root in innermost_failures(snapshot, each)
        ]
        if not failed and words_of(verdict).get(name) is Outcome.FAILED:
            found.append(silent_failure(snapshot, verdict, name, dataset))
    held_up = tuple(Turn(verdict.run, task_name(verdict.run, name)) for name in line)
    # With no failed task above, the DAG run itself was stopped.
    return [
        replace(finding, held_up=held_up) for finding in found or [root_finding(snapshot, verdict, dataset)]
    ]


def silent_failure(snapshot: Snapshot, verdict: Attempt, task: str, dataset: Name) -> Finding:
    turn = Turn(verdict.run, task_name(verdict.run, task))
    return replace(
        failure(snapshot, verdict, dataset),
        root=job_root(turn.job_id),
        subject=turn.job_id,
        job=turn.job,
        turn=turn,
        message=SILENT_FAILURE,
        repaired=succeeded_since(snapshot, turn.job_id, verdict.ended_at, snapshot.at),
    )


def skip(
    snapshot: Snapshot, verdict: Attempt | None, turn: Turn, dataset: Name, skipped_at: datetime
) -> Finding:
    """Names the first skipped task of the chain that leads to this one."""
    held_up: tuple[Turn, ...] = ()
    if verdict:
        line = chain_above(snapshot, verdict, turn.job.name, Outcome.SKIPPED)[0]
        silent = verdict.run.latest(lambda event: event.spec.silent_children) or []
        first = next((name for name in line if name not in silent), turn.job.name)
        if first != turn.job.name:
            turn, *rest = (
                Turn(verdict.run, task_name(verdict.run, name)) for name in line[line.index(first) :]
            )
            held_up = tuple(rest)
    origin = origin_among(usual_outputs(snapshot, turn.job_id, skipped_at) if held_up else set(), dataset)
    return Finding(
        kind=CauseKind.SKIPPED,
        root=f"skip:{turn.job_id}",
        subject=turn.job_id,
        dataset=origin,
        since=skipped_at,
        latest_at=skipped_at,
        message=SKIPPED,
        job=turn.job,
        turn=turn,
        breaks=False,
        quiet=True,
        via=() if origin == dataset else (dataset,),
        held_up=held_up,
    )


@cached
def _invocation_results(snapshot: Snapshot, invocation: Run) -> tuple[dict[Name, list[Finding]], set[Name]]:
    attempts = [final_attempt(snapshot, child) for child in children(snapshot, invocation)]
    only_tests = all(each.run.kind is JobKind.TEST for each in attempts)
    culprits: dict[Name, list[Finding]] = {}
    for attempt in attempts:
        # `dbt test` by hand builds nothing, so its failures hold nothing up.
        if attempt.outcome in FAILURES and not (only_tests and invocation.parent_link is None):
            for dataset, finding in findings_by_dataset(snapshot, attempt).items():
                culprits.setdefault(dataset, []).append(finding)
    succeeded = (each.run for each in attempts if each.outcome is Outcome.SUCCEEDED)
    return culprits, {output for run in succeeded for output in outputs_of(snapshot, run)}


@cached
def _planned_inputs(snapshot: Snapshot, dataset: Name, timestamp: datetime) -> set[Name]:
    records = writer_records(snapshot, dataset, timestamp)
    attempts = (each for record in records for each in (record.write, *record.troubles[:1]) if each)
    return {source for attempt in attempts for source in sources_of(snapshot, attempt.run, dataset)}
