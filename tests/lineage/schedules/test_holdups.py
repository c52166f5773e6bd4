import pytest

from tests.support.airflow import DAILY, DagRun
from tests.support.events import MINUTE, at

OFTEN = {"expression": "*/10 * * * *", "timezone": "UTC", "interval": 0.0}
ORDER = {"export": ["load"], "load": []}


def finish(dag, time, tables=("t",)):
    return dag.task("load", time, [], tables).end(time + MINUTE, export="success", load="success")


def ran(time, timetable=OFTEN, tables=("t",), **options):
    dag = DagRun("d", time, ORDER, timetable=timetable, **options).task("export", time)
    return finish(dag, time + MINUTE, tables)


def hanging(deployment, tables=("t",)):
    dag = DagRun("d", 1, ORDER, timetable=OFTEN).task("export", 1, end=None)
    deployment.send(*(ran(minute * MINUTE, tables=tables) for minute in range(0, 60, 10)), dag.events)
    return dag


def end_export(dag, kind, time):
    dag.events.append(dag.last_task[0] | {"eventType": kind, "eventTime": at(time).isoformat()})
    return dag


def alerts(deployment, *times):
    sent = (alert for time in times for alert in deployment.sweep(time))
    return [
        f"{alert['event']} {alert['incident']['cause']['job']['name']}"
        for alert in sent
        if alert["event"] != "updated"
    ]


@pytest.mark.parametrize("tables", [["t"], []])
def test_the_task_that_holds_back_later_runs_is_one_incident_with_its_timeout(deployment, tables):
    hanging(deployment, tables)
    assert alerts(deployment, 1.1, 1.3, 1.4) == []
    assert alerts(deployment, 1.42) == ["opened d.export"]
    assert alerts(deployment, 2.1, 3, 9) == []


def test_the_plan_does_not_unpause_and_the_failure_is_the_same_incident(deployment):
    dag = hanging(deployment)
    assert (deployment.status("t", 1.3), deployment.status("t", 1.5)) == (
        ("at_risk", "lost d.export"),
        ("broken", "lost d.export"),
    )
    assert "unpause" not in str(deployment.trace("t", 1.5).rerun)
    assert alerts(deployment, 1.5) == ["opened d.export"]
    deployment.send(end_export(dag, "FAIL", 1.6).end(1.61, export="failed", load="upstream_failed"))
    assert (alerts(deployment, 1.62), deployment.status("t", 1.62)) == ([], ("broken", "failed d.export"))


def test_a_run_that_is_a_little_late_and_catches_up_pages_nobody(deployment):
    dag = hanging(deployment)
    assert alerts(deployment, 1.3) == []
    deployment.send(end_export(dag, "COMPLETE", 1.39).events)
    assert alerts(deployment, 1.4, 1.42) == []
    deployment.send(finish(dag, 1.43), ran(1.45, due=1 + 20 * MINUTE))
    assert (alerts(deployment, 1.49), deployment.status("t", 1.49)) == ([], ("healthy",))


@pytest.mark.parametrize("tables", [["t"], []])
@pytest.mark.parametrize("has_exported", [False, True])
def test_a_run_whose_tasks_get_no_slot_is_a_risk_and_then_a_fault(deployment, has_exported, tables):
    dag = DagRun("d", 24, ORDER, timetable=DAILY)
    deployment.send(ran(0, DAILY, tables), (dag.task("export", 24) if has_exported else dag).events)
    assert (alerts(deployment, 24.1, 24.3), alerts(deployment, 24.6)) == ([], ["opened d"])
    if tables:
        statuses = [deployment.status("t", time) for time in (24.2, 24.3, 24.6)]
        assert statuses == [("healthy",), ("at_risk", "lost d"), ("broken", "lost d")]
    deployment.send(finish(dag if has_exported else dag.task("export", 25), 25.01, tables))
    assert alerts(deployment, 25.1) == ["resolved d"]


def test_a_wait_for_a_retry_or_a_missing_closing_event_is_no_holdup(deployment):
    retrying = DagRun("d", 24, ORDER, timetable=DAILY).task("export", 24, end="FAIL", tries=(1, 1))
    deployment.send(ran(0, DAILY), retrying.events)
    assert (alerts(deployment, 24.9), deployment.status("t", 24.9)) == ([], ("healthy",))
    deployment.send(finish(retrying.task("export", 24.95, tries=(2, 1)), 25)[:-1])
    assert (alerts(deployment, 26), deployment.status("t", 26)) == ([], ("healthy",))
