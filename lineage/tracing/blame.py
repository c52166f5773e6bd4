"""Finds the roots behind a job that did not get to run. Wrappers and blocked jobs are only consequences."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime

from lineage.attempts import FAILURES, Attempt, final_attempt
from lineage.breadth_first import reachable
from lineage.facts import JobKind, Outcome
from lineage.graph import known_outputs, outputs_of, sources_of, writes_anything
from lineage.history import children, descendants
from lineage.names import Name
from lineage.runs import Run
from lineage.tracing.answers import CauseKind
from lineage.tracing.dag_runs import chain_above, cycle_attempts, task_name, words_of
from lineage.tracing.failed_runs import (
    findings_by_dataset,
    innermost_failures,
    origin_among,
    root_finding,
    succeeded_since,
)
from lineage.tracing.findings import Finding, Turn, died_with_dbt, failure, job_root
from lineage.tracing.tests import test_faults
from lineage.tracing.writers import latest_build, writer_records
from lineage.unclosed_nodes import invocation_of
from lineage.view import View, per_view

SILENT_FAILURE = (
    "Its DAG run reports it as failed, but it sent no failure of its own; its log has the reason."
)
SKIPPED = "It was skipped, so it wrote nothing."


def behind_failed_run(view: View, attempt: Attempt, dataset: Name) -> list[Finding]:
    """The roots for a dataset whose writer had no turn inside this failed run."""
    family = (attempt.run, *descendants(view, attempt.run))
    by_inputs = [
        f for run in family if run.kind is JobKind.INVOCATION for f in behind_inputs(view, run, dataset)
    ]
    roots = innermost_failures(view, attempt)
    if by_inputs:
        # If dbt was killed as well, mending the input is not enough.
        is_named = any(each.kind is CauseKind.LOST for each in by_inputs)
        roots = [each for each in roots if not is_named and died_with_dbt(view, each)]
    return by_inputs + [root_finding(view, root, dataset) for root in roots]


def behind_inputs(view: View, invocation: Run, dataset: Name) -> list[Finding]:
    """The failures in this invocation that reach the dataset through tables that it did not build."""
    culprits, built = _invocation_results(view, invocation)
    if not culprits:
        return []
    ended_at = invocation.events[-1].event_time
    routes = _routes_to(view, dataset, ended_at, lambda each: each not in built and each not in culprits)
    return [
        replace(finding, via=via) for source, via in routes.items() for finding in culprits.get(source, ())
    ]


def still_in_the_way(view: View, dataset: Name, write: Attempt, instant: datetime) -> list[Finding]:
    """For a blocked dbt model: the nodes above it that failed on their last turn, and still block it."""
    project = invocation_of(view, write.run)
    if project is None:
        return []

    def is_unbuilt(source: Name) -> bool:
        build = latest_build(view, source, instant)
        return build is None or build.ended_at <= write.ended_at

    def blocks(finding: Finding) -> bool:
        invocation = invocation_of(view, finding.turn.run) if finding.turn else None
        is_ours = invocation is not None and invocation.job.name == project.job.name
        return is_ours and lasts_until_mended(view, finding) and finding.latest_at > write.ended_at

    return [
        replace(finding, via=via)
        for source, via in _routes_to(view, dataset, instant, is_unbuilt).items()
        for finding in (*_last_failures(view, source, instant), *test_faults(view, source, instant))
        if blocks(finding)
    ]


def lasts_until_mended(view: View, finding: Finding) -> bool:
    """True of a job that does its own work. A wrapper's fault or a kill is over once dbt runs again."""
    if finding.turn is None or not finding.breaks:
        return False
    if invocation_of(view, finding.turn.run):
        return finding.kind is not CauseKind.LOST
    return writes_anything(view, finding.subject)


def behind_standing_inputs(view: View, blocked: Attempt, dataset: Name) -> list[Finding]:
    """For a model whose invocation is unknown: the failures that stood above it when it was passed over."""

    def was_blocked(source: Name) -> bool:
        records = writer_records(view, source, blocked.ended_at)
        return any(each.outcome is Outcome.BLOCKED for record in records for each in record.troubles[:1])

    return [
        replace(finding, via=via)
        for source, via in _routes_to(view, dataset, blocked.ended_at, was_blocked).items()
        for finding in _last_failures(view, source, blocked.ended_at)
    ]


