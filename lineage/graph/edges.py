"""Which jobs touch a dataset, which datasets a run touches, and which attempts concern a dataset."""

from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile
from typing import Any

from sqlalchemy import bindparam, func, select

from lineage.attempts import FAILURES, UNSETTLED, Attempt, Run, RunEvent
from lineage.facts import Assertion, DatasetRef, Effect, Outcome, Role, State
from lineage.graph.identity import canonical, environment_of, keys_of
from lineage.graph.sql_inputs import Parsed, parsed_query, tables_read, unlinked_inputs
from lineage.names import Name, ends_with
from lineage.producers.openlineage import run_key
from lineage.runs.attempts import held_by, is_backfill, successes_before
from lineage.runs.history import (
    Indexer,
    declaration,
    events_before,
    events_where,
    latest_run,
    runs_before,
    runs_with_key,
)
from lineage.settings import PRODUCTION
from lineage.snapshot import Snapshot, cached
from lineage.timestamps import EARLIEST, LATEST, TICK
from sql.schema import datasets, edges, queries, shapes

# A job no longer touches a dataset once this many of its successful runs in a row have left it out.
RECENT_RUNS = 5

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
    rows: list[Any] = [row for one in asked for row in snapshot.connection.execute(_OF_DATASET, one)]
    rows += [edge for key in keys_of(snapshot, dataset) for edge in unlinked_inputs(snapshot, "dataset", key)]
    by_role: dict[Role, dict[int, Span]] = {}
    for row in sorted(rows, key=lambda row: row.job_id):
        spans = by_role.setdefault(Role(row.role), {})
        spans[row.job_id] = spans.get(row.job_id, NO_SPAN).widened(row)
    return by_role


@cached
def _edges_of_job(snapshot: Snapshot, job_id: int) -> dict[Role, dict[Name, Span]]:
    by_role: dict[Role, dict[Name, Span]] = {}
    rows: list[Any] = list(snapshot.connection.execute(_OF_JOB, {"job_id": job_id, "at": snapshot.at}))
    for row in rows + unlinked_inputs(snapshot, "job", job_id):
        spans, dataset = (
            by_role.setdefault(Role(row.role), {}),
            canonical(snapshot, Name(row.namespace, row.name)),
        )
        spans[dataset] = spans.get(dataset, NO_SPAN).widened(row)
    return by_role


# One run's datasets


@cached
def outputs_of(snapshot: Snapshot, run: Run) -> dict[Name, DatasetRef]:
    """Changing a table's definition writes no rows, so such an output is left out."""
    refs = _describing(snapshot, run).outputs
    return {canonical(snapshot, ref.dataset): ref for ref in refs if ref.effect is not Effect.ALTERS}


@cached
def inputs_of(snapshot: Snapshot, run: Run) -> dict[Name, DatasetRef]:
    """What the run listed, and the tables in its SQL where its producer is known to leave some out."""
    run = _describing(snapshot, run)
    inputs = {canonical(snapshot, ref.dataset): ref for ref in run.inputs}
    spec = run.latest(lambda event: event.spec if event.spec.query_names_inputs else None)
    if spec and (parsed := query_of(snapshot, run)):
        for table in tables_read(spec, parsed):
            inputs.setdefault(canonical(snapshot, table), DatasetRef(table))
    return inputs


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
    parsed = query_of(snapshot, run)
    return parsed is not None and any(ends_with(ref.dataset.name, table) for table in parsed.replaces)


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
    return (first, _end_of_runs_at(snapshot, job_id, last)) if first else (LATEST, EARLIEST)


def _describing(snapshot: Snapshot, run: Run) -> Run:
    """A run that names no dataset at all follows its job's static description, if there is one."""
    if run.events[0].state is State.CHECKPOINT and not run.outputs:
        # Checkpoints are stored apart from their run, whose START may be alone in naming the datasets.
        whole = runs_with_key(snapshot, run_key(run.run_id))
        run = next((other for other in whole if other.job_id == run.job_id), run)
    if run.inputs or run.outputs:
        return run
    return declaration(snapshot, run.job_id, run.events[-1].event_time) or run


# Environments


def is_production_run(snapshot: Snapshot, run: Run) -> bool:
    return snapshot.settings.environments.of_shape(run.job, run.outputs, run.inputs) == PRODUCTION


def production_runs(snapshot: Snapshot, job_id: int, at: datetime) -> Iterator[Run]:
    """The job's runs, newest first, without developers' runs of it."""
    return (run for run in runs_before(snapshot, job_id, at) if not is_development_run(snapshot, run))


