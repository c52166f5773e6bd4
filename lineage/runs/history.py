"""Reads runs from the store: backwards from a time, a page at a time, or by their family ties.

No search here has a limit of its own. Each reads as far as its caller goes, and an index over what has been
read lets many searches of one job share the cost.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import islice, takewhile
from operator import attrgetter
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Select, bindparam, exists, func, select

from lineage.attempts import TERMINAL, Attempt, Run, RunEvent, Traits
from lineage.facts import JobKind, JobSpec, RunFacts, State
from lineage.ingest.rows import declarations_of
from lineage.producers.openlineage import run_key as key_of_run
from lineage.producers.reconcile import RETRY_WAIT
from lineage.producers.registry import TRAITS, reconciler_of
from lineage.producers.streams import is_checkpoint, is_late
from lineage.snapshot import RUNS, Snapshot, cached
from lineage.timestamps import EARLIEST, LATEST, TICK
from sql.columns import unindexed
from sql.schema import jobs, periods, reports, run_events, shapes

FIRST_PAGE = 8
GROWTH = 4
DURATIONS_KEPT = 10

# Unpacked by position, which is several times faster than by name.
_EVENTS = select(
    *run_events.c["run_key", "job_id", "run_id", "digest", "state", "event_time", "arrived_at"],
    *run_events.c["parent_key", "detail", "shape_key"],
    shapes.c.body,
).join(shapes, shapes.c.shape_key == run_events.c.shape_key)
_SEEN = _EVENTS.where(run_events.c.event_time <= bindparam("at"))
_wanted, _other = run_events.alias("wanted").c, run_events.alias("other").c
_OF_JOB = _wanted.job_id == bindparam("job_id")
_IS_SEEN = _other.event_time <= bindparam("at")
_ENDS = _other.state.in_([State.CHECKPOINT.value, *(state.value for state in TERMINAL)])
_IS_OPEN = _wanted.state.in_([State.START.value, State.RUNNING.value]) & ~exists().where(
    _other.run_key == _wanted.run_key, _ENDS, _IS_SEEN, _other.event_time >= _wanted.event_time
)
_HAS_FAILED = _wanted.state == State.FAIL.value
_FAILED_CHILD = select(_other.job_id, _other.event_time).where(_other.state == State.FAIL.value, _IS_SEEN)


def _whole_runs(keys: Select[Any]) -> Select[*tuple[Any, ...]]:
    return _SEEN.where(run_events.c.run_key.in_(keys))


def _since(condition: ColumnElement[bool]) -> Select[*tuple[Any, ...]]:
    in_span = _wanted.event_time.between(bindparam("since"), bindparam("top"))
    return _whole_runs(select(_wanted.run_key).where(_OF_JOB, in_span, condition))


_RUN = _SEEN.where(run_events.c.run_key == bindparam("key"))
_CHILDREN = _whole_runs(select(_wanted.run_key).where(_wanted.parent_key == bindparam("key")))
_PAGE = _whole_runs(
    select(_wanted.run_key)
    .where(_OF_JOB, _wanted.event_time <= bindparam("top"))
    .order_by(_wanted.event_time.desc())
    .limit(bindparam("size"))
)
_UNSETTLED = _since(_IS_OPEN | (_HAS_FAILED & (_wanted.event_time >= bindparam("failed_since"))))
_UNSUCCESSFUL = _since(
    _IS_OPEN | _HAS_FAILED | _FAILED_CHILD.where(_other.parent_key == _wanted.run_key).exists()
)
_ONE_FAILED_CHILD = _FAILED_CHILD.where(_other.parent_key == bindparam("key")).limit(1)
_STREAMING_CHILD = (
    _SEEN.with_only_columns(run_events.c.job_id)
    .where(run_events.c.parent_key == bindparam("key"), shapes.c.body.contains('"streaming":true'))
    .limit(1)
)
_LATER = (
    select(_wanted.event_time)
    .where(_OF_JOB, _wanted.event_time > bindparam("after"), _wanted.event_time <= bindparam("at"))
    .order_by(_wanted.event_time)
)
_NEXT_START = _LATER.where(_wanted.state == State.START.value).limit(1)
_COMPLETIONS = _LATER.where(_wanted.state.in_([State.COMPLETE.value, State.CHECKPOINT.value])).limit(
    FIRST_PAGE
)
_REPORTS = (
    select(reports.c.run_key)
    .where(reports.c.work_key == bindparam("key"), reports.c.secondhand == bindparam("secondhand"))
    .order_by(reports.c.run_key)
)
_FIRST_REPORTED = select(func.min(unindexed(periods.c.first_seen))).where(
    periods.c.job_id == bindparam("job_id"), periods.c.due_at == bindparam("due_at")
)
_FIRST_CHILD_ORDER = select(func.min(shapes.c.first_seen)).where(
    shapes.c.job_id == bindparam("job_id"), shapes.c.body.contains('"child_order":')
)

_STATES = {state.value: state for state in State}
_SPEC = msgspec.json.Decoder(JobSpec)
_FACTS = msgspec.json.Decoder(RunFacts)

# Names the keys under which an event is to be found.
Indexer = Callable[[Snapshot, RunEvent, Run], Iterable[Hashable]]


@dataclass(frozen=True)
class StoredHistory:
    """`lineage.attempts.History` for one snapshot."""

    snapshot: Snapshot
    now: datetime
    memo: dict[Any, Any]

    def traits(self, kind: JobKind) -> Traits:
        return TRAITS[kind]

    def reconcile(self, run: Run) -> dict[RunEvent, Attempt]:
        return reconciler_of(run).attempts(run)

    def parent(self, run: Run) -> Run | None:
        return _parent(self.snapshot, run)

    def children(self, run: Run) -> list[Run]:
        return _children(self.snapshot, run)

    def has_failed_child(self, run: Run) -> bool:
        return _has_failed_child(self.snapshot, run)

    def last_streamed_at(self, run: Run) -> datetime | None:
        job_id = self.snapshot.connection.scalar(
            _STREAMING_CHILD, {"key": run.run_key, "at": self.snapshot.at}
        )
        return next((event.event_time for event, _ in self.events(job_id, None)), None) if job_id else None

    def other_reports(self, run: Run) -> list[Run]:
        return _other_reports(self.snapshot, run)

    def events(self, job_id: int, until: datetime | None) -> Iterator[tuple[RunEvent, Run]]:
        return events_before(self.snapshot, job_id, until or self.snapshot.at)

    def earlier_durations(self, run: Run) -> list[timedelta]:
        return _earlier_durations(self.snapshot, run)

    def first_reported(self, job_id: int, due_at: datetime) -> datetime | None:
        first: datetime | None = self.snapshot.connection.scalar(
            _FIRST_REPORTED, {"job_id": job_id, "due_at": due_at}
        )
        self.snapshot.rely_on(job_id, first)
        return first

    def child_order(self, run: Run) -> dict[str, list[str]]:
        if own := run.latest(lambda event: event.spec.child_order):
            return own
        since = self.snapshot.connection.scalar(_FIRST_CHILD_ORDER, {"job_id": run.job_id}) or LATEST
        listing = events_where(self.snapshot, run.job_id, run.started_at, _lists_children, True, since)
        return next((event.spec.child_order for event, _ in listing), {})


@dataclass
class Index:
    # How many of the segment's events it has seen.
    length: int = 0
    positions: dict[Hashable, list[int]] = field(default_factory=dict)


@dataclass
class Segment:
    """A job's events at or before `top`, newest first and without holes."""

    job_id: int
    top: datetime
    events: list[tuple[RunEvent, Run]] = field(default_factory=list)
    size: int = 0
    exhausted: bool = False
    indexes: dict[Indexer, Index] = field(default_factory=dict)

    def covers(self, at: datetime) -> bool:
        reaches = self.exhausted or (bool(self.events) and self.events[-1][0].event_time <= at)
        return at == self.top or (at < self.top and reaches)

    def position_of(self, at: datetime) -> int:
        return bisect_left(self.events, True, key=lambda pair: pair[0].event_time <= at)

    def has(self, snapshot: Snapshot, position: int) -> bool:
        while position >= len(self.events) and not self.exhausted:
            self._extend(snapshot)
        return position < len(self.events)

    def _extend(self, snapshot: Snapshot) -> None:
        self.size = self.size * GROWTH or FIRST_PAGE
        runs = _load(snapshot, _PAGE, job_id=self.job_id, top=self.top, size=self.size)
        own = [run for run in runs if run.job_id == self.job_id]
        events = [(event, run) for run in own for event in run.events if event.event_time <= self.top]
        events.sort(key=lambda pair: pair[0].order, reverse=True)
        stored = [event.event_time for event, _ in events]
        stored += [at for run in own for at in run.superseded if at <= self.top]
        self.exhausted = len(stored) < self.size
        if not self.exhausted:
            # The page may have been cut in the middle of events with equal times.
            cut = sorted(stored)[-self.size]
            events = [pair for pair in events if pair[0].event_time > cut]
        self.events = events


