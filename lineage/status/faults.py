"""A fault: one thing that is wrong with a job, a check or a part of the system."""

from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum

from lineage.attempts import Attempt, JobRun, Run
from lineage.facts import Assertion, DataInterval, Outcome
from lineage.graph.overrides import accepted_intervals, failures_accepted_until, is_out_of_service, is_retired
from lineage.names import Name
from lineage.producers.registry import reconciler_of
from lineage.runs.attempts import is_backfill
from lineage.schedules.partitions import interval_of
from lineage.schedules.sources import Miss
from lineage.schedules.states import Reason, reasons_since
from lineage.snapshot import Snapshot
from lineage.timestamps import format_timestamp

NO_ERROR_TEXT = "It failed without sending an error message; its log has the reason."


class Status(StrEnum):
    HEALTHY = "healthy"
    AT_RISK = "at_risk"
    BROKEN = "broken"
    UNKNOWN = "unknown"


class CauseKind(StrEnum):
    FAILED = "failed"
    LOST = "lost"
    MISSED = "missed"
    TEST_FAILED = "test_failed"
    CHECK_FAILED = "check_failed"
    SKIPPED = "skipped"
    MARKED_SUCCESS = "marked_success"
    # Only in an incident that a person opened.
    REPORTED = "reported"


class SubjectKind(StrEnum):
    """The values are stored with incidents."""

    JOB = "job"
    SCHEDULE = "missed"
    SKIP = "skip"
    CHECK = "check"
    # The size of a job's load.
    LOAD = "load"
    DEADLINE = "deadline"
    GATE = "gate"
    SLO = "slo"
    BUDGET = "budget"
    SCHEDULER = "silent"
    CHECK_ERROR = "error"
    WAREHOUSE = "warehouse"
    KAFKA = "kafka"
    # A scheduler that cannot be asked.
    SCHEDULER_API = "api"
    CONTRACT = "contract"
    # By a person.
    REPORTED = "reported"


@dataclass(frozen=True, order=True, slots=True)
class Subject:
    """What is at fault. All the faults of one subject are one root cause, and one incident."""

    kind: SubjectKind
    key: str

    @classmethod
    def of(cls, kind: SubjectKind, key: int | str) -> "Subject":
        return cls(kind, str(key))

    @classmethod
    def parse(cls, text: str) -> "Subject":
        kind, _, key = text.partition(":")
        return cls(SubjectKind(kind), key)

    def __str__(self) -> str:
        return f"{self.kind}:{self.key}"


@dataclass(frozen=True, eq=False, slots=True)
class Route:
    """A line of datasets, from where a fault entered the data. Routes share their beginnings."""

    dataset: Name
    upstream: "Route | None" = None
    length: int = 1

    def to(self, dataset: Name) -> "Route":
        return Route(dataset, self, self.length + 1)

    def datasets(self) -> list[Name]:
        route: Route | None = self
        names = []
        while route:
            names.append(route.dataset)
            route = route.upstream
        return names[::-1]


@dataclass(frozen=True, eq=False, slots=True)
class Fault:
    kind: CauseKind
    subject: Subject
    # The id of the job, or the key of the check, that a person would accept.
    culprit: int
    # Where it entered the data. None for a job that writes nothing we know of.
    dataset: Name | None
    since: datetime
    latest_at: datetime
    message: str
    intervals: tuple[DataInterval, ...] = ()
    # Only a run for its own interval closes it, and only those who read that interval suffer from it.
    is_partition: bool = False
    # The time since the run before it was due, whose rows it should have brought.
    covers: DataInterval | None = None
    job: Name | None = None
    place: JobRun | None = None
    check: str | None = None
    # False where the dataset is only at risk.
    breaks: bool = True
    # Nobody needs to hear of it yet: a retry is to come, say.
    is_quiet: bool = False
    # When its event arrived.
    learned_at: datetime | None = None
    # When time alone will change it.
    expires_at: datetime | None = None
    # True where the rows are wrong, not merely late.
    bad_content: bool = False
    # For a miss: its runs start on the minute, as those from a crontab do, so it waits for no input.
    goes_by_clock: bool = False
    # For a writer whose runs have stopped: the first of those that keep failing to start.
    miss: Miss | None = None
    # Why its scheduler did not start it, where the scheduler was asked.
    reason: Reason | None = None
    # For a miss that a sensor gave up on: the job that it waited for.
    awaited_job_id: int | None = None
    # Its run succeeded and left no rows, as it would if an input had none.
    is_emptied: bool = False

    # For a check: whether nobody declared it, and whether it found too much.
    is_automatic: bool = False
    excess: bool = False
    # The table has been built again since, and may well be right.
    awaits_check: bool = False
    # Its interval stays wrong until it is loaded again.
    is_bucket: bool = False
    # The build that left its interval wrong. No run that went wrong later can explain that.
    loaded_at: datetime | None = None
    # Rows had been arriving until then, despite whatever went wrong long before.
    rows_arrived_until: datetime | None = None

    # For a fault that kept another dataset's writer from running: the route to that dataset.
    via: Route | None = None
    # The closing event that reports that writer as blocked or skipped, with the writer's name in it.
    held_up: tuple[Attempt, Name] | None = None
    # The job at fault has since succeeded, though what it held up has not run.
    is_fixed: bool = False
    # It is of a job that the dataset's writer waits for, and has not touched the dataset's rows.
    is_upstream: bool = False

    @property
    def scheduled_job_id(self) -> int | None:
        """The job whose schedule was missed."""
        return self.culprit if self.subject.kind is SubjectKind.SCHEDULE else None

    @property
    def own_run(self) -> Run | None:
        """The run that went wrong, if it sent events."""
        is_own = self.place and self.place.child is None and self.kind is not CauseKind.MISSED
        return self.place.run if self.place and is_own else None


