"""The parts of a job's schedule that cannot be followed."""

from collections.abc import Iterator
from datetime import timedelta
from itertools import islice, pairwise

from lineage.graph.environments import production_runs
from lineage.graph.lookup import job_name
from lineage.graph.overrides import is_retired
from lineage.graph.parents import with_parent_jobs
from lineage.schedules.assets import never_updated
from lineage.schedules.missed import is_expected
from lineage.schedules.sources import DECLARED, reported_timetable, schedule_of
from lineage.snapshot import Snapshot, cached
from lineage.text import listed
from lineage.timestamps import format_duration

NAMES_LISTED = 3
RUNS_COMPARED = 10
LEAST_SILENCE = timedelta(hours=25)
DECLARE = "Declare its schedule in the config."


def schedule_gaps(snapshot: Snapshot, job_id: int) -> Iterator[tuple[str, str]]:
    """Of the job and those around it, each with its fix."""
    family = with_parent_jobs(snapshot, job_id, snapshot.at)
    if not any(is_expected(snapshot, member) for member in family):
        yield from _unexplained_silence(snapshot, family[-1])
    for member in family:
        schedule = schedule_of(snapshot, member, snapshot.at)
        if schedule and schedule.source == DECLARED:
            return
        timetable = reported_timetable(snapshot, member, snapshot.at)
        if not (timetable and (timetable.unread or timetable.assets) and (job := job_name(snapshot, member))):
            continue
        unseen = never_updated(snapshot, job.namespace, timetable.assets) if timetable.assets else []
        reason = timetable.unread or (unseen and f"no task is known to update {listed(unseen, NAMES_LISTED)}")
        if reason:
            yield f"Missed runs of {job.name} may go unnoticed: {reason}.", DECLARE


@cached
def _unexplained_silence(snapshot: Snapshot, job_id: int) -> list[tuple[str, str]]:
    """Without a schedule, a run that died before it could report looks like a day off."""
    runs = list(islice(production_runs(snapshot, job_id, snapshot.at), RUNS_COMPARED))
    if not runs or runs[0].streaming or runs[0].traits.schedules_children or is_retired(snapshot, job_id):
        return []
    pauses = [later.started_at - earlier.started_at for later, earlier in pairwise(runs)]
    silence = snapshot.now - runs[0].events[-1].event_time
    if silence <= max([LEAST_SILENCE, *pauses]):
        return []
    message = f"{runs[0].job.name} has not run for {format_duration(silence)}, and may have missed a run"
    return [(f"{message}: no schedule is known for it.", DECLARE)]
