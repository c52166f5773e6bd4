"""The faults that a pipeline's own tests find in a version of a dataset."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from sqlalchemy import bindparam, select

from lineage.attempts import FAILURES, Attempt, Run
from lineage.facts import Assertion, Outcome, Role, State
from lineage.graph.edges import jobs_touching, outputs_of, tests_of
from lineage.graph.environments import is_development_run
from lineage.graph.identity import canonical
from lineage.graph.job_datasets import RECENT_RUNS, attempts_from, attempts_on, only_tests
from lineage.graph.overrides import accepted_until, is_retired
from lineage.graph.parents import is_removed
from lineage.names import Name
from lineage.producers.registry import reconciler_of
from lineage.runs.history import latest_run
from lineage.snapshot import Snapshot, cached
from lineage.status.check_faults import AWAITING
from lineage.status.faults import Fault, failed_tests, run_failure
from lineage.status.misfiled_tests import tables_referred_to, tested_table
from lineage.status.selections import has_left_project, selection_of
from lineage.status.writers import latest_build, version_ends_at
from lineage.timestamps import EARLIEST, TICK
from sql.schema import jobs, run_events

# A failed test that has not run again by then is taken to be deleted.
TEST_FORGOTTEN_AFTER = timedelta(days=30)
REMOVED = "The test has been removed since, but the dataset has not been rebuilt."
# Stands for the result of a job that only tests, and failed without saying which test.
WHOLE_JOB = ""
_LAST_STATE = (
    select(run_events.c.state)
    .where(run_events.c.job_id == jobs.c.job_id, run_events.c.event_time <= bindparam("at"))
    .order_by(run_events.c.event_time.desc(), run_events.c.state.desc())
    .limit(1)
    .scalar_subquery()
)
_STARTED_LAST = select(jobs.c.job_id).where(
    jobs.c.job_id.in_(bindparam("job_ids", expanding=True)), _LAST_STATE.in_([State.START.value])
)


@dataclass(frozen=True)
class AssertionResult:
    attempt: Attempt
    assertion: Assertion | None
    failing_since: datetime | None


@cached
def failing_tests(snapshot: Snapshot, dataset: Name, at: datetime) -> list[Fault]:
    if not may_fail_tests(snapshot, dataset):
        return []
    build = latest_build(snapshot, dataset, at)
    so_far = _failed_results(snapshot, dataset, at)
    # With hindsight: a test speaks for the build before it, however long afterwards it runs.
    in_the_end = _failed_results(snapshot, dataset, version_ends_at(snapshot, dataset, at))
    of_content = {
        key: result
        for key, result in in_the_end.items()
        if not (result.assertion and result.assertion.about_timing)
    }
    proven = {
        key: result
        for key, result in (so_far | of_content).items()
        if (build is None or result.attempt.ended_at >= build.ended_at) and not _is_removed(snapshot, result)
    }
    still_failing = _failed_results(snapshot, dataset, snapshot.at)
    awaited = [
        result
        for key, result in so_far.items()
        if key not in proven
        and still_failing.get(key) == result
        and not _is_deleted(snapshot, result, dataset)
    ]
    # Not quiet: a rebuild right after the failure would otherwise hide it from everybody.
    untested = [
        replace(
            fault,
            message=f"{fault.message}\n{AWAITING if build and build.ended_at > fault.latest_at else REMOVED}",
            breaks=False,
            expires_at=fault.latest_at + TEST_FORGOTTEN_AFTER + TICK,
        )
        for fault in _by_job(dataset, awaited)
    ]
    return _by_job(dataset, list(proven.values())) + untested


def may_fail_tests(snapshot: Snapshot, dataset: Name) -> bool:
    return bool(jobs_touching(snapshot, dataset, Role.MAY_FAIL_TESTS)) or dataset in misfiled_under(snapshot)


@cached
def misfiled_under(snapshot: Snapshot) -> dict[Name, set[Name]]:
    """For each table that has failed such a test: the tables under which its tests are reported."""
    found: dict[Name, set[Name]] = {}
    for filed in tables_referred_to(snapshot):
        for job_id in jobs_touching(snapshot, filed, Role.MAY_FAIL_TESTS):
            for result in _results(snapshot, job_id, filed, snapshot.at).values():
                if (table := _table_of(snapshot, result, filed)) != filed:
                    found.setdefault(table, set()).add(filed)
    return found


def unfinished_tests(snapshot: Snapshot, dataset: Name, at: datetime) -> list[Fault]:
    """Tests whose result never came, though their parent lived to fail. They may be why it did."""
    build = latest_build(snapshot, dataset, at)
    return [
        fault
        for fault in _lost_tests(snapshot, dataset)
        if (build.ended_at if build else EARLIEST)
        <= fault.latest_at
        <= version_ends_at(snapshot, dataset, at)
    ]


def unanswered_tests(snapshot: Snapshot, dataset: Name) -> list[tuple[str, str]]:
    """The tests of how recent a source is whose last run measured nothing, each with the reason."""
    build = latest_build(snapshot, dataset, snapshot.at)
    if build and build.run.traits.is_selectable:
        return []
    runs = (
        latest_run(snapshot, job_id, snapshot.at) for job_id in jobs_touching(snapshot, dataset, Role.TESTS)
    )
    return [
        (test.name, end.detail.error)
        for run in runs
        for end in (run.ends[-1:] if run else ())
        for test in end.detail.assertions
        if test.about_timing and test.passed is None and end.detail.error
    ]


def was_tested(snapshot: Snapshot, dataset: Name) -> bool:
    testers = jobs_touching(snapshot, dataset, Role.TESTS)
    return any(_results(snapshot, job_id, dataset, snapshot.at) for job_id in testers)


def _by_job(dataset: Name, results: list[AssertionResult]) -> list[Fault]:
    by_job: dict[int, list[AssertionResult]] = {}
    for result in sorted(results, key=lambda result: result.attempt.event.order, reverse=True):
        by_job.setdefault(result.attempt.run.job_id, []).append(result)
    return [
        failed_tests(
            group[0].attempt,
            dataset,
            [result.assertion for result in group if result.assertion],
            min(result.failing_since or result.attempt.ended_at for result in group),
        )
        for group in by_job.values()
    ]


@cached
def _failed_results(
    snapshot: Snapshot, dataset: Name, at: datetime
) -> dict[tuple[int, str], AssertionResult]:
    """The tests whose latest result is a failure, by job and name."""
    return {
        key: result
        for filed in (dataset, *sorted(misfiled_under(snapshot).get(dataset, ())))
        for key, result in _failures_filed_under(snapshot, filed, at).items()
        if _table_of(snapshot, result, filed) == dataset
    }


def _table_of(snapshot: Snapshot, result: AssertionResult, filed: Name) -> Name:
    test = result.assertion
    return tested_table(snapshot, test) if test and test.tested_name else filed


def _failures_filed_under(
    snapshot: Snapshot, dataset: Name, at: datetime
) -> dict[tuple[int, str], AssertionResult]:
    def was_run_elsewhere(name: str, result: AssertionResult) -> bool:
        """A producer may run one test under different jobs."""
        tables = {dataset, _table_of(snapshot, result, dataset)} if result.attempt.run.traits.is_test else ()
        others = (
            _results(snapshot, job_id, table, at).get(name)
            for table in tables
            for job_id in jobs_touching(snapshot, table, Role.TESTS)
        )
        return any(other and other.attempt.event.order > result.attempt.event.order for other in others)

    return {
        (job_id, name): result
        for job_id in jobs_touching(snapshot, dataset, Role.MAY_FAIL_TESTS)
        if not is_retired(snapshot, job_id)
        for name, result in _results(snapshot, job_id, dataset, at).items()
        if result.failing_since
        and result.attempt.ended_at > accepted_until(snapshot, job_id)
        and not was_run_elsewhere(name, result)
    }


def _results(snapshot: Snapshot, job_id: int, dataset: Name, at: datetime) -> dict[str, AssertionResult]:
    newest = next(attempts_on(snapshot, job_id, Role.TESTS, dataset, at), None)
    build = latest_build(snapshot, dataset, at)
    return _results_from(snapshot, newest, dataset, build.ended_at if build else EARLIEST) if newest else {}


@cached
def _results_from(
    snapshot: Snapshot, newest: Attempt, dataset: Name, built_at: datetime
) -> dict[str, AssertionResult]:
    """Each test's latest real result. One that the job's reports have left out since a rebuild is gone."""
    results: dict[str, AssertionResult] = {}
    open_streaks: set[str] = set()
    reports = 0
    for attempt in attempts_from(snapshot, newest, Role.TESTS, dataset):
        if attempt.run.traits.is_test and is_development_run(snapshot, attempt.run):
            continue
        is_stale = reports >= RECENT_RUNS or (reports > 0 and attempt.ended_at < built_at)
        if is_stale and not open_streaks:
            break
        listed = _report(snapshot, attempt, dataset)
        ran = {name: test for name, test in listed.items() if test is None or test.passed is not None}
        for name, test in ran.items():
            failed = attempt.outcome in FAILURES if test is None else not (test.passed or test.warns_only)
            if name not in results and (not is_stale or name in open_streaks):
                results[name] = AssertionResult(attempt, test, attempt.ended_at if failed else None)
                open_streaks.add(name)
            if name in open_streaks and failed:
                results[name] = replace(results[name], failing_since=attempt.ended_at)
            else:
                open_streaks.discard(name)
        if ran:
            # A test that was listed but skipped still awaits its result.
            open_streaks = (open_streaks & listed.keys()) | (listed.keys() - results.keys())
            reports += 1
    return results


def _report(snapshot: Snapshot, attempt: Attempt, dataset: Name) -> dict[str, Assertion | None]:
    if attempt.outcome in (Outcome.SKIPPED, Outcome.MARKED_SUCCESS):
        return {}
    listed: dict[str, Assertion | None] = {
        test.name: test for test in tests_of(snapshot, attempt).get(dataset, ())
    }
    if not listed or (attempt.outcome is Outcome.SUCCEEDED and only_tests(snapshot, attempt.run)):
        listed[WHOLE_JOB] = None
    return listed


def _is_removed(snapshot: Snapshot, result: AssertionResult) -> bool:
    run = result.attempt.run
    return run.traits.is_test and (
        is_removed(snapshot, run.job_id) or has_left_project(snapshot, run.job_id, selection_of(run))
    )


def _is_deleted(snapshot: Snapshot, result: AssertionResult, dataset: Name) -> bool:
    """Whether a test that failed before the latest build has been deleted since."""
    build = latest_build(snapshot, dataset, snapshot.at)
    if build is None or snapshot.now - result.attempt.ended_at > TEST_FORGOTTEN_AFTER:
        return True
    last = latest_run(snapshot, result.attempt.run.job_id, snapshot.at) or result.attempt.run
    if last.started_at > build.started_at:
        return False
    builder = build.run.parent
    # A run that tests a table after building it runs all the tests that the table still has.
    has_run_all = builder and builder.traits.selects_children and builder.ends and last.traits.is_test
    if builder and has_run_all and dataset in _tested_within(snapshot, builder):
        return True
    # So does a successful one of a command that runs tests, though it had none left to run.
    is_success = builder is not None and builder.final_attempt.outcome is Outcome.SUCCEEDED
    ran_with_build = (own := selection_of(last)) and any(
        dataset in outputs_of(snapshot, child) for child in own.children
    )
    if builder and is_success and ran_with_build and reconciler_of(builder).runs_such_jobs(builder, last):
        return True
    if _is_removed(snapshot, result):
        return True
    outer = next((ancestor for ancestor in last.ancestors if ancestor.traits.is_resumable), None)
    since = outer and latest_run(snapshot, outer.job_id, snapshot.at)
    if since is None or since is outer:
        return False
    closing = since.final_attempt
    is_later_success = closing.outcome is Outcome.SUCCEEDED and closing.ended_at >= build.ended_at
    return is_later_success and last.job.name not in closing.child_outcomes


@cached
def _tested_within(snapshot: Snapshot, run: Run) -> set[Name]:
    return {
        canonical(snapshot, ref.dataset)
        for child in run.children
        if child.traits.is_test
        for ref in child.inputs
    }


@cached
def _lost_tests(snapshot: Snapshot, dataset: Name) -> list[Fault]:
    """One query finds them, since reading the runs of every test would slow every trace."""
    testers = list(jobs_touching(snapshot, dataset, Role.TESTS))
    started = (
        snapshot.connection.scalars(_STARTED_LAST, {"job_ids": testers, "at": snapshot.at}).all()
        if testers
        else ()
    )
    faults = []
    for run in filter(None, (latest_run(snapshot, job_id, snapshot.at) for job_id in started)):
        parent, attempt = run.parent, run.final_attempt
        if is_development_run(snapshot, run):
            continue
        is_selected_test = run.traits.is_test and parent and parent.traits.selects_children
        # A START may already hold the results.
        if parent is None or not is_selected_test or tests_of(snapshot, attempt):
            continue
        if attempt.outcome is Outcome.LOST and not reconciler_of(run).killed_with(attempt):
            fault = replace(run_failure(snapshot, attempt, dataset), bad_content=True)
            faults.append(replace(fault, breaks=False, is_quiet=True) if parent.has_failed_child else fault)
    return faults