def events_before(snapshot: Snapshot, job_id: int, at: datetime) -> Iterator[tuple[RunEvent, Run]]:
    """The job's events at or before the time, newest first."""
    segment = _segment(snapshot, job_id, min(at, snapshot.at))
    position = segment.position_of(at)
    while segment.has(snapshot, position):
        event, run = segment.events[position]
        snapshot.rely_on(job_id, event.event_time)
        if preferred_report(run) is run:
            yield event, run
        position += 1


def events_where(
    snapshot: Snapshot, job_id: int, at: datetime, indexer: Indexer, key: Hashable, since: datetime = EARLIEST
) -> Iterator[tuple[RunEvent, Run]]:
    """Those of `events_before`, back to `since`, that the indexer files under the key."""
    segment = _segment(snapshot, job_id, min(at, snapshot.at))
    index = segment.indexes.setdefault(indexer, Index())
    positions, start = index.positions.setdefault(key, []), segment.position_of(at)
    count = bisect_left(positions, start)
    while count < len(positions) or segment.has(snapshot, index.length):
        is_indexed = count < len(positions)
        position = positions[count] if is_indexed else index.length
        event, run = segment.events[position]
        if event.event_time < since:
            return
        if is_indexed:
            count += 1
            if position >= start:
                snapshot.rely_on(job_id, event.event_time)
                yield event, run
        else:
            for filed in indexer(snapshot, event, run) if preferred_report(run) is run else ():
                index.positions.setdefault(filed, []).append(position)
            index.length += 1


