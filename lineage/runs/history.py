"""Reads runs from the store: backwards from a time, a page at a time, or by their family ties."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import msgspec
from sqlalchemy import Select, bindparam, func, select

from lineage.attempts import Run, RunEvent
from lineage.facts import JobKind, JobSpec, RunFacts, State
from lineage.ingest.rows import declarations_of
from lineage.snapshot import Snapshot, cached
from lineage.traversal import reachable
from sql.schema import jobs, reports, run_events, shapes

FIRST_PAGE = 8

_EVENTS = select(run_events, shapes.c.body).join(shapes, shapes.c.shape_key == run_events.c.shape_key)
_SEEN = _EVENTS.where(run_events.c.event_time <= bindparam("at"))
_keys = run_events.alias("wanted").c
OF_RUN = _SEEN.where(run_events.c.run_key == bindparam("key"))
OF_CHILDREN = _SEEN.where(
    run_events.c.run_key.in_(select(_keys.run_key).where(_keys.parent_key == bindparam("key")))
)
OF_PAGE = _SEEN.where(
    run_events.c.run_key.in_(
        select(_keys.run_key)
        .where(_keys.job_id == bindparam("job_id"), _keys.event_time <= bindparam("top"))
        .order_by(_keys.event_time.desc())
        .limit(bindparam("size"))
    )
)
FAILED_CHILD = (
    select(_keys.job_id, _keys.event_time)
    .where(
        _keys.parent_key == bindparam("key"),
        _keys.state == State.FAIL.value,
        _keys.event_time <= bindparam("at"),
    )
    .limit(1)
)
OF_FAILED = _SEEN.where(
    run_events.c.run_key.in_(
        select(_keys.run_key)
        .where(_keys.job_id == bindparam("job_id"), _keys.state == State.FAIL.value)
        .where(_keys.event_time.between(bindparam("since"), bindparam("top")))
        .order_by(_keys.event_time.desc())
        .limit(bindparam("size"))
    )
)
NEXT_START = (
    select(_keys.event_time)
    .where(_keys.job_id == bindparam("job_id"), _keys.state == State.START.value)
    .where(_keys.event_time > bindparam("after"), _keys.event_time <= bindparam("at"))
    .order_by(_keys.event_time)
    .limit(1)
)
RECENT_STATES = (
    select(_keys.run_key, _keys.state, _keys.event_time)
    .where(_keys.job_id == bindparam("job_id"), _keys.event_time <= bindparam("at"))
    .order_by(_keys.event_time.desc())
    .limit(bindparam("size"))
)
REPORTS = (
    select(reports.c.run_key)
    .where(reports.c.work_key == bindparam("key"), reports.c.secondhand == bindparam("secondhand"))
    .order_by(reports.c.run_key)
)
COMPLETIONS = (
    select(_keys.event_time)
    .where(
        _keys.job_id == bindparam("job_id"), _keys.state.in_([State.COMPLETE.value, State.CHECKPOINT.value])
    )
    .where(_keys.event_time > bindparam("after"), _keys.event_time <= bindparam("at"))
    .order_by(_keys.event_time)
    .limit(FIRST_PAGE)
)

GROWTH = 4
LEAVES = (JobKind.MODEL, JobKind.TEST)

_SHAPE = msgspec.json.Decoder(JobSpec)
_DETAIL = msgspec.json.Decoder(RunFacts)


@dataclass
class Segment:
    """A job's events at or before `top`, newest first and without holes."""

    top: datetime
    events: list[tuple[RunEvent, Run]] = field(default_factory=list)
    size: int = 0
    exhausted: bool = False

    def covers(self, timestamp: datetime) -> bool:
        reaches = self.exhausted or (bool(self.events) and self.events[-1][0].event_time <= timestamp)
        return timestamp <= self.top and reaches


def events_before(snapshot: Snapshot, job_id: int, timestamp: datetime) -> Iterator[tuple[RunEvent, Run]]:
    """The job's events at or before the instant, newest first. Reads only as far as the caller goes."""
    segment = _segment(snapshot, job_id, min(timestamp, snapshot.at))
    index = 0
    while index < len(segment.events) or not segment.exhausted:
        if index == len(segment.events):
            _extend(snapshot, job_id, segment)
            continue
        event, run = segment.events[index]
        if event.event_time <= timestamp:
            snapshot.rely_on(job_id, event.event_time)
            if firsthand(snapshot, run) is run:
                yield event, run
        index += 1


