"""Which jobs load one partition for each data interval."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import combinations, islice, pairwise, takewhile

from lineage.attempts import Run
from lineage.facts import DataInterval
from lineage.graph.edges import outputs_of, overwrites
from lineage.graph.environments import production_runs
from lineage.graph.sql_inputs import query_text
from lineage.names import Name
from lineage.producers.logical_dates import (
    DAY,
    MONTH,
    PARTS_OF_DATES,
    WHOLE_DATES,
    date_formats_in,
    without_dates,
)
from lineage.producers.registry import reconciler_of
from lineage.runs.attempts import period_holder, successes_before
from lineage.runs.intervals import Trouble, failed_intervals, first_backfilled_at, uncovered_intervals
from lineage.runs.polled import reported_successes
from lineage.schedules.sources import declared_job, due_times_after, schedule_of
from lineage.schedules.states import catching_up_since
from lineage.snapshot import Snapshot, cached
from lineage.timestamps import EARLIEST, TICK
from lineage.timetables import Base
from lineage.traversal import reachable

ONE_DAY = timedelta(days=1)
# A day on which the clocks go forward.
SHORTEST_DAY = timedelta(hours=23)
RUNS_COMPARED = 3
STEPS_COMPARED = 8


@dataclass(frozen=True)
class Partitioning:
    """How a job's runs divide time."""

    job_id: int
    # The job whose events name the intervals: this one, or the one that it runs in.
    loader_id: int
    # The job that starts the loader.
    scheduler_id: int | None
    timetable: Base | None
    # Every run with the same logical day loads the same partition.
    is_by_day: bool = False
    # One run loads several intervals, each of which may fail alone.
    is_batched: bool = False
    # Where only a backfill shows it, the failures that had been closed by then stay closed.
    since: datetime = EARLIEST
    # Each run's command names its days, so their ranges may overlap.
    names_days: bool = False

    def starts_alike(self, start: datetime) -> tuple[datetime, datetime]:
        """The first and last logical date that stand for the same partition."""
        midnight = start.replace(hour=0, minute=0, second=0, microsecond=0)
        return (midnight, midnight + ONE_DAY - TICK) if self.is_by_day else (start, start)


@dataclass(frozen=True)
class Window:
    """The intervals of its inputs that one run reads: its own, and those that fell due since its last."""

    own: tuple[datetime, datetime]
    after: datetime
    until: datetime

    def holds(self, interval: DataInterval) -> bool:
        return self.own[0] <= interval.start <= self.own[1] or self.follows(interval)

    def follows(self, interval: DataInterval) -> bool:
        """Whether the run is the first that was due after the interval."""
        return self.after < interval.end <= self.until


def interval_of(run: Run) -> DataInterval | None:
    period = period_holder(run).period
    return period.interval if period else None


@cached
def partitioning_of(snapshot: Snapshot, job_id: int, dataset: Name | None) -> Partitioning | None:
    """By the job's latest runs. None if its next success makes up for a failure."""
    is_declared = declared_job(snapshot, job_id).is_partitioned
    runs = list(islice(production_runs(snapshot, job_id, snapshot.at), RUNS_COMPARED))
    if is_declared is False:
        return None
    if any(run.traits.is_selectable and run.final_attempt.event.detail.batches for run in runs):
        return Partitioning(job_id, job_id, None, None, is_batched=True)
    if not any(map(interval_of, runs)):
        return None
    # A run that fails early may send neither its SQL nor its tables.
    runs += [success.run for success in islice(successes_before(snapshot, job_id, snapshot.at), 1)]
    if any(run.is_polled for run in runs):
        runs += islice(reported_successes(snapshot, job_id, snapshot.at), RUNS_COMPARED)
    writes = [run for run in runs if dataset and dataset in outputs_of(snapshot, run)]
    if dataset and writes and not is_declared and all(overwrites(snapshot, run, dataset) for run in writes):
        return None
    loader = period_holder(next(run for run in runs if interval_of(run)))
    scheduler = reconciler_of(loader).scheduled_job(loader)
    # A day that a command names is that of all the jobs it selects, also of those that it does not get to.
    selection = loader.parent if loader.period and loader.period.named_until else None
    scheduler_id = scheduler.key if scheduler else (selection or loader).job_id
    formats = _date_formats(snapshot, runs)
    is_named = any(event.detail.names_partition for run in runs for event in run.events)
    # A job that is safe to run twice works out by itself what is new.
    signs = first_backfilled_at(snapshot, scheduler_id), catching_up_since(snapshot, scheduler_id)
    backfilled_at = None if runs[0].traits.is_idempotent else min(filter(None, signs), default=None)
    is_dated = is_declared or formats or is_named or (selection and _has_dated_input(snapshot, runs))
    since = EARLIEST if is_dated else backfilled_at
    if since is None:
        return None
    schedule = None if selection else schedule_of(snapshot, scheduler_id, snapshot.at)
    timetable = schedule.timetable if schedule else None
    is_by_day = (
        formats <= {DAY, MONTH, "%m%d", "%d"}
        if formats
        else timetable is None or shortest_step(timetable, loader.started_at) >= SHORTEST_DAY
    )
    return Partitioning(
        job_id, loader.job_id, scheduler_id, timetable, is_by_day, since=since, names_days=bool(selection)
    )