def runs_before(snapshot: Snapshot, job_id: int, at: datetime) -> Iterator[Run]:
    seen: set[Run] = set()
    for _, run in events_before(snapshot, job_id, at):
        if run not in seen:
            seen.add(run)
            yield run


def latest_run(snapshot: Snapshot, job_id: int, at: datetime) -> Run | None:
    return next(runs_before(snapshot, job_id, at), None)


def declaration(snapshot: Snapshot, job_id: int, at: datetime) -> Run | None:
    """The job's latest job event, which describes it without being a run."""
    return latest_run(snapshot, declarations_of(job_id), at)


def unsuccessful_runs(snapshot: Snapshot, job_id: int, since: datetime, until: datetime) -> Iterator[Run]:
    """The runs in the span that failed, never ended or had a child fail, newest first. Reads no others."""
    return _runs_in_span(snapshot, _UNSUCCESSFUL, job_id, since, until)


def unsettled_runs(snapshot: Snapshot, job_id: int, since: datetime) -> list[Run]:
    """Of the runs with an event since then, those that are open or may yet be retried, oldest first."""
    return list(_runs_in_span(snapshot, _UNSETTLED, job_id, since, snapshot.at))[::-1]


def start_after(snapshot: Snapshot, job_id: int, since: datetime) -> datetime | None:
    asked = {"job_id": job_id, "after": since, "at": snapshot.at}
    start: datetime | None = snapshot.connection.scalar(_NEXT_START, asked)
    snapshot.rely_on(job_id, start)
    return start


