"""One dataset at one instant: what is wrong with it, and what it rests on."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice

from lineage.attempts import Run
from lineage.facts import Outcome, Storage
from lineage.graph.edges import ABSENCES, outputs_of, overwrites, sources_of
from lineage.graph.overrides import accepted_until, is_retired
from lineage.graph.parents import parent_jobs
from lineage.names import Name
from lineage.runs.attempts import Attempt, attempts_before
from lineage.runs.history import declaration, last_heard, latest_run
from lineage.schedules.missed import is_expected
from lineage.schedules.sources import declared_jobs
from lineage.snapshot import Snapshot, cached
from lineage.status.checks import check_faults
from lineage.status.dependencies import dependency_faults
from lineage.status.faults import Finding
from lineage.status.tests import test_faults
from lineage.status.unfinished_tests import unfinished_tests
from lineage.status.versions import WriterRecord, is_dropped, latest_build, storage_of, writer_records
from lineage.status.writer_faults import writer_faults
from lineage.trace.answers import CauseKind

# A writer that others have taken over from stops counting after this long, if not sooner.
REPLACED_AFTER = timedelta(days=35)


@dataclass(frozen=True)
class Reading:
    """An input, as it was when it was read."""

    dataset: Name
    at: datetime
    # False for the reads of a writer that another has written after: its rows may be gone.
    certain: bool


@cached
def own_findings(snapshot: Snapshot, dataset: Name, timestamp: datetime) -> list[Finding]:
    # An ephemeral model is no table: whatever holds it up holds up its readers too.
    is_ephemeral = storage_of(snapshot, dataset, timestamp) is Storage.EPHEMERAL
    faults = [] if is_ephemeral else writer_faults(snapshot, dataset, timestamp)
    if is_dropped(snapshot, dataset, timestamp):
        # Nobody waits for a table that was dropped, but a job that then fails to recreate it is at fault.
        faults = [each for each in faults if each.kind is not CauseKind.MISSED]
    else:
        faults += dependency_faults(snapshot, dataset, timestamp)
    faults += unfinished_tests(snapshot, dataset, timestamp)
    faults = [each for each in faults if not _waved_through(snapshot, each)]
    return faults + test_faults(snapshot, dataset, timestamp) + check_faults(snapshot, dataset, timestamp)


@cached
def readings(snapshot: Snapshot, dataset: Name, timestamp: datetime) -> list[Reading]:
    """The inputs that went into the dataset's version at the instant."""
    build = latest_build(snapshot, dataset, timestamp)
    if build is None:
        return [
            Reading(source, timestamp, True) for source in sorted(_defined_by(snapshot, dataset, timestamp))
        ]
    is_table = storage_of(snapshot, dataset, timestamp) is Storage.TABLE
    writes = (record.write for record in _live_writers(snapshot, dataset, timestamp) if record.write)
    return [
        Reading(source, _read_at(snapshot, write, source) if is_table else timestamp, write is build)
        for write in writes
        for source in sorted(sources_of(snapshot, write.run, dataset))
    ]


@cached
def current_inputs(snapshot: Snapshot, dataset: Name) -> list[Name]:
    """What the dataset's next build will read, as far as can be told."""
    inputs: set[Name] = set()
    for record in _live_writers(snapshot, dataset, snapshot.at):
        if has_lapsed(snapshot, record.job_id, dataset):
            continue
        attempts = [each for each in (record.write, *record.troubles[:1]) if each]
        runs = (
            [each.run for each in attempts]
            if attempts
            else [declaration(snapshot, record.job_id, snapshot.at)]
        )
        inputs.update(source for run in runs if run for source in sources_of(snapshot, run, dataset))
    return sorted(inputs)


def has_lapsed(snapshot: Snapshot, job_id: int, dataset: Name | None) -> bool:
    """Whether the job has been silent for so long, with nothing expected of it, that its edges are dead."""
    run = latest_run(snapshot, job_id, snapshot.at)
    if run is None or snapshot.now - run.events[-1].event_time <= snapshot.settings.edges_expire_after:
        return False
    if _is_fresh_import(snapshot, run):
        return False
    family = (job_id, *(each.job_id for each in parent_jobs(snapshot, job_id, snapshot.at)))
    if (
        any(each in declared_jobs(snapshot) or is_expected(snapshot, each) for each in family)
        or run.streaming
    ):
        return False
    # A view goes on reading its inputs without any run.
    return dataset is None or (
        storage_of(snapshot, dataset, snapshot.at) is Storage.TABLE
        and not own_findings(snapshot, dataset, snapshot.at)
    )


def _is_fresh_import(snapshot: Snapshot, run: Run) -> bool:
    """An old file would have no graph at all. Its jobs age from its import, or as their neighbours go on."""
    last, limit = run.events[-1], snapshot.settings.edges_expire_after
    return (
        snapshot.now - last.arrived_at <= limit
        and last_heard(snapshot, run.job.namespace) - last.event_time <= limit
    )


def _read_at(snapshot: Snapshot, write: Attempt, source: Name) -> datetime:
    """A run that feeds one of its outputs from another reads what it has just written."""
    return write.ended_at if source in outputs_of(snapshot, write.run) else write.started_at


def _defined_by(snapshot: Snapshot, dataset: Name, timestamp: datetime) -> set[Name]:
    """The inputs of a view that is known only from its definition."""
    definitions = (
        declaration(snapshot, each.job_id, timestamp) for each in writer_records(snapshot, dataset, timestamp)
    )
    uses = ((run, outputs_of(snapshot, run).get(dataset)) for run in definitions if run)
    return {
        each
        for run, use in uses
        if use and use.storage is Storage.VIEW
        for each in sources_of(snapshot, run, dataset)
    }


def _live_writers(snapshot: Snapshot, dataset: Name, timestamp: datetime) -> list[WriterRecord]:
    records, build = writer_records(snapshot, dataset, timestamp), latest_build(snapshot, dataset, timestamp)
    if build is None or len(records) == 1:
        return records
    return [
        each for each in records if each.write is build or not is_replaced(snapshot, each, build, dataset)
    ]


def is_replaced(snapshot: Snapshot, record: WriterRecord, build: Attempt, dataset: Name) -> bool:
    if record.write is None or build.ended_at - record.written_at > REPLACED_AFTER:
        return True
    if overwrites(snapshot, build.run, dataset):
        return True
    recent = islice(attempts_before(snapshot, build.run.job_id, build.ended_at), 4 * ABSENCES)
    writes = (
        each
        for each in recent
        if each.outcome is Outcome.SUCCEEDED and dataset in outputs_of(snapshot, each.run)
    )
    return sum(each.ended_at > record.written_at for each in writes) >= ABSENCES


def _waved_through(snapshot: Snapshot, finding: Finding) -> bool:
    if finding.kind is CauseKind.MISSED:
        return False
    return finding.since <= accepted_until(snapshot, finding.subject) or is_retired(snapshot, finding.subject)
