"""Runs all of the doctor's examinations."""

from dataclasses import dataclass

from sqlalchemy import select

from lineage.decisions import is_retired
from lineage.doctor.advice import Advice
from lineage.doctor.losses import ignored_parts, trouble_at_the_door
from lineage.doctor.naming import split_names, unmatched_names
from lineage.doctor.silences import orphaned_dbt, quiet_producers, unscheduled_jobs
from lineage.graph import is_production_run
from lineage.history import latest_run
from lineage.view import View
from sql.schema import jobs, nestings


@dataclass(frozen=True)
class Checkup:
    findings: list[Advice]


def check_up(view: View) -> Checkup:
    nested = select(nestings.c.job_id)
    top_level = (
        select(jobs.c.job_id)
        .where(jobs.c.job_id.not_in(nested) | jobs.c.name.startswith("dbt-run-"))
        .distinct()
    )
    latest = (latest_run(view, job_id, view.at) for job_id in view.connection.scalars(top_level).all())
    runs = sorted(
        (run for run in latest if run and is_production_run(view, run) and not is_retired(view, run.job_id)),
        key=lambda run: run.job,
    )
    findings = (
        split_names(view),
        unmatched_names(view),
        orphaned_dbt(runs),
        unscheduled_jobs(view, runs),
        quiet_producers(view, runs),
        ignored_parts(view),
        trouble_at_the_door(view),
    )
    return Checkup([advice for group in findings for advice in group])
