"""One dataset at one instant: what is wrong with it, and what it rests on."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice

from lineage.attempts import Attempt, attempts_before
from lineage.decisions import accepted_until, is_retired
from lineage.facts import Outcome, Storage
from lineage.graph import ABSENCES, inputs_of, outputs_of, overwrites
from lineage.history import declaration
from lineage.names import Name
from lineage.tracing.answers import CauseKind
from lineage.tracing.checks import check_faults
from lineage.tracing.findings import Finding
from lineage.tracing.tests import test_faults
from lineage.tracing.versions import storage_of
from lineage.tracing.writer_faults import writer_faults
from lineage.tracing.writers import WriterRecord, latest_build, writer_records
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
    faults = [each for each in faults if not _waved_through(view, each)]
    return faults + test_faults(view, dataset, instant) + check_faults(view, dataset, instant)


@per_view
def readings(view: View, dataset: Name, instant: datetime) -> list[Reading]:
    """The inputs that went into the dataset's version at the instant."""
    build = latest_build(view, dataset, instant)
    is_table = storage_of(view, dataset, instant) is Storage.TABLE
    writes = (record.write for record in _live_writers(view, dataset, instant) if record.write)
    return [
        Reading(source, write.started_at if is_table else instant, write is build)
        for write in writes
        for source in sorted(inputs_of(view, write.run))
        # A job inherits nothing from its own outputs.
        if source not in outputs_of(view, write.run)
    ]


@per_view
def current_inputs(view: View, dataset: Name) -> list[Name]:
    """What the dataset's next build will read, as far as can be told."""
    inputs: set[Name] = set()
    for record in _live_writers(view, dataset, view.at):
        attempts = [each for each in (record.write, *record.troubles[:1]) if each]
        runs = [each.run for each in attempts] if attempts else [declaration(view, record.job_id, view.at)]
        inputs.update(source for run in runs if run for source in inputs_of(view, run))
    return sorted(inputs - {dataset})


def _live_writers(view: View, dataset: Name, instant: datetime) -> list[WriterRecord]:
    records, build = writer_records(view, dataset, instant), latest_build(view, dataset, instant)
    if build is None or len(records) == 1:
        return records
    return [each for each in records if each.write is build or not _is_replaced(view, each, build, dataset)]


def _is_replaced(view: View, record: WriterRecord, build: Attempt, dataset: Name) -> bool:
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
