"""A dataset's writers: the last write of each, what has gone wrong since, and which write is its build."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice, takewhile

from lineage.attempts import UNSETTLED, Attempt, Run
from lineage.facts import Effect, Outcome, Role, Storage
from lineage.graph.edges import inputs_of, jobs_touching, only_empties, outputs_of, overwrites, sources_of
from lineage.graph.environments import is_development_run
from lineage.graph.job_datasets import RECENT_RUNS, attempts_from, attempts_on
from lineage.graph.overrides import is_out_of_service
from lineage.names import Name
from lineage.runs.attempts import attempts_before, due_at_of, is_backfill
from lineage.runs.history import completions_after
from lineage.schedules.partitions import dated_partitioning
from lineage.snapshot import Snapshot, cached
from lineage.timestamps import EARLIEST, TICK
from lineage.traversal import reachable

# A writer that others have taken over from stops counting after this long, if not sooner.
REPLACED_AFTER = timedelta(days=35)
# A table whose writes we never see is taken to hold still for this long.
UNSEEN_VERSION_LASTS = timedelta(hours=1)
# Without closing events from their parent, this many runs of a mapped job are read.
MAPPED_RUNS = 3


@dataclass(frozen=True, eq=False)
class WriterRecord:
    """One job's last write of one dataset, and what has gone wrong that no write has cleared."""

    job_id: int
    # The last write for the current interval, or else the last backfill.
    write: Attempt | None = None
    # Newest first.
    unsuccessful: Sequence[Attempt] = ()
    backfills: Sequence[Attempt] = ()

    @property
    def written_at(self) -> datetime:
        return self.write.ended_at if self.write else EARLIEST

    @property
    def latest_attempts(self) -> list[Attempt]:
        """The write and the latest attempt that went wrong, which between them tell what the job reads."""
        return [attempt for attempt in (self.write, *self.unsuccessful[:1]) if attempt]


@cached
def writer_records(snapshot: Snapshot, dataset: Name, at: datetime) -> list[WriterRecord]:
    records = []
    for job_id, span in jobs_touching(snapshot, dataset, Role.WRITES).items():
        if span.first_seen <= at and not is_out_of_service(snapshot, job_id):
            newest = next(attempts_on(snapshot, job_id, Role.WRITES, dataset, at), None)
            records.append(_record(snapshot, newest, dataset) if newest else WriterRecord(job_id))
    return records


def job_record(snapshot: Snapshot, job_id: int, at: datetime) -> WriterRecord:
    """The same for all of a job's runs, whatever they wrote."""
    newest = next(_settled_attempts(snapshot, job_id, at), None)
    return _record(snapshot, newest, None) if newest else WriterRecord(job_id)


@cached
def latest_build(snapshot: Snapshot, dataset: Name, at: datetime) -> Attempt | None:
    """The write that made the dataset's version at that time."""
    records = writer_records(snapshot, dataset, at)
    whole = [
        write for record in records for write in record.backfills[:1] if _is_whole(snapshot, write, dataset)
    ]
    return max(
        (*whole, *(record.write for record in records if record.write)),
        key=lambda write: (write in whole or not is_backfill(snapshot, write.run), write.event.order),
        default=None,
    )


def last_write(snapshot: Snapshot, dataset: Name) -> Attempt | None:
    """For display. The build, or failing that the last by a job that has since been retired or removed."""
    if build := latest_build(snapshot, dataset, snapshot.at):
        return build
    newest = (
        next(attempts_on(snapshot, job_id, Role.WRITES, dataset, snapshot.at), None)
        for job_id in jobs_touching(snapshot, dataset, Role.WRITES)
        if is_out_of_service(snapshot, job_id)
    )
    writes = (_record(snapshot, attempt, dataset).write for attempt in newest if attempt)
    return max(filter(None, writes), key=lambda write: write.event.order, default=None)


def _is_whole(snapshot: Snapshot, backfill: Attempt, dataset: Name) -> bool:
    """A job that replaces its table, with no date in its SQL, does the same in a backfill as in any run."""
    return overwrites(snapshot, backfill.run, dataset) and not dated_partitioning(
        snapshot, backfill.run.job_id
    )