def is_development_run(snapshot: Snapshot, run: Run) -> bool:
    """Whether it is a developer's run of a job that also runs in production, which it must not displace."""
    if is_production_run(snapshot, run):
        return False
    written = datasets_touched(snapshot, run.job_id, Role.WRITES)
    return any(environment_of(snapshot, dataset) == PRODUCTION for dataset in written)


# One job's attempts on one dataset. The role is WRITES or TESTS.


def attempts_on(
    snapshot: Snapshot, job_id: int, role: Role, dataset: Name, at: datetime
) -> Iterator[Attempt]:
    """The settled attempts that named the dataset, or went wrong before they could, newest first."""
    span = jobs_touching(snapshot, dataset, role).get(job_id, NO_SPAN)
    newest = next(events_before(snapshot, job_id, at), None) if span.first_seen <= at else None
    if newest is None:
        return
    top = at
    # The job may have moved on to other datasets years of runs ago, past the reach of any failure's taint.
    if span.last_seen < newest[1].started_at and span.last_seen < _recent_since(
        snapshot, job_id, role, at, 2 * RECENT_RUNS + 1
    ):
        top = min(at, _end_of_runs_at(snapshot, job_id, span.last_seen))
    is_named = False
    for attempt in held_by(
        events_where(snapshot, job_id, top, _INDEXERS[role], dataset, span.first_seen), at
    ):
        is_named = is_named or bool(_named(snapshot, attempt, role))
        if is_named or attempt.ended_at > _recent_since(snapshot, job_id, role, at, RECENT_RUNS):
            yield attempt


def attempts_from(
    snapshot: Snapshot, newest: Attempt, role: Role, dataset: Name, since: datetime = EARLIEST
) -> Iterator[Attempt]:
    """Goes on from one of `attempts_on`, so that all times at which it was the newest share one answer."""
    job_id, top = newest.run.job_id, newest.event
    since = max(since, jobs_touching(snapshot, dataset, role)[job_id].first_seen)
    events = events_where(snapshot, job_id, top.event_time, _INDEXERS[role], dataset, since)
    return (run.attempts[event] for event, run in events if event.order <= top.order)


def datasets_concerned(snapshot: Snapshot, attempt: Attempt, role: Role) -> Collection[Name]:
    """Those that it named. If it went wrong before it named any, those that it usually does."""
    run = attempt.run
    if attempt.outcome in UNSETTLED:
        return ()
    if (named := _named(snapshot, attempt, role)) or attempt.outcome is Outcome.SUCCEEDED:
        return named
    if role is Role.TESTS and not (
        attempt.outcome in FAILURES and only_tests(snapshot, run) and not run.inputs
    ):
        return ()
    until = attempt.ended_at
    if run.map_index is not None and run.parent:
        # So that all the indexes of a mapped run share one search.
        until = next((end.event_time for end in run.parent.ends if end.event_time >= until), snapshot.at)
    usual = usual_datasets(snapshot, run.job_id, role, until, run.map_index)
    if guess := run.latest(lambda event: event.spec.presumed_output):
        meant = canonical(snapshot, guess)
        # The same table on another server is somebody's copy of it.
        if not usual or any(dataset.name == meant.name for dataset in usual):
            return {meant}
    places = {environment_of(snapshot, source) for source in inputs_of(snapshot, run)} - {PRODUCTION}
    return {dataset for dataset in usual if environment_of(snapshot, dataset) in places} if places else usual


def only_tests(snapshot: Snapshot, run: Run) -> bool:
    return run.traits.may_only_test and not writes_anything(snapshot, run.job_id)


def usual_outputs(snapshot: Snapshot, job_id: int, at: datetime) -> Collection[Name]:
    return usual_datasets(snapshot, job_id, Role.WRITES, at) or _presumed_outputs(snapshot, job_id, at)


def current_outputs(snapshot: Snapshot, job_id: int) -> set[Name]:
    return set(usual_outputs(snapshot, job_id, snapshot.at))


def usual_datasets(
    snapshot: Snapshot, job_id: int, role: Role, at: datetime, map_index: int | None = None
) -> Collection[Name]:
    """What the job's last few successful runs named, and those in between. Failing that, its description."""
    if not datasets_touched(snapshot, job_id, role):
        return ()
    last_seen, run = _last_seen(snapshot, job_id, role), latest_run(snapshot, job_id, at)
    top = min(at, _end_of_runs_at(snapshot, job_id, last_seen)) if run and last_seen < run.started_at else at
    if newest := next(held_by(events_where(snapshot, job_id, top, _naming_any, role), at), None):
        by_index = _recently_named(snapshot, newest, role)
        return by_index.get(map_index) or by_index[None]
    declared = declaration(snapshot, job_id, at) if role is Role.WRITES else None
    return outputs_of(snapshot, declared) if declared else ()


