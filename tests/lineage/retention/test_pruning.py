from datetime import timedelta

import pytest
from sqlalchemy import func, select

from lineage.ingest import log
from lineage.retention import Pruned, prune_events
from sql import schema
from sql.errors import BeyondHorizonError
from tests.support.airflow import DAILY, DagRun
from tests.support.deployment import Deployment
from tests.support.events import at, dataset, run

NOW, WEEK = 24 * 100, timedelta(days=7)


def prune(deployment, time=NOW, **options):
    return prune_events(deployment.store, deployment.settings, at(time), WEEK, **options)


def loads(days=range(100), **options):
    """Inside a DAG, with SQL that holds the day."""
    events = []
    for day in days:
        dag = DagRun("etl", 24 * day, timetable=DAILY)
        dag.task("load", 24 * day + 0.1, **{"outputs": ["raw"]} | options)
        for event in dag.last_task:
            event["job"]["facets"] = event["job"]["facets"] | {"sql": {"query": f"select {day}"}}
            event["run"]["facets"] = event["run"]["facets"] | {"errorMessage": 7}
        events += dag.end(24 * day + 0.2, load="success")
    return events


def rows(deployment, table):
    with deployment.store.read() as connection:
        return connection.scalar(select(func.count()).select_from(table))


def test_every_table_that_grows_with_runs_shrinks(store):
    deployment = Deployment(store)
    deployment.send(loads())
    deployment.sweep(NOW)
    growing = (
        "events",
        "run_events",
        "periods",
        "shapes",
        "queries",
        "ignored_facets",
        "published_outcomes",
        "intervals",
    )
    assert all(rows(deployment, getattr(schema, name)) >= 100 for name in growing)
    pruned = prune(deployment)
    assert pruned.deleted == 400 - rows(deployment, schema.events)
    assert pruned.deleted + pruned.kept == 4 * 93
    dag_runs, task_runs = 17, 12
    assert (
        rows(deployment, schema.run_events) == rows(deployment, schema.events) == 2 * (dag_runs + task_runs)
    )
    assert (rows(deployment, schema.periods), rows(deployment, schema.queries)) == (dag_runs, task_runs)
    assert rows(deployment, schema.shapes) == task_runs + 1
    assert rows(deployment, schema.ignored_facets) == 2 * task_runs
    assert rows(deployment, schema.published_outcomes) == rows(deployment, schema.events) / 2
    assert rows(deployment, schema.intervals) == dag_runs + task_runs
    assert prune(deployment).deleted == 0


def test_the_old_failure_behind_a_monthly_mart_stays(deployment):
    deployment.send(loads(), run(24 * 10 + 1, "etl.load", outputs=["raw"], end="FAIL"))
    deployment.send(run(24 * 10 + 2, "monthly", ["raw"], ["mart"]))
    before = deployment.trace("mart", NOW - 1)
    assert prune(deployment).deleted > 150
    assert deployment.status("mart", NOW - 1) == ("broken", "failed etl.load (fixed)")
    assert deployment.trace("mart", NOW - 1) == before


def test_an_instant_before_the_horizon_is_unknown(deployment):
    deployment.send(loads())
    prune(deployment)
    answer = deployment.trace("raw", 24 * 50)
    assert (answer.status, answer.causes) == ("unknown", [])
    assert "deleted the events before 2027-01-02" in answer.gaps[0].message
    with pytest.raises(BeyondHorizonError, match="unknown"):
        deployment.missed(24 * 50)
    assert deployment.status("raw", 24 * 93 + 1) == ("healthy",)


def test_age_is_counted_from_arrival(deployment):
    deployment.send(loads(), arrived=NOW - 1)
    assert prune(deployment) == Pruned(0, 0)
    assert deployment.status("raw", 24 * 50 + 1) == ("healthy",)


def test_a_dry_run_counts_and_deletes_nothing(deployment):
    deployment.send(loads())
    planned = prune(deployment, dry_run=True)
    assert (log.count_events(deployment.store), deployment.status("raw", 24 * 50 + 1)) == (400, ("healthy",))
    assert prune(deployment) == planned


def test_a_run_that_is_still_going_keeps_its_start(deployment):
    long = run(24, "etl.load", outputs=["elsewhere"], lasts=timedelta(days=98))
    deployment.send(long[0], loads(range(2, 98)), long[1])
    prune(deployment)
    assert deployment.send(long) == 0


def test_a_symlink_sent_once_outlives_a_rebuild(deployment):
    linked = dataset(
        "raw", symlinks={"identifiers": [{"namespace": "hive", "name": "db.orders", "type": "TABLE"}]}
    )
    deployment.send(loads([0], outputs=[linked]), loads(range(1, 100)))
    prune(deployment)
    log.rebuild(deployment.store)
    assert deployment.trace("db.orders", NOW - 1, "hive").built_by.name == "etl.load"


def test_a_job_that_rests_at_weekends_is_still_known_to(deployment):
    hours = [hour for hour in range(0, 24 * 99 + 23, 2) if at(hour).weekday() < 5]
    deployment.send(*(run(hour, "feed", outputs=["t"]) for hour in hours))
    assert at(NOW).weekday() == 5
    assert prune_events(deployment.store, deployment.settings, at(NOW - 1), timedelta(days=1)).deleted > 1000
    assert deployment.missed(NOW + 30) == {}
    assert deployment.missed(NOW + 49)["feed"].due_at == at(NOW + 48)
