"""How long after its start we hear of a run, where the tool sends everything when it exits."""

from datetime import timedelta
from itertools import islice

from lineage.graph.environments import production_runs
from lineage.producers.registry import reconciler_of
from lineage.runs.history import latest_run
from lineage.snapshot import Snapshot, cached
from lineage.timestamps import LATEST
from lineage.timetables import Base

# Enough to hold the nightly run of a project that also runs a few models every hour.
RUNS_SEARCHED = 40
RUNS_COMPARED = 7
NEAR_DUE_TIME = timedelta(minutes=15)


@cached
def reporting_delay(snapshot: Snapshot, job_id: int, timetable: Base) -> timedelta:
    """The longest of its last scheduled runs. Sooner than that, a run under way would count as missed."""
    last = latest_run(snapshot, job_id, snapshot.at)
    if last is None or not last.traits.selects_children:
        return timedelta()
    recent = islice(production_runs(snapshot, job_id, snapshot.at), RUNS_COMPARED)
    telling = next((run for run in recent if run.children), None)
    if telling is None or not reconciler_of(telling).reports_only_at_exit(telling):
        return timedelta()
    runs = list(islice(production_runs(snapshot, job_id, snapshot.at), RUNS_SEARCHED))
    scheduled = [
        run
        for run in runs
        if (timetable.after(run.started_at - NEAR_DUE_TIME) or LATEST) <= run.started_at + NEAR_DUE_TIME
    ]
    return max(run.events[-1].event_time - run.started_at for run in (scheduled or runs)[:RUNS_COMPARED])