def run_failure(
    snapshot: Snapshot,
    attempt: Attempt,
    dataset: Name | None,
    since: datetime | None = None,
    *,
    is_partition: bool = False,
) -> Fault:
    """From an attempt that failed, was lost, or was marked successful by hand."""
    run, kind = attempt.run, CauseKind.FAILED
    errors = (
        report.latest(lambda event: event.detail.error) for report in (run, *run.history.other_reports(run))
    )
    message = attempt.event.detail.error or next(filter(None, errors), NO_ERROR_TEXT)
    if attempt.outcome is Outcome.LOST:
        kind = CauseKind.LOST
        message = f"It started at {format_timestamp(attempt.started_at)} and never reported an end."
    killer = reconciler_of(run).killed_with(attempt)
    if killer or attempt.outcome is Outcome.LOST:
        stops = (end.detail.error for outer in run.ancestors for end in outer.ends if end.detail.was_stopped)
        message = f"{message} {next(stops, '')}".strip()
    if run.map_index is not None:
        message = f"Map index {run.map_index}: {message}"
    backfill = not is_partition and is_backfill(snapshot, run)
    fault = Fault(
        kind=kind,
        subject=Subject.of(SubjectKind.JOB, (killer or run).job_id),
        culprit=run.job_id,
        dataset=dataset,
        since=since or attempt.ended_at,
        latest_at=attempt.ended_at,
        message=f"A run for an earlier period: {message}" if backfill else message,
        intervals=data_intervals_of(run),
        job=run.job,
        place=JobRun(run),
        is_partition=is_partition,
        breaks=not backfill,
        is_quiet=backfill or attempt.deadline is not None or _is_retry_expected(run),
        learned_at=attempt.event.arrived_at,
    )
    return with_reason(snapshot, fault) if kind is CauseKind.LOST and run.traits.schedules_children else fault


def with_reason(snapshot: Snapshot, fault: Fault, guess: str = "") -> Fault:
    """Adds why the job's scheduler has held it up, or else our guess. One cause is one subject."""
    periods = reasons_since(snapshot, fault.culprit, fault.since)
    if fault.kind is CauseKind.LOST:
        # The run that is open is the one that holds the others back.
        periods = [period for period in periods if period.state.reason is not Reason.MAX_ACTIVE_RUNS]
    if not periods:
        return replace(fault, message=fault.message + guess) if guess else fault
    shared_key, last = periods[0].state.shared_key, periods[-1]
    ended = f"This held until {format_timestamp(last.until)}: " if last.until else ""
    return replace(
        fault,
        subject=Subject.of(fault.subject.kind, shared_key) if shared_key else fault.subject,
        message=f"{fault.message} {ended}{last.state.message}",
        reason=last.state.reason,
    )


def failed_tests(attempt: Attempt, dataset: Name, failed: list[Assertion], since: datetime) -> Fault:
    run = attempt.run
    is_lateness = bool(failed) and all(test.about_timing for test in failed)
    lines = [f"{test.name} failed" + (f": {test.message}" if test.message else "") for test in failed]
    return Fault(
        kind=CauseKind.TEST_FAILED,
        subject=Subject.of(SubjectKind.JOB, run.job_id),
        culprit=run.job_id,
        dataset=dataset,
        since=since,
        latest_at=attempt.ended_at,
        message="\n".join(lines) or run.latest(lambda event: event.detail.error) or NO_ERROR_TEXT,
        intervals=data_intervals_of(run),
        job=run.job,
        place=JobRun(run),
        check=failed[0].name if is_lateness else None,
        bad_content=not is_lateness,
        is_quiet=_is_retry_expected(run),
        learned_at=attempt.event.arrived_at,
    )


def is_block(fault: Fault) -> bool:
    """Whether it kept another job from running."""
    return fault.breaks and bool(fault.via or fault.held_up)


def is_accepted(snapshot: Snapshot, fault: Fault) -> bool:
    """Of a run's fault. It is also over once its job has been retired or removed."""
    if fault.kind is CauseKind.MISSED:
        return False
    # Removing a job does not build what it has blocked.
    is_gone = is_retired if is_block(fault) else is_out_of_service
    accepted = accepted_intervals(snapshot, fault.culprit)
    return (
        fault.since <= failures_accepted_until(snapshot, fault.culprit, fault.dataset)
        or is_gone(snapshot, fault.culprit)
        or (bool(fault.intervals) and all(interval.start in accepted for interval in fault.intervals))
    )


def data_intervals_of(run: Run) -> tuple[DataInterval, ...]:
    return (interval,) if (interval := interval_of(run)) else ()


def _is_retry_expected(run: Run) -> bool:
    """Whether a run around it will be tried again, and this one with it."""
    return any(reconciler_of(ancestor).is_retry_expected(ancestor) for ancestor in run.ancestors)
