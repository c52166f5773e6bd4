"""Reconciles a dbt invocation with its nodes: which ran, which were passed over, and which died with it."""

from dataclasses import replace
from datetime import datetime

from msgspec import structs

from lineage.attempts import Attempt, JobRun, Run, RunEvent, Step, Traits
from lineage.facts import Batch, JobKind, Outcome, State
from lineage.names import Name
from lineage.producers.dbt import rerun as dbt_rerun
from lineage.producers.reconcile import STRAGGLER_WAIT, Reconciler
from lineage.snapshot import cached
from lineage.text import listed
from lineage.traversal import reachable

NODES = (JobKind.MODEL, JobKind.SEED, JobKind.TEST)
NAMES_LISTED = 5
STRUCTURED_LOGS = "Run dbt-ol with --consume-structured-logs, which reports every edge."
BATCH_FAILED = "Some of its batches failed; dbt's log has the reason."
KINDS_RUN = {
    "build": NODES,
    "run": (JobKind.MODEL,),
    "snapshot": (JobKind.MODEL,),
    "seed": (JobKind.SEED,),
    "test": (JobKind.TEST,),
}


class DbtRuns(Reconciler):
    traits = {
        # `dbt-ol send-events` reports its invocation complete, whatever became of the models.
        JobKind.INVOCATION: Traits(is_top_level=True, selects_children=True, hides_failures=True),
        JobKind.MODEL: Traits(is_leaf=True, is_selectable=True, is_idempotent=True),
        JobKind.SEED: Traits(is_selectable=True),
        JobKind.TEST: Traits(is_leaf=True, is_selectable=True, is_test=True),
        JobKind.STATEMENT: Traits(),
    }

    def attempts(self, run: Run) -> dict[RunEvent, Attempt]:
        """With structured logs, each batch of a microbatch model starts and ends under the model's run id."""
        attempts = super().attempts(run)
        if run.kind is JobKind.MODEL and len(run.ends) > 1 and run.spec.handle.get("mode") == "logs":
            return {run.ends[-1]: _all_batches(run)}
        return attempts

    def ended(self, attempt: Attempt, previous_end: RunEvent | None) -> Attempt:
        """Settles an OTHER by what became of the rest of its invocation."""
        if attempt.outcome is not Outcome.BLOCKED or not attempt.event.detail.wrote_nothing:
            return attempt
        invocation = _invocation_of(attempt.run)
        # It is also sent for an ephemeral model that was passed over, and for its readers.
        if invocation is None or _has_spoilt_input(attempt.run, invocation):
            return attempt
        if not (attempt.event.detail.may_have_failed and invocation.ends) or _has_succeeded(invocation):
            return replace(attempt, outcome=Outcome.SUCCEEDED)
        failure = replace(attempt, outcome=Outcome.FAILED, event=_with(attempt.event, error=BATCH_FAILED))
        # The failure that it was passed over for may still be on its way.
        certain_at = invocation.ends[-1].event_time + STRAGGLER_WAIT
        is_in_doubt = invocation.history.now < certain_at and not all(
            node.ends for node in invocation.children
        )
        return replace(failure, deadline=certain_at) if is_in_doubt else failure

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

    def runs_such_jobs(self, selection: Run, child: Run) -> bool | None:
        command = dbt_rerun.command_of(selection)
        if command not in KINDS_RUN:
            kinds = {node.kind for node in selection.children}
            # Only `build` runs both.
            return True if JobKind.TEST in kinds and (len(kinds) > 1 or child.kind is JobKind.TEST) else None
        is_snapshot = (child.spec.node_id or "").startswith("snapshot.")
        return child.kind in KINDS_RUN[command] and (
            command == "build" or is_snapshot == (command == "snapshot")
        )

    def reports_whole_selection(self, selection: Run) -> bool:
        is_told = selection.spec.secondhand or selection.spec.handle.get("mode") == "logs"
        if "cut_short" in selection.spec.handle:
            return False
        # The default mode omits what it passed over, but only `build` does that without a node failing.
        return bool(selection.children) and (
            is_told or dbt_rerun.command_of(selection) in ("run", "snapshot")
        )

    def reports_only_at_exit(self, selection: Run) -> bool:
        if selection.spec.secondhand:
            return "wrapped" not in selection.spec.handle
        return all(node.spec.handle.get("mode") != "logs" for node in selection.children)

    def is_same_work(self, run: Run, other: Run) -> bool:
        """dbt lets only one node build a table, so another node of the project is this one renamed."""
        projects = {
            (member.spec.node_id or "").partition(".")[2].partition(".")[0] for member in (run, other)
        }
        return run.job == other.job or (len(projects) == 1 and "" not in projects)

    def node_of(self, run: Run) -> str | None:
        """The default mode of dbt-ol reports all of a model's tests as one job, which is no node."""
        is_named_so = run.kind is JobKind.TEST and (
            run.spec.secondhand or run.spec.handle.get("mode") == "logs"
        )
        is_test = is_named_so and run.job.name.startswith(("test.", "unit_test."))
        return run.job.name if is_test else run.spec.node_id

    def setup_advice(self, run: Run) -> tuple[str, str, str] | None:
        # Artifacts name no parent, and our wrapper reports a death by itself.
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
        return dbt_rerun.rerun_step(place)

    def rerun_includes(self, build: Run, test: Run) -> bool:
        return dbt_rerun.builds_and_tests(build, test)

    def merge_steps(self, steps: list[Step]) -> list[Step]:
        return dbt_rerun.merge_steps(steps)


