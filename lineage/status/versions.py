"""One job's record on one dataset: its last write, and the troubles that no write has cleared."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from lineage.facts import Effect, Outcome, Role, Storage
from lineage.graph.edges import (
    ABSENCES,
    Span,
    inputs_of,
    is_production_run,
    jobs_touching,
    outputs_of,
    spoiled_by,
    usual_outputs,
)
from lineage.graph.overrides import is_retired
from lineage.names import Name
from lineage.runs.attempts import Attempt, attempts_before, is_backfill, period_due
from lineage.runs.history import completions_after, latest_run, parent_of
from lineage.snapshot import Snapshot, cached
from lineage.timestamps import EARLIEST, TICK
from lineage.traversal import reachable

UNSETTLED = (Outcome.RUNNING, Outcome.RETRYING)
# Without closing events from their DAG, this many runs of a mapped task are read.
MAPPED_CYCLES = 3

AWAITING = "The dataset has been rebuilt since, and not judged again yet."
# A table whose writes we never see is taken to hold still for this long.
UNSEEN_VERSION_LASTS = timedelta(hours=1)


@dataclass(frozen=True)
class WriterRecord:
    job_id: int
    # The last write for the current period, or else the last backfill.
    write: Attempt | None
    # Newest first.
    troubles: list[Attempt]
    backfills: list[Attempt]

    @property
    def written_at(self) -> datetime:
        return self.write.ended_at if self.write else EARLIEST


@cached
def writer_records(snapshot: Snapshot, dataset: Name, timestamp: datetime) -> list[WriterRecord]:
    writers = jobs_touching(snapshot, dataset, Role.WRITES)
    return [
        _record(snapshot, job_id, dataset, span, timestamp)
        for job_id, span in writers.items()
        if span.first_seen <= timestamp and not is_retired(snapshot, job_id)
    ]


def latest_build(snapshot: Snapshot, dataset: Name, timestamp: datetime) -> Attempt | None:
    """The write that made the dataset's version at the instant."""
    writes = (record.write for record in writer_records(snapshot, dataset, timestamp) if record.write)
    return max(
        writes, key=lambda write: (not is_backfill(snapshot, write.run), write.event.order), default=None
    )


def is_dropped(snapshot: Snapshot, dataset: Name, timestamp: datetime) -> bool:
    build = latest_build(snapshot, dataset, timestamp)
    return build is not None and outputs_of(snapshot, build.run)[dataset].effect is Effect.DROPS


def next_write(snapshot: Snapshot, dataset: Name, timestamp: datetime) -> datetime | None:
    """When the version that the dataset had at the instant was replaced."""
    version = latest_build(snapshot, dataset, timestamp)
    writers = jobs_touching(snapshot, dataset, Role.WRITES)
    ends = sorted(end for job_id in writers for end in completions_after(snapshot, job_id, timestamp))
    replaced = next((end for end in ends if latest_build(snapshot, dataset, end) is not version), None)
    if replaced is None and latest_build(snapshot, dataset, snapshot.at) is not version:
        return ends[-1] if ends else timestamp
    return replaced


def _record(snapshot: Snapshot, job_id: int, dataset: Name, span: Span, timestamp: datetime) -> WriterRecord:
    writes: list[Attempt] = []
    troubles: list[Attempt] = []
    settled: Attempt | None = None
    for attempt in _attempts_on(snapshot, job_id, dataset, span, timestamp):
        if settled and attempt.run.cycle != settled.run.cycle:
            break
        if attempt.outcome is not Outcome.SUCCEEDED:
            if not any(_clears(snapshot, write, attempt) for write in writes):
                troubles.append(attempt)
            continue
        writes.append(attempt)
        if is_backfill(snapshot, attempt.run):
            continue
        if attempt.run.map_index is None:
            break
        parent = parent_of(snapshot, attempt.run)
        if (parent and parent.ends) or len({write.run.cycle for write in writes}) >= MAPPED_CYCLES:
            settled = attempt
    backfills = [write for write in writes if is_backfill(snapshot, write.run)]
    current = next((write for write in writes if write not in backfills), next(iter(writes), None))
    return WriterRecord(job_id, current, troubles, backfills)


