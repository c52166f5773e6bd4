import pytest

from sql.store import open_store
from tests.support.estate import Estate
from tests.support.events import at
from tests.support.processes import Hopwatch

CHECKS = [{"type": "not_null", "column": "x"}, {"type": "row_count", "name": "rows"}]


@pytest.fixture
def server(store_url, lite, tmp_path):
    """Holds the results of polls at hours 1, 2 and 3."""
    lite.table("x INT", [None, 1])
    estate = Estate(open_store(store_url))
    estate.configure(**lite.config(*CHECKS))
    for hour in (1, 2, 3):
        estate.poll(hour)
    command = Hopwatch(tmp_path, store_url)
    command.store = estate.store
    yield command
    command.kill()
    estate.store.close()


def test_results_are_paged_and_filtered(server):
    server.serve()
    first = server.get("check-results", limit=4)
    second = server.get("check-results", limit=4, before=first["next_before"])
    assert [at(each["evaluated_at"]) for each in first["results"] + second["results"]] == [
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
