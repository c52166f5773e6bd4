"""A dbt node with a START and no end: did it die, or did only its closing event go astray?"""

from lineage.attempts import Run
from lineage.facts import JobKind, Outcome, State
from lineage.runs.history import ancestors, children, has_failed_child, parent_of
from lineage.snapshot import Snapshot

NODES = (JobKind.MODEL, JobKind.SEED, JobKind.TEST)


def invocation_of(snapshot: Snapshot, run: Run) -> Run | None:
    parent = parent_of(snapshot, run) if run.kind in NODES else None
    return parent if parent and parent.kind is JobKind.INVOCATION else None


def implied_outcome(snapshot: Snapshot, node: Run) -> Outcome | None:
    """What the rest of its invocation proves of it."""
    invocation = invocation_of(snapshot, node)
    if invocation is None:
        return None
    # `dbt-ol send-events` starts after its nodes, and reports itself complete whatever became of them.
    ran_it = invocation.started_at <= node.started_at
    if ran_it and _has_succeeded(invocation) and not has_failed_child(snapshot, invocation):
        return Outcome.SUCCEEDED
    # The default mode sends a START afterwards, with the rows that were written.
    has_rows = node.kind is not JobKind.TEST and any(each.detail.row_counts for each in node.events)
    others = [each for each in children(snapshot, invocation) if each is not node and each.ends]
    if has_rows or any(_ran_on(each, node) for each in others):
        return Outcome.SUCCEEDED
    return Outcome.BLOCKED if any(_blocked(each, node) for each in others) else None


def outlived_by_dbt(snapshot: Snapshot, node: Run) -> bool:
    """If dbt was not killed, it has sent the node's end, which may yet arrive."""
    invocation = invocation_of(snapshot, node)
    if invocation is None:
        return False
    if invocation.ends or any(map(_has_succeeded, ancestors(snapshot, invocation)[:1])):
        return True
    # The default mode, which alone sends compiled SQL, tells of its nodes only after dbt has exited.
    return any(each.spec.query_names_inputs for each in children(snapshot, invocation))


def _has_succeeded(run: Run) -> bool:
    return bool(run.ends) and all(
        each.state is State.COMPLETE and not each.detail.by_hand for each in run.ends
    )


def _ran_on(reader: Run, node: Run) -> bool:
    """dbt runs nothing below a node that has failed."""
    if reader.ends[-1].state is State.BLOCKED:
        return False
    results = reader.ends[-1].detail.assertions
    # A skipped test is reported too, as one that failed without measuring anything.
    if reader.kind is JobKind.TEST and not any(each.passed or each.message for each in results):
        return False
    written = {use.dataset for use in node.outputs}
    return reader.started_at >= node.started_at and any(use.dataset in written for use in reader.inputs)


def _blocked(earlier: Run, node: Run) -> bool:
    """With structured logs, a node that dbt passes over sends a START too."""
    end, is_test = earlier.ends[-1], earlier.kind is JobKind.TEST
    if (
        end.state is State.COMPLETE
        or end.event_time > node.started_at
        or (is_test and node.kind is JobKind.TEST)
    ):
        return False
    spoiled = {use.dataset for use in (earlier.inputs if is_test else earlier.outputs)}
    return any(use.dataset in spoiled for use in node.inputs)