def _clears(snapshot: Snapshot, write: Attempt, trouble: Attempt) -> bool:
    if write.run.map_index != trouble.run.map_index or write.ended_at <= trouble.ended_at:
        return False
    return not is_backfill(snapshot, write.run) or period_due(snapshot, write.run) >= period_due(
        snapshot, trouble.run
    )


def _attempts_on(
    snapshot: Snapshot, job_id: int, dataset: Name, span: Span, timestamp: datetime
) -> Iterator[Attempt]:
    """The settled attempts that concern the dataset, newest first."""
    elsewhere: set[object] = set()
    unnamed: list[Attempt] = []
    habits: dict[int | None, set[Name]] = {}
    for attempt in attempts_before(snapshot, job_id, timestamp):
        run = attempt.run
        if attempt.event.event_time < span.first_seen:
            break
        outputs = outputs_of(snapshot, run)
        if attempt.outcome in UNSETTLED:
            continue
        if dataset in outputs:
            yield from unnamed
            yield attempt
            elsewhere, unnamed = set(), []
        elif outputs and attempt.outcome is Outcome.SUCCEEDED and is_production_run(snapshot, run):
            elsewhere.add(run if run.map_index is None else run.cycle)
            if len(elsewhere) >= ABSENCES and span.last_seen < attempt.event.event_time:
                yield from _from_last_sighting(snapshot, job_id, dataset, span, attempt)
                return
        elif not outputs and attempt.outcome is not Outcome.SUCCEEDED and len(elsewhere) < ABSENCES:
            # One search serves a whole streak of bare failures.
            if run.map_index not in habits:
                habits[run.map_index] = usual_outputs(snapshot, job_id, attempt.ended_at, run.map_index)
            unnamed += [attempt] if dataset in spoiled_by(snapshot, run, habits[run.map_index]) else []
        if outputs:
            habits = {}
    yield from unnamed


def _from_last_sighting(
    snapshot: Snapshot, job_id: int, dataset: Name, span: Span, reached: Attempt
) -> Iterator[Attempt]:
    """Skips the runs since the job last named the dataset, which may be years of them."""
    run = latest_run(snapshot, job_id, span.last_seen)
    resume_at = max(span.last_seen, run.events[-1].event_time if run else EARLIEST)
    for attempt in attempts_before(snapshot, job_id, min(resume_at, reached.ended_at)):
        if attempt.event.event_time < span.first_seen:
            return
        if attempt.outcome not in UNSETTLED and dataset in outputs_of(snapshot, attempt.run):
            yield attempt


@cached
def storage_of(snapshot: Snapshot, dataset: Name, timestamp: datetime) -> Storage:
    records = writer_records(snapshot, dataset, timestamp)
    attempt = latest_build(snapshot, dataset, timestamp) or next(
        (each.troubles[0] for each in records if each.troubles), None
    )
    use = outputs_of(snapshot, attempt.run).get(dataset) if attempt else None
    return use.storage if use else Storage.TABLE


@cached
def version_ends_at(snapshot: Snapshot, dataset: Name, timestamp: datetime) -> datetime:
    """The last instant at which a test still judges those rows. A view changes with its inputs."""

    def seen_through(table: Name) -> Iterable[Name]:
        build = latest_build(snapshot, table, timestamp)
        is_view = build is not None and storage_of(snapshot, table, timestamp) is not Storage.TABLE
        return inputs_of(snapshot, build.run) if build and is_view else ()

    ends = [snapshot.at]
    for table in reachable([dataset], seen_through) if timestamp < snapshot.at else ():
        if replaced_at := next_write(snapshot, table, timestamp):
            ends.append(replaced_at - TICK)
        if latest_build(snapshot, table, timestamp) is None:
            ends.append(timestamp + UNSEEN_VERSION_LASTS)
    return max(timestamp, min(ends))