def last_named_at(snapshot: Snapshot, job_id: int) -> datetime:
    """No later run of the job has named a dataset."""
    roles = [role for role in Role if datasets_touched(snapshot, job_id, role)]
    last_seen, run = (
        max((_last_seen(snapshot, job_id, role) for role in roles), default=EARLIEST),
        latest_run(snapshot, job_id, snapshot.at),
    )
    if run and last_seen < run.started_at:
        return _end_of_runs_at(snapshot, job_id, last_seen) if roles else EARLIEST
    return snapshot.at


def _presumed_outputs(snapshot: Snapshot, job_id: int, at: datetime) -> Collection[Name]:
    """For a job that has only ever failed before it named its output."""
    run = latest_run(snapshot, job_id, at) if writes_anything(snapshot, job_id) else None
    guess = run.latest(lambda event: event.spec.presumed_output) if run else None
    return {canonical(snapshot, guess)} if guess else ()


@cached
def _last_seen(snapshot: Snapshot, job_id: int, role: Role) -> datetime:
    return max(span.last_seen for span in datasets_touched(snapshot, job_id, role).values())


@cached
def _recently_named(snapshot: Snapshot, newest: Attempt, role: Role) -> dict[int | None, set[Name]]:
    """By map index, and all together under None."""
    job_id, top = newest.run.job_id, newest.event.event_time
    by_index: dict[int | None, set[Name]] = {None: set()}
    successes: set[object] = set()
    for attempt in held_by(events_where(snapshot, job_id, top, _naming_any, role), LATEST):
        run = attempt.run
        if _is_recent_run(snapshot, attempt):
            successes.add(run if run.map_index is None else run.scheduled_run_id)
            if len(successes) > RECENT_RUNS:
                break
        for index in {None, run.map_index}:
            by_index.setdefault(index, set()).update(_named(snapshot, attempt, role))
        # Earlier runs can add nothing to all that the job ever named.
        if len(by_index[run.map_index]) == len(datasets_touched(snapshot, job_id, role)):
            break
    return by_index


@cached
def _recent_since(snapshot: Snapshot, job_id: int, role: Role, at: datetime, count: int) -> datetime:
    """When the last so many successful runs that named any dataset began."""
    for _ in range(count):
        naming = held_by(events_where(snapshot, job_id, at, _naming_any, role), at)
        run = next((attempt.run for attempt in naming if _is_recent_run(snapshot, attempt)), None)
        if run is None:
            return EARLIEST
        at = (
            min(at, run.started_at, run.parent.started_at if run.map_index is not None and run.parent else at)
            - TICK
        )
    return at


def _is_recent_run(snapshot: Snapshot, attempt: Attempt) -> bool:
    return attempt.outcome is Outcome.SUCCEEDED and not is_development_run(snapshot, attempt.run)


@cached
def _end_of_runs_at(snapshot: Snapshot, job_id: int, at: datetime) -> datetime:
    """Until when the datasets that were named at that time hold. A closing event need not repeat them."""
    events = takewhile(lambda pair: pair[0].event_time == at, events_before(snapshot, job_id, at))
    runs = [run for _, run in events]
    if not runs or any(run.streaming for run in runs) or declaration(snapshot, job_id, snapshot.at):
        return snapshot.at
    return max(run.events[-1].event_time for run in runs)


def _named(snapshot: Snapshot, attempt: Attempt, role: Role) -> Collection[Name]:
    return outputs_of(snapshot, attempt.run) if role is Role.WRITES else tests_of(snapshot, attempt)


def _naming_any(snapshot: Snapshot, event: RunEvent, run: Run) -> list[Role]:
    attempt = run.attempts.get(event)
    return [role for role in _INDEXERS if _named(snapshot, attempt, role)] if attempt else []


def _indexer_for(role: Role) -> Indexer:
    def by_dataset(snapshot: Snapshot, event: RunEvent, run: Run) -> Iterable[Hashable]:
        attempt = run.attempts.get(event)
        return datasets_concerned(snapshot, attempt, role) if attempt else ()

    return by_dataset


_INDEXERS = {role: _indexer_for(role) for role in (Role.WRITES, Role.TESTS)}
