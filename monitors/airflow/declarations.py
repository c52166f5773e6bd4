"""Job events for the DAGs that have not run, and for the schedules that no run has reported yet."""

from collections.abc import Callable, Iterator
from datetime import datetime

from lineage.graph.lookup import job_name
from lineage.runs.history import latest_run
from lineage.schedules.sources import reported_timetable
from lineage.snapshot import Snapshot, open_snapshot
from lineage.timetables import Base, Unscheduled
from monitors.airflow.answers import Dag
from monitors.airflow.filling import Filler
from monitors.airflow.timetables import NONE, Serialised, agrees, has_no_schedule, timetable_from


def declare_dags(filler: Filler, has_calls_left: Callable[[], bool], *, is_first: bool) -> None:
    now = filler.clock()
    with open_snapshot(filler.store, filler.settings, now) as snapshot:
        news = list(_undeclared(snapshot, filler))
    events = []
    for dag, is_new in news:
        # One that was paused before we came is not awaited. A new one that nobody unpauses is.
        is_awaited = not dag.is_paused or (is_new and not is_first)
        if is_awaited and not has_calls_left():
            continue
        timetable = _timetable_of(filler, dag, now) if is_awaited else None
        if is_new or timetable is not None:
            events.append(filler.sender.declaration(dag, timetable, now))
    filler.append(events)


def withdraw_dags(filler: Filler) -> None:
    """For DAGs that were filed under a wrong namespace, where they will never run."""
    now, events = filler.clock(), []
    with open_snapshot(filler.store, filler.settings, now) as snapshot:
        for dag in filler.dags.values():
            job_id = filler.sender.job_of(dag.dag_id).key
            run = latest_run(snapshot, job_id, snapshot.at)
            if _is_timed(reported_timetable(snapshot, job_id, snapshot.at)) and (
                run is None or run.is_polled
            ):
                events.append(filler.sender.declaration(dag, NONE, now))
    filler.append(events)


def _undeclared(snapshot: Snapshot, filler: Filler) -> Iterator[tuple[Dag, bool]]:
    """Each with whether it is unknown altogether."""
    for dag in (dag for dag in filler.dags.values() if not dag.is_removed):
        job_id = filler.sender.job_of(dag.dag_id).key
        known = reported_timetable(snapshot, job_id, snapshot.at)
        is_new = known is None and job_name(snapshot, job_id) is None
        if is_new or _has_another_schedule(
            filler, dag, known, max(snapshot.now, filler.airflow.answered_at or snapshot.now)
        ):
            yield dag, is_new


def _has_another_schedule(filler: Filler, dag: Dag, known: Base | None, now: datetime) -> bool:
    if dag.has_import_errors or (known and known.waits_for_assets):
        return False
    if dag.next_due_at is None:
        return _is_timed(known) and _runs_no_more(filler, dag, now)
    # A due time that has passed may be from before the schedule that a run has just reported.
    return known is None or (dag.next_due_at > now and not agrees(known, dag, now))


def _runs_no_more(filler: Filler, dag: Dag, now: datetime) -> bool:
    """Airflow also names no next run while a DAG is at its limit of active runs."""
    details = filler.definitions.known_details(dag.dag_id)
    known_end = details.end_date if details else None
    return has_no_schedule(dag) or (known_end is not None and known_end < now)


def _timetable_of(filler: Filler, dag: Dag, now: datetime) -> Serialised | None:
    details = filler.definitions.details(dag.dag_id, now)
    if dag.next_due_at is None:
        return NONE if _runs_no_more(filler, dag, now) else None
    return timetable_from(dag, details, dag.next_due_at, now)


def _is_timed(timetable: Base | None) -> bool:
    return timetable is not None and not isinstance(timetable, Unscheduled)
