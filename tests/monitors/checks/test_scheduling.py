import socket
import time
from collections import Counter
from pathlib import Path

import pytest

from monitors.checks.history import ResultFilter, stored_results
from monitors.checks.scheduling import poll, queries_per_day
from monitors.config.settings import monitors_of
from monitors.warehouses.sqlite import Sqlite
from tests.support.events import DAY, at, run
from tests.support.ports import wait_for
from tests.support.warehouses import Warehouse

NOT_NULL = {"type": "not_null", "column": "x"}
FROM_FAR = {"type": "consistency", "query": "SELECT 1", "against": "SELECT 1", "against_warehouse": "far"}


@pytest.fixture
def far(tmp_path):
    """Its file does not exist until something is written."""
    return Warehouse(f"sqlite:///{tmp_path}/far.db")


@pytest.fixture
def declare(deployment, lite, far):
    lite.table("ts TIMESTAMP, x INT", [(f"2026-09-{day} 10:00:00", day) for day in range(20, 31)])

    def configure(*checks, **dataset):
        sections = lite.config(*checks, options={"namespace": "n"}, **dataset)
        sections["warehouses"]["far"] = {"url": far.url}
        deployment.configure(**sections)

    return configure


def polled(deployment, *hours):
    """The hour and status of every result so far."""
    for hour in hours:
        deployment.poll(hour)
    with deployment.store.read() as connection:
        results = stored_results(connection, ResultFilter()).results[::-1]
    return [((result.evaluated_at - DAY).total_seconds() / 3600, result.status) for result in results]


def ran_at(deployment, *hours):
    return [hour for hour, _ in polled(deployment, *hours)]


def test_a_checks_own_cadence_overrides_the_datasets(deployment, declare):
    declare(NOT_NULL | {"every": "2h"}, every="15m")
    assert ran_at(deployment, 0.5, 1, 1.75, 2, 3, 9) == [0.5, 2, 9]


def test_a_daily_check_runs_when_the_local_day_has_settled(deployment, declare):
    declare(NOT_NULL, every="1d", timezone="Europe/Berlin")
    assert ran_at(deployment, 12, 24, 27.75, 28, 48, 52) == [12, 28, 52]


def test_after_write_runs_once_for_each_write(deployment, declare):
    declare(NOT_NULL | {"after_write": True})
    polled(deployment, 0, 1)
    deployment.send(
        run(2, "load", [], ["t"]), run(2, "other", [], ["u"]), run(4, "load", [], ["t"], end="FAIL")
    )
    assert ran_at(deployment, 3, 5, 30) == [0, 3]


def test_every_limits_how_often_writes_are_followed(deployment, declare):
    declare(NOT_NULL | {"after_write": True, "every": "6h"})
    polled(deployment, 0)
    deployment.send(run(1, "load", [], ["t"]))
    assert ran_at(deployment, 2, 6, 12) == [0, 6]


def test_after_write_returns_to_a_day_that_had_not_settled(deployment, declare):
    declare(NOT_NULL | {"after_write": True, "window": "yesterday"})
    deployment.send(run(3, "load", [], ["t"]))
    assert ran_at(deployment, 4, 5, 6, 7, 31) == [4, 6]


def test_a_repair_is_noticed_before_the_cadence(deployment, declare, lite):
    declare(NOT_NULL, every="1d")
    lite.insert([(None, None)])
    polled(deployment, 7)
    lite.execute("DELETE FROM t WHERE x IS NULL")
    deployment.send(run(8, "load", [], ["t"]))
    assert polled(deployment, 9, 10) == [(7, "fail"), (9, "pass")]


def test_validate_counts_the_queries_that_a_day_makes(deployment, declare, far, queries, hopwatch):
    far.table("ts TIMESTAMP", ["2026-09-30 10:00:00"], name="src")
    checks = [
        NOT_NULL,
        {"type": "range", "column": "x", "min": 0, "every": "3h"},
        {"type": "max", "column": "x", "max": {"query": "SELECT 99"}, "every": "4h"},
        {"type": "completeness", "source": "src", "source_warehouse": "far", "every": "1d"},
        {"type": "freshness", "max_age": "9d"},
        {"type": "unique", "column": "x"},
        {"type": "references", "column": "x", "parent": "t"},
        {"type": "zscore", "column": "x", "every": "1h"},
        {"type": "distinct_count", "column": "x", "min": 1},
        {"type": "metric", "measure": "sum(x)"},
        {"type": "query", "query": "SELECT 1"},
        {"type": "reconciliation", "against": "t"},
        {"type": "days_ago", "max_ratio": 2},
        {"type": "null_rate", "column": "x"},
        {"type": "schema"},
        FROM_FAR,
    ]
    declare(*checks, every="2h")
    deployment.poll(-1)
    queries.clear()
    assert not {status for hour, status in polled(deployment, *range(24)) if hour > 6} & {"fail", "error"}
    made = Counter(name for name, _ in queries)
    assert {
        name: round(cost.daily) for name, cost in queries_per_day(monitors_of(deployment.config)).items()
    } == made
    datasets = [{"table": "t", "warehouse": "w", "time_column": "ts", "every": "2h", "checks": checks}]
    hopwatch.configure(warehouses={"w": {"url": far.url}, "far": {"url": far.url}}, datasets=datasets)
    assert f"w: about {made['w']} queries a day" in hopwatch.run("validate").stdout


