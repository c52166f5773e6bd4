"""Which jobs touch a dataset, and which datasets a run or a job touches."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import bindparam, select

from lineage.attempts import Run
from lineage.facts import DatasetRef, Effect, Outcome, Role, State
from lineage.graph.identity import canonical, environment_of, keys_of
from lineage.graph.sql_inputs import Parsed, parsed_query, tables_read
from lineage.names import Name, ends_with
from lineage.producers.openlineage import run_key
from lineage.runs.attempts import attempts_before
from lineage.runs.history import declaration, runs_before, runs_with_key
from lineage.settings import PRODUCTION
from lineage.snapshot import Snapshot, cached
from lineage.traversal import reachable
from sql.schema import datasets, edges, nestings

# A job no longer writes a dataset once this many of its successful runs in a row have left it out.
ABSENCES = 5

_EDGES = select(edges).where(edges.c.dataset_key == bindparam("key"), edges.c.first_seen <= bindparam("at"))
_OF_JOB = (
    select(edges.c.role, datasets.c.namespace, datasets.c.name)
    .join(edges, edges.c.dataset_key == datasets.c.dataset_key)
    .where(edges.c.job_id == bindparam("job_id"), edges.c.first_seen <= bindparam("at"))
)
_NESTED = select(nestings.c.job_id).where(nestings.c.parent_job_id == bindparam("job_id"))


@dataclass(frozen=True)
class Span:
    first_seen: datetime
    last_seen: datetime


def jobs_touching(snapshot: Snapshot, dataset: Name, role: Role) -> dict[int, Span]:
    """Every job that ever had this role for the dataset."""
    return _edges(snapshot, dataset).get(role, {})


@cached
def datasets_touched(snapshot: Snapshot, job_id: int, role: Role) -> set[Name]:
    return {canonical(snapshot, each) for each in _touched(snapshot, job_id).get(role, ())}


@cached
def _touched(snapshot: Snapshot, job_id: int) -> dict[Role, list[Name]]:
    by_role: dict[Role, list[Name]] = {}
    for role, namespace, name in snapshot.connection.execute(_OF_JOB, {"job_id": job_id, "at": snapshot.at}):
        by_role.setdefault(Role(role), []).append(Name(namespace, name))
    return by_role


def with_nested_jobs(snapshot: Snapshot, job_ids: Iterable[int]) -> list[int]:
    """The jobs, and all that have ever run inside them."""
    return reachable(sorted(job_ids), lambda job_id: sorted(_nested_in(snapshot, job_id)))


def _nested_in(snapshot: Snapshot, job_id: int) -> set[int]:
    if (key := (_nested_in, job_id)) not in snapshot.lasting:
        snapshot.lasting[key] = set(snapshot.connection.scalars(_NESTED, {"job_id": job_id}))
    nested: set[int] = snapshot.lasting[key]
    return nested


@cached
def outputs_of(snapshot: Snapshot, run: Run) -> dict[Name, DatasetRef]:
    """Changing a table's definition writes no rows, so such an output is left out."""
    uses = _describing(snapshot, run).outputs
    return {canonical(snapshot, use.dataset): use for use in uses if use.effect is not Effect.ALTERS}


@cached
def inputs_of(snapshot: Snapshot, run: Run) -> dict[Name, DatasetRef]:
    """What the run listed, and for dbt the tables in its SQL, where ephemeral models and snapshots show."""
    run = _describing(snapshot, run)
    inputs = {canonical(snapshot, use.dataset): use for use in run.inputs}
    spec = run.latest(lambda event: event.spec if event.spec.query_names_inputs else None)
    if spec and (parsed := query_of(snapshot, run)):
        for table in tables_read(spec, parsed):
            inputs.setdefault(canonical(snapshot, table), DatasetRef(table))
    return inputs


def sources_of(snapshot: Snapshot, run: Run, output: Name) -> set[Name]:
    """The inputs that feed one output. Unless the run says otherwise that is all but its own outputs."""
    outputs = outputs_of(snapshot, run)
    if output in outputs and (listed := outputs[output].sources) is not None:
        return {canonical(snapshot, each) for each in listed} - {output}
    return {source for source in inputs_of(snapshot, run) if source not in outputs and source != output}


@cached
def query_of(snapshot: Snapshot, run: Run) -> Parsed | None:
    spec = run.latest(lambda event: event.spec if event.spec.query_key else None)
    return parsed_query(snapshot, spec) if spec else None


