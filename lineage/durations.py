"""How long a job usually takes, and how long a silent run is waited for."""

from datetime import timedelta
from itertools import islice
from statistics import median

from lineage.facts import State
from lineage.history import runs_before
from lineage.instants import TICK
from lineage.runs import Run
from lineage.view import View, per_view

SAMPLES = 10
RUNS_SEARCHED = 50
LOST_FACTOR = 4
# The least wait, by how many durations are known. The last applies to three or more.
LEAST_WAIT = (timedelta(hours=24), timedelta(hours=6), timedelta(hours=6), timedelta(hours=1))
OVERRUN_SAMPLES = 5
LEAST_OVERRUN = timedelta(minutes=10)


@per_view
def earlier_durations(view: View, run: Run) -> list[timedelta]:
    earlier = islice(runs_before(view, run.job_id, run.started_at - TICK), RUNS_SEARCHED)
    whole = (each for each in earlier if each.events[0].state is State.START and each.ends)
    completed = (each for each in whole if each.ends[0].state is State.COMPLETE)
    return [each.ends[0].event_time - each.started_at for each in islice(completed, SAMPLES)]


def usual_duration(view: View, run: Run) -> timedelta:
    seconds = [each.total_seconds() for each in earlier_durations(view, run)]
    return timedelta(seconds=median(seconds or [0]))


def overrun_limit(view: View, run: Run) -> timedelta | None:
    """How long the run may take before that is worth showing. One freak among the earlier runs is ignored."""
    durations, usual = sorted(earlier_durations(view, run)), usual_duration(view, run)
    if len(durations) < OVERRUN_SAMPLES:
        return None
    return max(2 * usual, 1.5 * durations[-2], usual + LEAST_OVERRUN)


def patience(view: View, run: Run) -> timedelta:
    """The silence after which an open run counts as lost."""
    durations = earlier_durations(view, run)
    least = LEAST_WAIT[min(len(durations), len(LEAST_WAIT) - 1)]
    return max(least, LOST_FACTOR * max(durations, default=timedelta()))
