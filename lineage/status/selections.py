"""What a run that selects its children was meant to build, which its events seldom say.

All selections share one job name, so it is inferred from the runs before and after.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import chain, islice, pairwise, takewhile
from statistics import median

from lineage.attempts import Attempt, Run
from lineage.facts import Outcome, Role
from lineage.graph.edges import datasets_touched, inputs_of, jobs_touching, outputs_of
from lineage.graph.environments import is_production_run
from lineage.graph.identity import canonical
from lineage.graph.job_datasets import RECENT_RUNS
from lineage.names import Name
from lineage.producers.registry import reconciler_of
from lineage.runs.attempts import successes_before
from lineage.runs.history import completions_after, declaration, latest_run, runs_before
from lineage.snapshot import Snapshot, cached
from lineage.timestamps import TICK

# So many earlier runs show which selections are routine.
RUNS_COMPARED = 20
# As shares of the usual time between a table's builds: when it is due, and when it has been given up.
DUE_AFTER, GIVEN_UP_AFTER = 0.9, 1.5
CRON_JITTER = timedelta(minutes=1)
# Runs later than this after a child's last are not searched for its removal.
REMOVED_WITHIN = timedelta(days=8)


def selection_of(run: Run) -> Run | None:
    parent = run.parent if run.traits.is_selectable else None
    return parent if parent and parent.traits.selects_children else None


def should_have_built(snapshot: Snapshot, failed: Run, write: Attempt, dataset: Name) -> bool:
    """For a run that failed by itself, with nothing around it. `write` is the table's last build."""
    reconciler = reconciler_of(failed)
    if reconciler.reports_whole_selection(failed) or reconciler.runs_such_jobs(failed, write.run) is False:
        return False
    if twin := _same_command(snapshot, failed):
        return write.run.job_id in _members(twin)
    built = _built(failed)
    if built and failed.ends and _is_whole_selection(snapshot, failed):
        return False
    # Had it been selected and passed over, its readers would have been too.
    if built & jobs_touching(snapshot, dataset, Role.READS).keys():
        return False
    if dataset in _passed_over_tests(snapshot, failed) or write.run.job_id in _built_at_that_hour(
        snapshot, failed
    ):
        return True
    last = selection_of(write.run)
    if last and built and failed.ends and not _could_be_repeat(failed, last):
        return False
    return _is_due(snapshot, failed, write)


@cached
def _built_at_that_hour(snapshot: Snapshot, failed: Run) -> frozenset[int]:
    """By the last run that started at the same time of day, and so from the same line of a crontab."""
    for run in _earlier_builds(snapshot, failed):
        days, rest = divmod(failed.started_at - run.started_at + CRON_JITTER, timedelta(days=1))
        if days and rest <= 2 * CRON_JITTER:
            return _members(run)
    return frozenset()


@cached
def _could_be_repeat(failed: Run, earlier: Run) -> bool:
    """A test is reported even where it was passed over, so a missing one shows a narrower selection."""
    tests = {child.job_id for child in earlier.children if child.traits.is_test}
    return bool(_built(failed) & _built(earlier)) and tests <= _members(failed)


def _is_due(snapshot: Snapshot, failed: Run, write: Attempt) -> bool:
    job_id, earlier = write.run.job_id, _earlier_builds(snapshot, failed)
    since = [run for run in earlier if run.started_at > write.ended_at]
    is_in_all = all(job_id in _members(run) for run in earlier[:RECENT_RUNS])
    builds = [
        build.ended_at
        for build in islice(successes_before(snapshot, job_id, write.ended_at), RECENT_RUNS + 1)
    ]
    if is_in_all or len(builds) < 2:
        # One run by hand does not end the routine.
        return len(since) < 2
    usual = timedelta(seconds=median((later - build).total_seconds() for later, build in pairwise(builds)))
    if len(since) > 1 and since[0].started_at > write.ended_at + GIVEN_UP_AFTER * usual:
        return False
    left_out = sum(job_id not in _members(run) for run in earlier)
    return left_out < 2 or failed.events[-1].event_time >= write.ended_at + DUE_AFTER * usual


@cached
def _earlier_builds(snapshot: Snapshot, selection: Run) -> list[Run]:
    """Production's successful runs that built anything, newest first."""
    successes = successes_before(snapshot, selection.job_id, selection.started_at)
    return [
        attempt.run
        for attempt in islice(successes, RUNS_COMPARED)
        if _built(attempt.run) and is_production_run(snapshot, attempt.run)
    ]


@cached
def _same_command(snapshot: Snapshot, failed: Run) -> Run | None:
    """Artifacts tell the whole command, so its last success shows what it selects."""

    def command(run: Run) -> list[str | None]:
        return [run.spec.handle.get(part) for part in ("command", "selection", "target")]

    same = (run for run in _earlier_builds(snapshot, failed) if command(run) == command(failed))
    return next((run for run in same if run.spec.secondhand), None) if failed.spec.secondhand else None


