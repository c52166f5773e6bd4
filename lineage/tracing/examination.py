"""One dataset at one instant: what is wrong with it, and what it rests on."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice

from lineage.attempts import Attempt, attempts_before
from lineage.decisions import accepted_until, is_retired
from lineage.enclosure import enclosers
from lineage.facts import Outcome, Storage
from lineage.graph import ABSENCES, outputs_of, overwrites, sources_of
from lineage.history import declaration, last_heard, latest_run
from lineage.names import Name
from lineage.runs import Run
from lineage.schedules.misses import is_expected
from lineage.schedules.sources import declared_jobs
from lineage.tracing.answers import CauseKind
from lineage.tracing.checks import check_faults
from lineage.tracing.dependencies import dependency_faults
from lineage.tracing.findings import Finding
from lineage.tracing.tests import test_faults
from lineage.tracing.unfinished_tests import unfinished_tests
from lineage.tracing.versions import storage_of
from lineage.tracing.writer_faults import writer_faults
from lineage.tracing.writers import WriterRecord, is_dropped, latest_build, writer_records
from lineage.view import View, per_view

# A writer that others have taken over from stops counting after this long, if not sooner.
REPLACED_AFTER = timedelta(days=35)


@dataclass(frozen=True)
class Reading:
    """An input, as it was when it was read."""

    dataset: Name
    at: datetime
    # False for the reads of a writer that another has written after: its rows may be gone.
    certain: bool


@per_view
def own_findings(view: View, dataset: Name, instant: datetime) -> list[Finding]:
    # An ephemeral model is no table: whatever holds it up holds up its readers too.
    is_ephemeral = storage_of(view, dataset, instant) is Storage.EPHEMERAL
    faults = [] if is_ephemeral else writer_faults(view, dataset, instant)
    if is_dropped(view, dataset, instant):
        # Nobody waits for a table that was dropped, but a job that then fails to recreate it is at fault.
        faults = [each for each in faults if each.kind is not CauseKind.MISSED]
    else:
        faults += dependency_faults(view, dataset, instant)
    faults += unfinished_tests(view, dataset, instant)
    faults = [each for each in faults if not _waved_through(view, each)]
    return faults + test_faults(view, dataset, instant) + check_faults(view, dataset, instant)


@per_view
def readings(view: View, dataset: Name, instant: datetime) -> list[Reading]:
    """The inputs that went into the dataset's version at the instant."""
    build = latest_build(view, dataset, instant)
    if build is None:
        return [Reading(source, instant, True) for source in sorted(_defined_by(view, dataset, instant))]
    is_table = storage_of(view, dataset, instant) is Storage.TABLE
    writes = (record.write for record in _live_writers(view, dataset, instant) if record.write)
    return [
        Reading(source, _read_at(view, write, source) if is_table else instant, write is build)
        for write in writes
        for source in sorted(sources_of(view, write.run, dataset))
    ]


@per_view
def current_inputs(view: View, dataset: Name) -> list[Name]:
    """What the dataset's next build will read, as far as can be told."""
    inputs: set[Name] = set()
    for record in _live_writers(view, dataset, view.at):
        if has_lapsed(view, record.job_id, dataset):
            continue
        attempts = [each for each in (record.write, *record.troubles[:1]) if each]
        runs = [each.run for each in attempts] if attempts else [declaration(view, record.job_id, view.at)]
        inputs.update(source for run in runs if run for source in sources_of(view, run, dataset))
    return sorted(inputs)


def has_lapsed(view: View, job_id: int, dataset: Name | None) -> bool:
    """Whether the job has been silent for so long, with nothing expected of it, that its edges are dead."""
    run = latest_run(view, job_id, view.at)
    if run is None or view.now - run.events[-1].event_time <= view.settings.edges_expire_after:
        return False
    if _is_fresh_import(view, run):
        return False
    family = (job_id, *(each.job_id for each in enclosers(view, job_id, view.at)))
    if any(each in declared_jobs(view) or is_expected(view, each) for each in family) or run.streaming:
        return False
    # A view goes on reading its inputs without any run.
    return dataset is None or (
        storage_of(view, dataset, view.at) is Storage.TABLE and not own_findings(view, dataset, view.at)
    )


def _is_fresh_import(view: View, run: Run) -> bool:
    """An old file would have no graph at all. Its jobs age from its import, or as their neighbours go on."""
    last, limit = run.events[-1], view.settings.edges_expire_after
    return (
        view.now - last.arrived_at <= limit and last_heard(view, run.job.namespace) - last.event_time <= limit
    )


def _read_at(view: View, write: Attempt, source: Name) -> datetime:
    """A run that feeds one of its outputs from another reads what it has just written."""
    return write.ended_at if source in outputs_of(view, write.run) else write.started_at


def _defined_by(view: View, dataset: Name, instant: datetime) -> set[Name]:
    """The inputs of a view that is known only from its definition."""
    definitions = (declaration(view, each.job_id, instant) for each in writer_records(view, dataset, instant))
    uses = ((run, outputs_of(view, run).get(dataset)) for run in definitions if run)
    return {
        each
        for run, use in uses
        if use and use.storage is Storage.VIEW
        for each in sources_of(view, run, dataset)
    }


def _live_writers(view: View, dataset: Name, instant: datetime) -> list[WriterRecord]:
    records, build = writer_records(view, dataset, instant), latest_build(view, dataset, instant)
    if build is None or len(records) == 1:
        return records
    return [each for each in records if each.write is build or not is_replaced(view, each, build, dataset)]


def is_replaced(view: View, record: WriterRecord, build: Attempt, dataset: Name) -> bool:
    if record.write is None or build.ended_at - record.written_at > REPLACED_AFTER:
        return True
    if overwrites(view, build.run, dataset):
        return True
    recent = islice(attempts_before(view, build.run.job_id, build.ended_at), 4 * ABSENCES)
    writes = (
        each for each in recent if each.outcome is Outcome.SUCCEEDED and dataset in outputs_of(view, each.run)
    )
    return sum(each.ended_at > record.written_at for each in writes) >= ABSENCES


def _waved_through(view: View, finding: Finding) -> bool:
    if finding.kind is CauseKind.MISSED:
        return False
    return finding.since <= accepted_until(view, finding.subject) or is_retired(view, finding.subject)
