import pytest

from tests.support.airflow import DAILY, DagRun
from tests.support.events import at, run

OVERWRITE = "create or replace table t as select * from a"
WEEKLY, YEARLY = (DAILY | {"expression": cron} for cron in ("0 1 * * 2", "0 1 6 10 *"))


def ran(dag, time, source, table="t", sql=None, **options):
    dag_run = DagRun(dag, time, **{"timetable": DAILY} | options)
    return dag_run.task("load", time, [source], [table], sql=sql).end(time + 0.01, load="success")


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


def alerts(deployment, batches, hours):
    """Each as its hour, its event and its job. Events are sent as their time comes."""
    waiting, found = [event for batch in batches for event in batch], []
    for hour in hours:
        deployment.send([event for event in waiting if at(event["eventTime"]) <= at(hour)])
        waiting = [event for event in waiting if at(event["eventTime"]) > at(hour)]
        found += [
            (hour, alert["event"], alert["incident"]["cause"]["job"]["name"])
            for alert in deployment.sweep(hour)
        ]
    return found


def one_off(kind, sql):
    if kind == "script":
        return [run(121, "fix", ["a"], ["t"], job_facets={"sql": {"query": sql}} if sql else None)]
    if kind == "shared DAG":
        routine = [ran("fix", 24 * day, "x", "other") for day in range(9)]
        return [*routine, ran("fix", 121, "a", sql=sql, kind="manual")]
    options = {
        "manual": {"timetable": None, "kind": "manual"},
        "yearly": {"timetable": YEARLY},
        "one date": {"timetable": {"event_dates": [at(121).isoformat()]}},
    }
    return [ran("fix", 121, "a", sql=sql, **options[kind])]


@pytest.mark.parametrize("sql", [None, OVERWRITE], ids=["appends", "overwrites"])
@pytest.mark.parametrize(
    ("kind", "hour"),
    [("manual", 145), ("script", 145), ("shared DAG", 169), ("yearly", 169), ("one date", 169)],
)
def test_a_dead_dag_pages_once_a_one_off_write_has_gone_stale(deployment, kind, hour, sql):
    batches = [*daily("old", range(5)), *one_off(kind, sql)]
    assert alerts(deployment, batches, [122, 145, 169, 193]) == [(hour, "opened", "old.load")]
    assert deployment.status("t", 193) == ("broken", "missed old.load")


def test_a_rebuild_by_hand_ends_the_incident_only_until_the_next_missed_run(deployment):
    batches = [*daily("old", range(5)), *one_off("manual", OVERWRITE)]
    events = [event for _, event, _ in alerts(deployment, batches, [120.5, 122, 143, 145])]
    assert events == ["opened", "resolved", "opened"]


def test_a_weekly_rebuild_does_not_stand_in_for_a_daily_load(deployment):
    rebuilds = [ran("full", hour, "a", sql=OVERWRITE, timetable=WEEKLY) for hour in (-47, 121)]
    deployment.send(*daily("old", range(5)), *rebuilds)
    assert deployment.status("t", 122) == ("healthy",)
    assert deployment.status("t", 169) == ("broken", "missed old.load")


@pytest.mark.parametrize("sql", [None, OVERWRITE], ids=["appends", "overwrites"])
@pytest.mark.parametrize(
    ("cron", "starts"),
    [("0 0 * * *", [144, 168, 192]), ("0 6 * * *", [126, 150, 174]), ("0 1 * * 6", [])],
    ids=["same time", "later", "weekly"],
)
def test_a_renamed_dag_that_is_first_run_by_hand_pages_nobody(deployment, cron, starts, sql):
    options = {"sql": sql, "timetable": DAILY | {"expression": cron}}
    new = [
        ran("new", 121, "a", kind="manual", **options),
        *(ran("new", hour, "a", **options) for hour in starts),
    ]
    assert alerts(deployment, [*daily("old", range(5)), *new], [122, 145, 169, 193]) == []


def test_a_renamed_dag_may_have_nothing_to_load_for_days(deployment):
    idle = [DagRun("new", 24 * day, timetable=DAILY).end(24 * day + 0.1, load="skipped") for day in (6, 7, 8)]
    assert alerts(deployment, [*daily("old", range(5)), *daily("new", [5]), *idle], [122, 169, 193]) == []


def test_a_script_that_has_taken_over_may_run_later_in_the_day(deployment):
    scripts = [run(24 * day + 2, "new", ["a"], ["t"]) for day in range(5, 8)]
    assert alerts(deployment, [*daily("old", range(5)), *scripts], [147, 169, 193]) == []
