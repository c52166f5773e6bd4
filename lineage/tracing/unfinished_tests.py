"""A dbt test whose result never came, from an invocation that failed. It may be the one that did."""

from dataclasses import replace
from datetime import datetime

from sqlalchemy import bindparam, select

from lineage.attempts import final_attempt
from lineage.facts import JobKind, Outcome, Role, State
from lineage.graph import jobs_touching
from lineage.history import has_failed_child, latest_run
from lineage.names import Name
from lineage.tracing.findings import Finding, failure
from lineage.tracing.versions import version_ends_at
from lineage.tracing.writers import latest_build
from lineage.unclosed_nodes import invocation_of, outlived_by_dbt
from lineage.view import View, per_view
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


def unfinished_tests(view: View, dataset: Name, instant: datetime) -> list[Finding]:
    return [
        each
        for each in _lost_tests(view, dataset)
        if (build := latest_build(view, dataset, instant)) is None or build.ended_at <= each.latest_at
        if each.latest_at <= version_ends_at(view, dataset, instant)
    ]


@per_view
def _lost_tests(view: View, dataset: Name) -> list[Finding]:
    """One query finds them, since reading the runs of every test would slow every trace."""
    testers = list(jobs_touching(view, dataset, Role.TESTS))
    found = []
    for job_id in (
        view.connection.scalars(_OPEN, {"job_ids": testers, "at": view.at}).all() if testers else ()
    ):
        run = latest_run(view, job_id, view.at)
        invocation = invocation_of(view, run) if run and run.kind is JobKind.TEST else None
        # The default mode's START already holds the results.
        if run is None or invocation is None or any(each.detail.assertions for each in run.events):
            continue
        if (attempt := final_attempt(view, run)).outcome is Outcome.LOST and outlived_by_dbt(view, run):
            finding = replace(failure(view, attempt, dataset), bad_content=True)
            has_other_reason = has_failed_child(view, invocation)
            found.append(replace(finding, breaks=False, quiet=True) if has_other_reason else finding)
    return found
