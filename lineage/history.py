"""Reads runs from the store: backwards from an instant, a page at a time, or by their family ties."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import msgspec
from sqlalchemy import Select, func, select

from lineage import run_queries
from lineage.breadth_first import reachable
from lineage.facts import Detail, JobKind, Shape, State
from lineage.intake.derived import declarations_of
from lineage.runs import Run, RunEvent
from lineage.view import View, per_view
from sql.schema import jobs

GROWTH = 4
LEAVES = (JobKind.MODEL, JobKind.TEST)

_SHAPE = msgspec.json.Decoder(Shape)
_DETAIL = msgspec.json.Decoder(Detail)


@dataclass
class Segment:
    """A job's events at or before `top`, newest first and without holes."""

    top: datetime
    events: list[tuple[RunEvent, Run]] = field(default_factory=list)
    size: int = 0
    exhausted: bool = False

    def covers(self, instant: datetime) -> bool:
        reaches = self.exhausted or (bool(self.events) and self.events[-1][0].event_time <= instant)
        return instant <= self.top and reaches


def events_before(view: View, job_id: int, instant: datetime) -> Iterator[tuple[RunEvent, Run]]:
    """The job's events at or before the instant, newest first. Reads only as far as the caller goes."""
    segment = _segment(view, job_id, min(instant, view.at))
    index = 0
    while index < len(segment.events) or not segment.exhausted:
        if index == len(segment.events):
            _extend(view, job_id, segment)
            continue
        event, run = segment.events[index]
        if event.event_time <= instant:
            view.rely_on(job_id, event.event_time)
            if firsthand(view, run) is run:
                yield event, run
        index += 1


def runs_before(view: View, job_id: int, instant: datetime) -> Iterator[Run]:
    seen: set[Run] = set()
    for _, run in events_before(view, job_id, instant):
        if run not in seen:
            seen.add(run)
            yield run


def failed_runs(view: View, job_id: int, since: datetime, until: datetime, most: int) -> list[Run]:
    """The job's last runs that sent FAIL in the span, newest first. Reads none of the others."""
    runs = _used(view, _load(view, run_queries.OF_FAILED, job_id=job_id, since=since, top=until, size=most))
    own = (run for run in runs if run.job_id == job_id)
    return sorted(own, key=lambda run: run.events[-1].order, reverse=True)


def unsettled_runs(view: View, job_id: int, failed_since: datetime, events: int) -> list[Run]:
    """Among the job's last events, the runs that have not ended or have just failed. Reads no others."""
    rows = view.connection.execute(
        run_queries.RECENT_STATES, {"job_id": job_id, "at": view.at, "size": events}
    )
    last = {key: (state, at) for key, state, at in sorted(rows, key=lambda row: (row.event_time, row.state))}
    keys = (
        key
        for key, (state, at) in last.items()
        if state in (State.START, State.RUNNING) or (state == State.FAIL and at >= failed_since)
    )
    return [run for key in keys for run in runs_with_key(view, key) if run.job_id == job_id]


def start_after(view: View, job_id: int, instant: datetime) -> datetime | None:
    start: datetime | None = view.connection.scalar(
        run_queries.NEXT_START, {"job_id": job_id, "after": instant, "at": view.at}
    )
    view.rely_on(job_id, start)
    return start


def completions_after(view: View, job_id: int, instant: datetime) -> list[datetime]:
    """The times of the job's first few COMPLETE events after the instant."""
    ends = list(
        view.connection.scalars(run_queries.COMPLETIONS, {"job_id": job_id, "after": instant, "at": view.at})
    )
    view.rely_on(job_id, *ends)
    return ends


def latest_run(view: View, job_id: int, instant: datetime) -> Run | None:
    return next(runs_before(view, job_id, instant), None)


@per_view
def last_heard(view: View, namespace: str) -> datetime:
    """When any job of the namespace last sent an event, at the latest the view's instant."""
    newest = view.connection.scalar(select(func.max(jobs.c.last_seen)).where(jobs.c.namespace == namespace))
    return min(newest or view.at, view.at)


def declaration(view: View, job_id: int, instant: datetime) -> Run | None:
    """The job's latest job event, which describes it without being a run."""
    return latest_run(view, declarations_of(job_id), instant)


def runs_with_key(view: View, run_key: int) -> list[Run]:
    known = _known_runs(view)
    if run_key not in known:
        _load(view, run_queries.OF_RUN, key=run_key)
    return _used(view, known.setdefault(run_key, []))


