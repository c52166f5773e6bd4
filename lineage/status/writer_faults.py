"""What stands against a dataset's writers at an instant."""

from dataclasses import replace
from datetime import datetime
from itertools import dropwhile, islice, takewhile

from lineage.facts import JobKind, Outcome
from lineage.graph.edges import outputs_of, overwrites
from lineage.graph.overrides import accepted_until
from lineage.names import Name
from lineage.runs.attempts import FAILURES, Attempt, attempts_before, final_attempt, is_backfill
from lineage.runs.history import ancestors, children, parent_of
from lineage.snapshot import Snapshot
from lineage.status import blame
from lineage.status.absences import Absence, absences, verdict_on
from lineage.status.failed_runs import succeeded_since
from lineage.status.faults import Finding, Turn, failure
from lineage.status.overdue import missed_writes
from lineage.status.stalls import stalled_writes
from lineage.status.versions import WriterRecord, writer_records
from lineage.timestamps import EARLIEST
from lineage.trace.answers import CauseKind

MARKED = "It was marked successful without writing anything."
WRITES_SEARCHED = 500


def writer_faults(snapshot: Snapshot, dataset: Name, timestamp: datetime) -> list[Finding]:
    records = writer_records(snapshot, dataset, timestamp)
    found = [
        finding
        for record in records
        for finding in _against(snapshot, record, dataset, timestamp)
        if not any(
            _cleared_by(snapshot, other.write, record, finding, dataset)
            for other in records
            if other is not record
        )
    ]
    # A task that fails because the job inside it did is no cause of its own.
    wrappers = {
        outer
        for each in found
        if _is_failure(each) and each.turn
        for outer in ancestors(snapshot, each.turn.run)
    }
    return [each for each in found if not (_is_failure(each) and each.turn and each.turn.run in wrappers)]


def _against(snapshot: Snapshot, record: WriterRecord, dataset: Name, timestamp: datetime) -> list[Finding]:
    misses = missed_writes(snapshot, record, dataset, timestamp)

    def is_overtaken(finding: Finding) -> bool:
        """What blocked it has been mended, and now it waits for a run that did not start."""
        is_earlier = any(each.breaks and each.since > finding.latest_at for each in misses)
        return is_earlier and _is_mended_block(snapshot, finding, timestamp)

    troubles = (each for each in _troubles(snapshot, record, dataset, timestamp) if not is_overtaken(each))
    return [*troubles, *misses, *stalled_writes(snapshot, record, dataset, timestamp)]


def _is_mended_block(snapshot: Snapshot, finding: Finding, timestamp: datetime) -> bool:
    is_block = bool(finding.via or finding.held_up)
    return is_block and succeeded_since(snapshot, finding.subject, finding.since, timestamp)


def _is_failure(finding: Finding) -> bool:
    is_own_run = finding.turn is not None and finding.turn.child is None
    return is_own_run and finding.kind in (CauseKind.FAILED, CauseKind.LOST)


def _troubles(snapshot: Snapshot, record: WriterRecord, dataset: Name, timestamp: datetime) -> list[Finding]:
    accepted = accepted_until(snapshot, record.job_id)
    troubles = [each for each in record.troubles if each.ended_at > accepted]
    turns = [*_own_absences(snapshot, troubles, dataset), *absences(snapshot, record, dataset, timestamp)]
    turns = sorted((each for each in turns if each.at > accepted), key=lambda each: each.at, reverse=True)
    failures = _failures(snapshot, [each for each in troubles if each.outcome in FAILURES], dataset)
    failed_at = max((each.latest_at for each in failures if each.breaks), default=EARLIEST)
    # A writer that has run and failed since is no longer held up by whatever blocked it.
    blocked = [
        each for each in turns if each.outcome in (Outcome.BLOCKED, Outcome.FAILED) and each.at > failed_at
    ]
    found = failures + (_blockers(snapshot, blocked, record, dataset) if blocked else [])

    by_hand = [each for each in troubles if each.outcome is Outcome.MARKED_SUCCESS]
    vouched_at = max((each.at for each in turns if each.outcome is Outcome.MARKED_SUCCESS), default=EARLIEST)
    found = [_lowered(each) if _was_marked(each, by_hand, vouched_at) else each for each in found]
    if by_hand and not any(each.kind is CauseKind.MARKED_SUCCESS for each in found):
        found.append(replace(_lowered(failure(snapshot, by_hand[0], dataset)), message=MARKED))
    skips = list(takewhile(_is_skip, dropwhile(lambda each: not _is_skip(each), turns)))
    # A skip clears nothing. But once the blockers are mended, it is why the table is still not built.
    if skips and all(_is_mended_block(snapshot, each, skips[0].at) for each in found):
        return found + _skippers(snapshot, skips)
    return found


def _is_skip(turn: Absence) -> bool:
    return turn.outcome is Outcome.SKIPPED


def _skippers(snapshot: Snapshot, skips: list[Absence]) -> list[Finding]:
    """The task that was skipped last, and those that were before it and have not run since."""
    latest, *earlier = skips
    standing = [
        each
        for skip in reversed(earlier)
        for each in skip.findings
        if not succeeded_since(snapshot, each.subject, each.since, latest.at)
    ]
    return list({each.root: each for each in (*standing, *latest.findings)}.values())