@cached
def _is_whole_selection(snapshot: Snapshot, failed: Run) -> bool:
    return any(_built(run) == _built(failed) for run in _earlier_builds(snapshot, failed))


@cached
def _passed_over_tests(snapshot: Snapshot, selection: Run) -> set[Name]:
    """The tables whose tests were selected, and never ran."""
    return {
        canonical(snapshot, ref.dataset)
        for child in selection.children
        if child.traits.is_test and child.final_attempt.outcome is Outcome.BLOCKED
        for ref in child.inputs
    }


@cached
def _members(selection: Run) -> frozenset[int]:
    return frozenset(child.job_id for child in selection.children)


@cached
def _built(selection: Run) -> frozenset[int]:
    return frozenset(
        child.job_id
        for child in selection.children
        if not child.traits.is_test and child.final_attempt.outcome is Outcome.SUCCEEDED
    )


# Children that no longer exist


def has_left_project(snapshot: Snapshot, job_id: int, failed: Run | None) -> bool:
    """Whether later runs show that the child is gone. `failed` is the run in which it went wrong."""
    last = latest_run(snapshot, job_id, snapshot.at)
    own = last and selection_of(last)
    if last is None or own is None:
        return False
    defined = declaration(snapshot, job_id, snapshot.at)
    heard_at = max(run.events[-1].event_time for run in (last, defined) if run)
    reference = failed if failed and failed.job_id == own.job_id and _built(failed) else own
    selections = _later_selections(snapshot, own, heard_at)
    if (first := next(selections, None)) is None:
        return False
    readers = _later_readers(snapshot, last, max(heard_at, own.events[-1].event_time))
    if any(readers.values()):
        return False
    has_others = any(other != job_id for other in _succeeded(reference))
    times_left_out = 0
    for later in chain([first], selections):
        if later.spec.secondhand and last.spec.secondhand and not last.traits.is_test:
            # Artifacts define every node that exists, so one import settles it.
            if _builds_beside(snapshot, later, last):
                return True
        elif later.has_failed_child:
            # It may have passed the child over.
            continue
        elif (
            _left_out(reference, later) <= {job_id}
            and (has_others or readers)
            and _would_have_run(snapshot, later, last)
        ):
            times_left_out += 1
            # One run may have been made by hand, to get the rest out.
            if readers or times_left_out > 1:
                return True
    return False


@cached
def _succeeded(selection: Run) -> frozenset[int]:
    return frozenset(
        child.job_id for child in selection.children if child.final_attempt.outcome is Outcome.SUCCEEDED
    )


@cached
def _left_out(earlier: Run, later: Run) -> frozenset[int]:
    return _succeeded(earlier) - _members(later)


def _later_readers(snapshot: Snapshot, child: Run, since: datetime) -> dict[int, bool]:
    """The readers of its tables that have run since, and whether each still reads them."""
    found: dict[int, bool] = {}
    for table in datasets_touched(snapshot, child.job_id, Role.WRITES):
        for job_id in jobs_touching(snapshot, table, Role.READS):
            run = latest_run(snapshot, job_id, snapshot.at)
            if run and run.started_at > since and job_id != child.job_id:
                found[job_id] = table in inputs_of(snapshot, run) or not outputs_of(snapshot, run)
    return found


def _later_selections(snapshot: Snapshot, own: Run, since: datetime) -> Iterator[Run]:
    """Oldest first, so that what has been shown once stays so."""
    ends = completions_after(snapshot, own.job_id, since)
    for ended_at in takewhile(lambda end: end <= since + REMOVED_WITHIN, ends):
        run = latest_run(snapshot, own.job_id, ended_at)
        if (
            run
            and run.started_at > since
            and is_production_run(snapshot, run) == is_production_run(snapshot, own)
        ):
            yield run


def _builds_beside(snapshot: Snapshot, later: Run, child: Run) -> bool:
    """The same project may be deployed to several warehouses and databases."""

    def databases(run: Run) -> set[tuple[str, str]]:
        return {(table.namespace, table.name.partition(".")[0]) for table in outputs_of(snapshot, run)}

    return later.spec.handle.get("target") == child.spec.handle.get("target") and any(
        databases(other) & databases(child) for other in later.children
    )


def _would_have_run(snapshot: Snapshot, later: Run, child: Run) -> bool:
    """Not if it is another command, or a selection that left the child out while that still ran."""
    if reconciler_of(later).runs_such_jobs(later, child) is False:
        return False
    spans = (span for role in Role for span in datasets_touched(snapshot, child.job_id, role).values())
    first_seen = min((span.first_seen for span in spans), default=child.started_at)
    earlier = islice(runs_before(snapshot, later.job_id, child.started_at - TICK), RUNS_COMPARED)
    return not any(
        run.started_at > first_seen and child.job_id not in _members(run) and _members(later) <= _members(run)
        for run in earlier
    )
