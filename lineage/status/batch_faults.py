"""The batches that a run failed to load, and that no later run has loaded."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from itertools import chain, takewhile

from lineage.attempts import Attempt
from lineage.facts import Batch, DataInterval
from lineage.names import Name
from lineage.runs.history import completions_after, latest_run, preferred_report, unsuccessful_runs
from lineage.snapshot import Snapshot, cached
from lineage.status.faults import Fault, run_failure
from lineage.timestamps import EARLIEST, LATEST


def batch_faults(snapshot: Snapshot, job_id: int, dataset: Name | None, at: datetime) -> list[Fault]:
    """Each batch by its latest failure."""
    latest = {
        DataInterval(batch.start, batch.end): failure
        for failure in _failures(snapshot, job_id)
        for batch in failure.event.detail.batches
        if not batch.is_loaded and failure.ended_at <= at
    }
    return [
        replace(run_failure(snapshot, failure, dataset, is_partition=True), intervals=(interval,))
        for interval, failure in sorted(latest.items(), key=lambda pair: pair[0])
        if at < _loaded_at(snapshot, failure, interval)
    ]


@cached
def _failures(snapshot: Snapshot, job_id: int) -> list[Attempt]:
    """Oldest first."""
    runs = dict.fromkeys(map(preferred_report, unsuccessful_runs(snapshot, job_id, EARLIEST, snapshot.at)))
    return [run.final_attempt for run in runs if run.final_attempt.event.detail.batches][::-1]


@cached
def _loaded_at(snapshot: Snapshot, failure: Attempt, interval: DataInterval) -> datetime:
    def loads_it(attempt: Attempt) -> bool:
        return attempt.ended_at > failure.ended_at and any(map(covers, attempt.event.detail.batches))

    def covers(batch: Batch) -> bool:
        return batch.is_loaded and batch.start <= interval.start < batch.end

    # A run that fails on one batch still loads the others.
    partly = next(
        (other.ended_at for other in _failures(snapshot, failure.run.job_id) if loads_it(other)), LATEST
    )
    later = takewhile(lambda attempt: attempt.ended_at < partly, _completed_after(snapshot, failure))
    return next((attempt.ended_at for attempt in later if loads_it(attempt)), partly)


def _completed_after(snapshot: Snapshot, failure: Attempt) -> Iterator[Attempt]:
    job_id = failure.run.job_id
    ends = completions_after(snapshot, job_id, failure.ended_at)
    return chain.from_iterable(
        run.attempts.values() for end in ends if (run := latest_run(snapshot, job_id, end))
    )