def _blockers(
    snapshot: Snapshot, blocks: list[Absence], record: WriterRecord, dataset: Name
) -> list[Finding]:
    """The causes of the latest block, and the jobs that blocked it before and are still at fault."""
    latest = max(blocks, key=lambda each: any(finding.breaks for finding in each.findings))
    earlier = [
        each
        for block in blocks
        for each in block.findings
        if blame.lasts_until_mended(snapshot, each)
        and not succeeded_since(snapshot, each.subject, each.latest_at, latest.at)
    ]
    if record.write and any(each.breaks for each in latest.findings):
        earlier += blame.still_in_the_way(snapshot, dataset, record.write, latest.at)
    named = {each.root for each in latest.findings}
    others = {each.root: each for each in reversed(earlier) if each.root not in named}
    return [
        replace(each, latest_at=max(each.latest_at, latest.at))
        for each in (*latest.findings, *others.values())
    ]


def _failures(snapshot: Snapshot, attempts: list[Attempt], dataset: Name) -> list[Finding]:
    """The latest failure of each mapped index, dated by its first."""
    streaks: dict[tuple[int | None, bool], list[Attempt]] = {}
    for attempt in attempts:
        streaks.setdefault((attempt.run.map_index, is_backfill(snapshot, attempt.run)), []).append(attempt)
    return [failure(snapshot, streak[0], dataset, streak[-1].ended_at) for streak in streaks.values()]


def _own_absences(snapshot: Snapshot, troubles: list[Attempt], dataset: Name) -> list[Absence]:
    """The latest skip and the latest block that the writer reported itself."""
    found = []
    if skipped := next((each for each in troubles if each.outcome is Outcome.SKIPPED), None):
        finding = blame.skip(
            snapshot, verdict_on(snapshot, skipped), Turn(skipped.run), dataset, skipped.ended_at
        )
        found.append(Absence(Outcome.SKIPPED, skipped.ended_at, [finding]))
    if blocked := next((each for each in troubles if each.outcome is Outcome.BLOCKED), None):
        roots = _behind_own_block(snapshot, blocked, dataset)
        unexplained = [blame.skip(snapshot, None, Turn(blocked.run), dataset, blocked.ended_at)]
        found.append(
            Absence(Outcome.BLOCKED if roots else Outcome.SKIPPED, blocked.ended_at, roots or unexplained)
        )
    return found


def _behind_own_block(snapshot: Snapshot, blocked: Attempt, dataset: Name) -> list[Finding]:
    invocation = parent_of(snapshot, blocked.run)
    if invocation is None:
        return blame.behind_standing_inputs(snapshot, blocked, dataset)
    attempts = (final_attempt(snapshot, run) for run in (invocation, *children(snapshot, invocation)))
    if not any(each.outcome in FAILURES for each in attempts):
        return []
    return blame.behind_failed_run(snapshot, final_attempt(snapshot, invocation), dataset)


def _was_marked(finding: Finding, by_hand: list[Attempt], vouched_at: datetime) -> bool:
    failed = finding.turn.run if finding.turn and _is_failure(finding) else None
    marks = [
        each.ended_at for each in by_hand if not failed or each.run is failed or failed.map_index is None
    ]
    return max([vouched_at, *marks]) >= finding.latest_at


def _lowered(finding: Finding) -> Finding:
    if finding.via:
        return replace(finding, breaks=False, quiet=True)
    message = f"{MARKED} Before that: {finding.message}"
    return replace(finding, kind=CauseKind.MARKED_SUCCESS, message=message, breaks=False, quiet=True)


def _cleared_by(
    snapshot: Snapshot, write: Attempt | None, record: WriterRecord, finding: Finding, dataset: Name
) -> bool:
    """Whether another job's write settles the matter."""
    if write is None or is_backfill(snapshot, write.run):
        return False
    if finding.kind is CauseKind.SKIPPED and finding.turn:
        # Of two branches that write one table, one is always skipped.
        run = finding.turn.run
        return write.ended_at > (run if finding.turn.child else parent_of(snapshot, run) or run).started_at
    if write.ended_at <= finding.latest_at:
        return False
    if record.write is None or _has_overwritten(snapshot, write, dataset, finding.latest_at):
        return True
    # The same work, reported from inside or outside, or by a release of the producer that keys it otherwise.
    mine = record.write.run
    nested = {each.job_id for each in ancestors(snapshot, write.run)} >= {mine.job_id} or any(
        each.job_id == write.run.job_id for each in ancestors(snapshot, mine)
    )
    # Spark names a job after its query plan, so a mended query is a new job of the same application.
    applications = {
        parent.job_id
        if (parent := parent_of(snapshot, each)) and parent.kind is JobKind.APPLICATION
        else None
        for each in (mine, write.run)
    }
    return nested or mine.job == write.run.job or (len(applications) == 1 and None not in applications)


def _has_overwritten(snapshot: Snapshot, write: Attempt, dataset: Name, since: datetime) -> bool:
    """By this write or an earlier one of its job: appending afterwards does not bring a failure back."""
    earlier = islice(attempts_before(snapshot, write.run.job_id, write.ended_at), WRITES_SEARCHED)
    return any(
        each.outcome is Outcome.SUCCEEDED
        and dataset in outputs_of(snapshot, each.run)
        and overwrites(snapshot, each.run, dataset)
        and not is_backfill(snapshot, each.run)
        for each in takewhile(lambda each: each.ended_at > since, earlier)
    )
