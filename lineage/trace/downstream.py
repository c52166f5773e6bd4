"""The graph as it stands now: which edges are alive, and what is built from a dataset."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import islice

from sqlalchemy import bindparam, select

from lineage.attempts import Run
from lineage.facts import Outcome, Role
from lineage.graph.edges import ABSENCES, current_outputs, inputs_of, jobs_touching, outputs_of, sources_of
from lineage.graph.identity import environment_of
from lineage.graph.lookup import job_ids_named, job_name
from lineage.graph.overrides import is_retired
from lineage.graph.parents import jobs_within
from lineage.names import Name
from lineage.runs.attempts import attempts_before
from lineage.runs.history import declaration, latest_run, runs_before
from lineage.settings import PRODUCTION
from lineage.snapshot import Snapshot, cached
from lineage.status.examination import has_lapsed, is_replaced, own_findings
from lineage.status.versions import WriterRecord, is_dropped, latest_build, writer_records
from lineage.traversal import reachable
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


@cached
def flows_into(snapshot: Snapshot, dataset: Name) -> list[Flow]:
    flows: list[Flow] = []
    for record in writer_records(snapshot, dataset, snapshot.at):
        if _still_writes(snapshot, record, dataset):
            runs = [
                run
                for run in recent_runs(snapshot, record.job_id)
                if dataset in outputs_of(snapshot, run) or not outputs_of(snapshot, run)
            ]
            read = [each for run in runs if (each := sources_of(snapshot, run, dataset))]
            sources: list[Name | None] = [*sorted(set().union(*read))] or [None]
            flows += [Flow(each, record.job_id, dataset, each is None or each in read[0]) for each in sources]
    return flows


@cached
def flows_from(snapshot: Snapshot, dataset: Name) -> list[Flow]:
    flows: list[Flow] = []
    for job_id in jobs_touching(snapshot, dataset, Role.READS):
        flows += [each for each in flows_of(snapshot, job_id) if each.source == dataset]
    return flows


@cached
def flows_of(snapshot: Snapshot, job_id: int) -> list[Flow]:
    if outputs := current_outputs(snapshot, job_id):
        return [
            each
            for output in sorted(outputs)
            for each in flows_into(snapshot, output)
            if each.job_id == job_id
        ]
    read = [inputs for run in recent_runs(snapshot, job_id) if (inputs := inputs_of(snapshot, run))]
    sources = sorted({each for inputs in read for each in inputs})
    if is_retired(snapshot, job_id) or (sources and has_lapsed(snapshot, job_id, None)):
        return []
    return [Flow(each, job_id, None, each in read[0]) for each in sources]


@cached
def recent_runs(snapshot: Snapshot, job_id: int) -> list[Run]:
    """Newest first, back to the last few successes. For a job that never ran, its static description."""
    runs: dict[Run, None] = {}
    successes = 0
    for attempt in islice(attempts_before(snapshot, job_id, snapshot.at), RUNS_SEARCHED):
        runs[attempt.run] = None
        successes += attempt.outcome is Outcome.SUCCEEDED and bool(
            inputs_of(snapshot, attempt.run) or outputs_of(snapshot, attempt.run)
        )
        if successes == ABSENCES:
            break
    return list(runs) or [each for each in [declaration(snapshot, job_id, snapshot.at)] if each]


def jobs_before(snapshot: Snapshot, job_id: int) -> list[int]:
    """The jobs that it says it waits for."""
    named = {
        each.job
        for run in recent_runs(snapshot, job_id)
        for event in run.events
        for each in event.detail.depends_on
    }
    return [
        each for job in sorted(named) for each in job_ids_named(snapshot, job) if job_name(snapshot, each)
    ]


def jobs_after(snapshot: Snapshot, job_id: int) -> list[int]:
    job = job_name(snapshot, job_id)
    candidates = sorted(snapshot.connection.scalars(_DEPENDENTS, {"key": job.key})) if job else []
    return [
        each
        for each in candidates
        if job_id in jobs_before(snapshot, each) and not is_retired(snapshot, each)
    ]


def _still_writes(snapshot: Snapshot, record: WriterRecord, dataset: Name) -> bool:
    if is_dropped(snapshot, dataset, snapshot.at) or has_lapsed(snapshot, record.job_id, dataset):
        return False
    if dataset in current_outputs(snapshot, record.job_id) and not _has_handed_over(
        snapshot, record, dataset
    ):
        return True
    return any(each.subject == record.job_id for each in own_findings(snapshot, dataset, snapshot.at))


def _has_handed_over(snapshot: Snapshot, record: WriterRecord, dataset: Name) -> bool:
    """Whether another job writes the dataset now, and this one has let several of its own turns pass."""
    build, last = (
        latest_build(snapshot, dataset, snapshot.at),
        latest_run(snapshot, record.job_id, snapshot.at),
    )
    if build is None or build is record.write or not is_replaced(snapshot, record, build, dataset):
        return False
    if last is None or record.write is None:
        return True
    starts = [run.started_at for run in islice(runs_before(snapshot, record.job_id, snapshot.at), 2)]
    return build.ended_at - starts[0] > ABSENCES * (starts[0] - starts[-1])


def built_from(snapshot: Snapshot, dataset: Name) -> list[Name]:
    """Within the dataset's own environment: a developer's copy is no consumer of production."""
    outputs = {flow.output for flow in flows_from(snapshot, dataset)}
    home = environment_of(snapshot, dataset)
    return sorted(each for each in outputs if each and environment_of(snapshot, each) in (home, PRODUCTION))


def with_downstream(snapshot: Snapshot, datasets: Iterable[Name]) -> list[Name]:
    """The datasets, then all below them, the nearest first."""
    return reachable(sorted(datasets), partial(built_from, snapshot))


def written_within(snapshot: Snapshot, job_id: int) -> set[Name]:
    """What the job writes, itself or through the jobs that run inside it."""
    return {
        dataset
        for member in jobs_within(snapshot, job_id)
        if not is_retired(snapshot, member)
        for dataset in current_outputs(snapshot, member)
    }
