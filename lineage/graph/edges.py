"""Which jobs touch a dataset, and which datasets a run touches."""

from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile
from typing import Any

from sqlalchemy import bindparam, func, select

from lineage.attempts import Attempt, Run
from lineage.facts import Assertion, DatasetRef, Effect, Role, State
from lineage.graph.declared_edges import declared_datasets, declared_edges_of_dataset, declared_edges_of_job
from lineage.graph.identity import canonical, keys_of
from lineage.graph.sql_inputs import Parsed, parsed_query, tables_read, unlinked_inputs
from lineage.names import Name, ends_with
from lineage.producers.streams import is_checkpoint
from lineage.runs.attempts import is_backfill, successes_before
from lineage.runs.checkpoints import with_stream_datasets
from lineage.runs.history import declaration, events_before
from lineage.runs.polled import as_reported
from lineage.snapshot import Snapshot, cached
from lineage.timestamps import EARLIEST, LATEST
from sql.schema import datasets, edges, queries, shapes

_SEEN = edges.c.first_seen <= bindparam("at")
_OF_DATASET = select(edges).where(edges.c.dataset_key == bindparam("key"), _SEEN)
_OF_JOB = (
    select(edges, datasets.c.namespace, datasets.c.name)
    .join(datasets, edges.c.dataset_key == datasets.c.dataset_key)
    .where(edges.c.job_id == bindparam("job_id"), _SEEN)
)
_OVERWRITING_SPECS = (
    select(func.min(shapes.c.first_seen), func.max(shapes.c.last_seen))
    .outerjoin(queries, queries.c.query_key == shapes.c.query_key)
    .where(shapes.c.job_id == bindparam("job_id"))
    .where(
        shapes.c.body.contains('"overwrites":true')
        | (
            shapes.c.query_key.is_not(None)
            & (queries.c.parsed.is_(None) | queries.c.parsed.contains('"replaces":'))
        )
    )
)


@dataclass(frozen=True)
class Span:
    first_seen: datetime
    last_seen: datetime

    def widened(self, row: Any) -> "Span":
        return Span(min(self.first_seen, row.first_seen), max(self.last_seen, row.last_seen))


NO_SPAN = Span(LATEST, EARLIEST)


def jobs_touching(snapshot: Snapshot, dataset: Name, role: Role) -> dict[int, Span]:
    """Every job that ever had this role for the dataset."""
    return _edges_of_dataset(snapshot, dataset).get(role, {})


def datasets_touched(snapshot: Snapshot, job_id: int, role: Role) -> dict[Name, Span]:
    return _edges_of_job(snapshot, job_id).get(role, {})


def writes_anything(snapshot: Snapshot, job_id: int) -> bool:
    return bool(datasets_touched(snapshot, job_id, Role.WRITES))


@cached
def _edges_of_dataset(snapshot: Snapshot, dataset: Name) -> dict[Role, dict[int, Span]]:
    asked = ({"key": key, "at": snapshot.at} for key in keys_of(snapshot, dataset))
    rows: list[Any] = [
        row for parameters in asked for row in snapshot.connection.execute(_OF_DATASET, parameters)
    ]
    rows += [edge for key in keys_of(snapshot, dataset) for edge in unlinked_inputs(snapshot, "dataset", key)]
    rows += declared_edges_of_dataset(snapshot, dataset)
    by_role: dict[Role, dict[int, Span]] = {}
    for row in sorted(rows, key=lambda row: row.job_id):
        spans = by_role.setdefault(Role(row.role), {})
        spans[row.job_id] = spans.get(row.job_id, NO_SPAN).widened(row)
    return by_role


@cached
def _edges_of_job(snapshot: Snapshot, job_id: int) -> dict[Role, dict[Name, Span]]:
    by_role: dict[Role, dict[Name, Span]] = {}
    rows: list[Any] = list(snapshot.connection.execute(_OF_JOB, {"job_id": job_id, "at": snapshot.at}))
    rows += unlinked_inputs(snapshot, "job", job_id)
    named = [(canonical(snapshot, Name(row.namespace, row.name)), row) for row in rows]
    for dataset, row in named + [(edge.dataset, edge) for edge in declared_edges_of_job(snapshot, job_id)]:
        spans = by_role.setdefault(Role(row.role), {})
        spans[dataset] = spans.get(dataset, NO_SPAN).widened(row)
    return by_role


# One run's datasets


@cached
def outputs_of(snapshot: Snapshot, run: Run) -> dict[Name, DatasetRef]:
    """Changing a table's definition writes no rows, so such an output is left out."""
    refs = _describing(snapshot, run).outputs
    listed = {canonical(snapshot, ref.dataset): ref for ref in refs if ref.effect is not Effect.ALTERS}
    return _declared(snapshot, run, Role.WRITES) | listed


@cached
def inputs_of(snapshot: Snapshot, run: Run) -> dict[Name, DatasetRef]:
    """What the run listed, and the tables in its SQL where its producer is known to leave some out."""
    run = _describing(snapshot, run)
    inputs = _declared(snapshot, run, Role.READS) | {
        canonical(snapshot, ref.dataset): ref for ref in run.inputs
    }
    spec = run.latest(lambda event: event.spec if event.spec.query_names_inputs else None)
    if spec and (parsed := query_of(snapshot, run)):
        for table in tables_read(spec, parsed):
            inputs.setdefault(canonical(snapshot, table), DatasetRef(table))
    return inputs


def _declared(snapshot: Snapshot, run: Run, role: Role) -> dict[Name, DatasetRef]:
    return {dataset: DatasetRef(dataset) for dataset in declared_datasets(snapshot, run, role)}