def runs_before(snapshot: Snapshot, job_id: int, timestamp: datetime) -> Iterator[Run]:
    seen: set[Run] = set()
    for _, run in events_before(snapshot, job_id, timestamp):
        if run not in seen:
            seen.add(run)
            yield run


def failed_runs(snapshot: Snapshot, job_id: int, since: datetime, until: datetime, most: int) -> list[Run]:
    """The job's last runs that sent FAIL in the span, newest first. Reads none of the others."""
    runs = _used(snapshot, _load(snapshot, OF_FAILED, job_id=job_id, since=since, top=until, size=most))
    own = (run for run in runs if run.job_id == job_id)
    return sorted(own, key=lambda run: run.events[-1].order, reverse=True)


def unsettled_runs(snapshot: Snapshot, job_id: int, failed_since: datetime, events: int) -> list[Run]:
    """Among the job's last events, the runs that have not ended or have just failed. Reads no others."""
    rows = snapshot.connection.execute(RECENT_STATES, {"job_id": job_id, "at": snapshot.at, "size": events})
    last = {key: (state, at) for key, state, at in sorted(rows, key=lambda row: (row.event_time, row.state))}
    keys = (
        key
        for key, (state, at) in last.items()
        if state in (State.START, State.RUNNING) or (state == State.FAIL and at >= failed_since)
    )
    return [run for key in keys for run in runs_with_key(snapshot, key) if run.job_id == job_id]


def start_after(snapshot: Snapshot, job_id: int, timestamp: datetime) -> datetime | None:
    start: datetime | None = snapshot.connection.scalar(
        NEXT_START, {"job_id": job_id, "after": timestamp, "at": snapshot.at}
    )
    snapshot.rely_on(job_id, start)
    return start


def completions_after(snapshot: Snapshot, job_id: int, timestamp: datetime) -> list[datetime]:
    """The times of the job's first few COMPLETE events after the instant."""
    ends = list(
        snapshot.connection.scalars(COMPLETIONS, {"job_id": job_id, "after": timestamp, "at": snapshot.at})
    )
    snapshot.rely_on(job_id, *ends)
    return ends


def latest_run(snapshot: Snapshot, job_id: int, timestamp: datetime) -> Run | None:
    return next(runs_before(snapshot, job_id, timestamp), None)


@cached
def last_heard(snapshot: Snapshot, namespace: str) -> datetime:
    """When any job of the namespace last sent an event, at the latest the view's instant."""
    newest = snapshot.connection.scalar(
        select(func.max(jobs.c.last_seen)).where(jobs.c.namespace == namespace)
    )
    return min(newest or snapshot.at, snapshot.at)


def declaration(snapshot: Snapshot, job_id: int, timestamp: datetime) -> Run | None:
    """The job's latest job event, which describes it without being a run."""
    return latest_run(snapshot, declarations_of(job_id), timestamp)


def runs_with_key(snapshot: Snapshot, run_key: int) -> list[Run]:
    known = _known_runs(snapshot)
    if run_key not in known:
        _load(snapshot, OF_RUN, key=run_key)
    return _used(snapshot, known.setdefault(run_key, []))


@cached
def other_reports(snapshot: Snapshot, run: Run) -> list[Run]:
    """The same work as its artifacts tell it, or, for a run from artifacts, as its own events do."""
    work_key = run.latest(lambda event: event.detail.work_key)
    asked = {"key": work_key, "secondhand": not run.spec.secondhand}
    keys = snapshot.connection.scalars(REPORTS, asked).all() if work_key else ()
    return [each for key in keys for each in runs_with_key(snapshot, key) if each.ends]


def firsthand(snapshot: Snapshot, run: Run) -> Run:
    return next(iter(other_reports(snapshot, run)), run) if run.spec.secondhand else run


@cached
def parent_of(snapshot: Snapshot, run: Run) -> Run | None:
    """Linked by run id where that is unambiguous: children sometimes misspell their parent's name."""
    link = run.parent_link
    if link is None or link.parent_key is None:
        return None
    candidates = [each for each in runs_with_key(snapshot, link.parent_key) if each.job_id != run.job_id]
    named = [each for each in candidates if each.job == link.detail.parent]
    return named[0] if named else candidates[0] if len(candidates) == 1 else None