@per_view
def other_reports(view: View, run: Run) -> list[Run]:
    """The same work as its artifacts tell it, or, for a run from artifacts, as its own events do."""
    work_key = run.latest(lambda event: event.detail.work_key)
    asked = {"key": work_key, "secondhand": not run.shape.secondhand}
    keys = view.connection.scalars(run_queries.REPORTS, asked).all() if work_key else ()
    return [each for key in keys for each in runs_with_key(view, key) if each.ends]


def firsthand(view: View, run: Run) -> Run:
    return next(iter(other_reports(view, run)), run) if run.shape.secondhand else run


@per_view
def parent_of(view: View, run: Run) -> Run | None:
    """Linked by run id where that is unambiguous: children sometimes misspell their parent's name."""
    link = run.parent_link
    if link is None or link.parent_key is None:
        return None
    candidates = [each for each in runs_with_key(view, link.parent_key) if each.job_id != run.job_id]
    named = [each for each in candidates if each.job == link.detail.parent]
    return named[0] if named else candidates[0] if len(candidates) == 1 else None


@per_view
def ancestors(view: View, run: Run) -> list[Run]:
    """The enclosing runs, innermost first."""
    chain = {run: None}
    while (parent := parent_of(view, run)) is not None and parent not in chain:
        chain[parent] = None
        run = parent
    return list(chain)[1:]


@per_view
def children(view: View, run: Run) -> list[Run]:
    loaded = _used(view, _load(view, run_queries.OF_CHILDREN, key=run.run_key))
    found = [child for child in loaded if parent_of(view, child) is run]
    return sorted((firsthand(view, child) for child in found), key=lambda child: child.events[0].order)


@per_view
def has_failed_child(view: View, run: Run) -> bool:
    """Cheaper than reading the children."""
    failure = view.connection.execute(run_queries.FAILED_CHILD, {"key": run.run_key, "at": view.at}).first()
    if failure:
        view.rely_on(*failure)
    return failure is not None


@per_view
def descendants(view: View, run: Run) -> list[Run]:
    return reachable([run], lambda each: () if each.kind in LEAVES else children(view, each))[1:]


def runs_relied_on(view: View) -> list[Run]:
    moments = view.moments or set()
    known = (run for runs in _known_runs(view).values() for run in runs)
    return [run for run in known if any((run.job_id, each.event_time) in moments for each in run.events)]


def _used(view: View, runs: list[Run]) -> list[Run]:
    for run in runs:
        view.rely_on(run.job_id, run.started_at)
    return runs


@per_view
def _known_runs(view: View) -> dict[int, list[Run]]:
    return {}


@per_view
def _known_shapes(view: View) -> dict[int, Shape]:
    return {}


@per_view
def _segments(view: View, job_id: int) -> list[Segment]:
    newest = Segment(view.at)
    _extend(view, job_id, newest)
    return [newest]


def _segment(view: View, job_id: int, instant: datetime) -> Segment:
    segments = _segments(view, job_id)
    covering = next((each for each in segments if each.top == instant or each.covers(instant)), None)
    if covering is None:
        segments.append(covering := Segment(instant))
    return covering


def _extend(view: View, job_id: int, segment: Segment) -> None:
    segment.size = segment.size * GROWTH or run_queries.FIRST_PAGE
    runs = _load(view, run_queries.OF_PAGE, job_id=job_id, top=segment.top, size=segment.size)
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


def _load(view: View, query: Select[*tuple[Any, ...]], **parameters: Any) -> list[Run]:
    """Each query returns whole runs. A run is built once per view, so runs compare by identity."""
    known = _known_runs(view)
    rows_by_key: dict[int, list[Any]] = defaultdict(list)
    for row in view.connection.execute(query, parameters | {"at": view.at}):
        rows_by_key[row.run_key].append(row)
    for run_key, rows in rows_by_key.items():
        if run_key not in known:
            job_ids = sorted({row.job_id for row in rows})
            known[run_key] = [_run(view, [row for row in rows if row.job_id == each]) for each in job_ids]
    return [run for run_key in rows_by_key for run in known[run_key]]


def _run(view: View, rows: list[Any]) -> Run:
    known_shapes = _known_shapes(view)
    events = []
    for row in rows:
        if row.shape_key not in known_shapes:
            known_shapes[row.shape_key] = _SHAPE.decode(row.body)
        times = row.event_time, row.arrived_at
        shape, detail = known_shapes[row.shape_key], _DETAIL.decode(row.detail)
        events.append(RunEvent(row.digest, State(row.state), *times, row.parent_key, shape, detail))
    events.sort(key=lambda event: event.order)
    return Run(rows[0].job_id, rows[0].run_key, max(row.run_id for row in rows), events)