def overwrites(snapshot: Snapshot, run: Run, dataset: Name) -> bool:
    use = outputs_of(snapshot, run)[dataset]
    if use.overwrites:
        return True
    parsed = query_of(snapshot, run)
    return parsed is not None and any(ends_with(use.dataset.name, table) for table in parsed.replaces)


@cached
def usual_outputs(
    snapshot: Snapshot, job_id: int, timestamp: datetime, map_index: int | None = None
) -> set[Name]:
    """What the job was in the habit of writing at the instant."""
    by_index: dict[int | None, set[Name]] = {}
    presumed: set[Name] = set()
    successes: set[object] = set()
    for attempt in attempts_before(snapshot, job_id, timestamp):
        run = attempt.run
        outputs = outputs_of(snapshot, run)
        if outputs and attempt.outcome is Outcome.SUCCEEDED and not is_development_run(snapshot, run):
            successes.add(run if run.map_index is None else run.cycle)
            if len(successes) > ABSENCES:
                break
        if outputs:
            by_index.setdefault(run.map_index, set()).update(outputs)
            # Earlier runs can add nothing to all that the job ever wrote.
            if by_index.get(map_index) == datasets_touched(snapshot, job_id, Role.WRITES):
                break
        if guess := run.latest(lambda event: event.spec.presumed_output):
            presumed.add(canonical(snapshot, guess))
    if map_index is not None and map_index in by_index:
        return by_index[map_index]
    declared = declaration(snapshot, job_id, timestamp)
    return set().union(*by_index.values()) or (set(outputs_of(snapshot, declared)) if declared else presumed)


def spoiled_by(snapshot: Snapshot, run: Run, habits: set[Name]) -> set[Name]:
    """Which of its job's known outputs a run that named none was about to write."""
    if guess := run.latest(lambda event: event.spec.presumed_output):
        meant = canonical(snapshot, guess)
        # The same table on another server is somebody's copy of it.
        if any(each.name == meant.name for each in habits):
            return {meant}
    places = {environment_of(snapshot, each) for each in inputs_of(snapshot, run)} - {PRODUCTION}
    return {each for each in habits if not places or environment_of(snapshot, each) in places}


def is_production_run(snapshot: Snapshot, run: Run) -> bool:
    return snapshot.settings.environments.of_shape(run.job, run.outputs, run.inputs) == PRODUCTION


def production_runs(snapshot: Snapshot, job_id: int, timestamp: datetime) -> Iterator[Run]:
    """The job's runs, newest first, without developers' runs of it."""
    return (run for run in runs_before(snapshot, job_id, timestamp) if not is_development_run(snapshot, run))


def is_development_run(snapshot: Snapshot, run: Run) -> bool:
    """Whether it is a developer's run of a job that also runs in production, which it must not displace."""
    if is_production_run(snapshot, run):
        return False
    return any(
        environment_of(snapshot, each) == PRODUCTION
        for each in datasets_touched(snapshot, run.job_id, Role.WRITES)
    )


def current_outputs(snapshot: Snapshot, job_id: int) -> set[Name]:
    # The first test spares a job that writes nothing a search through all its runs.
    return usual_outputs(snapshot, job_id, snapshot.at) if writes_anything(snapshot, job_id) else set()


def writes_anything(snapshot: Snapshot, job_id: int) -> bool:
    return Role.WRITES in _touched(snapshot, job_id)


def _describing(snapshot: Snapshot, run: Run) -> Run:
    """A run that names no dataset at all follows its job's static description, if there is one."""
    if run.events[0].state is State.CHECKPOINT and not run.outputs:
        # Checkpoints are stored apart from their run, whose START may be alone in naming the datasets.
        run = next(
            (each for each in runs_with_key(snapshot, run_key(run.run_id)) if each.job_id == run.job_id), run
        )
    if run.inputs or run.outputs:
        return run
    return declaration(snapshot, run.job_id, run.events[-1].event_time) or run


@cached
def _edges(snapshot: Snapshot, dataset: Name) -> dict[Role, dict[int, Span]]:
    by_role: dict[Role, dict[int, Span]] = {}
    rows = [
        row
        for key in keys_of(snapshot, dataset)
        for row in snapshot.connection.execute(_EDGES, {"key": key, "at": snapshot.at})
    ]
    for row in sorted(rows, key=lambda row: row.job_id):
        spans = by_role.setdefault(Role(row.role), {})
        known = spans.get(row.job_id, row)
        spans[row.job_id] = Span(min(known.first_seen, row.first_seen), max(known.last_seen, row.last_seen))
    return by_role
