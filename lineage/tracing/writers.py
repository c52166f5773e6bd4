"""One job's record on one dataset: its last write, and the troubles that no write has cleared."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from lineage.attempts import Attempt, attempts_before, is_backfill, period_due
from lineage.decisions import is_retired
from lineage.facts import Effect, Outcome, Role
from lineage.graph import (
    ABSENCES,
    Span,
    is_production_run,
    jobs_touching,
    known_outputs,
    outputs_of,
    spoiled_by,
)
from lineage.history import completions_after, latest_run, parent_of
from lineage.instants import EARLIEST
from lineage.names import Name
from lineage.view import View, per_view

UNSETTLED = (Outcome.RUNNING, Outcome.RETRYING)
# Without closing events from their DAG, this many runs of a mapped task are read.
MAPPED_CYCLES = 3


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


@per_view
def writer_records(view: View, dataset: Name, instant: datetime) -> list[WriterRecord]:
    writers = jobs_touching(view, dataset, Role.WRITES)
    return [
        _record(view, job_id, dataset, span, instant)
        for job_id, span in writers.items()
        if span.first_seen <= instant and not is_retired(view, job_id)
    ]


def latest_build(view: View, dataset: Name, instant: datetime) -> Attempt | None:
    """The write that made the dataset's version at the instant."""
    writes = (record.write for record in writer_records(view, dataset, instant) if record.write)
    return max(writes, key=lambda write: (not is_backfill(view, write.run), write.event.order), default=None)


def is_dropped(view: View, dataset: Name, instant: datetime) -> bool:
    build = latest_build(view, dataset, instant)
    return build is not None and outputs_of(view, build.run)[dataset].effect is Effect.DROPS


def next_write(view: View, dataset: Name, instant: datetime) -> datetime | None:
    """When the version that the dataset had at the instant was replaced."""
    version = latest_build(view, dataset, instant)
    writers = jobs_touching(view, dataset, Role.WRITES)
    ends = sorted(end for job_id in writers for end in completions_after(view, job_id, instant))
    replaced = next((end for end in ends if latest_build(view, dataset, end) is not version), None)
    if replaced is None and latest_build(view, dataset, view.at) is not version:
        return ends[-1] if ends else instant
    return replaced


def _record(view: View, job_id: int, dataset: Name, span: Span, instant: datetime) -> WriterRecord:
    writes: list[Attempt] = []
    troubles: list[Attempt] = []
    settled: Attempt | None = None
    for attempt in _attempts_on(view, job_id, dataset, span, instant):
        if settled and attempt.run.cycle != settled.run.cycle:
            break
        if attempt.outcome is not Outcome.SUCCEEDED:
            if not any(_clears(view, write, attempt) for write in writes):
                troubles.append(attempt)
            continue
        writes.append(attempt)
        if is_backfill(view, attempt.run):
            continue
        if attempt.run.map_index is None:
            break
        parent = parent_of(view, attempt.run)
        if (parent and parent.ends) or len({write.run.cycle for write in writes}) >= MAPPED_CYCLES:
            settled = attempt
    backfills = [write for write in writes if is_backfill(view, write.run)]
    current = next((write for write in writes if write not in backfills), next(iter(writes), None))
    return WriterRecord(job_id, current, troubles, backfills)


def _clears(view: View, write: Attempt, trouble: Attempt) -> bool:
    if write.run.map_index != trouble.run.map_index or write.ended_at <= trouble.ended_at:
        return False
    return not is_backfill(view, write.run) or period_due(view, write.run) >= period_due(view, trouble.run)


def _attempts_on(view: View, job_id: int, dataset: Name, span: Span, instant: datetime) -> Iterator[Attempt]:
    """The settled attempts that concern the dataset, newest first."""
    elsewhere: set[object] = set()
    unnamed: list[Attempt] = []
    habits: dict[int | None, set[Name]] = {}
    for attempt in attempts_before(view, job_id, instant):
        run = attempt.run
        if attempt.event.event_time < span.first_seen:
            break
        outputs = outputs_of(view, run)
        if attempt.outcome in UNSETTLED:
            continue
        if dataset in outputs:
            yield from unnamed
            yield attempt
            elsewhere, unnamed = set(), []
        elif outputs and attempt.outcome is Outcome.SUCCEEDED and is_production_run(view, run):
            elsewhere.add(run if run.map_index is None else run.cycle)
            if len(elsewhere) >= ABSENCES and span.last_seen < attempt.event.event_time:
                yield from _from_last_sighting(view, job_id, dataset, span, attempt)
                return
        elif not outputs and attempt.outcome is not Outcome.SUCCEEDED and len(elsewhere) < ABSENCES:
            # One search serves a whole streak of bare failures.
            if run.map_index not in habits:
                habits[run.map_index] = known_outputs(view, job_id, attempt.ended_at, run.map_index)
            unnamed += [attempt] if dataset in spoiled_by(view, run, habits[run.map_index]) else []
        if outputs:
            habits = {}
    yield from unnamed


def _from_last_sighting(
    view: View, job_id: int, dataset: Name, span: Span, reached: Attempt
) -> Iterator[Attempt]:
    """Skips the runs since the job last named the dataset, which may be years of them."""
    run = latest_run(view, job_id, span.last_seen)
    resume_at = max(span.last_seen, run.events[-1].event_time if run else EARLIEST)
    for attempt in attempts_before(view, job_id, min(resume_at, reached.ended_at)):
        if attempt.event.event_time < span.first_seen:
            return
        if attempt.outcome not in UNSETTLED and dataset in outputs_of(view, attempt.run):
            yield attempt
