"""A job that gave up waiting for a run which never started is no cause of its own."""

from dataclasses import replace

from lineage.attempts import Attempt
from lineage.facts import DataInterval
from lineage.producers.registry import reconciler_of
from lineage.runs.attempts import has_succeeded_since
from lineage.schedules.missed import miss_since
from lineage.schedules.sources import MOST_GRACE
from lineage.snapshot import Snapshot, cached
from lineage.status.faults import Fault
from lineage.status.missed_faults import missed_fault
from lineage.status.partition_loads import is_still_owed
from lineage.timestamps import TICK


@cached
def awaited_miss(snapshot: Snapshot, failure: Attempt) -> Fault | None:
    # It may give up before the other run's grace has ended.
    until = min(snapshot.at, failure.ended_at + MOST_GRACE)
    for awaited in reconciler_of(failure.run).awaited(failure.run):
        dates = awaited.logical_dates
        if awaited.scheduled_job is None or not dates:
            continue
        miss = miss_since(snapshot, awaited.scheduled_job.key, min(dates) - TICK, until)
        if miss and miss.due_at <= failure.ended_at:
            intervals = tuple(DataInterval(date, date) for date in sorted(dates))
            fault = replace(
                missed_fault(snapshot, miss, None, None), intervals=intervals, awaited_job_id=awaited.job.key
            )
            has_run = has_succeeded_since(snapshot, awaited.job.key, failure.ended_at, snapshot.at)
            return replace(fault, is_fixed=has_run and not is_still_owed(snapshot, fault, snapshot.at))
    return None
