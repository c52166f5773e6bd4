"""Which jobs touch a dataset, and which datasets a run or a job touches."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import bindparam, select

from lineage.attempts import attempts_before
from lineage.breadth_first import reachable
from lineage.environments import PRODUCTION
from lineage.facts import Effect, Outcome, Role, State, Use
from lineage.history import declaration, runs_before, runs_with_key
from lineage.identity import canonical, environment_of, keys_of
from lineage.names import Name, ends_with
from lineage.parsed_inputs import parsed_query, tables_read
from lineage.producers.generic import run_key
from lineage.runs import Run
from lineage.sql_text import Parsed
from lineage.view import View, per_view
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


def jobs_touching(view: View, dataset: Name, role: Role) -> dict[int, Span]:
    """Every job that ever had this role for the dataset."""
    return _edges(view, dataset).get(role, {})


@per_view
def datasets_touched(view: View, job_id: int, role: Role) -> set[Name]:
    return {canonical(view, each) for each in _touched(view, job_id).get(role, ())}


@per_view
def _touched(view: View, job_id: int) -> dict[Role, list[Name]]:
    by_role: dict[Role, list[Name]] = {}
    for role, namespace, name in view.connection.execute(_OF_JOB, {"job_id": job_id, "at": view.at}):
        by_role.setdefault(Role(role), []).append(Name(namespace, name))
    return by_role


def with_nested_jobs(view: View, job_ids: Iterable[int]) -> list[int]:
    """The jobs, and all that have ever run inside them."""
    return reachable(sorted(job_ids), lambda job_id: sorted(_nested_in(view, job_id)))


def _nested_in(view: View, job_id: int) -> set[int]:
    if (key := (_nested_in, job_id)) not in view.lasting:
        view.lasting[key] = set(view.connection.scalars(_NESTED, {"job_id": job_id}))
    nested: set[int] = view.lasting[key]
    return nested


@per_view
def outputs_of(view: View, run: Run) -> dict[Name, Use]:
    """Changing a table's definition writes no rows, so such an output is left out."""
    uses = _describing(view, run).outputs
    return {canonical(view, use.dataset): use for use in uses if use.effect is not Effect.ALTERS}


@per_view
def inputs_of(view: View, run: Run) -> dict[Name, Use]:
    """What the run listed, and for dbt the tables in its SQL, where ephemeral models and snapshots show."""
    run = _describing(view, run)
    inputs = {canonical(view, use.dataset): use for use in run.inputs}
    shape = run.latest(lambda event: event.shape if event.shape.query_names_inputs else None)
    if shape and (parsed := query_of(view, run)):
        for table in tables_read(shape, parsed):
            inputs.setdefault(canonical(view, table), Use(table))
    return inputs


def sources_of(view: View, run: Run, output: Name) -> set[Name]:
    """The inputs that feed one output. Unless the run says otherwise that is all but its own outputs."""
    outputs = outputs_of(view, run)
    if output in outputs and (listed := outputs[output].sources) is not None:
        return {canonical(view, each) for each in listed} - {output}
    return {source for source in inputs_of(view, run) if source not in outputs and source != output}


@per_view
def query_of(view: View, run: Run) -> Parsed | None:
    shape = run.latest(lambda event: event.shape if event.shape.query_key else None)
    return parsed_query(view, shape) if shape else None


def overwrites(view: View, run: Run, dataset: Name) -> bool:
    use = outputs_of(view, run)[dataset]
    if use.overwrites:
        return True
    parsed = query_of(view, run)
    return parsed is not None and any(ends_with(use.dataset.name, table) for table in parsed.replaces)


@per_view
def known_outputs(view: View, job_id: int, instant: datetime, map_index: int | None = None) -> set[Name]:
    """What the job was in the habit of writing at the instant."""
    by_index: dict[int | None, set[Name]] = {}
    presumed: set[Name] = set()
    successes: set[object] = set()
    for attempt in attempts_before(view, job_id, instant):
        run = attempt.run
        outputs = outputs_of(view, run)
        if outputs and attempt.outcome is Outcome.SUCCEEDED and not is_on_the_side(view, run):
            successes.add(run if run.map_index is None else run.cycle)
            if len(successes) > ABSENCES:
                break
        if outputs:
            by_index.setdefault(run.map_index, set()).update(outputs)
            # Earlier runs can add nothing to all that the job ever wrote.
            if by_index.get(map_index) == datasets_touched(view, job_id, Role.WRITES):
                break
        if guess := run.latest(lambda event: event.shape.presumed_output):
            presumed.add(canonical(view, guess))
    if map_index is not None and map_index in by_index:
        return by_index[map_index]
    declared = declaration(view, job_id, instant)
    return set().union(*by_index.values()) or (set(outputs_of(view, declared)) if declared else presumed)


def spoiled_by(view: View, run: Run, habits: set[Name]) -> set[Name]:
    """Which of its job's known outputs a run that named none was about to write."""
    if guess := run.latest(lambda event: event.shape.presumed_output):
        meant = canonical(view, guess)
        # The same table on another server is somebody's copy of it.
        if any(each.name == meant.name for each in habits):
            return {meant}
    places = {environment_of(view, each) for each in inputs_of(view, run)} - {PRODUCTION}
    return {each for each in habits if not places or environment_of(view, each) in places}


def is_production_run(view: View, run: Run) -> bool:
    return view.settings.environments.of_shape(run.job, run.outputs, run.inputs) == PRODUCTION


def production_runs(view: View, job_id: int, instant: datetime) -> Iterator[Run]:
    """The job's runs, newest first, without developers' runs of it."""
    return (run for run in runs_before(view, job_id, instant) if not is_on_the_side(view, run))


def is_on_the_side(view: View, run: Run) -> bool:
    """Whether it is a developer's run of a job that also runs in production, which it must not displace."""
    if is_production_run(view, run):
        return False
    return any(
        environment_of(view, each) == PRODUCTION for each in datasets_touched(view, run.job_id, Role.WRITES)
    )


def current_outputs(view: View, job_id: int) -> set[Name]:
    # The first test spares a job that writes nothing a search through all its runs.
    return known_outputs(view, job_id, view.at) if writes_anything(view, job_id) else set()


def writes_anything(view: View, job_id: int) -> bool:
    return Role.WRITES in _touched(view, job_id)


def _describing(view: View, run: Run) -> Run:
    """A run that names no dataset at all follows its job's static description, if there is one."""
    if run.events[0].state is State.CHECKPOINT and not run.outputs:
        # Checkpoints are stored apart from their run, whose START may be alone in naming the datasets.
        run = next(
            (each for each in runs_with_key(view, run_key(run.run_id)) if each.job_id == run.job_id), run
        )
    if run.inputs or run.outputs:
        return run
    return declaration(view, run.job_id, run.events[-1].event_time) or run


@per_view
def _edges(view: View, dataset: Name) -> dict[Role, dict[int, Span]]:
    by_role: dict[Role, dict[int, Span]] = {}
    rows = [
        row
        for key in keys_of(view, dataset)
        for row in view.connection.execute(_EDGES, {"key": key, "at": view.at})
    ]
    for row in sorted(rows, key=lambda row: row.job_id):
        spans = by_role.setdefault(Role(row.role), {})
        known = spans.get(row.job_id, row)
        spans[row.job_id] = Span(min(known.first_seen, row.first_seen), max(known.last_seen, row.last_seen))
    return by_role
