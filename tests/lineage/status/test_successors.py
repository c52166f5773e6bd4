import pytest

from tests.support.airflow import DAILY, DagRun


def ran(dag, time, source, table="t", **options):
    run = DagRun(dag, time, **{"timetable": DAILY} | options).task("load", time, [source], [table])
    return run.end(time + 0.01, load="success")


def daily(dag, days, source="a"):
    return [ran(dag, 24 * day, source) for day in days]


@pytest.mark.parametrize(("old_days", "source"), [(1, "a"), (5, "a"), (5, "b")])
def test_a_dag_that_was_renamed_pages_nobody(deployment, old_days, source):
    deployment.send(*daily("old", range(old_days)), *daily("new", range(old_days, 8), source))
    assert (deployment.status("t", 170), deployment.sweep(170)) == (("at_risk", "missed old.load"), [])
    assert [alert["incident"]["cause"]["job"]["name"] for alert in deployment.sweep(194)] == ["new.load"]


@pytest.mark.parametrize("days", [1, 2, 6])
def test_two_writers_of_long_standing_are_independent(deployment, days):
    deployment.send(
        *daily("eu", range(days)), *(ran("us", 24 * day + 0.1, "b", due=24 * day) for day in range(days + 1))
    )
    assert deployment.status("t", 24 * days + 1) == ("broken", "missed eu.load")


def test_a_load_by_hand_does_not_hide_a_paused_dag_for_long(deployment):
    deployment.send(*daily("old", range(5)), ran("repair", 121, "a", timetable=None, kind="manual"))
    assert deployment.status("t", 145) == ("broken", "missed old.load")
