import pytest
from sqlalchemy import select

from lineage.graph import sql_inputs as parsed_inputs
from lineage.graph.lookup import find_dataset
from lineage.graph.sql_inputs import parse_sql
from lineage.snapshot import open_snapshot
from lineage.trace.report import trace
from monitors.incidents.records import open_incidents
from sql.schema import queries
from tests.support.dbt import model
from tests.support.events import at, dataset, run


def flattens(count):
    joins = (f"left join lateral flatten(input => e.c{index}) f{index}" for index in range(count))
    return f"select 1 from db.s.events e {' '.join(joins)}"


@pytest.mark.parametrize(
    ("sql", "dialect"),
    [(flattens(24), "snowflake"), ("select 1 from a.t " + "join a.t " * 40, "postgres")],
    ids=["flatten", "join without on"],
)
def test_sql_that_takes_exponential_time_is_given_up_on(sql, dialect):
    assert parse_sql(sql, dialect).error == "it takes too long to parse"


def test_long_sql_and_a_few_flattens_are_parsed():
    assert parse_sql(flattens(8), "snowflake").reads == ["db.s.events"]
    columns = ", ".join(f"coalesce(t.c{index}, 0) as c{index}" for index in range(2000))
    assert parse_sql(f"select {columns} from s.wide t", "postgres").reads == ["s.wide"]


def test_slow_sql_is_a_gap_that_is_remembered_and_stops_no_alert(deployment):
    deployment.send(
        model(1, "mart", ["db.s.events"], sql=flattens(24)), run(1, "load", [], ["other"], "FAIL")
    )
    assert [message["event"] for message in deployment.sweep(1.1)] == ["opened"]
    assert "takes too long" in deployment.trace("mart", 2).gaps[0].message
    with deployment.store.read() as connection:
        assert "takes too long" in connection.scalar(select(queries.c.parsed))


def test_sql_that_a_sweep_has_no_time_for_is_a_gap_until_a_later_sweep_links_it(deployment, monkeypatch):
    deployment.send(
        run(1, "load", [], [dataset("s.raw")], "FAIL"), model(2, "s.mart", [], sql="select * from s.raw")
    )
    with monkeypatch.context() as patch:
        patch.setattr(parsed_inputs, "PARSING_SECONDS", 0)
        patch.setattr("monitors.sweep.PARSING_SECONDS", 0)
        (opened,) = deployment.sweep(2.1)
        with open_snapshot(deployment.store, deployment.settings, at(2.1)) as snapshot:
            assert (
                "waiting to be parsed"
                in trace(snapshot, find_dataset(snapshot, "s.mart", None)).gaps[0].message
            )
    assert [table["name"] for table in opened["incident"]["datasets"]] == ["s.raw"]
    deployment.sweep(2.2)
    with deployment.store.read() as connection:
        (incident,) = open_incidents(connection).values()
    assert [table.name for table in incident.report.datasets] == ["s.raw", "s.mart"]


@pytest.mark.parametrize(
    ("sql", "dialect"),
    [
        ("insert into t select * from a; create index i on t (id)", "postgres"),
        ("create schema t", "postgres"),
        ("truncate table t partition (day = '1')", "spark"),
        ("truncate table t with (partitions (2))", "tsql"),
        ("delete from t partition (p1)", "mysql"),
        ("delete t from t join s on t.id = s.id", "mysql"),
        ("delete from t using t join s on t.id = s.id", "mysql"),
        ("delete from t limit 10", "mysql"),
        ("delete top (10) from t", "tsql"),
    ],
)
def test_sql_that_keeps_some_rows_replaces_no_table(sql, dialect):
    parsed = parse_sql(sql, dialect)
    assert (parsed.error, parsed.replaces) == (None, [])


@pytest.mark.parametrize(
    "sql", ["truncate table t", "delete from t", "delete t from t where 1 = 1", "create view t as select 1"]
)
def test_sql_that_keeps_no_rows_replaces_its_table(sql):
    assert parse_sql(sql, "mysql").replaces == ["t"]


def test_a_new_index_does_not_repair_a_failed_load(deployment):
    indexing = run(3, "tune", [], ["t"], job_facets={"sql": {"query": "create index i on t (id)"}})
    deployment.send(run(1, "load", [], ["t"]), run(2, "load", [], ["t"], "FAIL"), indexing)
    assert deployment.status("t", 4) == ("broken", "failed load")


@pytest.mark.parametrize(
    ("setup", "appends"),
    [
        ("create table if not exists t (id int)", ["t"]),
        ("create schema if not exists s", ["t"]),
        ("create index if not exists i on t (id)", ["t"]),
        ("create or replace table t (id int)", []),
    ],
)
def test_an_insert_appends_unless_its_setup_empties_the_table(setup, appends):
    assert parse_sql(f"{setup}; insert into t select * from a", "postgres").appends == appends


def test_a_temporary_table_of_the_same_name_does_not_repair_a_failed_load(deployment):
    sql = "create temp table t as select * from a; truncate t; insert into s.t select * from t"
    patch = run(3, "patch", [], ["s.t"], job_facets={"sql": {"query": sql, "dialect": "postgres"}})
    deployment.send(run(1, "load", [], ["s.t"]), run(2, "load", [], ["s.t"], "FAIL"), patch)
    assert deployment.status("s.t", 4) == ("broken", "failed load")