def completions_after(snapshot: Snapshot, job_id: int, since: datetime) -> Iterator[datetime]:
    """The times of the job's COMPLETE events, oldest first."""
    while ends := snapshot.connection.scalars(
        _COMPLETIONS, {"job_id": job_id, "after": since, "at": snapshot.at}
    ).all():
        snapshot.rely_on(job_id, *ends)
        yield from ends
        since = ends[-1]


@cached
def last_heard(snapshot: Snapshot, namespace: str) -> datetime:
    """When any job of the namespace last sent an event, at the latest the snapshot's time."""
    newest = snapshot.connection.scalar(
        select(func.max(jobs.c.last_seen)).where(jobs.c.namespace == namespace)
    )
    return min(newest or snapshot.at, snapshot.at)


def runs_with_key(snapshot: Snapshot, run_key: int) -> list[Run]:
    known = _known_runs(snapshot)
    if run_key not in known:
        _load(snapshot, _RUN, key=run_key)
    return _used(snapshot, known.setdefault(run_key, []))


def first_child_event(snapshot: Snapshot, run_key: int) -> datetime | None:
    """Of the runs that name this one as their parent, which may have sent nothing itself."""
    query = select(func.min(unindexed(run_events.c.event_time))).where(run_events.c.parent_key == run_key)
    first: datetime | None = snapshot.connection.scalar(query)
    return first


def stream_of(snapshot: Snapshot, checkpoint: Run) -> Run | None:
    """The run's other events, from which its checkpoints are stored apart."""
    runs = runs_with_key(snapshot, key_of_run(checkpoint.run_id))
    return next((run for run in runs if run.job_id == checkpoint.job_id), None)


def preferred_report(run: Run) -> Run:
    """A run's own events say more than its artifacts, and its end more than a late checkpoint."""
    may_give_way = run.spec.secondhand or is_checkpoint(run)
    return next(iter(run.history.other_reports(run)), run) if may_give_way else run


def runs_relied_on(snapshot: Snapshot) -> list[Run]:
    moments = snapshot.moments or set()
    known = (run for runs in _known_runs(snapshot).values() for run in runs)
    return [run for run in known if any((run.job_id, event.event_time) in moments for event in run.events)]


@cached
def _other_reports(snapshot: Snapshot, run: Run) -> list[Run]:
    if is_checkpoint(run):
        return [stream] if (stream := stream_of(snapshot, run)) and is_late(run, stream) else []
    work_key = run.latest(lambda event: event.detail.work_key)
    asked = {"key": work_key, "secondhand": not run.spec.secondhand}
    keys = snapshot.connection.scalars(_REPORTS, asked).all() if work_key else ()
    return [other for key in keys for other in runs_with_key(snapshot, key) if other.ends]


@cached
def _parent(snapshot: Snapshot, run: Run) -> Run | None:
    """Linked by run id where that is unambiguous: children sometimes misspell their parent's name."""
    link = run.parent_link
    if link is None or link.parent_key is None:
        return None
    candidates = [other for other in runs_with_key(snapshot, link.parent_key) if other.job_id != run.job_id]
    named = [other for other in candidates if other.job == link.detail.parent]
    return named[0] if named else candidates[0] if len(candidates) == 1 else None


@cached
def _children(snapshot: Snapshot, run: Run) -> list[Run]:
    found = (
        child for child in _used(snapshot, _load(snapshot, _CHILDREN, key=run.run_key)) if child.parent is run
    )
    return sorted(map(preferred_report, found), key=lambda child: child.events[0].order)


@cached
def _has_failed_child(snapshot: Snapshot, run: Run) -> bool:
    failure = snapshot.connection.execute(_ONE_FAILED_CHILD, {"key": run.run_key, "at": snapshot.at}).first()
    if failure:
        snapshot.rely_on(*failure)
    return failure is not None


@cached
def _earlier_durations(snapshot: Snapshot, run: Run) -> list[timedelta]:
    starts = events_where(snapshot, run.job_id, run.started_at - TICK, _starts_a_completed_run, True)
    return [earlier.ends[0].event_time - earlier.started_at for _, earlier in islice(starts, DURATIONS_KEPT)]