def _with(event: RunEvent, *, error: str | None, batches: list[Batch] | None = None) -> RunEvent:
    detail = structs.replace(event.detail, error=error, batches=batches or [], wrote_nothing=False)
    return replace(event, detail=detail)


def _all_batches(model: Run) -> Attempt:
    """One attempt, whose closing event is given the batches that the model's statements show."""
    last = model.ends[-1]
    has_failed = any(end.state is not State.COMPLETE for end in model.ends)
    statements = [event for statement in model.children for event in statement.events]
    loaded: dict[tuple[datetime, datetime], bool] = {}
    for statement in statements:
        # The statement that merges a batch does not name it, and can fail too.
        end = next((end for end in model.ends if end.event_time >= statement.event_time), last)
        for batch in () if statement.detail.is_dry_run else statement.detail.batches:
            is_loaded = batch.is_loaded and end.state is State.COMPLETE
            loaded[batch.start, batch.end] = is_loaded and loaded.get((batch.start, batch.end), True)
    batches = [Batch(*window, is_loaded) for window, is_loaded in sorted(loaded.items())]
    if has_failed and all(loaded.values()):
        batches = []
    # A batch's own error is the word ERROR.
    errors = (event.detail.error for event in (*statements, *model.ends) if event.detail.error != "ERROR")
    error = next(filter(None, errors), BATCH_FAILED) if has_failed else None
    outcome = Outcome.FAILED if has_failed else Outcome.SUCCEEDED
    return Attempt(
        model, outcome, model.started_at, last.event_time, _with(last, error=error, batches=batches)
    )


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
    readers = _ended_nodes(invocation)[0]
    if any(
        reader is not node and reader.started_at >= node.started_at
        for ref in node.outputs
        for reader in readers.get(ref.dataset, ())
    ):
        return Outcome.SUCCEEDED
    # With structured logs, a node that dbt passes over sends a START too.
    return Outcome.BLOCKED if _has_spoilt_input(node, invocation) else None


def _has_spoilt_input(node: Run, invocation: Run) -> bool:
    """No test blocks another."""
    spoilers = _ended_nodes(invocation)[1]
    return any(
        earlier is not node
        # Models that are passed over are reported all at once, in any order.
        and (earlier.kind is not JobKind.TEST or earlier.ends[-1].event_time <= node.started_at)
        and not earlier.kind is node.kind is JobKind.TEST
        for ref in node.inputs
        for earlier in spoilers.get(ref.dataset, ())
    )


@cached
def _ended_nodes(invocation: Run) -> tuple[dict[Name, list[Run]], dict[Name, list[Run]]]:
    """By dataset: the nodes that really ran on it, and those after which dbt runs nothing that reads it."""
    readers: dict[Name, list[Run]] = {}
    spoilers: dict[Name, list[Run]] = {}
    idle: dict[Name, list[Run]] = {}
    for node in sorted(
        (child for child in invocation.children if child.ends), key=lambda child: child.ends[-1].order
    ):
        end, is_test = node.ends[-1], node.kind is JobKind.TEST
        if end.detail.wrote_nothing and not end.detail.may_have_failed:
            for ref in node.inputs:
                idle.setdefault(ref.dataset, []).append(node)
            continue
        # A skipped test is reported too, as one that failed without measuring anything.
        has_measured = any(result.passed or result.message for result in end.detail.assertions)
        if end.state is not State.BLOCKED and (has_measured or not is_test):
            for ref in node.inputs:
                readers.setdefault(ref.dataset, []).append(node)
        if end.state is not State.COMPLETE:
            for ref in node.inputs if is_test else node.outputs:
                spoilers.setdefault(ref.dataset, []).append(node)
    # One that did nothing was passed over if its input was, whichever of the two was reported first.
    spoilt = reachable(
        spoilers, lambda table: (ref.dataset for node in idle.get(table, ()) for ref in node.outputs)
    )
    for node in dict.fromkeys(node for table in spoilt for node in idle.get(table, ())):
        for ref in node.outputs:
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