def test_no_warehouse_gets_more_queries_at_once_than_it_allows(deployment, lite, far, monkeypatch):
    running, most, fetch = [], Counter(), Sqlite.fetch

    def slow(engine, *arguments):
        name = Path(engine.url.database).stem
        running.append(name)
        most[name] = max(most[name], running.count(name))
        time.sleep(0.1)
        running.remove(name)
        return fetch(engine, *arguments)

    far.table("x INT")
    for number in range(6):
        lite.table("x INT", name=f"t{number}")
    monkeypatch.setattr(Sqlite, "fetch", slow)
    deployment.configure(
        warehouses={"w": {"url": lite.url, "concurrency": 3}, "far": {"url": far.url, "concurrency": 1}},
        datasets=[{"table": f"t{number}", "warehouse": "w", "checks": [FROM_FAR]} for number in range(6)],
    )
    deployment.poll(0)
    assert most == {"warehouse": 3, "far": 1}


def test_an_outage_is_one_incident_and_its_checks_run_when_it_ends(deployment, far):
    datasets = [{"table": name, "warehouse": "far", "every": "1d", "checks": [NOT_NULL] * 2} for name in "ab"]
    deployment.configure(warehouses={"far": {"url": far.url}}, datasets=datasets)
    assert polled(deployment, 7, 8) == [(7, "error")] * 4
    (opened,) = deployment.sweep(8)
    assert "far is unreachable" in opened["incident"]["title"]
    assert deployment.status("a", 8) == ("unknown",)
    for name in "ab":
        far.table("x INT", [1], name=name)
    assert polled(deployment, 9, 10)[4:] == [(9, "pass")] * 4
    assert [message["event"] for message in deployment.sweep(10)] == ["resolved"]


def test_the_outage_of_a_source_ends_too(deployment, declare, far):
    declare(FROM_FAR, NOT_NULL, every="1d")
    assert polled(deployment, 7) == [(7, "error"), (7, "pass")]
    assert len(deployment.sweep(7)) == 1
    far.table("x INT")
    assert polled(deployment, 8)[2:] == [(8, "pass")]
    assert [message["event"] for message in deployment.sweep(8)] == ["resolved"]


def test_a_warehouse_that_hangs_delays_neither_ingest_nor_another(hopwatch, lite):
    lite.table("x INT", [1])
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"postgresql://u@127.0.0.1:{silent.getsockname()[1]}/db?connect_timeout=600"
        hopwatch.configure(
            warehouses={"hung": {"url": url}, "w": {"url": lite.url}},
            datasets=[
                {"table": "t", "warehouse": name, "every": "0.2s", "checks": [NOT_NULL]}
                for name in ("hung", "w")
            ],
        )
        hopwatch.serve().post(run(0, "load"))
        wait_for(lambda: len(hopwatch.get("check-results", warehouse="w")["results"]) >= 3)
        assert hopwatch.get("check-results", warehouse="hung")["results"] == []


def test_a_restart_runs_the_checks_that_were_changed_or_in_error_and_no_others(deployment, declare):
    def restart(hour):
        config = deployment.config
        poll(
            deployment.store,
            deployment.settings,
            config.warehouses,
            monitors_of(config),
            lambda: at(hour),
            evaluations.extend,
            is_first=True,
        )

    evaluations, unchanged = [], NOT_NULL | {"name": "same"}
    typo = {"type": "not_null", "column": "y", "name": "typo"}
    declare(unchanged, typo, {"type": "row_count", "min": 99})
    deployment.poll(1)
    declare(unchanged, typo, {"type": "row_count", "min": 1})
    restart(1.01)
    restart(1.02)
    assert [(evaluation.monitor.name, evaluation.result.status) for evaluation in evaluations] == [
        ("typo", "error"),
        ("row_count", "pass"),
        ("typo", "error"),
    ]


def test_a_source_that_sqlite_takes_for_the_table_itself_is_an_error(deployment, declare):
    declare({"type": "completeness", "source": "raw.t", "window": "all"}, table="marts.t")
    assert [status for _, status in polled(deployment, 1)] == ["error"]
