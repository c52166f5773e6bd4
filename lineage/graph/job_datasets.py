"""One job's attempts on one dataset, and the datasets that it usually names. The role is WRITES or TESTS."""

from collections.abc import Collection, Hashable, Iterable, Iterator
from datetime import datetime

from lineage.attempts import FAILURES, UNSETTLED, Attempt, Run, RunEvent
from lineage.environments import PRODUCTION
from lineage.facts import Outcome, Role, State
from lineage.graph.declared_edges import declared_edges_of_job
from lineage.graph.edges import (
    NO_SPAN,
    datasets_touched,
    end_of_runs_at,
    inputs_of,
    jobs_touching,
    outputs_of,
    tests_of,
    writes_anything,
)
from lineage.graph.environments import is_development_run
from lineage.graph.identity import canonical, environment_of
from lineage.names import Name
from lineage.runs.attempts import held_by
from lineage.runs.history import Indexer, declaration, events_before, events_where, latest_run
from lineage.snapshot import Snapshot, cached
from lineage.timestamps import EARLIEST, LATEST, TICK

# A job no longer touches a dataset once this many of its successful runs in a row have left it out.
RECENT_RUNS = 5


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
        top = min(at, end_of_runs_at(snapshot, job_id, span.last_seen))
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
    named = _named(snapshot, attempt, role)
    # Statements name only the datasets that the run got as far as.
    is_partial = role is Role.WRITES and any(event.state is State.STATEMENT for event in run.events)
    if attempt.outcome is Outcome.SUCCEEDED or (named and not is_partial):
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
    if named:
        return {*named, *usual}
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
    top = min(at, end_of_runs_at(snapshot, job_id, last_seen)) if run and last_seen < run.started_at else at
    if newest := next(held_by(events_where(snapshot, job_id, top, _naming_any, role), at), None):
        by_index = _recently_named(snapshot, newest, role)
        return by_index.get(map_index) or by_index[None]
    declared = declaration(snapshot, job_id, at) if role is Role.WRITES else None
    if declared:
        return outputs_of(snapshot, declared)
    return {edge.dataset for edge in declared_edges_of_job(snapshot, job_id) if edge.role is role}


def last_named_at(snapshot: Snapshot, job_id: int) -> datetime:
    """No later run of the job has named a dataset."""
    roles = [role for role in Role if datasets_touched(snapshot, job_id, role)]
    last_seen, run = (
        max((_last_seen(snapshot, job_id, role) for role in roles), default=EARLIEST),
        latest_run(snapshot, job_id, snapshot.at),
    )
    if run and last_seen < run.started_at:
        return end_of_runs_at(snapshot, job_id, last_seen) if roles else EARLIEST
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
