import pytest

from lineage.producers.queries import without_literals
from tests.support.events import at, run

LOAD = "INSERT INTO sales SELECT * FROM staged WHERE day = DATE '2026-10-0{}'"


def query(time, sql, inputs=("staged",), outputs=("sales",), end="COMPLETE"):
    """Trino names the job by the query's id, and the datasets only at the end."""
    facets = {"jobType": {"integration": "TRINO", "jobType": "QUERY"}, "sql": {"query": sql}}
    events = run(time, f"{at(time):%Y%m%d_%H%M%S}_00001_abcde", inputs, outputs, end, job_facets=facets)
    events[0] |= {"inputs": [], "outputs": []}
    return events


@pytest.mark.parametrize("has_run", [True, False])
@pytest.mark.parametrize(
    ("sql", "inputs"),
    [
        ("ALTER TABLE sales EXECUTE optimize", ["sales"]),
        ("/* nightly */ ANALYZE sales", ["sales"]),
        ("DELETE FROM sales WHERE id = 7", ["sales"]),
        ("INSERT INTO sales SELECT * FROM refunds", ["refunds"]),
    ],
)
def test_maintenance_query_does_not_clear_a_failed_load(deployment, sql, inputs, has_run):
    deployment.send(
        query(1, LOAD.format(1)) * has_run, query(2, LOAD.format(2), end="FAIL"), query(3, sql, inputs)
    )
    assert deployment.status("sales", 4) == ("broken", "failed 20261001_020000_00001_abcde")


@pytest.mark.parametrize("sql", [LOAD.format(3), "INSERT INTO sales SELECT id, total FROM staged"])
def test_failures_of_one_statement_are_one_incident_until_it_or_its_correction_succeeds(deployment, sql):
    # A query that fails while it is planned names no table.
    deployment.send(query(1, LOAD.format(1)), query(2, LOAD.format(2), [], [], "FAIL"))
    deployment.send(query(3, LOAD.format(3), end="FAIL"))
    assert [alert["event"] for alert in deployment.sweep(3.5)] == ["opened"]
    assert deployment.status("sales", 2.5)[0] == "broken"
    deployment.send(query(4, sql))
    assert [alert["event"] for alert in deployment.sweep(5)] == ["resolved"]


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("insert into t values (1, 'a''s')", "INSERT INTO t\nVALUES (-2.5, null), (3, 'b'); -- 2", True),
        ("insert into t select * from tmp_20261001", 'insert into "t" select * from tmp_2026_10_02', True),
        ("delete from t where a in (1)", "EXECUTE IMMEDIATE 'delete from t where a in (''x'', 2)'", True),
        ("insert into t1 select 1", "insert into t2 select 1", False),
        ("delete from t where a = '--' and b", "delete from t where a = '--' and c", False),
    ],
)
def test_statements_are_compared_without_their_literals(one, other, is_same):
    assert (without_literals(one) == without_literals(other)) == is_same
