"""Why a run is missing, as Airflow's API tells it."""

import httpx
import pytest

from monitors.airflow.progress import airflow_advice
from tests.support.airflow import DAILY, RealDagRun
from tests.support.events import MINUTE, at

TRACEBACK = 'Traceback (most recent call last):\n  File "/dags/{0}.py", line 3, in <module>\n{1}\n'


def day(dag, number, time=None):
    time = 24 * number if time is None else time
    run = RealDagRun(dag, time, {"load": []}, due=24 * number, timetable=DAILY)
    return run.task("load", time + 0.1, [], [f"{dag}_t"]).end(time + 0.2, load="success")


@pytest.fixture(params=[3, 2])
def running(connect, request):
    airflow = connect(major=request.param)
    airflow.happen(*(day(dag, number) for number in range(3) for dag in "ab"))
    assert not airflow.alerts(49)
    return airflow


def cause_and_step(airflow, table, time):
    trace = airflow.deployment.trace(table, time)
    return trace.causes[0], trace.rerun[0]


def break_import(airflow, dag, error):
    airflow.api.dag(dag, has_import_errors=True, is_stale=True)
    airflow.api.import_errors.append(
        {"filename": f"/dags/{dag}.py", "stack_trace": TRACEBACK.format(dag, error)}
    )


def test_two_paused_dags_are_two_pauses_and_no_outage(running):
    for dag in "ab":
        running.api.dag(dag, is_paused=True)
    assert not running.alerts(60)
    titles = sorted(title for _, title in running.alerts(73))
    assert [title.partition(" due")[0] for title in titles] == [
        "a did not start (paused;",
        "b did not start (paused;",
    ]
    cause, step = cause_and_step(running, "a_t", 73)
    assert (cause.reason, step.command) == ("paused", "airflow dags unpause a")
    assert cause.message.endswith("did not start. It is paused in Airflow.")
    assert running.deployment.missed(73)["a"].reason == "paused"


def test_one_missing_module_is_one_incident_until_both_dags_have_run(running):
    for dag in "ab":
        break_import(running, dag, "ModuleNotFoundError: No module named 'pandas'")
    running.alerts(60)
    ((event, title),) = running.alerts(73)
    assert (event, "import error" in title, "a_t, b_t" in title) == ("opened", True, True)
    cause, step = cause_and_step(running, "b_t", 73)
    assert "cannot import /dags/b.py: ModuleNotFoundError: No module named 'pandas'" in cause.message
    assert (step.command, step.note.startswith("Fix /dags/b.py")) == (None, True)

    running.api.import_errors.clear()
    for dag in "ab":
        running.api.dag(dag, has_import_errors=False, is_stale=False)
    assert not running.alerts(74)
    running.happen(day("a", 3, 74.1))
    assert not running.alerts(74.5)
    running.happen(day("b", 3, 74.6))
    assert [event for event, _ in running.alerts(75)] == ["resolved"]


def test_syntax_errors_in_two_files_are_two_incidents_and_hold_no_password(running):
    for dag in "ab":
        break_import(running, dag, "SyntaxError: near postgres://etl:hunter2secret@db/x")
    running.alerts(60)
    assert len(running.alerts(73)) == 2
    with running.deployment.store.read() as connection:
        findings = list(airflow_advice(connection, running.deployment.config.airflow))
    assert [finding.kind for finding in findings] == ["import_error"] * 2
    assert "hunter2secret" not in str((findings, running.deployment.messages()))


def test_dags_that_vanish_together_are_one_incident(running):
    running.api.dag("a", is_stale=True)
    del running.api.dags["b"]
    running.alerts(60)
    ((_, title),) = running.alerts(73)
    assert "(removed;" in title
    assert "retire" in cause_and_step(running, "b_t", 73)[1].note


def test_a_dead_scheduler_is_named_for_a_single_missed_run(running):
    running.deployment.retire("b", 50)
    running.api.heartbeat_at = at(59)
    assert not running.alerts(60)
    ((_, title),) = running.alerts(73)
    assert title.startswith("The scheduler of n stopped starting runs")
    cause, step = cause_and_step(running, "a_t", 73)
    assert (cause.reason, step.command) == ("scheduler_down", None)


def test_an_airflow_that_is_down_altogether_is_one_incident(running):
    running.api.interceptor = lambda request: httpx.Response(502)
    running.alerts(72.2)
    assert [event for event, _ in running.alerts(72.4)] == ["opened"]


def test_the_run_that_fills_max_active_runs_is_named(running):
    running.api.dag("a", max_active_runs=1)
    running.happen(RealDagRun("a", 50, {"load": []}, kind="manual", timetable=DAILY).events)
    running.happen(day("b", 3))
    running.poll(72 + MINUTE)
    running.poll(73)
    cause, _ = cause_and_step(running, "a_t", 73)
    assert cause.kind == "lost"
    running.api.dag("b", max_active_runs=0)
    running.poll(96 + MINUTE)
    cause, step = cause_and_step(running, "b_t", 97)
    assert (cause.reason, step.command) == ("max_active_runs", None)


def test_dags_that_wait_for_one_pool_are_one_incident(running):
    for dag in "ab":
        running.happen(RealDagRun(dag, 72, {"load": []}, timetable=DAILY).events)
        run = running.api.runs[dag, f"scheduled__{at(72).isoformat()}"]
        running.api.instance(run, "load", -1, at(72)).update(state="scheduled", pool="warehouse")
    running.api.pools.append({"name": "warehouse", "slots": 0, "open_slots": 0, "scheduled_slots": 2})
    assert not running.alerts(72.1) + running.alerts(72.2)
    ((_, title),) = running.alerts(74)
    assert "no free pool slot" in title
    cause, step = cause_and_step(running, "b_t", 74)
    assert "pool warehouse, and it has none" in cause.message
    assert step.note.startswith("Free a slot")


def test_a_new_dag_that_nobody_unpauses_is_missed_and_an_old_one_is_only_listed(connect):
    airflow = connect()
    airflow.api.dag("old", is_paused=True, timetable_summary="0 0 * * *")
    airflow.poll(1)
    airflow.api.dag("new", is_paused=True, timetable_summary="0 0 * * *")
    assert not airflow.alerts(2)
    ((_, title),) = airflow.alerts(25)
    assert title.startswith("new did not start (paused;")
    assert airflow.deployment.trace_job("new", 25).rerun[0].command == "airflow dags unpause new"
    assert airflow.deployment.status("old", 25, job=True) == ("unknown",)


def test_a_schedule_that_was_changed_or_dropped_is_not_missed(running):
    running.api.dag("a", timetable_summary="0 0 * * 1")
    running.api.dag("b", timetable_summary=None)
    running.poll(50)
    assert not running.alerts(90)
    assert running.deployment.missed(24 * 4 + 1).keys() == {"a"}


def test_a_custom_timetable_is_missed_by_airflows_own_next_due_time(connect):
    airflow = connect()
    airflow.api.dag("odd", timetable_summary="WorkdayTimetable", next_dagrun_run_after=at(7.5))
    airflow.poll(1)
    assert not airflow.deployment.missed(7)
    assert airflow.deployment.missed(8)["odd"].due_at == at(7.5)
