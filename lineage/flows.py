"""The graph as it stands at the view's instant: which edges are alive, and which have been retired.

An edge outlives a few runs that leave it out, since many jobs touch some datasets only now and then.
"""

from dataclasses import dataclass
from itertools import islice

from sqlalchemy import bindparam, select

from lineage.attempts import attempts_before
from lineage.decisions import is_retired
from lineage.facts import Outcome, Role
from lineage.graph import ABSENCES, current_outputs, inputs_of, jobs_touching, outputs_of, sources_of
from lineage.history import declaration, latest_run, runs_before
from lineage.lookup import job_ids_named, job_name
from lineage.names import Name
from lineage.runs import Run
from lineage.tracing.examination import has_lapsed, is_replaced, own_findings
from lineage.tracing.writers import WriterRecord, is_dropped, latest_build, writer_records
from lineage.view import View, per_view
from sql.schema import dependencies

RUNS_SEARCHED = 50

_DEPENDENTS = select(dependencies.c.job_id).where(dependencies.c.upstream_job_id == bindparam("key"))


@dataclass(frozen=True)
class Flow:
    """A job turning an input into an output. A loader has no input, and an export no output."""

    source: Name | None
    job_id: int
    output: Name | None
    # False if the job's latest run no longer read the source.
    current: bool = True


@per_view
def flows_into(view: View, dataset: Name) -> list[Flow]:
    flows: list[Flow] = []
    for record in writer_records(view, dataset, view.at):
        if _still_writes(view, record, dataset):
            runs = [
                run
                for run in recent_runs(view, record.job_id)
                if dataset in outputs_of(view, run) or not outputs_of(view, run)
            ]
            read = [each for run in runs if (each := sources_of(view, run, dataset))]
            sources: list[Name | None] = [*sorted(set().union(*read))] or [None]
            flows += [Flow(each, record.job_id, dataset, each is None or each in read[0]) for each in sources]
    return flows


@per_view
def flows_from(view: View, dataset: Name) -> list[Flow]:
    flows: list[Flow] = []
    for job_id in jobs_touching(view, dataset, Role.READS):
        flows += [each for each in flows_of(view, job_id) if each.source == dataset]
    return flows


@per_view
def flows_of(view: View, job_id: int) -> list[Flow]:
    if outputs := current_outputs(view, job_id):
        return [
            each for output in sorted(outputs) for each in flows_into(view, output) if each.job_id == job_id
        ]
    read = [inputs for run in recent_runs(view, job_id) if (inputs := inputs_of(view, run))]
    sources = sorted({each for inputs in read for each in inputs})
    if is_retired(view, job_id) or (sources and has_lapsed(view, job_id, None)):
        return []
    return [Flow(each, job_id, None, each in read[0]) for each in sources]


@per_view
def recent_runs(view: View, job_id: int) -> list[Run]:
    """Newest first, back to the last few successes. For a job that never ran, its static description."""
    runs: dict[Run, None] = {}
    successes = 0
    for attempt in islice(attempts_before(view, job_id, view.at), RUNS_SEARCHED):
        runs[attempt.run] = None
        successes += attempt.outcome is Outcome.SUCCEEDED and bool(
            inputs_of(view, attempt.run) or outputs_of(view, attempt.run)
        )
        if successes == ABSENCES:
            break
    return list(runs) or [each for each in [declaration(view, job_id, view.at)] if each]


def jobs_before(view: View, job_id: int) -> list[int]:
    """The jobs that it says it waits for."""
    named = {
        each.job
        for run in recent_runs(view, job_id)
        for event in run.events
        for each in event.detail.depends_on
    }
    return [each for job in sorted(named) for each in job_ids_named(view, job) if job_name(view, each)]


def jobs_after(view: View, job_id: int) -> list[int]:
    job = job_name(view, job_id)
    candidates = sorted(view.connection.scalars(_DEPENDENTS, {"key": job.key})) if job else []
    return [each for each in candidates if job_id in jobs_before(view, each) and not is_retired(view, each)]


def _still_writes(view: View, record: WriterRecord, dataset: Name) -> bool:
    if is_dropped(view, dataset, view.at) or has_lapsed(view, record.job_id, dataset):
        return False
    if dataset in current_outputs(view, record.job_id) and not _has_handed_over(view, record, dataset):
        return True
    return any(each.subject == record.job_id for each in own_findings(view, dataset, view.at))


def _has_handed_over(view: View, record: WriterRecord, dataset: Name) -> bool:
    """Whether another job writes the dataset now, and this one has let several of its own turns pass."""
    build, last = latest_build(view, dataset, view.at), latest_run(view, record.job_id, view.at)
    if build is None or build is record.write or not is_replaced(view, record, build, dataset):
        return False
    if last is None or record.write is None:
        return True
    starts = [run.started_at for run in islice(runs_before(view, record.job_id, view.at), 2)]
    return build.ended_at - starts[0] > ABSENCES * (starts[0] - starts[-1])