def recent_writes(snapshot: Snapshot, dataset: Name, at: datetime) -> list[Attempt]:
    """Each writer's last, and its backfills since."""
    records = writer_records(snapshot, dataset, at)
    return [write for record in records for write in (record.write, *record.backfills) if write]


def is_dropped(snapshot: Snapshot, dataset: Name, at: datetime) -> bool:
    build = latest_build(snapshot, dataset, at)
    return build is not None and outputs_of(snapshot, build.run)[dataset].effect is Effect.DROPS


def storage_of(snapshot: Snapshot, dataset: Name, at: datetime) -> Storage:
    attempt = latest_attempt(snapshot, dataset, at)
    ref = outputs_of(snapshot, attempt.run).get(dataset) if attempt else None
    return ref.storage if ref else Storage.TABLE


def latest_attempt(snapshot: Snapshot, dataset: Name, at: datetime) -> Attempt | None:
    """The build, or if there is none, an attempt that went wrong."""
    failures = (
        record.unsuccessful[0] for record in writer_records(snapshot, dataset, at) if record.unsuccessful
    )
    return latest_build(snapshot, dataset, at) or next(failures, None)


def live_writers(snapshot: Snapshot, dataset: Name, at: datetime) -> list[WriterRecord]:
    """Those that no other job has taken over from."""
    records, build = writer_records(snapshot, dataset, at), latest_build(snapshot, dataset, at)
    if build is None or len(records) == 1:
        return records
    live, read_later = set(), set()
    for record in sorted(records, key=lambda record: record.written_at, reverse=True):
        if record.write and (
            record.job_id == build.run.job_id or not is_replaced(snapshot, record, build, dataset)
        ):
            run, span = record.write.run, jobs_touching(snapshot, dataset, Role.WRITES)[record.job_id]
            sources = frozenset(sources_of(snapshot, run, dataset))
            # Some producers name a job anew for every run. The next one to read the same tables succeeds it.
            has_run_once = span.first_seen >= run.started_at and not record.unsuccessful
            if not (has_run_once and sources in read_later):
                live.add(record)
            read_later.add(sources)
    return [record for record in records if record in live]


def is_replaced(snapshot: Snapshot, record: WriterRecord, build: Attempt, dataset: Name) -> bool:
    if record.write is None or build.ended_at - record.written_at > REPLACED_AFTER:
        return True
    if only_empties(snapshot, build.run, dataset):
        return False
    return overwrites(snapshot, build.run, dataset) or record.written_at < _writing_since(
        snapshot, build, dataset
    )


@cached
def version_ends_at(snapshot: Snapshot, dataset: Name, at: datetime) -> datetime:
    """The last time at which a test still speaks for the rows of that time. A view follows its inputs."""

    def seen_through(table: Name) -> Iterable[Name]:
        build = latest_build(snapshot, table, at)
        is_view = build is not None and storage_of(snapshot, table, at) is not Storage.TABLE
        return inputs_of(snapshot, build.run) if build and is_view else ()

    ends = [snapshot.at]
    for table in reachable([dataset], seen_through) if at < snapshot.at else ():
        if replaced_at := _next_write(snapshot, table, at):
            ends.append(replaced_at - TICK)
        if latest_build(snapshot, table, at) is None:
            ends.append(at + UNSEEN_VERSION_LASTS)
    return max(at, min(ends))


def _next_write(snapshot: Snapshot, dataset: Name, at: datetime) -> datetime | None:
    build, newest = latest_build(snapshot, dataset, at), latest_build(snapshot, dataset, snapshot.at)
    if newest is build:
        return None
    writers = jobs_touching(snapshot, dataset, Role.WRITES)
    ends = heapq.merge(*(completions_after(snapshot, job_id, at) for job_id in writers))
    # A write whose closing event went missing has no completion.
    latest = max(at, newest.ended_at) if newest else at
    earlier = takewhile(lambda end: end < latest, ends)
    return next((end for end in earlier if latest_build(snapshot, dataset, end) is not build), latest)