def _starts_a_completed_run(snapshot: Snapshot, event: RunEvent, run: Run) -> list[bool]:
    is_start = event is run.events[0] and event.state is State.START
    return [is_start and bool(run.ends) and run.ends[0].state is State.COMPLETE]


def _lists_children(snapshot: Snapshot, event: RunEvent, run: Run) -> list[bool]:
    return [bool(event.spec.child_order)]


def _runs_in_span(
    snapshot: Snapshot, query: Select[*tuple[Any, ...]], job_id: int, since: datetime, until: datetime
) -> Iterator[Run]:
    """A span that has to be widened is doubled, so that a few queries serve all of a job's datasets."""
    read_since, runs = snapshot.memo.get((query, job_id, until), (LATEST, []))
    if since < read_since:
        read_since = since if read_since == LATEST else since - min(until - since, since - EARLIEST)
        loaded = _load(
            snapshot,
            query,
            job_id=job_id,
            since=read_since,
            top=until,
            failed_since=snapshot.now - RETRY_WAIT,
        )
        runs = sorted(
            (run for run in loaded if run.job_id == job_id),
            key=lambda run: run.events[-1].order,
            reverse=True,
        )
        snapshot.memo[query, job_id, until] = read_since, runs
    for run in takewhile(lambda run: run.events[-1].event_time >= since, runs):
        snapshot.rely_on(job_id, run.started_at)
        yield run


def _used(snapshot: Snapshot, runs: list[Run]) -> list[Run]:
    for run in runs:
        snapshot.rely_on(run.job_id, run.started_at)
    return runs


def _known_runs(snapshot: Snapshot) -> dict[int, list[Run]]:
    known: dict[int, list[Run]] = snapshot.memo.setdefault(RUNS, {})
    return known


def _segment(snapshot: Snapshot, job_id: int, at: datetime) -> Segment:
    segments: list[Segment] = snapshot.memo.setdefault((Segment, job_id), [])
    if not segments:
        # Most questions are about the latest few runs, so one page answers them all.
        segments.append(Segment(job_id, snapshot.at))
        segments[0].has(snapshot, 0)
    covering = next((segment for segment in segments if segment.covers(at)), None)
    if covering is None:
        segments.append(covering := Segment(job_id, at))
    return covering


def _load(snapshot: Snapshot, query: Select[*tuple[Any, ...]], **parameters: Any) -> list[Run]:
    """Each query returns whole runs. A run is built once per snapshot, so runs compare by identity."""
    known = _known_runs(snapshot)
    rows_by_key: dict[int, dict[int, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for run_key, job_id, *row in snapshot.connection.execute(query, parameters | {"at": snapshot.at}).all():
        rows_by_key[run_key][job_id].append(row)
    for run_key, by_job in rows_by_key.items():
        if run_key not in known:
            known[run_key] = [_run(snapshot, job_id, run_key, by_job[job_id]) for job_id in sorted(by_job)]
    return [run for run_key in rows_by_key for run in known[run_key]]


def _run(snapshot: Snapshot, job_id: int, run_key: int, rows: list[Any]) -> Run:
    specs: dict[int, JobSpec] = snapshot.memo.setdefault(JobSpec, {})
    events = []
    for _, digest, state, event_time, arrived_at, parent_key, detail, shape_key, shape in rows:
        if shape_key not in specs:
            specs[shape_key] = _SPEC.decode(shape)
        spec, facts = specs[shape_key], _FACTS.decode(detail)
        events.append(RunEvent(digest, _STATES[state], event_time, arrived_at, parent_key, spec, facts))
    events.sort(key=attrgetter("order"))
    run_id, superseded = max(row[0] for row in rows), []
    if any(event.spec.is_polled for event in events):
        reported = {event.state for event in events if not event.spec.is_polled}
        polled = (event for event in events if event.spec.is_polled and not event.detail.was_skipped)
        superseded = [event for event in polled if event.state in reported]
        events = [event for event in events if event not in superseded]
    times = [event.event_time for event in superseded]
    return Run(job_id, run_key, run_id, events, _history(snapshot), times)


@cached
def _history(snapshot: Snapshot) -> StoredHistory:
    return StoredHistory(snapshot, snapshot.now, snapshot.memo)
