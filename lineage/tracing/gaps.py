"""What a trace could not see, each with its fix."""

from collections.abc import Iterator

from sqlalchemy import bindparam, select

from lineage.decisions import is_retired
from lineage.enclosure import enclosers
from lineage.facts import JobKind, Role, Storage
from lineage.graph import inputs_of, jobs_touching, query_of
from lineage.identity import canonical, shown
from lineage.names import Name
from lineage.runs import Run
from lineage.schedules.sources import schedule_of
from lineage.tracing.answers import Gap
from lineage.tracing.checks import checks_of
from lineage.tracing.writers import is_dropped, latest_build
from lineage.view import View
from sql.schema import ignored_facets

STRUCTURED_LOGS = "Run dbt-ol with --consume-structured-logs, which reports every edge."

_IGNORED = (
    select(ignored_facets.c.facet, ignored_facets.c.reason)
    .where(ignored_facets.c.job_id == bindparam("job_id"), ignored_facets.c.digest == bindparam("digest"))
    .where(ignored_facets.c.facet.in_(["inputs", "timetable"]))
    .order_by(ignored_facets.c.facet)
)


def gaps_at(view: View, dataset: Name) -> Iterator[Gap]:
    name = shown(view, dataset)
    for check in checks_of(view, dataset):
        if reason := check.blind_spot(view.connection, view.at):
            yield Gap(
                name, f"The check {check.name} cannot judge: {reason}", "Run `hopwatch check` to try it now."
            )
    if build := latest_build(view, dataset, view.at):
        for message, fix in (*_lineage_holes(view, build.run), *_unread_facets(view, build.run)):
            yield Gap(name, message, fix)


def why_unknown(view: View, dataset: Name) -> Gap:
    name, writers = shown(view, dataset), jobs_touching(view, dataset, Role.WRITES)
    if writers and all(is_retired(view, job_id) for job_id in writers):
        return Gap(
            name, "Its only writer is retired.", "The job is back in service as soon as it runs again."
        )
    if is_dropped(view, dataset, view.at):
        return Gap(name, "It has been dropped.", "It is judged again once a job writes it.")
    if writers:
        return Gap(name, "No run has finished writing it yet.", "Ask again when its job has ended.")
    if checks_of(view, dataset):
        return Gap(name, "No job has reported writing it, and no check has a verdict.", "See why below.")
    fix = "Send OpenLineage events from the job that loads it, or give it a freshness check in the config."
    return Gap(name, "No job has reported writing it, and nothing has checked it.", fix)


def _lineage_holes(view: View, run: Run) -> Iterator[tuple[str, str]]:
    from_sql = run.latest(lambda event: event.shape.query_names_inputs)
    parsed = query_of(view, run) if from_sql else None
    if parsed and parsed.error:
        yield (
            f"The SQL of {run.job.name} could not be parsed, so inputs may be missing: {parsed.error}",
            STRUCTURED_LOGS,
        )
    if parsed:
        return
    for use in run.inputs:
        if use.storage is Storage.EPHEMERAL and not jobs_touching(
            view, canonical(view, use.dataset), Role.WRITES
        ):
            yield (
                f"It reads the ephemeral model {use.dataset.name}, whose own inputs were not sent.",
                STRUCTURED_LOGS,
            )
    if run.kind is JobKind.MODEL and not inputs_of(view, run):
        yield (
            f"{run.job.name} listed no inputs and sent no SQL, so nothing above it can be seen.",
            STRUCTURED_LOGS,
        )


def _unread_facets(view: View, run: Run) -> Iterator[tuple[str, str]]:
    asked = {"job_id": run.job_id, "digest": run.events[-1].digest}
    for facet, reason in view.connection.execute(_IGNORED, asked):
        if facet == "inputs":
            yield (
                f"{run.job.name} listed an input that cannot be used: {reason}.",
                "Correct the name in the producer.",
            )
        elif not any(
            schedule_of(view, each.job_id, view.at) for each in enclosers(view, run.job_id, view.at)
        ):
            yield (
                f"Missed runs of {run.job.name} go unnoticed: {reason}.",
                "Declare the DAG's schedule in the config.",
            )
