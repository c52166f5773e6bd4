"""The decisions that a verdict rests on, so that an accepted failure does not pass for a repair."""

from collections.abc import Iterator

from lineage.decisions import Action, Decision, decision_on, is_retired
from lineage.enclosure import enclosers
from lineage.facts import Role
from lineage.graph import jobs_touching
from lineage.tracing.checks import checks_of
from lineage.tracing.walk import Stop, Walk
from lineage.tracing.writers import latest_build
from lineage.view import View


def decisions_behind(view: View, walk: Walk) -> list[Decision]:
    found = {decision for stop in walk.reached_from for decision in _at_stop(view, stop)}
    return sorted(found, key=lambda each: each.decided_at)


def _at_stop(view: View, stop: Stop) -> Iterator[Decision]:
    """Those made since the version that the stop saw was built."""
    build = latest_build(view, stop.dataset, stop.at)
    jobs = [
        job_id
        for role in (Role.WRITES, Role.MAY_FAIL_TESTS)
        for job_id in jobs_touching(view, stop.dataset, role)
    ]
    jobs += [each.job_id for job_id in jobs for each in enclosers(view, job_id, stop.at)]
    subjects = [
        (Action.ACCEPT, key) for key in (*jobs, *(each.key for each in checks_of(view, stop.dataset)))
    ]
    for action, key in subjects + [(Action.RETIRE, job_id) for job_id in jobs if is_retired(view, job_id)]:
        if (decision := decision_on(view, action, key)) and not (
            build and build.ended_at > decision.decided_at
        ):
            yield decision
