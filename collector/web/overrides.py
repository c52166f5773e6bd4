"""Accepting a cause, retiring a job and taking that back, for the forms that offer them."""

from collections.abc import Callable
from contextlib import suppress

from collector import clock
from collector.app import App
from lineage.graph.lookup import job_ids_named, job_name
from lineage.graph.overrides import Action, Decision, decisions_since, is_retired, retirement_of
from lineage.graph.parents import parent_jobs
from lineage.names import Name
from lineage.snapshot import Snapshot
from monitors.incidents.actions import REPEATED_WITHIN
from sql.errors import InputError


def retirable(snapshot: Snapshot, job: Name) -> list[Name]:
    """The job, then the one that schedules it."""
    parents = (
        job_name(snapshot, parent.job_id)
        for job_id in job_ids_named(snapshot, job)
        for parent in parent_jobs(snapshot, job_id, snapshot.at)
        if parent.traits.schedules_children
    )
    return list(dict.fromkeys([job, *filter(None, parents)]))


def retirement(snapshot: Snapshot, job: Name) -> Decision | None:
    """The one by which the job is retired now."""
    retired = (job_id for job_id in job_ids_named(snapshot, job) if is_retired(snapshot, job_id))
    return next((retirement_of(snapshot, job_id) for job_id in retired), None)


def reason_for(action: Action, typed: str) -> str:
    """Taking a retirement back needs none."""
    return typed or ("It was taken back." if action is Action.UNRETIRE else "")


def decide_once(app: App, action: Action, reason: str, decide: Callable[[], Decision]) -> Decision:
    """A second click finds nothing left to accept or take back, which is no error."""
    try:
        return decide()
    except InputError:
        with app.snapshot() as snapshot, suppress(StopIteration):
            recent = decisions_since(snapshot, clock.now() - REPEATED_WITHIN)
            return next(made for made in recent if (made.action, made.reason) == (action, reason))
        raise
