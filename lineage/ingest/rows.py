"""The rows that one event adds to the derived tables. They depend on that event alone."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from functools import lru_cache

from sqlalchemy import Table

from lineage.facts import Facts, IntervalState, Outcome, Role, State, Trigger
from lineage.names import GUESSED_SCHEME, Name, key_of, leaf_key, normal_name
from lineage.producers.datasets import consumers_of, symlinks_of
from lineage.producers.event import Event, EventDataset
from lineage.producers.projects import project_in
from lineage.producers.registry import TRAITS
from lineage.text import storable
from lineage.timestamps import LATEST
from lineage.timetables import stored_forms
from sql import schema
from sql.columns import microseconds, to_json
from sql.upserts import Row

Rows = Iterable[tuple[Table, Row]]

# Statements are reported after their run's end, and searches for that end stop where an edge was first seen.
STATEMENT_LAG = timedelta(minutes=10)
USUAL_START_DELAY = timedelta(minutes=5)
# In place of a dataset's key: marks the jobs with a failed test whose table only the store can name.
MISFILED_KEY = key_of("misfiled tests")


def derived_rows(event: Event, facts: Facts | None, digest: bytes, arrived_at: datetime) -> Rows:
    event_time = microseconds(event.event_time)
    seen = {"first_seen": event_time, "last_seen": event_time}
    for dataset in event.datasets:
        yield from _dataset_rows(dataset, seen)
    if event.dataset:
        yield schema.datasets, _dataset_row(event.dataset.name) | seen
        if project := project_in(event):
            home, body = event.dataset.name, to_json(project)
            row = {"project_key": key_of(str(home), body), "job": storable(project.job), "body": body}
            yield schema.projects, row | {"namespace": home.namespace, "name": home.name} | seen
    if facts:
        yield from _run_rows(facts, digest, event_time, microseconds(arrived_at))
        yield from _job_rows(facts, seen)
        yield from _interval_rows(facts, event.event_time)
        if facts.state is State.STATEMENT:
            seen = seen | {"first_seen": microseconds(event.event_time - STATEMENT_LAG)}
        yield from _asset_rows(facts, seen)
        yield from edge_rows(facts.job_id, _roles(facts), seen)
        if any(test.tested_name and test.passed is False for test in facts.detail.assertions):
            edge = {"dataset_key": MISFILED_KEY, "role": Role.MAY_FAIL_TESTS.value, "job_id": facts.job_id}
            yield schema.edges, edge | seen
    for facet, reason in event.ignored.items():
        job_id = facts.job_id if facts else 0
        yield schema.ignored_facets, {"job_id": job_id, "facet": facet, "digest": digest, "reason": reason}


def edge_rows(job_id: int, roles: Iterable[tuple[Name, Role]], seen: Row) -> Rows:
    for dataset, role in roles:
        row = _dataset_row(dataset) | seen
        yield schema.datasets, row
        yield schema.edges, {"dataset_key": row["dataset_key"], "role": role.value, "job_id": job_id} | seen


def declarations_of(job_id: int) -> int:
    """Job events are filed apart from runs, so that finding the latest never means searching through runs."""
    return key_of("declared", str(job_id))


@lru_cache(maxsize=8192)
def _dataset_row(name: Name) -> Row:
    keys = {"name_key": name.key, "dataset_key": normal_name(name).key, "leaf_key": leaf_key(name.name)}
    return keys | {"namespace": name.namespace, "name": name.name}


def _dataset_rows(dataset: EventDataset, seen: Row) -> Rows:
    for other in symlinks_of(dataset):
        yield schema.datasets, _dataset_row(other) | seen
        ends = normal_name(dataset.name), normal_name(other)
        for one, two in (ends, ends[::-1]):
            row = {"dataset_key": one.key, "other_key": two.key, "namespace": two.namespace, "name": two.name}
            yield schema.symlinks, row
    for consumer in consumers_of(dataset):
        body = to_json(consumer)
        row = {"dataset_key": normal_name(dataset.name).key, "consumer_key": key_of(body), "body": body}
        yield schema.consumers, row | seen


def _report_row(facts: Facts) -> Row:
    namespace = next((use.dataset.namespace for use in (*facts.spec.outputs, *facts.spec.inputs)), None)
    return {
        "work_key": facts.detail.work_key,
        "run_key": facts.run_key,
        "secondhand": facts.spec.secondhand,
        "dataset_namespace": namespace,
        "namespace_guessed": namespace is not None and namespace.startswith(GUESSED_SCHEME),
    }


def _run_rows(facts: Facts, digest: bytes, event_time: int, arrived_at: int) -> Rows:
    body = to_json(facts.spec)
    shape_key = key_of(str(facts.job_id), body)
    spec = {"shape_key": shape_key, "job_id": facts.job_id, "body": body, "query_key": facts.spec.query_key}
    seen = {"first_seen": event_time, "last_seen": event_time}
    yield schema.shapes, spec | seen | {"awaits_parsing": facts.spec.query_names_inputs}
    run_event = {
        "digest": digest,
        "job_id": declarations_of(facts.job_id) if facts.state is State.DECLARED else facts.job_id,
        "run_key": facts.run_key,
        "parent_key": facts.parent_key,
        "run_id": facts.run_id,
        "state": facts.state.value,
        "event_time": event_time,
        "arrived_at": arrived_at,
        "shape_key": shape_key,
        "detail": to_json(facts.detail),
    }
    yield schema.run_events, run_event
    yield from ((schema.layouts, {"layout_key": key, "body": body}) for key, body in facts.layouts.items())
    if facts.detail.work_key and facts.state >= State.COMPLETE:
        yield schema.reports, _report_row(facts)
    if query := facts.query:
        yield (
            schema.queries,
            {"query_key": facts.spec.query_key, "dialect": query.dialect, "text": query.text},
        )


def _job_rows(facts: Facts, seen: Row) -> Rows:
    job, period = facts.spec.job, facts.detail.period
    yield schema.jobs, _job_row(facts.job_id, job) | seen
    if facts.detail.parent:
        yield schema.nestings, {"parent_job_id": facts.detail.parent.key, "job_id": facts.job_id}
    for upstream in facts.detail.depends_on:
        yield schema.dependencies, {"upstream_job_id": upstream.job.key, "job_id": facts.job_id}
    if period and facts.scheduled_job:
        job_id = facts.job_id
        if facts.scheduled_job != job:
            job_id = facts.scheduled_job.key
            yield schema.jobs, _job_row(job_id, facts.scheduled_job) | seen
        forms = stored_forms(facts.timetable) if facts.timetable else ("",)
        period_key = key_of(period.trigger, str(period.due_at), period.label or "", forms[0])
        timetable = to_json(facts.timetable) if facts.timetable else None
        due_at = period.due_at and microseconds(period.due_at)
        row = {"trigger": period.trigger.value, "due_at": due_at, "timetable": timetable}
        yield schema.periods, {"job_id": job_id, "period_key": period_key} | row | seen


def asset_key(namespace: str, uri: str) -> int:
    """An asset triggers only the jobs of its own scheduler."""
    return key_of("asset", namespace, uri)


def _asset_rows(facts: Facts, seen: Row) -> Rows:
    links = [(uri, facts.job_id, False) for uri in facts.spec.outlets]
    if facts.timetable and facts.timetable.assets and facts.scheduled_job:
        links += [(uri, facts.scheduled_job.key, True) for uri in facts.timetable.assets.uris()]
    for uri, job_id, waits in links:
        key = asset_key(facts.spec.job.namespace, uri)
        yield schema.asset_links, {"asset_key": key, "job_id": job_id, "waits": waits}
    for role, assets in (
        (Role.WRITES, facts.spec.outlets + facts.spec.targets),
        (Role.READS, facts.spec.inlets),
        (Role.NAMES_OUTPUT, facts.spec.named_outputs),
        (Role.NAMES_INPUT, facts.spec.named_inputs),
    ):
        for name in (asset for asset in assets if "://" not in asset):
            keys = {"job_id": facts.job_id, "role": role.value, "name_key": key_of(name)}
            yield schema.asset_edges, keys | {"leaf_key": leaf_key(name), "name": name} | seen


def _interval_rows(facts: Facts, event_time: datetime) -> Rows:
    period = facts.detail.period
    if period is None or (interval := period.interval) is None:
        return
    states = {facts.job_id: state} if (state := _interval_state(facts, event_time)) else {}
    # No interval was due for a run that was started by hand.
    if period.trigger in (Trigger.SCHEDULED, Trigger.BACKFILL):
        states |= dict.fromkeys(_skipped_jobs(facts), IntervalState.SKIPPED)
    for job_id, state in states.items():
        row = {"job_id": job_id, "state": state.value, "run_key": facts.run_key}
        times = {"starts_at": interval.start, "ends_at": interval.end, "event_time": event_time}
        stamps = {column: microseconds(time) for column, time in times.items()}
        yield schema.intervals, row | stamps | {"map_index": facts.detail.map_index}


def _skipped_jobs(facts: Facts) -> list[int]:
    namespace, outcomes = facts.spec.job.namespace, facts.detail.child_outcomes or {}
    children = [Name(namespace, name).key for name, outcome in outcomes.items() if outcome is Outcome.SKIPPED]
    return [facts.job_id] if facts.detail.was_skipped else children


def _interval_state(facts: Facts, event_time: datetime) -> IntervalState | None:
    if facts.state is State.FAIL:
        return IntervalState.RETRYING if facts.detail.has_retries_left else IntervalState.FAILED
    if facts.state is State.COMPLETE:
        outcomes = (facts.detail.child_outcomes or {}).values()
        is_sound = {Outcome.FAILED, Outcome.BLOCKED}.isdisjoint(outcomes)
        return IntervalState.LOADED if is_sound else IntervalState.FAILED
    is_start = facts.state is State.START and facts.scheduled_job == facts.spec.job
    return IntervalState.BACKFILLED if is_start and _is_catching_up(facts, event_time) else None


def _is_catching_up(facts: Facts, started_at: datetime) -> bool:
    """A scheduler that does not catch up starts only the latest run that is due."""
    period, timetable = facts.detail.period, facts.timetable
    if period is None or period.trigger is not Trigger.SCHEDULED:
        return period is not None and period.trigger is Trigger.BACKFILL
    if period.rerun or not (timetable and period.due_at) or started_at - period.due_at < USUAL_START_DELAY:
        return False
    following = timetable.after(period.due_at)
    return following is not None and (timetable.after(following) or LATEST) <= started_at


def _job_row(job_id: int, job: Name) -> Row:
    return {"job_id": job_id, "name_key": job.key, "namespace": job.namespace, "name": job.name}


def _roles(facts: Facts) -> Iterator[tuple[Name, Role]]:
    spec = facts.spec
    is_test = TRAITS[spec.kind].is_test
    yield from ((use.dataset, Role.TESTS if is_test else Role.READS) for use in spec.inputs)
    yield from ((use.dataset, Role.WRITES) for use in spec.outputs)
    if spec.presumed_output:
        yield spec.presumed_output, Role.WRITES
    for assertion in facts.detail.assertions:
        yield assertion.dataset, Role.TESTS
        if assertion.passed is False and assertion.warns_only:
            yield assertion.dataset, Role.WARNS
        # A task that tests can fail without naming the table or the test.
        if not is_test or (assertion.passed is False and not assertion.warns_only):
            yield assertion.dataset, Role.MAY_FAIL_TESTS
