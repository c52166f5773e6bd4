"""A finding is one thing wrong with one dataset at one instant, traced to the job or check at fault."""

from dataclasses import dataclass
from datetime import datetime

from lineage.attempts import Run
from lineage.facts import Assertion, Outcome
from lineage.names import Name
from lineage.producers.dbt_runs import invocation_of, outlived_by_dbt
from lineage.runs.attempts import Attempt, final_attempt, has_retries_left, is_backfill
from lineage.runs.history import ancestors, other_reports
from lineage.snapshot import Snapshot
from lineage.timestamps import format_timestamp
from lineage.trace.answers import CauseKind

NO_ERROR_TEXT = "It failed without sending an error message; its log has the reason."


@dataclass(frozen=True)
class Turn:
    """A job's place in a run: the run itself, or the turn that `child` should have had inside it."""

    run: Run
    child: Name | None = None

    @property
    def job(self) -> Name:
        return self.child or self.run.job

    @property
    def job_id(self) -> int:
        return self.child.key if self.child else self.run.job_id


@dataclass(frozen=True, eq=False)
class Finding:
    kind: CauseKind
    # Equal for all findings with one root cause. Incidents are keyed by it.
    root: str
    # The job or check that a person would accept.
    subject: int
    # Where the fault entered the data. None for a missed job that writes nothing we know of.
    dataset: Name | None
    since: datetime
    latest_at: datetime
    message: str
    job: Name | None = None
    turn: Turn | None = None
    check: str | None = None
    # False where the dataset is only at risk.
    breaks: bool = True
    # From an automatic monitor.
    guessed: bool = False
    # True where the rows are wrong, not merely late.
    bad_content: bool = False
    # A check that found too much. Only too much above it can explain that.
    excess: bool = False
    # The build that left a check's period wrong. No run that went wrong later can explain that.
    loaded_at: datetime | None = None
    # For a check: rows had been arriving until then, despite whatever went wrong long before.
    sound_until: datetime | None = None
    # The job at fault has since succeeded, though what it held up has not run.
    repaired: bool = False
    # Nobody needs to hear of it yet: a retry is to come, say.
    quiet: bool = False
    # How long after the fact we learned of it.
    learned_at: datetime | None = None
    # The datasets after `dataset` that it held up, ending with the one examined.
    via: tuple[Name, ...] = ()
    # The tasks that it held up, in order.
    held_up: tuple[Turn, ...] = ()
    # The job whose schedule was missed.
    scheduled_job_id: int | None = None


def job_root(job_id: int) -> str:
    return f"job:{job_id}"


def failure(snapshot: Snapshot, attempt: Attempt, dataset: Name, since: datetime | None = None) -> Finding:
    """From an attempt that failed, was lost, or was marked successful by hand."""
    run = attempt.run
    kind = CauseKind.FAILED
    reported = (
        each.latest(lambda event: event.detail.error) for each in (run, *other_reports(snapshot, run))
    )
    message = attempt.event.detail.error or next(filter(None, reported), NO_ERROR_TEXT)
    if attempt.outcome is Outcome.LOST:
        kind = CauseKind.LOST
        message = f"It started at {format_timestamp(attempt.started_at)} and never reported an end."
    backfill = is_backfill(snapshot, run)
    prefix = ("A run for an earlier period: " if backfill else "") + (
        "" if run.map_index is None else f"Map index {run.map_index}: "
    )
    return Finding(
        kind=kind,
        root=job_root((died_with_dbt(snapshot, attempt) or run).job_id),
        subject=run.job_id,
        dataset=dataset,
        since=since or attempt.ended_at,
        latest_at=attempt.ended_at,
        message=prefix + message,
        job=run.job,
        turn=Turn(run),
        breaks=not backfill,
        quiet=backfill or attempt.deadline is not None or retry_to_come(snapshot, run),
        learned_at=attempt.event.arrived_at,
    )


def died_with_dbt(snapshot: Snapshot, attempt: Attempt) -> Run | None:
    """The invocation that was killed under it. All the nodes that were running then are one fault."""
    is_killed = attempt.outcome is Outcome.LOST and not outlived_by_dbt(snapshot, attempt.run)
    return invocation_of(snapshot, attempt.run) if is_killed else None


def failed_tests(
    snapshot: Snapshot, attempt: Attempt, dataset: Name, failed: list[Assertion], since: datetime
) -> Finding:
    run = attempt.run
    is_lateness = bool(failed) and all(each.about_timing for each in failed)
    lines = [f"{each.name} failed" + (f": {each.message}" if each.message else "") for each in failed]
    return Finding(
        kind=CauseKind.TEST_FAILED,
        root=job_root(run.job_id),
        subject=run.job_id,
        dataset=dataset,
        since=since,
        latest_at=attempt.ended_at,
        message="\n".join(lines) or run.latest(lambda event: event.detail.error) or NO_ERROR_TEXT,
        job=run.job,
        turn=Turn(run),
        check=failed[0].name if is_lateness else None,
        bad_content=not is_lateness,
        quiet=retry_to_come(snapshot, run),
        learned_at=attempt.event.arrived_at,
    )


def retry_to_come(snapshot: Snapshot, run: Run) -> bool:
    """Whether a task around the run will be tried again, and the run with it."""
    return any(
        any(has_retries_left(snapshot, each, event) for event in each.events)
        and final_attempt(snapshot, each).outcome in (Outcome.RUNNING, Outcome.RETRYING)
        and not any(outer.ends for outer in ancestors(snapshot, each))
        for each in ancestors(snapshot, run)
    )