@cached
def ancestors(snapshot: Snapshot, run: Run) -> list[Run]:
    """The enclosing runs, innermost first."""
    chain = {run: None}
    while (parent := parent_of(snapshot, run)) is not None and parent not in chain:
        chain[parent] = None
        run = parent
    return list(chain)[1:]


@cached
def children(snapshot: Snapshot, run: Run) -> list[Run]:
    loaded = _used(snapshot, _load(snapshot, OF_CHILDREN, key=run.run_key))
    found = [child for child in loaded if parent_of(snapshot, child) is run]
    return sorted((firsthand(snapshot, child) for child in found), key=lambda child: child.events[0].order)


@cached
def has_failed_child(snapshot: Snapshot, run: Run) -> bool:
    """Cheaper than reading the children."""
    failure = snapshot.connection.execute(FAILED_CHILD, {"key": run.run_key, "at": snapshot.at}).first()
    if failure:
        snapshot.rely_on(*failure)
    return failure is not None


@cached
def descendants(snapshot: Snapshot, run: Run) -> list[Run]:
    return reachable([run], lambda each: () if each.kind in LEAVES else children(snapshot, each))[1:]


def runs_relied_on(snapshot: Snapshot) -> list[Run]:
    moments = snapshot.moments or set()
    known = (run for runs in _known_runs(snapshot).values() for run in runs)
    return [run for run in known if any((run.job_id, each.event_time) in moments for each in run.events)]


def _used(snapshot: Snapshot, runs: list[Run]) -> list[Run]:
    for run in runs:
        snapshot.rely_on(run.job_id, run.started_at)
    return runs


@cached
def _known_runs(snapshot: Snapshot) -> dict[int, list[Run]]:
    return {}


@cached
def _known_shapes(snapshot: Snapshot) -> dict[int, JobSpec]:
    return {}


@cached
def _segments(snapshot: Snapshot, job_id: int) -> list[Segment]:
    newest = Segment(snapshot.at)
    _extend(snapshot, job_id, newest)
    return [newest]


def _segment(snapshot: Snapshot, job_id: int, timestamp: datetime) -> Segment:
    segments = _segments(snapshot, job_id)
    covering = next((each for each in segments if each.top == timestamp or each.covers(timestamp)), None)
    if covering is None:
        segments.append(covering := Segment(timestamp))
    return covering


def _extend(snapshot: Snapshot, job_id: int, segment: Segment) -> None:
    segment.size = segment.size * GROWTH or FIRST_PAGE
    runs = _load(snapshot, OF_PAGE, job_id=job_id, top=segment.top, size=segment.size)
    events = [
        (e, run) for run in runs if run.job_id == job_id for e in run.events if e.event_time <= segment.top
    ]
    events.sort(key=lambda pair: pair[0].order, reverse=True)
    segment.exhausted = len(events) < segment.size
    if not segment.exhausted:
        # The page may have been cut in the middle of events with equal times.
        cut = events[segment.size - 1][0].event_time
        events = [pair for pair in events if pair[0].event_time > cut]
    segment.events = events


def _load(snapshot: Snapshot, query: Select[*tuple[Any, ...]], **parameters: Any) -> list[Run]:
    """Each query returns whole runs. A run is built once per view, so runs compare by identity."""
    known = _known_runs(snapshot)
    rows_by_key: dict[int, list[Any]] = defaultdict(list)
    for row in snapshot.connection.execute(query, parameters | {"at": snapshot.at}):
        rows_by_key[row.run_key].append(row)
    for run_key, rows in rows_by_key.items():
        if run_key not in known:
            job_ids = sorted({row.job_id for row in rows})
            known[run_key] = [_run(snapshot, [row for row in rows if row.job_id == each]) for each in job_ids]
    return [run for run_key in rows_by_key for run in known[run_key]]


def _run(snapshot: Snapshot, rows: list[Any]) -> Run:
    known_shapes = _known_shapes(snapshot)
    events = []
    for row in rows:
        if row.shape_key not in known_shapes:
            known_shapes[row.shape_key] = _SHAPE.decode(row.body)
        times = row.event_time, row.arrived_at
        spec, detail = known_shapes[row.shape_key], _DETAIL.decode(row.detail)
        events.append(RunEvent(row.digest, State(row.state), *times, row.parent_key, spec, detail))
    events.sort(key=lambda event: event.order)
    return Run(rows[0].job_id, rows[0].run_key, max(row.run_id for row in rows), events)
