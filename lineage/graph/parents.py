"""The jobs inside which a job runs, innermost first, and the jobs that run inside it."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from sqlalchemy import bindparam, select

from lineage.attempts import Attempt, Run, RunEvent, Traits
from lineage.facts import Outcome
from lineage.graph.environments import production_runs
from lineage.graph.job_datasets import RECENT_RUNS
from lineage.graph.projects import has_left_definition
from lineage.names import Name
from lineage.producers.registry import reconciler_of
from lineage.runs.attempts import attempts_before, held_by, is_backfill
from lineage.runs.history import events_where, latest_run
from lineage.snapshot import Snapshot, cached
from lineage.traversal import levels
from sql.schema import nestings

PARENTS_PER_QUERY = 500

_NESTED = select(nestings).where(nestings.c.parent_job_id.in_(bindparam("job_ids", expanding=True)))


@dataclass(frozen=True)
class ParentJob:
    job_id: int
    traits: Traits
    # The job directly inside it, on the way to the one asked about.
    child: Name


def parent_jobs(snapshot: Snapshot, job_id: int, at: datetime) -> list[ParentJob]:
    """Innermost first. A rerun by hand has no scheduler around it, so recent runs count as well."""
    found: dict[int, ParentJob] = {}
    for run in islice(production_runs(snapshot, job_id, at), RECENT_RUNS):
        chain = _parents_of_run(snapshot, run, at)
        for parent in chain:
            found.setdefault(parent.job_id, parent)
        if not run.traits.is_selectable or not all(parent.traits.selects_children for parent in chain):
            break
    return list(found.values())


def with_parent_jobs(snapshot: Snapshot, job_id: int, at: datetime) -> list[int]:
    return [job_id, *(parent.job_id for parent in parent_jobs(snapshot, job_id, at))]


@cached
def is_removed(snapshot: Snapshot, job_id: int) -> bool:
    """Whether its parent has since listed all its children, and this one is not among them."""
    run = latest_run(snapshot, job_id, snapshot.at)
    parent = run.parent if run else None
    if run and run.traits.is_selectable:
        return has_left_definition(snapshot, run)
    if run is None or parent is None or not parent.traits.schedules_children:
        return False
    for attempt in attempts_before(snapshot, parent.job_id, snapshot.at):
        if attempt.ended_at <= run.events[-1].event_time:
            break
        # An older run, or a rerun of one, may still use the definition of its own time.
        is_newer = attempt.run.started_at > parent.started_at and not is_backfill(snapshot, attempt.run)
        if attempt.child_outcomes and is_newer:
            return not _lists(attempt, run.job)
    return False


def jobs_within(snapshot: Snapshot, job_id: int) -> list[int]:
    """The job, and those that still run inside it."""
    return [
        member
        for member in with_nested_jobs(snapshot, [job_id])
        if member == job_id
        or any(parent.job_id == job_id for parent in parent_jobs(snapshot, member, snapshot.at))
    ]


def with_nested_jobs(snapshot: Snapshot, job_ids: Iterable[int]) -> list[int]:
    """The jobs, and all that have ever run inside them."""
    found: list[int] = []
    nested: dict[int, list[int]] = snapshot.lasting.setdefault(nestings, {})
    for level in levels(sorted(job_ids), nested.__getitem__):
        unread = [job_id for job_id in level if job_id not in nested]
        nested |= {job_id: [] for job_id in unread}
        for start in range(0, len(unread), PARENTS_PER_QUERY):
            rows = snapshot.connection.execute(
                _NESTED, {"job_ids": unread[start : start + PARENTS_PER_QUERY]}
            )
            for parent_id, job_id in sorted(rows):
                nested[parent_id].append(job_id)
        found += level
    return found


def _parents_of_run(snapshot: Snapshot, run: Run, at: datetime) -> list[ParentJob]:
    chain: list[ParentJob] = []
    child = run
    for parent in run.ancestors:
        if _has_dropped(snapshot, parent, child, at):
            return chain
        chain.append(ParentJob(parent.job_id, parent.traits, child.job))
        child = parent
    # A scheduler whose own events were lost still has a schedule, which its children report.
    if not child.traits.schedules_children and (scheduled := reconciler_of(child).scheduled_job(child)):
        chain.append(ParentJob(scheduled.key, Traits(schedules_children=True), child.job))
    return chain


def _has_dropped(snapshot: Snapshot, parent: Run, child: Run, at: datetime) -> bool:
    """Whether the parent's job has gone on without the child, whose last run this is."""
    if parent.traits.selects_children:
        return False
    events = events_where(snapshot, parent.job_id, at, _tells_of_children, True, parent.events[-1].event_time)
    for count, attempt in enumerate(held_by(events, at), start=1):
        if attempt.run is parent or attempt.ended_at <= parent.started_at:
            break
        if attempt.child_outcomes:
            return not _lists(attempt, child.job)
        if count == RECENT_RUNS:
            return True
    return False


def _lists(closing: Attempt, child: Name) -> bool:
    """A closing event may leave out children that the run's definition has."""
    return child.name in closing.child_outcomes or child.name in closing.run.own_child_order


def _tells_of_children(snapshot: Snapshot, event: RunEvent, run: Run) -> list[bool]:
    attempt = run.attempts.get(event)
    return [attempt is not None and (attempt.outcome is Outcome.SUCCEEDED or bool(attempt.child_outcomes))]