def sources_of(snapshot: Snapshot, run: Run, output: Name) -> set[Name]:
    """The inputs that feed one output. Unless the run says otherwise that is all but its own outputs."""
    outputs = outputs_of(snapshot, run)
    if output in outputs and (listed := outputs[output].sources) is not None:
        return {canonical(snapshot, source) for source in listed} - {output}
    return {source for source in inputs_of(snapshot, run) if source not in outputs and source != output}


def tests_of(snapshot: Snapshot, attempt: Attempt) -> dict[Name, list[Assertion]]:
    by_dataset: dict[Name, list[Assertion]] = {}
    for test in (
        attempt.event.detail.assertions or attempt.run.latest(lambda event: event.detail.assertions) or ()
    ):
        by_dataset.setdefault(canonical(snapshot, test.dataset), []).append(test)
    return by_dataset


@cached
def query_of(snapshot: Snapshot, run: Run) -> Parsed | None:
    spec = run.latest(lambda event: event.spec if event.spec.query_key else None)
    return parsed_query(snapshot, spec) if spec else None


def overwrites(snapshot: Snapshot, run: Run, dataset: Name) -> bool:
    ref = outputs_of(snapshot, run)[dataset]
    if ref.overwrites:
        return True
    return any(_is_among(ref, parsed.replaces) for parsed in _queries_on(snapshot, run, ref))


def only_empties(snapshot: Snapshot, run: Run, dataset: Name) -> bool:
    """True of a cleanup, which leaves no rows in the place of those that it removes."""
    ref = outputs_of(snapshot, run)[dataset]
    parses = _queries_on(snapshot, run, ref)
    # A run of several statements may also load rows in a way that it does not report.
    is_whole = all(event.state is not State.STATEMENT for event in run.events) or not any(
        parsed.fills for parsed in _queries_on(snapshot, run, None)
    )
    return (
        is_whole
        and bool(parses)
        and all(_is_among(ref, parsed.replaces) and not parsed.fills for parsed in parses)
    )


def is_repeatable(snapshot: Snapshot, run: Run) -> bool:
    """Whether a second run is known to replace the rows of the first, in each table that it writes."""

    def replaces_rows(ref: DatasetRef) -> bool:
        parses = _queries_on(snapshot, run, ref)
        return ref.overwrites or any(
            _is_among(ref, [*parsed.replaces, *parsed.rewrites]) for parsed in parses
        )

    outputs = outputs_of(snapshot, run)
    return bool(outputs) and all(map(replaces_rows, outputs.values()))


@cached
def only_appends(snapshot: Snapshot, run: Run, dataset: Name) -> bool:
    """Whether its SQL shows that a second run would add the same rows again."""
    ref = outputs_of(snapshot, run)[dataset]
    parses = [parsed for parsed in _queries_on(snapshot, run, ref) if not parsed.keeps_rows]
    return bool(parses) and all(_is_among(ref, parsed.appends) for parsed in parses)


def _queries_on(snapshot: Snapshot, run: Run, output: DatasetRef | None) -> list[Parsed]:
    """The run's own SQL, and that of its statements which write the output."""
    run = as_reported(snapshot, run)
    specs = {
        event.spec.query_key: event.spec
        for event in run.events
        if event.state is State.STATEMENT
        and (
            output is None
            or any(ref.dataset == output.dataset for ref in event.spec.outputs)
            or _is_among(output, event.spec.targets)
        )
    }
    parses = [parsed_query(snapshot, spec) for spec in specs.values()] or [query_of(snapshot, run)]
    return [parsed for parsed in parses if parsed]


def _is_among(ref: DatasetRef, tables: list[str]) -> bool:
    return any(ends_with(ref.dataset.name, table) for table in tables)


def has_overwritten(snapshot: Snapshot, write: Attempt, dataset: Name, since: datetime) -> bool:
    """By this write or an earlier one of its job. The job's specs say which runs are worth reading."""
    job_id = write.run.job_id
    if overwrites(snapshot, write.run, dataset):
        return True
    first, last = _may_overwrite_between(snapshot, job_id)
    if last < since:
        return False
    until = min(write.ended_at, last)
    return any(
        earlier.ended_at > since
        and dataset in outputs_of(snapshot, earlier.run)
        and overwrites(snapshot, earlier.run, dataset)
        and not is_backfill(snapshot, earlier.run)
        for earlier in successes_before(snapshot, job_id, until, max(first, since))
    )


@cached
def _may_overwrite_between(snapshot: Snapshot, job_id: int) -> tuple[datetime, datetime]:
    first, last = snapshot.connection.execute(_OVERWRITING_SPECS, {"job_id": job_id}).one()
    return (first, end_of_runs_at(snapshot, job_id, last)) if first else (LATEST, EARLIEST)


def _describing(snapshot: Snapshot, run: Run) -> Run:
    """A run that names no dataset at all follows its job's static description, if there is one."""
    if is_checkpoint(run):
        run = with_stream_datasets(snapshot, run)
    if run.inputs or run.outputs:
        return run
    return declaration(snapshot, run.job_id, run.events[-1].event_time) or run


@cached
def end_of_runs_at(snapshot: Snapshot, job_id: int, at: datetime) -> datetime:
    """Until when the datasets that were named at that time hold. A closing event need not repeat them."""
    events = takewhile(lambda pair: pair[0].event_time == at, events_before(snapshot, job_id, at))
    runs = [run for _, run in events]
    if not runs or any(run.streaming for run in runs) or declaration(snapshot, job_id, snapshot.at):
        return snapshot.at
    return max(run.events[-1].event_time for run in runs)