def _routes_to(
    view: View, dataset: Name, instant: datetime, is_passable: Callable[[Name], bool]
) -> dict[Name, tuple[Name, ...]]:
    """Each table above the dataset, with the shortest way down from it."""
    routes: dict[Name, tuple[Name, ...]] = {dataset: ()}

    def inputs(table: Name) -> list[Name]:
        sources = (
            sorted(_planned_inputs(view, table, instant)) if table == dataset or is_passable(table) else []
        )
        for source in sources:
            routes.setdefault(source, (table, *routes[table]))
        return sources

    return {each: routes[each] for each in reachable([dataset], inputs)[1:]}


@per_view
def _last_failures(view: View, dataset: Name, instant: datetime) -> list[Finding]:
    latest = (
        next((each for each in record.troubles if each.outcome is not Outcome.BLOCKED), None)
        for record in writer_records(view, dataset, instant)
    )
    return [failure(view, each, dataset) for each in latest if each and each.outcome in FAILURES]


def behind_blocked_task(view: View, verdict: Attempt, task: str, dataset: Name) -> list[Finding]:
    line, above = chain_above(view, verdict, task, Outcome.BLOCKED)
    found = []
    for name in above:
        last_by_index = {
            each.run.map_index: each
            for each in cycle_attempts(view, verdict.run, name)
            # A mark made afterwards must not hide the failure that did the blocking.
            if each.outcome is not Outcome.MARKED_SUCCESS or each.ended_at <= verdict.ended_at
        }
        failed = [each for each in last_by_index.values() if each.outcome in FAILURES]
        found += [
            root_finding(view, root, dataset) for each in failed for root in innermost_failures(view, each)
        ]
        if not failed and words_of(verdict).get(name) is Outcome.FAILED:
            found.append(silent_failure(view, verdict, name, dataset))
    held_up = tuple(Turn(verdict.run, task_name(verdict.run, name)) for name in line)
    # With no failed task above, the DAG run itself was stopped.
    return [replace(finding, held_up=held_up) for finding in found or [root_finding(view, verdict, dataset)]]


def silent_failure(view: View, verdict: Attempt, task: str, dataset: Name) -> Finding:
    turn = Turn(verdict.run, task_name(verdict.run, task))
    return replace(
        failure(view, verdict, dataset),
        root=job_root(turn.job_id),
        subject=turn.job_id,
        job=turn.job,
        turn=turn,
        message=SILENT_FAILURE,
        repaired=succeeded_since(view, turn.job_id, verdict.ended_at, view.at),
    )


def skip(view: View, verdict: Attempt | None, turn: Turn, dataset: Name, skipped_at: datetime) -> Finding:
    """Names the first skipped task of the chain that leads to this one."""
    held_up: tuple[Turn, ...] = ()
    if verdict:
        line = chain_above(view, verdict, turn.job.name, Outcome.SKIPPED)[0]
        silent = verdict.run.latest(lambda event: event.shape.silent_children) or []
        first = next((name for name in line if name not in silent), turn.job.name)
        if first != turn.job.name:
            turn, *rest = (
                Turn(verdict.run, task_name(verdict.run, name)) for name in line[line.index(first) :]
            )
            held_up = tuple(rest)
    origin = origin_among(known_outputs(view, turn.job_id, skipped_at) if held_up else set(), dataset)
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


@per_view
def _invocation_results(view: View, invocation: Run) -> tuple[dict[Name, list[Finding]], set[Name]]:
    attempts = [final_attempt(view, child) for child in children(view, invocation)]
    only_tests = all(each.run.kind is JobKind.TEST for each in attempts)
    culprits: dict[Name, list[Finding]] = {}
    for attempt in attempts:
        # `dbt test` by hand builds nothing, so its failures hold nothing up.
        if attempt.outcome in FAILURES and not (only_tests and invocation.parent_link is None):
            for dataset, finding in findings_by_dataset(view, attempt).items():
                culprits.setdefault(dataset, []).append(finding)
    succeeded = (each.run for each in attempts if each.outcome is Outcome.SUCCEEDED)
    return culprits, {output for run in succeeded for output in outputs_of(view, run)}


@per_view
def _planned_inputs(view: View, dataset: Name, instant: datetime) -> set[Name]:
    records = writer_records(view, dataset, instant)
    attempts = (each for record in records for each in (record.write, *record.troubles[:1]) if each)
    return {source for attempt in attempts for source in sources_of(view, attempt.run, dataset)}
