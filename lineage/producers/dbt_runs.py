"""Reconciles a dbt invocation with its nodes: which ran, which were passed over, and which died with it."""

import re
import shlex
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import groupby

from lineage.attempts import Attempt, JobRun, Run, Step, Traits
from lineage.facts import JobKind, Outcome, State
from lineage.names import Name
from lineage.producers.reconcile import Reconciler
from lineage.snapshot import cached
from lineage.text import listed

NODES = (JobKind.MODEL, JobKind.SEED, JobKind.TEST)
# For a closing event that is known to have been sent.
STRAGGLER_WAIT = timedelta(minutes=5)
NAMES_LISTED = 5
STRUCTURED_LOGS = "Run dbt-ol with --consume-structured-logs, which reports every edge."
_PLAIN_BUILD = re.compile(r"dbt build --select (?P<selectors>[\w.: -]+) && (?P<send>.*)")


class DbtRuns(Reconciler):
    traits = {
        # `dbt-ol send-events` reports its invocation complete, whatever became of the models.
        JobKind.INVOCATION: Traits(is_top_level=True, selects_children=True, hides_failures=True),
        JobKind.MODEL: Traits(is_leaf=True, is_selectable=True, is_idempotent=True),
        JobKind.SEED: Traits(is_selectable=True),
        JobKind.TEST: Traits(is_leaf=True, is_selectable=True, is_test=True),
    }

    def lost(self, attempt: Attempt, noticed_at: datetime) -> Attempt:
        if implied := _implied_outcome(attempt.run):
            # Dated by its START, so that it comes before all that read it.
            return replace(attempt, outcome=implied, ended_at=attempt.event.event_time)
        certain_at = noticed_at + STRAGGLER_WAIT
        is_in_doubt = attempt.run.history.now < certain_at and _was_outlived(attempt.run)
        return replace(attempt, deadline=certain_at) if is_in_doubt else attempt

    def killed_with(self, attempt: Attempt) -> Run | None:
        is_killed = attempt.outcome is Outcome.LOST and not _was_outlived(attempt.run)
        return _invocation_of(attempt.run) if is_killed else None

    def failed_children(self, run: Run) -> list[Attempt]:
        failed = super().failed_children(run)
        # If dbt lived to report a failure, a node without an end is not why. If it was killed, no failure is.
        telling = Outcome.FAILED if run.ends else Outcome.LOST
        return [attempt for attempt in failed if attempt.outcome is telling] or failed

    def setup_advice(self, run: Run) -> tuple[str, str, str] | None:
        # Artifacts never name a parent, so there is nothing to set.
        if run.kind is not JobKind.INVOCATION or run.parent_link or run.spec.secondhand:
            return None
        return (
            "dbt_without_parent",
            f"{run.job} last ran without a parent, so nothing will show if dbt dies before it reports.",
            "In the Airflow task's env, set OPENLINEAGE_PARENT_ID and OPENLINEAGE_ROOT_PARENT_ID. "
            "Without Airflow, declare the job's schedule.",
        )

    def lineage_gap(self, run: Run, parse_error: str | None, unseen: list[Name]) -> tuple[str, str] | None:
        if parse_error:
            message = (
                f"The SQL of {run.job.name} could not be parsed, so inputs may be missing: {parse_error}"
            )
        elif run.latest(lambda event: event.spec.query_names_inputs):
            return None
        elif unseen:
            names = listed([dataset.name for dataset in unseen], NAMES_LISTED)
            message = f"It reads the ephemeral model {names}, whose own inputs were not sent."
        elif run.kind is JobKind.MODEL and not run.inputs:
            message = (
                f"{run.job.name} listed no inputs and sent no SQL, so nothing upstream of it can be seen."
            )
        else:
            return None
        return message, STRUCTURED_LOGS

    def rerun(self, place: JobRun, *, never_started: bool) -> Step | None:
        node = place.run
        if not (selector := node.spec.handle.get("select")):
            return None
        # Plain dbt sends no events, so without the second half the repair would go unnoticed.
        send = f"OPENLINEAGE_NAMESPACE={shlex.quote(node.spec.job.namespace)} dbt-ol send-events"
        if node.spec.secondhand and not any(
            node.history.other_reports(run) for run in (node, *node.ancestors)
        ):
            send = "hopwatch ingest target/"
        return Step(place.job, f"dbt build --select {shlex.quote(selector)} && {send}")

    def merge_steps(self, steps: list[Step]) -> list[Step]:
        """Consecutive builds become one command, which dbt then orders by itself."""
        merged: list[Step] = []
        builds = ((step, _PLAIN_BUILD.fullmatch(step.command or "")) for step in steps)
        for send, group in groupby(builds, key=lambda pair: pair[1] and pair[1]["send"]):
            pairs = list(group)
            selectors = dict.fromkeys(
                name for _, build in pairs if build for name in build["selectors"].split()
            )
            together = Step(pairs[-1][0].job, f"dbt build --select {' '.join(selectors)} && {send}")
            merged += [together] if send else [step for step, _ in pairs]
        return merged


