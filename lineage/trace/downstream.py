"""The graph as it stands now: which edges are alive, and what is built from a dataset."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

from sqlalchemy import bindparam, select

from lineage.attempts import Run, RunEvent
from lineage.environments import PRODUCTION
from lineage.facts import Outcome, Role
from lineage.graph.edges import inputs_of, jobs_touching, outputs_of, sources_of
from lineage.graph.identity import environment_of
from lineage.graph.job_datasets import (
    RECENT_RUNS,
    current_outputs,
    datasets_concerned,
    last_named_at,
    usual_outputs,
)
from lineage.graph.lookup import job_ids_named, job_name
from lineage.graph.overrides import is_retired
from lineage.graph.parents import with_nested_jobs, with_parent_jobs
from lineage.names import Name
from lineage.runs.attempts import held_by
from lineage.runs.history import declaration, events_where, latest_run, runs_before
from lineage.snapshot import Snapshot, cached
from lineage.status.dataset_faults import has_lapsed, own_faults
from lineage.status.writers import WriterRecord, is_dropped, is_replaced, latest_build, writer_records
from lineage.traversal import reachable
from sql.schema import dependencies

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
            by_output = _recent_runs_by_output(snapshot, record.job_id)
            runs = sorted(
                (*by_output[dataset], *by_output[None]), key=lambda run: run.events[-1].order, reverse=True
            )
            read = [found for run in runs if (found := sources_of(snapshot, run, dataset))]
            sources: list[Name | None] = [*sorted(set().union(*read))] or [None]
            flows += [
                Flow(source, record.job_id, dataset, source is None or source in read[0])
                for source in sources
            ]
    return flows


@cached
def flows_from(snapshot: Snapshot, dataset: Name) -> list[Flow]:
    readers = jobs_touching(snapshot, dataset, Role.READS)
    return [flow for job_id in readers for flow in _flows_by_source(snapshot, job_id).get(dataset, ())]


@cached
def flows_of(snapshot: Snapshot, job_id: int) -> list[Flow]:
    if outputs := current_outputs(snapshot, job_id):
        return [
            flow for output in sorted(outputs) for flow in _flows_by_writer(snapshot, output).get(job_id, ())
        ]
    read = [inputs for run in recent_runs(snapshot, job_id) if (inputs := inputs_of(snapshot, run))]
    sources = sorted({source for inputs in read for source in inputs})
    if is_retired(snapshot, job_id) or (sources and has_lapsed(snapshot, job_id, None)):
        return []
    return [Flow(source, job_id, None, source in read[0]) for source in sources]


@cached
def _flows_by_source(snapshot: Snapshot, job_id: int) -> dict[Name | None, list[Flow]]:
    by_source = defaultdict(list)
    for flow in flows_of(snapshot, job_id):
        by_source[flow.source].append(flow)
    return by_source


@cached
def _flows_by_writer(snapshot: Snapshot, dataset: Name) -> dict[int, list[Flow]]:
    by_writer = defaultdict(list)
    for flow in flows_into(snapshot, dataset):
        by_writer[flow.job_id].append(flow)
    return by_writer


@cached
def _recent_runs_by_output(snapshot: Snapshot, job_id: int) -> dict[Name | None, list[Run]]:
    """Under None, those that named no output."""
    by_output: dict[Name | None, list[Run]] = defaultdict(list)
    for run in recent_runs(snapshot, job_id):
        # One index of a mapped run concerns only its own tables.
        concerned = (
            datasets_concerned(snapshot, run.final_attempt, Role.WRITES)
            if run.map_index is not None
            else [None]
        )
        for output in outputs_of(snapshot, run) or concerned:
            by_output[output].append(run)
    return by_output


@cached
def recent_runs(snapshot: Snapshot, job_id: int) -> list[Run]:
    """Newest first, back to the last few successes. For a job that never ran, its static description."""
    runs: dict[Run, None] = {}
    successes: set[object] = set()
    for attempt in held_by(
        events_where(snapshot, job_id, last_named_at(snapshot, job_id), _has_edges, True), snapshot.at
    ):
        run = attempt.run
        if attempt.outcome is Outcome.SUCCEEDED:
            successes.add(run if run.map_index is None else run.scheduled_run_id)
        if len(successes) > RECENT_RUNS:
            break
        runs[run] = None
        if len(successes) == RECENT_RUNS and run.map_index is None:
            break
    last = latest_run(snapshot, job_id, snapshot.at) or declaration(snapshot, job_id, snapshot.at)
    return list(dict.fromkeys([*([last] if last else []), *runs]))


def _has_edges(snapshot: Snapshot, event: RunEvent, run: Run) -> list[bool]:
    return [bool(inputs_of(snapshot, run) or outputs_of(snapshot, run))]


def jobs_before(snapshot: Snapshot, job_id: int) -> list[int]:
    """The jobs that it says it waits for."""
    named = {
        upstream.job
        for run in recent_runs(snapshot, job_id)
        for event in run.events
        for upstream in event.detail.depends_on
    }
    return [
        other for job in sorted(named) for other in job_ids_named(snapshot, job) if job_name(snapshot, other)
    ]


def jobs_after(snapshot: Snapshot, job_id: int) -> list[int]:
    job = job_name(snapshot, job_id)
    candidates = sorted(snapshot.connection.scalars(_DEPENDENTS, {"key": job.key})) if job else []
    return [
        other
        for other in candidates
        if job_id in jobs_before(snapshot, other) and not is_retired(snapshot, other)
    ]


def _still_writes(snapshot: Snapshot, record: WriterRecord, dataset: Name) -> bool:
    if is_dropped(snapshot, dataset, snapshot.at) or has_lapsed(snapshot, record.job_id, dataset):
        return False
    if dataset in usual_outputs(snapshot, record.job_id, snapshot.at) and not _has_handed_over(
        snapshot, record, dataset
    ):
        return True
    return any(fault.culprit == record.job_id for fault in own_faults(snapshot, dataset, snapshot.at))


def _has_handed_over(snapshot: Snapshot, record: WriterRecord, dataset: Name) -> bool:
    """Whether another job writes the dataset now, and this one has let several of its own runs go by."""
    build, last = (
        latest_build(snapshot, dataset, snapshot.at),
        latest_run(snapshot, record.job_id, snapshot.at),
    )
    if build is None or build is record.write or not is_replaced(snapshot, record, build, dataset):
        return False
    if last is None or record.write is None:
        return True
    starts = [run.started_at for run in islice(runs_before(snapshot, record.job_id, snapshot.at), 2)]
    return build.ended_at - starts[0] > RECENT_RUNS * (starts[0] - starts[-1])


def built_from(snapshot: Snapshot, dataset: Name) -> list[Name]:
    """Within the dataset's own environment: a developer's copy is no consumer of production."""
    outputs = {flow.output for flow in flows_from(snapshot, dataset)}
    home = environment_of(snapshot, dataset)
    return sorted(
        output for output in outputs if output and environment_of(snapshot, output) in (home, PRODUCTION)
    )


def with_downstream(snapshot: Snapshot, datasets: Iterable[Name]) -> list[Name]:
    """The datasets, then all that are downstream, the nearest first."""
    return reachable(sorted(datasets), partial(built_from, snapshot))


def written_within(snapshot: Snapshot, job_id: int) -> set[Name]:
    return set(outputs_within(snapshot, job_id))


def outputs_within(snapshot: Snapshot, job_id: int) -> Iterator[Name]:
    """What the job writes, itself or through the jobs that still run inside it."""
    for member in with_nested_jobs(snapshot, [job_id]):
        is_writing = (outputs := current_outputs(snapshot, member)) and not is_retired(snapshot, member)
        if is_writing and job_id in with_parent_jobs(snapshot, member, snapshot.at):
            yield from outputs
