"""A model that was removed from its project is no longer at fault, and nothing maintains its table."""

from datetime import datetime

from lineage.facts import Role
from lineage.graph.edges import jobs_touching
from lineage.names import Name
from lineage.snapshot import Snapshot, cached
from lineage.status.empty_tables import empty_table_faults
from lineage.status.faults import CauseKind, Fault
from lineage.status.selections import has_left_project, selection_of
from lineage.status.writer_faults import writer_faults
from lineage.status.writers import latest_build


def build_faults(snapshot: Snapshot, dataset: Name, at: datetime) -> list[Fault]:
    """What was read from such a table earlier keeps its faults."""
    return (
        [] if at == snapshot.at and is_left_behind(snapshot, dataset) else _all_faults(snapshot, dataset, at)
    )


@cached
def is_left_behind(snapshot: Snapshot, dataset: Name) -> bool:
    """Asked only of a table with a fault, since no other answer depends on it."""
    faults = _all_faults(snapshot, dataset, snapshot.at)
    # A nightly build that has died looks like a removal, from the partial runs that go on.
    if not faults or any(fault.kind is CauseKind.MISSED for fault in faults):
        return False
    nodes = [fault.place.run for fault in faults if fault.place and selection_of(fault.place.run)]
    failed = max(filter(None, map(selection_of, nodes)), key=lambda run: run.started_at, default=None)
    # Whoever repairs a model may well leave what it blocked for later. Only artifacts tell the two apart.
    blockers = [node.job_id for node in nodes if not node.spec.secondhand]
    # So may whoever deletes a test, unless the model that it tested has gone as well.
    tested = {fault.dataset for fault in faults if fault.kind is CauseKind.TEST_FAILED and fault.dataset}
    builds = (latest_build(snapshot, table, snapshot.at) for table in tested if blockers)
    blockers += [build.run.job_id for build in builds if build and selection_of(build.run)]
    jobs = {*jobs_touching(snapshot, dataset, Role.WRITES), *blockers}
    return bool(jobs) and all(has_left_project(snapshot, job_id, failed) for job_id in jobs)


@cached
def _all_faults(snapshot: Snapshot, dataset: Name, at: datetime) -> list[Fault]:
    faults = writer_faults(snapshot, dataset, at)
    named = {fault.subject for fault in faults}
    return faults + [
        fault for fault in empty_table_faults(snapshot, dataset, at) if fault.subject not in named
    ]
