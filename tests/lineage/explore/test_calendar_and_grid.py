import pytest

from lineage.explore.calendar import calendar_of
from lineage.explore.grid import grid_of
from lineage.names import Name
from tests.support.airflow import DAILY, DagRun
from tests.support.dbt import Invocation
from tests.support.events import at, run

HOURLY = DAILY | {"expression": "0 * * * *"}


def hour(number, state="success"):
    dag = DagRun("d", number, {"load": []}, timetable=HOURLY)
    end = "FAIL" if state == "failed" else "COMPLETE"
    dag.task("load", number + 0.1, [], ["raw"], end, sql=f"call load('{at(number):%Y-%m-%d %H:%M:%S}')")
    return dag.end(number + 0.2, load=state)


def days_of(deployment, table, time):
    with deployment.snapshot(time) as snapshot:
        return [state for state in calendar_of(snapshot, Name("n", table)).days.values() if state]


@pytest.mark.parametrize(("skips", "state"), [([19, 21, 23], "loaded"), ([23], "missing")])
def test_only_an_unusual_skip_hides_the_days_loads(deployment, skips, state):
    deployment.send(*(hour(number, "skipped" if number in skips else "success") for number in range(18, 26)))
    assert days_of(deployment, "raw", 25.5) == [state, "loaded"]


def test_a_day_that_was_built_on_a_failed_load_says_so(deployment):
    for day, end in enumerate(("COMPLETE", "FAIL")):
        deployment.send(
            run(24 * day + 1, "load", [], ["raw"], end), run(24 * day + 2, "build", ["raw"], ["mart"])
        )
    assert days_of(deployment, "mart", 27) == ["loaded", "stale"]


def test_a_day_whose_load_failed_its_tests_is_not_shown_as_loaded(deployment):
    for day, result in enumerate(("pass", "fail", "warn")):
        deployment.send(Invocation(24 * day + 1).model("mart").checks("mart", unique=result).end())
    assert days_of(deployment, "mart", 51) == ["loaded", "failed", "loaded"]


def test_the_grid_has_old_open_failures_and_the_runs_that_did_not_start(deployment):
    deployment.send(*(hour(number, "failed" if number == 2 else "success") for number in range(30)))
    with deployment.snapshot(31.5) as snapshot:
        grid = grid_of(snapshot, Name("n", "d").key)
    assert [(run.due_at, run.outcome) for run in grid.runs if run.outcome != "succeeded"] == [
        (at(2), "failed"),
        (at(30), None),
        (at(31), None),
    ]
    assert grid.is_by_hour


def test_a_day_has_not_failed_while_it_waits_for_a_retry(deployment):
    waiting = DagRun("d", 1, {"load": []}, timetable=HOURLY)
    waiting.task("load", 1.1, [], ["raw"], "FAIL", (1, 1), sql=f"call load('{at(1):%Y-%m-%d %H:%M:%S}')")
    deployment.send(hour(0), waiting.events)
    assert (days_of(deployment, "raw", 1.5), days_of(deployment, "raw", 2.2)) == (["loaded"], ["failed"])
