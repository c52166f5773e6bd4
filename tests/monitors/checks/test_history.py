"""Stored results. One that found no rows neither vouches for its table nor ends a failure."""

import pytest

from sql.store import open_store
from tests.support.deployment import Deployment
from tests.support.events import at
from tests.support.processes import Hopwatch

CHECKS = [{"type": "not_null", "column": "x"}, {"type": "row_count", "name": "rows"}]

NOT_NULL = {"type": "not_null", "column": "x", "warn_rows": 0, "max_rows": 1}


@pytest.fixture
def server(store_url, lite, tmp_path):
    """Holds the results of polls at hours 1, 2 and 3."""
    lite.table("x INT", [None, 1])
    deployment = Deployment(open_store(store_url))
    deployment.configure(**lite.config(*CHECKS))
    for hour in (1, 2, 3):
        deployment.poll(hour)
    command = Hopwatch(tmp_path, store_url)
    command.store = deployment.store
    yield command
    command.kill()
    deployment.store.close()


def test_results_are_paged_and_filtered(server):
    server.serve()
    first = server.get("check-results", limit=4)
    second = server.get("check-results", limit=4, before=first["next_before"])
    assert [at(result["evaluated_at"]) for result in first["results"] + second["results"]] == [
        at(n) for n in (3, 3, 2, 2, 1, 1)
    ]
    assert second["next_before"] is None
    for wanted, count in [
        ({"status": "fail"}, 3),
        ({"check": "rows", "status": "fail"}, 0),
        ({"type": "row_count", "dataset": "t", "warehouse": "w"}, 3),
        ({"dataset": "\0"}, 0),
        ({"warehouse": "other"}, 0),
        ({"since": at(2).isoformat()}, 4),
        ({"since": at(2).isoformat(), "until": at(2).isoformat()}, 2),
    ]:
        assert len(server.get("check-results", **wanted)["results"]) == count, wanted
    (failed,) = server.get("check-results", status="fail", limit=1)["results"]
    assert (failed["warehouse"], failed["type"], failed["sample"]) == ("w", "not_null", [{"x": None}])
    for bad in ("staus=fail", "status=red", "limit=0", "since=soon", f"before={2**63}"):
        assert server.http.get(f"/api/v1/check-results?{bad}").status_code == 400, bad


def test_the_view_has_every_result(server):
    with server.store.read() as connection:
        snapshot = "check_result" if connection.dialect.name == "sqlite" else "dq.check_result"
        rows = connection.exec_driver_sql(
            f"SELECT dataset, check_name, value, failing_rows FROM {snapshot} "
            "WHERE status = 'fail' AND evaluated_at > '2026-10-01 01:30:00+00'"
        ).all()
    assert rows == [("t", "not_null(x)", 1, 1)] * 2


def test_the_command_prints_the_sample_and_exits_by_the_worst_result(hopwatch, lite):
    lite.table("id INT PRIMARY KEY, x INT", [(7, None)])
    hopwatch.configure(**lite.config(*CHECKS))
    done = hopwatch.run("check")
    assert done.returncode == 1
    assert "id=7, x=NULL" in done.stdout
    lite.execute("DROP TABLE t")
    assert hopwatch.run("check").returncode == 3


def events(deployment, time):
    deployment.poll(time)
    return [message["event"] for message in deployment.sweep(time)]


@pytest.mark.parametrize("check", [NOT_NULL, {"type": "distinct_count", "column": "x", "max": 5}])
def test_an_empty_table_is_not_called_healthy(deployment, lite, check):
    lite.table("x INT", [])
    deployment.configure(**lite.config(check))
    deployment.poll(1)
    trace = deployment.trace("t", 1)
    assert trace.status == "unknown"
    assert "no rows" in str(trace.gaps)


@pytest.mark.parametrize("refilled", [[1], [1, None]])
def test_emptying_a_failing_table_resolves_nothing_until_it_has_rows_again(deployment, lite, refilled):
    lite.table("x INT", [None, None])
    deployment.configure(**lite.config(NOT_NULL))
    assert events(deployment, 1) == ["opened"]
    lite.execute("DELETE FROM t")
    assert (events(deployment, 1.25), deployment.trace("t", 1.25).status) == ([], "broken")
    lite.insert(refilled)
    assert (events(deployment, 1.5), deployment.trace("t", 1.5).status) == (["resolved"], "healthy")


@pytest.mark.parametrize("setting", [{"allow_empty": True}, {"severity": "warn"}])
def test_the_config_can_let_the_failure_of_an_emptied_table_go(deployment, lite, setting):
    lite.table("x INT", [None, None])
    deployment.configure(**lite.config(NOT_NULL))
    events(deployment, 1)
    lite.execute("DELETE FROM t")
    events(deployment, 1.25)
    deployment.configure(**lite.config(NOT_NULL | setting))
    deployment.poll(1.5)
    assert [message["event"] for message in deployment.sweep(1.5, everything=True)] == ["resolved"]
