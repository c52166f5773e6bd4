"""A dataset's own faults of every kind, before any is propagated, and the inputs that it still reads."""

from datetime import datetime

from lineage.attempts import Run
from lineage.facts import DataInterval, Storage
from lineage.graph.edges import sources_of
from lineage.graph.parents import is_removed
from lineage.names import Name
from lineage.runs.history import declaration
from lineage.schedules.missed import is_abandoned
from lineage.snapshot import Snapshot, cached
from lineage.status.assertion_faults import failing_tests, unfinished_tests
from lineage.status.awaited_inputs import unless_awaiting_input
from lineage.status.check_faults import failing_checks, has_caught_up
from lineage.status.dependencies import awaited_faults, dependency_faults
from lineage.status.faults import CauseKind, Fault, Subject, is_accepted, is_block
from lineage.status.load_faults import odd_loads
from lineage.status.removed_writers import build_faults
from lineage.status.writers import is_dropped, live_writers, storage_of


@cached
def own_faults(snapshot: Snapshot, dataset: Name, at: datetime) -> list[Fault]:
    # An ephemeral model is no table: whatever holds it up holds up its readers too.
    is_ephemeral = storage_of(snapshot, dataset, at) is Storage.EPHEMERAL
    faults = [] if is_ephemeral else [*build_faults(snapshot, dataset, at)]
    if at == snapshot.at:
        faults = [unless_awaiting_input(snapshot, fault) for fault in faults]
    if is_dropped(snapshot, dataset, at):
        # Nobody waits for a table that was dropped, but a job that then fails to recreate it is at fault.
        faults = [fault for fault in faults if fault.kind is not CauseKind.MISSED]
    else:
        if not any(fault.bad_content for fault in faults):
            faults += odd_loads(snapshot, dataset, at)
        faults += dependency_faults(snapshot, dataset, at)
        faults += awaited_faults(snapshot, dataset) if at == snapshot.at else []
    faults = [
        fault
        for fault in (*faults, *unfinished_tests(snapshot, dataset, at))
        if not is_accepted(snapshot, fault)
    ]
    tests = [
        test
        for test in failing_tests(snapshot, dataset, at)
        if not has_caught_up(snapshot, dataset, test, at)
    ]
    return faults + tests + failing_checks(snapshot, dataset, at)


def still_open(snapshot: Snapshot, fault: Fault) -> Fault | None:
    """The same fault as it is now, unless it has been fixed."""
    if is_block(fault) and is_removed(snapshot, fault.culprit):
        return None
    if fault.dataset is None or fault.is_upstream:
        return None if fault.is_fixed else fault
    open_now = _open_now(snapshot, fault.dataset)
    worst = open_now.get((fault.subject, None))
    # A run that blocked others is a fault of its own interval, whichever others its job owes.
    is_owed = worst and worst.is_partition and fault.intervals and fault.kind is not CauseKind.MISSED
    is_dated = fault.is_partition or fault.is_bucket or is_owed or fault.awaited_job_id
    keys = fault.intervals if is_dated else [None]
    return next(filter(None, (open_now.get((fault.subject, key)) for key in keys)), None)


@cached
def current_inputs(snapshot: Snapshot, dataset: Name) -> list[Name]:
    """What the dataset's next build will read, as far as can be told."""
    inputs: set[Name] = set()
    for record in live_writers(snapshot, dataset, snapshot.at):
        if not has_lapsed(snapshot, record.job_id, dataset):
            runs: list[Run | None] = [attempt.run for attempt in record.latest_attempts] or [
                declaration(snapshot, record.job_id, snapshot.at)
            ]
            inputs.update(source for run in runs if run for source in sources_of(snapshot, run, dataset))
    return sorted(inputs)


def has_lapsed(snapshot: Snapshot, job_id: int, dataset: Name | None) -> bool:
    """Whether the job's edges are dead. A view goes on reading its inputs without any run."""
    return is_abandoned(snapshot, job_id) and (
        dataset is None
        or (
            storage_of(snapshot, dataset, snapshot.at) is Storage.TABLE
            and not own_faults(snapshot, dataset, snapshot.at)
        )
    )


@cached
def _open_now(snapshot: Snapshot, dataset: Name) -> dict[tuple[Subject, DataInterval | None], Fault]:
    """By subject and interval, and the subject's worst under None."""
    faults = (
        fault
        for fault in own_faults(snapshot, dataset, snapshot.at)
        if fault.dataset == dataset and not fault.is_fixed
    )
    return {
        (fault.subject, interval): fault
        for fault in sorted(faults, key=lambda fault: (fault.breaks, fault.latest_at))
        for interval in (None, *fault.intervals)
    }