@cached
def _writing_since(snapshot: Snapshot, build: Attempt, dataset: Name) -> datetime:
    """When the build's job made the first of its last few writes, if it has made that many."""
    attempts = attempts_from(snapshot, build, Role.WRITES, dataset, build.ended_at - REPLACED_AFTER)
    writes = (attempt.ended_at for attempt in attempts if attempt.outcome is Outcome.SUCCEEDED)
    return next(islice(writes, RECENT_RUNS - 1, None), EARLIEST)


@cached
def _record(snapshot: Snapshot, newest: Attempt, dataset: Name | None) -> WriterRecord:
    writes: dict[int | None, list[Attempt]] = {}
    current, backfills, unsuccessful = None, [], []
    for attempt in _back_to_last_write(snapshot, newest, dataset):
        later_writes = writes.setdefault(attempt.run.map_index, [])
        if attempt.outcome is not Outcome.SUCCEEDED:
            if not any(_clears(snapshot, write, attempt) for write in later_writes):
                unsuccessful.append(attempt)
            continue
        later_writes.append(attempt)
        if is_backfill(snapshot, attempt.run):
            backfills.append(attempt)
        elif not _is_under_way(snapshot, attempt, newest, dataset):
            current = current or attempt
    return WriterRecord(newest.run.job_id, current or next(iter(backfills), None), unsuccessful, backfills)


def _back_to_last_write(snapshot: Snapshot, newest: Attempt, dataset: Name | None) -> Iterator[Attempt]:
    """A mapped job's write is all its indexes in one scheduled run."""
    scheduled_runs = set()
    for attempt in _attempts_from(snapshot, newest, dataset, EARLIEST):
        yield attempt
        run = attempt.run
        if attempt.outcome is not Outcome.SUCCEEDED or is_backfill(snapshot, run):
            continue
        if run.map_index is None:
            return
        if _is_under_way(snapshot, attempt, newest, dataset):
            continue
        scheduled_runs.add(run.scheduled_run_id)
        if (run.parent and run.parent.ends) or len(scheduled_runs) >= MAPPED_RUNS:
            began_at = min(due_at_of(run), run.parent.started_at if run.parent else run.started_at)
            rest = islice(_attempts_from(snapshot, attempt, dataset, began_at), 1, None)
            yield from (other for other in rest if other.run.scheduled_run_id == run.scheduled_run_id)
            return


def _is_under_way(snapshot: Snapshot, index: Attempt, newest: Attempt, dataset: Name | None) -> bool:
    """Whether other indexes that write the dataset ended after the newest attempt of a past time."""
    parent = index.run.parent if dataset and index.run.map_index is not None else None
    last_ends = _last_ends_in(snapshot, parent, index.run.job) if parent else {}
    return dataset in last_ends and last_ends[dataset] > newest.ended_at


@cached
def _last_ends_in(snapshot: Snapshot, parent: Run, job: Name) -> dict[Name | None, datetime]:
    attempts = (run.final_attempt for run in parent.children_by_name.get(job.name, ()))
    return {
        dataset: attempt.ended_at
        for attempt in sorted(attempts, key=lambda attempt: attempt.ended_at)
        if attempt.outcome in (Outcome.SUCCEEDED, Outcome.FAILED)
        for dataset in outputs_of(snapshot, attempt.run)
    }


def _attempts_from(
    snapshot: Snapshot, newest: Attempt, dataset: Name | None, since: datetime
) -> Iterator[Attempt]:
    if dataset:
        return attempts_from(snapshot, newest, Role.WRITES, dataset, since)
    earlier = _settled_attempts(snapshot, newest.run.job_id, max(newest.ended_at, newest.event.event_time))
    recent = takewhile(lambda attempt: attempt.event.event_time >= since, earlier)
    return (attempt for attempt in recent if attempt.event.order <= newest.event.order)


def _settled_attempts(snapshot: Snapshot, job_id: int, at: datetime) -> Iterator[Attempt]:
    return (
        attempt
        for attempt in attempts_before(snapshot, job_id, at)
        if attempt.outcome not in UNSETTLED and not is_development_run(snapshot, attempt.run)
    )


def _clears(snapshot: Snapshot, write: Attempt, failure: Attempt) -> bool:
    if write.ended_at <= failure.ended_at:
        return False
    return not is_backfill(snapshot, write.run) or due_at_of(write.run) >= due_at_of(failure.run)
