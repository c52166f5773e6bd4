"""What the pipeline's own tests say about a dataset."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from lineage.facts import Assertion, JobKind, Outcome, Role
from lineage.graph.edges import ABSENCES, jobs_touching, writes_anything
from lineage.graph.identity import canonical
from lineage.graph.overrides import accepted_until, is_retired
from lineage.names import Name
from lineage.runs.attempts import FAILURES, Attempt, attempts_before, final_attempt
from lineage.runs.history import ancestors, children, latest_run, parent_of
from lineage.snapshot import Snapshot, cached
from lineage.status.faults import Finding, failed_tests
from lineage.status.versions import AWAITING, UNSETTLED, latest_build, version_ends_at
from lineage.timestamps import EARLIEST

FORGOTTEN_AFTER = timedelta(days=30)
ATTEMPTS_SEARCHED = 500


@dataclass(frozen=True)
class Result:
    attempt: Attempt
    # None when a task that only tests failed without saying which test.
    assertion: Assertion | None
    failing_since: datetime | None


@cached
def test_faults(snapshot: Snapshot, dataset: Name, timestamp: datetime) -> list[Finding]:
    if not jobs_touching(snapshot, dataset, Role.MAY_FAIL_TESTS):
        return []
    build = latest_build(snapshot, dataset, timestamp)
    built_at = build.ended_at if build else EARLIEST
    so_far = _failing(snapshot, dataset, timestamp)
    # With hindsight: a test judges the build before it, however long after the instant it runs.
    in_the_end = _failing(snapshot, dataset, version_ends_at(snapshot, dataset, timestamp))
    in_the_end = {
        key: each for key, each in in_the_end.items() if not (each.assertion and each.assertion.about_timing)
    }
    proven = {key: each for key, each in (so_far | in_the_end).items() if each.attempt.ended_at >= built_at}
    still_failing = _failing(snapshot, dataset, snapshot.at)
    awaited = [
        result
        for key, result in so_far.items()
        if key not in proven and still_failing.get(key) == result and not _is_gone(snapshot, result, dataset)
    ]
    untested = [
        replace(each, message=f"{each.message}\n{AWAITING}", breaks=False, quiet=True)
        for each in _findings(snapshot, dataset, awaited)
    ]
    return _findings(snapshot, dataset, list(proven.values())) + untested


def was_tested(snapshot: Snapshot, dataset: Name) -> bool:
    return any(
        _results(snapshot, job_id, dataset, snapshot.at)
        for job_id in jobs_touching(snapshot, dataset, Role.TESTS)
    )


def _findings(snapshot: Snapshot, dataset: Name, results: list[Result]) -> list[Finding]:
    by_job: dict[int, list[Result]] = {}
    for result in sorted(results, key=lambda each: each.attempt.event.order, reverse=True):
        by_job.setdefault(result.attempt.run.job_id, []).append(result)
    return [
        failed_tests(
            snapshot,
            group[0].attempt,
            dataset,
            [each.assertion for each in group if each.assertion],
            min(each.failing_since or each.attempt.ended_at for each in group),
        )
        for group in by_job.values()
    ]


@cached
def _failing(snapshot: Snapshot, dataset: Name, timestamp: datetime) -> dict[tuple[int, str], Result]:
    """The tests whose latest result is a failure, by job and name."""
    failing = {
        (job_id, name): result
        for job_id in jobs_touching(snapshot, dataset, Role.MAY_FAIL_TESTS)
        if not is_retired(snapshot, job_id)
        for name, result in _results(snapshot, job_id, dataset, timestamp).items()
        if result.failing_since and result.attempt.ended_at > accepted_until(snapshot, job_id)
    }
    return {
        key: result
        for key, result in failing.items()
        if not _retested_elsewhere(snapshot, key[1], result, dataset, timestamp)
    }


def _retested_elsewhere(
    snapshot: Snapshot, name: str, result: Result, dataset: Name, timestamp: datetime
) -> bool:
    """dbt-ol's two modes run one test under different jobs."""
    if result.attempt.run.kind is not JobKind.TEST:
        return False
    others = (
        _results(snapshot, job_id, dataset, timestamp).get(name)
        for job_id in jobs_touching(snapshot, dataset, Role.TESTS)
    )
    return any(each and each.attempt.event.order > result.attempt.event.order for each in others)


@cached
def _results(snapshot: Snapshot, job_id: int, dataset: Name, timestamp: datetime) -> dict[str, Result]:
    """Each test's latest real result. One that the job's reports have left out since a rebuild is gone."""
    build = latest_build(snapshot, dataset, timestamp)
    results: dict[str, Result] = {}
    open_streaks: set[str] = set()
    reports = 0
    for count, attempt in enumerate(attempts_before(snapshot, job_id, timestamp)):
        listed = _report(snapshot, attempt, dataset)
        ran = {name: each for name, each in listed.items() if each is None or each.passed is not None}
        is_stale = reports >= ABSENCES or (
            reports > 0 and build is not None and attempt.ended_at < build.ended_at
        )
        if count == ATTEMPTS_SEARCHED or (is_stale and not open_streaks):
            break
        for name, assertion in ran.items():
            failed = _failed(attempt, assertion)
            if name not in results and (not is_stale or name in open_streaks):
                results[name] = Result(attempt, assertion, attempt.ended_at if failed else None)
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
    """The attempt's tests of the dataset. The name "" stands for a task that does nothing but test."""
    run = attempt.run
    if attempt.outcome in (*UNSETTLED, Outcome.SKIPPED, Outcome.MARKED_SUCCESS):
        return {}
    assertions = attempt.event.detail.assertions or run.latest(lambda event: event.detail.assertions) or []
    listed: dict[str, Assertion | None] = {
        each.name: each for each in assertions if canonical(snapshot, each.dataset) == dataset
    }
    if run.kind is JobKind.TASK and not writes_anything(snapshot, run.job_id):
        unexplained = attempt.outcome in FAILURES and not assertions and not run.inputs
        if unexplained or (attempt.outcome is Outcome.SUCCEEDED and listed):
            listed[""] = None
    return listed


def _failed(attempt: Attempt, assertion: Assertion | None) -> bool:
    if assertion is None:
        return attempt.outcome in FAILURES
    return assertion.passed is False and not assertion.warns_only


def _is_gone(snapshot: Snapshot, result: Result, dataset: Name) -> bool:
    """Whether a test that failed before the latest build has been deleted since."""
    build = latest_build(snapshot, dataset, snapshot.at)
    if build is None or snapshot.now - result.attempt.ended_at > FORGOTTEN_AFTER:
        return True
    last = latest_run(snapshot, result.attempt.run.job_id, snapshot.at) or result.attempt.run
    if last.started_at > build.started_at:
        return False
    invocation = parent_of(snapshot, build.run)
    if invocation and invocation.kind is JobKind.INVOCATION and invocation.ends and last.kind is JobKind.TEST:
        # `dbt build` runs all the tests that a model still has.
        tests = (child for child in children(snapshot, invocation) if child.kind is JobKind.TEST)
        if any(canonical(snapshot, use.dataset) == dataset for test in tests for use in test.inputs):
            return True
    outer = next(
        (each for each in ancestors(snapshot, last) if each.kind in (JobKind.TASK, JobKind.DAG)), None
    )
    since = outer and latest_run(snapshot, outer.job_id, snapshot.at)
    if since is None or since is outer:
        return False
    closing = final_attempt(snapshot, since)
    still_listed = last.job.name in (closing.event.detail.child_outcomes or ())
    return closing.outcome is Outcome.SUCCEEDED and closing.ended_at >= build.ended_at and not still_listed