def dated_partitioning(snapshot: Snapshot, job_id: int) -> Partitioning | None:
    """Where its work is known to depend on the interval, even if it overwrites its tables."""
    partitioning = partitioning_of(snapshot, job_id, None)
    return partitioning if partitioning and partitioning.since == EARLIEST else None


def window_of(partitioning: Partitioning, interval: DataInterval) -> Window:
    after = interval.start
    if after == interval.end:
        timetable = partitioning.timetable
        step = shortest_step(timetable, after) if timetable else ONE_DAY
        # Far enough back to pass a weekend.
        earlier = due_times_after(timetable, after - 4 * step) if timetable else ()
        after = max(
            takewhile(lambda due_time: due_time <= interval.end - step / 2, earlier), default=after - step
        )
    return Window(partitioning.starts_alike(interval.start), after, interval.end)


def troubles_of(snapshot: Snapshot, partitioning: Partitioning) -> list[Trouble]:
    """The intervals for which the job, or a run around it, has ever failed."""
    around = {partitioning.loader_id, partitioning.scheduler_id or partitioning.loader_id}
    search = uncovered_intervals if partitioning.names_days else failed_intervals
    return [
        trouble
        for job_id in sorted(around)
        for trouble in search(snapshot, job_id, partitioning.loader_id)
        if trouble.since >= partitioning.since
    ]


def _has_dated_input(snapshot: Snapshot, runs: list[Run]) -> bool:
    """Whether the date is in the SQL of a view or a staging table that the same command builds for it."""

    def feeders(run: Run) -> list[Run]:
        staging = _overwriting(run.parent) if run.parent else {}
        return [staging[ref.dataset] for ref in run.inputs if ref.dataset in staging]

    return any(_date_formats(snapshot, [feeder]) for feeder in reachable(runs, feeders))


@cached
def _overwriting(selection: Run) -> dict[Name, Run]:
    return {ref.dataset: child for child in selection.children for ref in child.outputs if ref.overwrites}


def _date_formats(snapshot: Snapshot, runs: list[Run]) -> set[str]:
    """In which the runs' SQL holds their logical dates. A part of a date must also change from run to run."""
    queried = {
        (interval, frozenset(keys))
        for run in runs
        if (interval := interval_of(run))
        and (keys := [*filter(None, (event.spec.query_key for event in run.events))])
    }
    days = {interval.start.date() for interval, _ in queried}
    if len({keys for _, keys in queried}) == 1 and len(days) > 1:
        return set()
    texts = [
        (interval, " ".join(query_text(snapshot, key) for key in sorted(keys))) for interval, keys in queried
    ]
    formats = {form for interval, text in texts for form in date_formats_in(text, interval, WHOLE_DATES)}
    for (one, first), (two, second) in () if formats else combinations(texts, 2):
        own = date_formats_in(first, one, PARTS_OF_DATES) & date_formats_in(second, two, PARTS_OF_DATES)
        formats |= own - date_formats_in(first, two, PARTS_OF_DATES)
    for (one, first), (two, second) in combinations(texts, 2) if formats <= {DAY} else ():
        has_changed = one.start.hour != two.start.hour and without_dates(first) != without_dates(second)
        if has_changed and without_dates(first, (one, two)) == without_dates(second, (one, two)):
            formats.add("%H")
    return formats


def shortest_step(timetable: Base, around: datetime) -> timedelta:
    due_times = islice(due_times_after(timetable, around), STEPS_COMPARED)
    return min((later - earlier for earlier, later in pairwise(due_times)), default=ONE_DAY)
