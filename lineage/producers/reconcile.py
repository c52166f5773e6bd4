"""Turns a run's events into attempts, by the OpenLineage specification. A tool overrides what differs."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from statistics import median

from lineage.attempts import FAILURES, TERMINAL, Absence, Attempt, JobRun, Run, RunEvent, Step, Traits
from lineage.facts import DataInterval, Dependency, JobKind, Outcome, State
from lineage.names import Name

LOST_FACTOR = 4
# The least timeout, by how many durations are known. The last applies to three or more.
LEAST_TIMEOUTS = (timedelta(hours=24), timedelta(hours=6), timedelta(hours=6), timedelta(hours=1))
RETRY_WAIT = timedelta(hours=1)
# For a closing event that is known to have been sent.
STRAGGLER_WAIT = timedelta(minutes=5)
# A lone START this soon after the end is a skewed clock, not a second try.
STAMP_SKEW = timedelta(minutes=5)


class Reconciler:
    traits: Mapping[JobKind, Traits] = {JobKind.JOB: Traits(is_top_level=True)}

    def attempts(self, run: Run) -> dict[RunEvent, Attempt]:
        attempts: dict[RunEvent, Attempt] = {}
        started_at, last_end = run.started_at, None
        has_started = run.events[0].state is State.START
        for event in run.events:
            if event.state is State.START:
                if last_end and (has_started or event.event_time > last_end.event_time + STAMP_SKEW):
                    started_at, last_end = event.event_time, None
                has_started = True
            if last_end and last_end.state is State.FAIL and event.spec.failure_is_final:
                continue
            if event.state in TERMINAL or event.state is State.CHECKPOINT:
                outcome = {State.BLOCKED: Outcome.BLOCKED, State.FAIL: Outcome.FAILED}.get(event.state)
                ended = Attempt(run, outcome or Outcome.SUCCEEDED, started_at, event.event_time, event)
                attempts[event], last_end = self.ended(ended, last_end), event
        if last_end is None:
            last = run.events[-1]
            running = Attempt(run, Outcome.RUNNING, started_at, last.event_time, last)
            attempts[last] = self.still_open(running) if has_started and not run.streaming else running
        return attempts

    def ended(self, attempt: Attempt, previous_end: RunEvent | None) -> Attempt:
        """Corrects an attempt that took its closing event at face value."""
        return attempt

    def still_open(self, attempt: Attempt) -> Attempt:
        """A START without an end is running until its parent ends or it times out. Then it is lost."""
        run, heard_at = attempt.run, attempt.ended_at
        noticed_at = parent_end_after(run, heard_at)
        if noticed_at is None:
            noticed_at = heard_at + timeout_of(run)
            if noticed_at <= run.history.now:
                # A parent sends nothing while its children retry, so their events are its signs of life.
                inner = [child.events[-1].event_time for child in run.descendants]
                noticed_at = max([heard_at, *inner]) + timeout_of(run)
            if noticed_at > run.history.now:
                return replace(attempt, deadline=noticed_at)
        ended_at = min(noticed_at, max(heard_at, attempt.started_at + usual_duration(run)))
        return self.lost(replace(attempt, outcome=Outcome.LOST, ended_at=ended_at), noticed_at)

    def lost(self, attempt: Attempt, noticed_at: datetime) -> Attempt:
        """Corrects a lost attempt, where other events show that only its closing event went missing."""
        return attempt

    def is_retry_expected(self, run: Run) -> bool:
        return False

    def killed_with(self, attempt: Attempt) -> Run | None:
        """The parent whose death lost the attempt. All that it was running then is one fault."""
        return None

    def failed_children(self, run: Run) -> list[Attempt]:
        """Those that account for the run's own failure: runs inside it, or runs that it waited for."""
        last = {(child.job_id, child.map_index): child.final_attempt for child in run.children}
        return [attempt for attempt in last.values() if attempt.outcome in FAILURES]

    def awaited(self, run: Run) -> list[Dependency]:
        """The scheduled runs of other jobs that it waited for."""
        return []

    def absence(self, closing: Attempt, child: Name) -> Absence | None:
        """What a closing event with `child_outcomes` says of a child, beyond the child's own events."""
        return None

    def first_skipped(self, closing: Attempt, child: Name) -> list[Name]:
        """The start of each chain of skips that leads to the child."""
        return [child]

    def first_to_rerun(self, closing: Attempt, child: Name) -> list[Name]:
        """The children whose rerun gives this one, which was blocked or skipped, its turn."""
        return [child]

    def failed_upstream(self, closing: Attempt, child: Name) -> list[Attempt]:
        """The last attempts of the children that this one waits for, where they failed, in whichever run."""
        return []

    def was_probably_skipped(self, lost: Attempt, child: Name) -> bool:
        """For a run whose closing event, which would have told, is missing."""
        return False

    def runs_such_jobs(self, selection: Run, child: Run) -> bool | None:
        """Whether a run that selects its children runs those of this one's kind. None if it does not say."""
        return None

    def reports_whole_selection(self, selection: Run) -> bool:
        """Whether every child that it selected has sent an event, also those that it passed over."""
        return False

    def reports_only_at_exit(self, selection: Run) -> bool:
        """Whether even its start was sent only once it had ended."""
        return False

    def scheduled_job(self, run: Run) -> Name | None:
        """The job whose schedule the run's `period` belongs to, if that job's own events are not needed."""
        return None

    def is_ad_hoc(self, run: Run) -> bool:
        """Whether anybody may have started it, so that its failure matters only to the tables it writes."""
        return False

    def is_same_work(self, run: Run, other: Run) -> bool:
        """Whether the success of one makes up for the failure of the other."""
        return run.job == other.job

    def takes_over(self, failed: Run, other: Run) -> bool:
        """Whether another job's write makes up for the failure of one that has never written the table."""
        return True

    def node_of(self, run: Run) -> str | None:
        """Its job's id in the definition of its project."""
        return None

    def setup_advice(self, run: Run) -> tuple[str, str, str] | None:
        """For `doctor`: what a job's last run shows to be set up badly, as a kind, a message and a fix."""
        return None

    def lineage_gap(self, run: Run, parse_error: str | None, unseen: list[Name]) -> tuple[str, str] | None:
        """Why the run's inputs may be incomplete, with the fix. `unseen` are ephemeral and have no writer."""
        return None

    def rerun(self, place: JobRun, *, never_started: bool) -> Step | None:
        return None

    def rerun_includes(self, build: Run, test: Run) -> bool:
        """Whether the build's own command also runs this test of its table."""
        return False

    def is_left_failed(self, run: Run) -> bool:
        """Whether what waits for the run stays blocked, even if the work inside it is done by hand."""
        return False

    def backfill(self, run: Run, dates: DataInterval) -> Step | None:
        """Starts runs like this one for the logical dates from the first to the last, which never had one."""
        return None

    def merge_steps(self, steps: list[Step]) -> list[Step]:
        """For people to read: fewer commands that do the same."""
        return steps


def usual_duration(run: Run) -> timedelta:
    seconds = [duration.total_seconds() for duration in run.history.earlier_durations(run)]
    return timedelta(seconds=median(seconds or [0]))


def timeout_of(run: Run) -> timedelta:
    """The silence after which an open run counts as lost."""
    durations = run.history.earlier_durations(run)
    least = LEAST_TIMEOUTS[min(len(durations), len(LEAST_TIMEOUTS) - 1)]
    return max(least, LOST_FACTOR * max(durations, default=timedelta()))


def parent_end_after(run: Run, since: datetime) -> datetime | None:
    ends = (end.event_time for ancestor in run.ancestors for end in ancestor.ends)
    return min((end for end in ends if end >= since), default=None)
