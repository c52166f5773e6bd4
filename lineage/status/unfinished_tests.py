"""A dbt test whose result never came, from an invocation that failed. It may be the one that did."""

from dataclasses import replace
from datetime import datetime

from sqlalchemy import bindparam, select

from lineage.facts import JobKind, Outcome, Role, State
from lineage.graph.edges import jobs_touching
from lineage.names import Name
from lineage.producers.dbt_runs import invocation_of, outlived_by_dbt
from lineage.runs.attempts import final_attempt
from lineage.runs.history import has_failed_child, latest_run
from lineage.snapshot import Snapshot, cached
from lineage.status.faults import Finding, failure
from lineage.status.versions import latest_build, version_ends_at
from sql.schema import jobs, run_events

_LAST_STATE = (
    select(run_events.c.state)
    .where(run_events.c.job_id == jobs.c.job_id, run_events.c.event_time <= bindparam("at"))
    .order_by(run_events.c.event_time.desc(), run_events.c.state.desc())
    .limit(1)
    .scalar_subquery()
)
_OPEN = select(jobs.c.job_id).where(
    jobs.c.job_id.in_(bindparam("job_ids", expanding=True)), _LAST_STATE.in_([State.START.value])
)


def unfinished_tests(snapshot: Snapshot, dataset: Name, timestamp: datetime) -> list[Finding]:
    return [
        each
        for each in _lost_tests(snapshot, dataset)
        if (build := latest_build(snapshot, dataset, timestamp)) is None or build.ended_at <= each.latest_at
        if each.latest_at <= version_ends_at(snapshot, dataset, timestamp)
    ]


@cached
def _lost_tests(snapshot: Snapshot, dataset: Name) -> list[Finding]:
    """One query finds them, since reading the runs of every test would slow every trace."""
    testers = list(jobs_touching(snapshot, dataset, Role.TESTS))
    found = []
    for job_id in (
        snapshot.connection.scalars(_OPEN, {"job_ids": testers, "at": snapshot.at}).all() if testers else ()
    ):
        run = latest_run(snapshot, job_id, snapshot.at)
        invocation = invocation_of(snapshot, run) if run and run.kind is JobKind.TEST else None
        # The default mode's START already holds the results.
        if run is None or invocation is None or any(each.detail.assertions for each in run.events):
            continue
        if (attempt := final_attempt(snapshot, run)).outcome is Outcome.LOST and outlived_by_dbt(
            snapshot, run
        ):
            finding = replace(failure(snapshot, attempt, dataset), bad_content=True)
            has_other_reason = has_failed_child(snapshot, invocation)
            found.append(replace(finding, breaks=False, quiet=True) if has_other_reason else finding)
    return found
