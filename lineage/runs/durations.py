"""How long a job usually takes, and how long a silent run is waited for."""

from datetime import timedelta
from itertools import islice
from statistics import median

from lineage.attempts import Run
from lineage.facts import State
from lineage.runs.history import runs_before
from lineage.snapshot import Snapshot, cached
from lineage.timestamps import TICK

SAMPLES = 10
RUNS_SEARCHED = 50
LOST_FACTOR = 4
# The least wait, by how many durations are known. The last applies to three or more.
LEAST_WAIT = (timedelta(hours=24), timedelta(hours=6), timedelta(hours=6), timedelta(hours=1))
OVERRUN_SAMPLES = 5
LEAST_OVERRUN = timedelta(minutes=10)


@cached
def earlier_durations(snapshot: Snapshot, run: Run) -> list[timedelta]:
    earlier = islice(runs_before(snapshot, run.job_id, run.started_at - TICK), RUNS_SEARCHED)
    whole = (each for each in earlier if each.events[0].state is State.START and each.ends)
    completed = (each for each in whole if each.ends[0].state is State.COMPLETE)
    return [each.ends[0].event_time - each.started_at for each in islice(completed, SAMPLES)]


def usual_duration(snapshot: Snapshot, run: Run) -> timedelta:
    seconds = [each.total_seconds() for each in earlier_durations(snapshot, run)]
    return timedelta(seconds=median(seconds or [0]))


def overrun_limit(snapshot: Snapshot, run: Run) -> timedelta | None:
    """How long the run may take before that is worth showing. One freak among the earlier runs is ignored."""
    durations, usual = sorted(earlier_durations(snapshot, run)), usual_duration(snapshot, run)
    if len(durations) < OVERRUN_SAMPLES:
        return None
    return max(2 * usual, 1.5 * durations[-2], usual + LEAST_OVERRUN)


def timeout_of(snapshot: Snapshot, run: Run) -> timedelta:
    """The silence after which an open run counts as lost."""
    durations = earlier_durations(snapshot, run)
    least = LEAST_WAIT[min(len(durations), len(LEAST_WAIT) - 1)]
    return max(least, LOST_FACTOR * max(durations, default=timedelta()))
