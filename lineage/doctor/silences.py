"""Jobs whose silence would go unnoticed, and producers that have fallen silent."""

from collections.abc import Iterator
from datetime import timedelta
from itertools import islice, pairwise

from sqlalchemy import func, select

from lineage.decisions import is_retired
from lineage.doctor.advice import Advice, as_yaml, some_of
from lineage.downstream import written_within
from lineage.environments import PRODUCTION
from lineage.facts import JobKind, Trigger
from lineage.history import runs_before
from lineage.instants import format_duration, format_instant
from lineage.names import Name
from lineage.runs import Run
from lineage.schedules.misses import is_expected, unfilled_slot
from lineage.schedules.sources import schedule_of
from lineage.view import View
from sql.schema import jobs

QUIET_AFTER = timedelta(days=1)
QUIET_GAPS = 3
RUNS_COMPARED = 10


def orphaned_dbt(runs: list[Run]) -> Iterator[Advice]:
    for run in runs:
        # Artifacts never name a parent, so there is nothing to set.
        if run.kind is JobKind.INVOCATION and run.parent_link is None and not run.shape.secondhand:
            message = (
                f"{run.job} last ran without a parent, so nothing will show if dbt dies before it reports."
            )
            fix = (
                "In the Airflow task's env, set OPENLINEAGE_PARENT_ID and OPENLINEAGE_ROOT_PARENT_ID. "
                "Without Airflow, declare the job's schedule."
            )
            yield Advice("dbt_without_parent", message, fix)


def unscheduled_jobs(view: View, runs: list[Run]) -> Iterator[Advice]:
    def is_unwatched(run: Run) -> bool:
        is_driven = run.parent_link or run.streaming or (run.period and run.period.trigger is Trigger.ASSET)
        return not is_driven and not is_expected(view, run.job_id) and bool(written_within(view, run.job_id))

    if found := [run.job for run in runs if is_unwatched(run)]:
        message = (
            f"No schedule is known for {some_of([job.name for job in found])}, so a missed run would go "
            "unnoticed."
        )
        lines = (f"  - {as_yaml(job)[:-1]}, max_gap: 25h}}" for job in found)
        fix = (
            "Declare a cron `schedule`, or the longest gap between runs. A regular job's is learned "
            "after seven runs."
        )
        yield Advice("no_schedule", message, fix, "\n".join(["jobs:", *lines]))


def quiet_producers(view: View, runs: list[Run]) -> Iterator[Advice]:
    heard = (
        select(jobs.c.namespace, func.max(jobs.c.last_seen))
        .group_by(jobs.c.namespace)
        .order_by(jobs.c.namespace)
    )
    for namespace, last_seen in view.connection.execute(heard).all():
        members = [run for run in runs if run.job.namespace == namespace]
        if last_seen > view.at:
            last_seen = max((run.events[-1].event_time for run in members), default=view.now)
        silence = view.now - last_seen
        misses = (unfilled_slot(view, run.job_id) for run in members)
        due_since = any(miss and miss.due_at > last_seen for miss in misses)
        if due_since or (silence > QUIET_AFTER and silence > QUIET_GAPS * _usual_gap(view, namespace)):
            message = (
                f"Nothing has come from {namespace} for {format_duration(silence)}, since "
                f"{format_instant(last_seen)}."
            )
            yield Advice(
                "quiet_producer",
                message,
                "Check that it runs and can reach the collector, or `hopwatch retire` its jobs.",
            )


def _usual_gap(view: View, namespace: str) -> timedelta:
    """The longest recent pause of the namespace's busiest job. Endless where nothing is expected of it."""
    newest = (
        select(jobs.c.job_id, jobs.c.name)
        .where(jobs.c.namespace == namespace)
        .order_by(jobs.c.last_seen.desc())
    )
    gaps = []
    for job_id, name in view.connection.execute(newest.limit(RUNS_COMPARED)).all():
        if (
            is_retired(view, job_id)
            or view.settings.environments.of_shape(Name(namespace, name), (), ()) != PRODUCTION
        ):
            continue
        starts = [run.started_at for run in islice(runs_before(view, job_id, view.at), RUNS_COMPARED)]
        if starts and schedule_of(view, job_id, view.at) is None:
            gaps.append(max((later - earlier for later, earlier in pairwise(starts)), default=timedelta()))
    return min(gaps, default=timedelta(days=36_500))