def _invocation_of(run: Run) -> Run | None:
    parent = run.parent if run.kind in NODES else None
    return parent if parent and parent.kind is JobKind.INVOCATION else None


def _implied_outcome(node: Run) -> Outcome | None:
    """What the rest of its invocation proves of a node with a START and no end."""
    invocation = _invocation_of(node)
    if invocation is None:
        return None
    # `dbt-ol send-events` starts after its nodes.
    ran_it = invocation.started_at <= node.started_at
    if ran_it and _has_succeeded(invocation) and not invocation.has_failed_child:
        return Outcome.SUCCEEDED
    # The default mode sends a START afterwards, with the rows that were written.
    if node.kind is not JobKind.TEST and any(event.detail.row_counts for event in node.events):
        return Outcome.SUCCEEDED
    readers, spoilers = _ended_nodes(invocation)
    if any(
        reader is not node and reader.started_at >= node.started_at
        for ref in node.outputs
        for reader in readers.get(ref.dataset, ())
    ):
        return Outcome.SUCCEEDED
    # With structured logs, a node that dbt passes over sends a START too. No test blocks another.
    is_blocked = any(
        earlier is not node
        and earlier.ends[-1].event_time <= node.started_at
        and not earlier.kind is node.kind is JobKind.TEST
        for ref in node.inputs
        for earlier in spoilers.get(ref.dataset, ())
    )
    return Outcome.BLOCKED if is_blocked else None


@cached
def _ended_nodes(invocation: Run) -> tuple[dict[Name, list[Run]], dict[Name, list[Run]]]:
    """By dataset: the nodes that really ran on it, and those after which dbt runs nothing that reads it."""
    readers: dict[Name, list[Run]] = {}
    spoilers: dict[Name, list[Run]] = {}
    for node in (child for child in invocation.children if child.ends):
        end, is_test = node.ends[-1], node.kind is JobKind.TEST
        # A skipped test is reported too, as one that failed without measuring anything.
        has_measured = any(result.passed or result.message for result in end.detail.assertions)
        if end.state is not State.BLOCKED and (has_measured or not is_test):
            for ref in node.inputs:
                readers.setdefault(ref.dataset, []).append(node)
        if end.state is not State.COMPLETE:
            for ref in node.inputs if is_test else node.outputs:
                spoilers.setdefault(ref.dataset, []).append(node)
    return readers, spoilers


def _was_outlived(node: Run) -> bool:
    """If dbt was not killed, it has sent the node's end, which may yet arrive."""
    invocation = _invocation_of(node)
    return invocation is not None and _has_exited(invocation)


@cached
def _has_exited(invocation: Run) -> bool:
    if invocation.ends or any(map(_has_succeeded, invocation.ancestors[:1])):
        return True
    # The default mode, which alone sends compiled SQL, tells of its nodes only after dbt has exited.
    return any(child.spec.query_names_inputs for child in invocation.children)


def _has_succeeded(run: Run) -> bool:
    return bool(run.ends) and all(end.state is State.COMPLETE and not end.detail.by_hand for end in run.ends)
