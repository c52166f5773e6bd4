import pytest

from monitors.warehouses.session import Session
from sql.errors import InputError
from tests.support.contracts import DuckWarehouse
from tests.support.gates import gate, open_incidents, task
from tests.support.registry import contract
from tests.support.warehouses import Warehouse

DAYS = [(1, "2026-09-01 10:00:00", "eu"), (None, "2026-09-02 00:00:00", "o''us")]
FIRST_DAY = {"data_interval_start": "2026-09-01", "data_interval_end": "2026-09-02"}
SECOND_DAY = {"data_interval_start": "2026-09-02", "data_interval_end": "2026-09-03"}

IDS = {"type": "not_null", "column": "id"}


@pytest.mark.parametrize(("mode", "stops"), [("fail", True), ("warn", False), ("quarantine", False)])
def test_bad_data_and_a_warehouse_fault_stop_only_a_fail_gate(deployment, orders, mode, stops):
    bad, blind = gate(deployment, 1, mode=mode), gate(deployment, 1, mode=mode, table="absent")
    assert (bad.status, bad.stop, blind.status, blind.stop) == ("fail", stops, "error", stops)
    assert bad.summary == "2 of 2 checks on t failed: ids, amounts."


def test_a_misspelt_check_is_refused_with_the_nearest_first(deployment, orders):
    with pytest.raises(InputError, match="Choose from: amounts, ids"):
        gate(deployment, 1, checks=["amount"])


def test_a_scope_replaces_the_checks_own_window(deployment, warehouse):
    warehouse.table("id int, ts timestamp, region text", DAYS)
    deployment.configure(
        **warehouse.config({"type": "validity", "invalid_when": "id IS NULL", "max_ratio": 0})
    )
    scopes = [
        FIRST_DAY | {"scope_to_interval": True},
        SECOND_DAY | {"interval_column": "TS"},
        {"partition": {"Region": "eu"}},
        {"partition": {"region": "o'us"}},
        {"partition": {"nowhere": 1}},
    ]
    assert [gate(deployment, 1, **scope).status for scope in scopes] == [
        "pass",
        "fail",
        "pass",
        "fail",
        "error",
    ]


def test_an_interval_alone_only_fills_the_rules_own_parameters(deployment, warehouse):
    warehouse.table("id int, ts timestamp, region text", DAYS)
    where = "ts >= '{{ data_interval_start }}' AND ts < '{{ data_interval_end }}'"
    check = {"type": "not_null", "column": "id"}
    deployment.configure(**warehouse.config(check | {"where": where}, check))
    assert [result.status for result in gate(deployment, 1, **FIRST_DAY).results] == ["pass", "fail"]


def test_an_empty_interval_is_refused(deployment, orders):
    with pytest.raises(ValueError, match="interval is empty"):
        gate(deployment, 1, **FIRST_DAY | {"data_interval_end": "2026-09-01", "scope_to_interval": True})


def test_only_a_gate_on_the_whole_published_table_speaks_for_it(deployment, orders):
    orders.table("id int, amount int", [(1, 1)], name="good")
    orders.table("id int, amount int", [(None, 1)], name="bad")
    assert gate(deployment, 1, table="bad").stop
    assert gate(deployment, 1, partition={"amount": 1}).stop
    assert deployment.status("t", 1.1) == ("unknown",)
    gate(deployment, 2)
    assert not gate(deployment, 3, table="good").stop
    assert not gate(deployment, 3, partition={"id": 3}).stop
    assert deployment.status("t", 3.1) == ("broken", "check_failed amounts", "check_failed ids")


def test_a_jump_in_failing_rows_is_an_anomaly_and_retries_are_no_history(deployment, orders):
    def run(name, time):
        return gate(deployment, time, checks=["ids"], run=task(name)).results[0].anomaly

    assert [run("first", hour) for hour in range(6)] == [None] * 6
    orders.insert([(None, 1, None)] * 40)
    assert run("first", 6) is None
    orders.execute("DELETE FROM t WHERE rowid > 3")
    assert [run(f"r{hour}", hour) for hour in range(7, 12)] == [None] * 5
    orders.insert([(None, 1, None)] * 40)
    assert run("last", 12).startswith("41 failing rows, where 1 is usual")


def test_a_query_can_compare_the_staging_table_with_the_published_one(deployment, warehouse):
    warehouse.table("id int", [1, 2, 3])
    warehouse.table("id int", [1], name="s")
    lost = "SELECT (SELECT count(*) FROM t) - (SELECT count(*) FROM {object})"
    deployment.configure(**warehouse.config({"type": "query", "query": lost, "max": 0}))
    (result,) = gate(deployment, 1, table="s").results
    assert (result.status, result.value) == ("fail", 2)


def test_a_column_that_is_named_with_its_schema_follows_the_staging_table(deployment, lite):
    lite.table("id int", [1])
    lite.table("id int", [7], name="s")
    deployment.configure(**lite.config({"type": "query", "query": "SELECT max(main.t.id) FROM main.t"}))
    assert gate(deployment, 1, table="s").results[0].value == 7


def test_a_gate_names_the_rules_that_it_did_not_enforce(deployment, orders):
    rule = {"name": "by soda", "type": "custom", "engine": "soda", "implementation": "x"}
    answer = gate(
        deployment, 1, contract_text=contract(table="t", amount={"required": True, "quality": [rule]})
    )
    assert (answer.stop, answer.not_enforced) == (False, ["by soda"])
    assert "passed. Not enforced: by soda;" in answer.summary


def test_a_staging_table_that_sqlite_takes_for_the_published_one_is_an_error(deployment, orders):
    orders.execute("UPDATE t SET id = 1, amount = 1")
    answer = gate(deployment, 1, table="staging.t")
    assert (answer.status, answer.stop) == ("error", True)
    assert "staging.t is t itself" in answer.results[0].message


@pytest.fixture(params=["sqlite", "duckdb", "postgresql"])
def warehouse(request, tmp_path):
    if request.param == "postgresql":
        return Warehouse(request.getfixturevalue("postgres_url"))
    path = tmp_path / "dwh.db"
    return DuckWarehouse(path) if request.param == "duckdb" else Warehouse(f"sqlite:///{path}")


def test_a_partition_and_an_interval_never_enter_the_sql(deployment, warehouse, monkeypatch):
    sent, rows = [], Session.rows
    monkeypatch.setattr(Session, "rows", lambda self, sql, *rest: sent.append(sql) or rows(self, sql, *rest))
    warehouse.table("id int, ts timestamp, region text", DAYS)
    check = {"type": "not_null", "column": "id", "where": "region LIKE '%u%'"}
    deployment.configure(**warehouse.config(check))
    scopes = [
        FIRST_DAY | {"scope_to_interval": True, "partition": {"region": "eu"}},
        SECOND_DAY | {"scope_to_interval": True, "partition": {"region": "o'us"}},
    ]
    assert [gate(deployment, 1, **scope).status for scope in scopes] == ["pass", "fail"]
    assert sent
    assert not any(value in sql for sql in sent for value in ("'eu'", "us'", "2026"))


def test_no_rows_stop_a_gate_unless_that_is_allowed(deployment, warehouse):
    warehouse.table("id int, ts timestamp", [(1, "2026-09-01 10:00:00")])
    warehouse.table("id int, ts timestamp", name="s")
    deployment.configure(**warehouse.config(IDS))
    quiet_day = {
        "data_interval_start": "2026-09-02",
        "data_interval_end": "2026-09-03",
        "interval_column": "ts",
    }
    for scope in ({"table": "s"}, {"partition": {"id": 2}}, quiet_day):
        answer = gate(deployment, 1, **scope)
        assert (answer.stop, answer.status, answer.results[-1].check) == (True, "fail", "gate_has_rows")
        assert not gate(deployment, 2, allow_empty=True, **scope).stop
        assert open_incidents(deployment) == []
    assert [result.check for result in gate(deployment, 3).results] == ["not_null(id)"]
    deployment.configure(**warehouse.config(IDS | {"allow_empty": True}))
    assert gate(deployment, 4, table="s").status == "pass"


def test_mapped_tasks_report_an_empty_table_once_and_rows_end_it(deployment, orders):
    def mapped(time, run):
        for index, check in enumerate(("ids", "amounts")):
            gate(deployment, time, table="s", checks=[check], run=task(run, map_index=index))

    orders.table("id int, amount int", name="s")
    mapped(1, "r1")
    (incident,) = open_incidents(deployment)
    assert len(incident.cause.message.splitlines()) == 1
    orders.insert([(1, 1)], "s")
    mapped(2, "r2")
    assert open_incidents(deployment) == []


@pytest.mark.parametrize(
    "check",
    [
        {"type": "query", "query": "SELECT count(*) FROM v WHERE id IS NULL", "max": 0},
        {"type": "query", "query": "WITH t AS (SELECT * FROM v) SELECT count(id) = count(*) FROM t"},
        {"type": "consistency", "query": "SELECT count(*) FROM v", "against": "SELECT 1"},
    ],
)
def test_a_query_that_cannot_see_the_staged_rows_does_not_pass_them(deployment, warehouse, check):
    warehouse.table("id int", [1])
    warehouse.table("id int", [None, None], name="s")
    warehouse.execute("CREATE VIEW v AS SELECT * FROM t")
    deployment.configure(**warehouse.config(check))
    assert [gate(deployment, 1, **asked).status for asked in ({}, {"table": "t"})] == ["pass", "pass"]
    answer = gate(deployment, 2, table="s")
    assert (answer.status, answer.stop) == ("error", True)
    assert "does not name t, so it cannot read s" in answer.summary


@pytest.mark.parametrize("mention", ["-- as in {object}", "AND '{table}' <> ''"])
def test_a_placeholder_that_is_no_table_leaves_no_query_on_the_published_rows(deployment, lite, mention):
    lite.table("id int", [1])
    lite.table("id int", [None, None], name="s")
    query = f"SELECT count(*) FROM t WHERE id IS NULL {mention}"
    deployment.configure(**lite.config({"type": "query", "query": query, "max": 0}))
    assert gate(deployment, 1, table="s").results[0].value == 2


def test_a_table_of_the_same_name_in_another_schema_is_not_replaced(deployment, warehouse):
    if warehouse.url.startswith("sqlite"):
        pytest.skip("a file has no schemas")
    home = "main" if isinstance(warehouse, DuckWarehouse) else "public"
    warehouse.execute("CREATE SCHEMA raw")
    for name, ids in (("raw.t", [1, 2, 3]), ("t", [1, 2, 3]), ("s", [9])):
        warehouse.table("id int", ids, name=name)
    lost = f"SELECT (SELECT count(*) FROM raw.t) - (SELECT count(*) FROM {home}.t)"
    checks = (
        {"type": "query", "query": lost, "max": 0},
        {"type": "references", "column": "id", "parent": "raw.t"},
    )
    deployment.configure(**warehouse.config(*checks))
    results = gate(deployment, 1, table="s").results
    assert [(result.status, result.value) for result in results] == [("fail", 2), ("fail", 1)]


def test_sqlite_does_not_compare_a_table_with_itself_under_another_schema(lite):
    lite.table("id int", [1])
    result = lite.evaluate({"type": "completeness", "source": "raw.t", "window": "all"}, 1)
    assert (result.status, "raw.t is t itself" in result.message) == ("error", True)


def test_a_gate_whose_checks_are_all_learning_neither_passes_nor_stops(deployment, lite):
    lite.table("id int, ts timestamp", [(1, "2026-09-01 10:00:00")])
    deployment.configure(**lite.config({"type": "volume"}, IDS))
    answer = gate(deployment, 1, checks=["volume"])
    assert (answer.status, answer.stop) == ("learning", False)
    assert answer.summary.endswith("No check has judged these rows.")
    assert open_incidents(deployment) == []
    assert gate(deployment, 2).status == "pass"


def orphans(view, table="t"):
    query = f"SELECT count(*) FROM {view} WHERE id NOT IN (SELECT id FROM {table})"
    return {"type": "query", "query": query, "max": 0}


def test_a_query_that_also_reads_a_view_of_the_published_table_does_not_pass(deployment, warehouse):
    for name in ("t", "s", "other"):
        warehouse.table("id int", [1], name=name)
    views = {"v": "t", "nested": "other JOIN v USING (id)", "unrelated": "other", "staged": "s"}
    warehouse.execute(*(f"CREATE VIEW {name} AS SELECT id FROM {source}" for name, source in views.items()))
    deployment.configure(**warehouse.config(*map(orphans, views), orphans("v", "{table}"), orphans("other")))
    assert gate(deployment, 1).status == "pass"
    results = gate(deployment, 2, table="s").results
    assert [result.status for result in results] == ["error", "error", "pass", "pass", "error", "pass"]
    assert "nested, a view of t" in results[1].message


def test_a_view_whose_definition_is_withheld_turns_a_pass_into_a_warning(deployment, lite, monkeypatch):
    monkeypatch.setattr("monitors.warehouses.sqlite.Sqlite.view_query", lambda *_: "SELECT NULL")
    for name in ("t", "s"):
        lite.table("id int", [1], name=name)
    lite.execute("CREATE VIEW v AS SELECT * FROM t")
    deployment.configure(**lite.config(orphans("v")))
    answer = gate(deployment, 1, table="s")
    assert (answer.results[0].status, answer.stop) == ("warn", False)
    assert "whether v shows the published rows" in answer.results[0].message


def statuses_of_calls(deployment, warehouse, calls, *definitions):
    """Of a gate on `s`, with a query for each call."""
    for name in ("t", "s", "other"):
        warehouse.table("id int", [1], name=name)
    warehouse.execute("CREATE VIEW v AS SELECT id FROM t", "CREATE SCHEMA far", *definitions)
    checks = [
        {"type": "query", "query": f"SELECT count(*) FROM t WHERE {call} < 0", "max": 0} for call in calls
    ]
    deployment.configure(**warehouse.config(*checks))
    return dict(zip(calls, (result.status for result in gate(deployment, 1, table="s").results), strict=True))


def test_a_query_that_reads_the_published_table_through_a_macro_does_not_pass(deployment, tmp_path):
    macros = [
        "direct() AS (SELECT max(id) FROM t)",
        "nested(x) AS x + direct()",
        "listed() AS TABLE FROM v",
        "by_name(name) AS TABLE FROM query_table(name)",
        "twice(x) AS 2 * x",
        "lookup() AS (SELECT max(id) FROM other)",
        "far.abs(x) AS direct()",
    ]
    wanted = {
        "direct()": "error",
        "id.nested()": "error",
        "(SELECT id FROM listed())": "error",
        "(SELECT id FROM calling)": "error",
        "far.abs(id)": "error",
        "(SELECT id FROM by_name('t'))": "warn",
        "twice(id) + lookup()": "pass",
        "abs(id) + list_sum([id]) + length('direct()')": "pass",
    }
    definitions = (
        *(f"CREATE MACRO {macro}" for macro in macros),
        "CREATE VIEW calling AS SELECT direct() AS id",
    )
    assert statuses_of_calls(deployment, DuckWarehouse(tmp_path / "w.duckdb"), wanted, *definitions) == wanted


def test_a_query_that_reads_the_published_table_through_a_function_does_not_pass(deployment, postgres_url):
    declared = "plpgsql AS $$ DECLARE n int; BEGIN {}; RETURN n; END $$".format
    functions = {
        "plain": ("sql AS 'SELECT max(id) FROM public.t'", "error"),
        "standard": ("sql BEGIN ATOMIC SELECT max(id) FROM v; END", "error"),
        "returned": ("sql RETURN plain()", "error"),
        "selected": (declared("SELECT max(t.id) INTO STRICT n FROM other, t"), "error"),
        "assigned": (declared("n := max(id) FROM t"), "error"),
        "looped": (declared("FOR n IN SELECT id FROM t LOOP NULL; END LOOP"), "error"),
        "preset": ("plpgsql AS 'DECLARE n int := (SELECT id FROM t); BEGIN RETURN n; END'", "error"),
        "dynamic": (declared("EXECUTE 'SELECT id FROM ' || 't' INTO n"), "warn"),
        "lookup": (declared("SELECT id INTO n FROM other; -- not FROM t\nNULL"), "pass"),
        "pure": (declared("n := extract(year FROM now()); IF n < 0 THEN n := pure(); END IF"), "pass"),
    }
    definitions = [
        *(f"CREATE FUNCTION {name}() RETURNS int LANGUAGE {body}" for name, (body, _) in functions.items()),
        "CREATE VIEW calling AS SELECT plain() AS id",
    ]
    wanted = {f"{name}()": status for name, (_, status) in functions.items()} | {
        "(SELECT id FROM calling)": "error",
        "pg_catalog.abs(id) + num_nulls(id)": "pass",
    }
    assert statuses_of_calls(deployment, Warehouse(postgres_url), wanted, *definitions) == wanted


def test_where_functions_cannot_be_listed_only_an_unknown_one_warns(deployment, lite, monkeypatch):
    monkeypatch.setattr("monitors.warehouses.sqlite.Sqlite.functions_query", lambda *_: "SELECT refused")
    for name in ("t", "s"):
        lite.table("id int", [1], name=name)
    queries = [f"SELECT count(*) FROM t WHERE NOT ({name}(id) IN (1))" for name in ("abs", "likely")]
    deployment.configure(**lite.config(*({"type": "query", "query": query, "max": 0} for query in queries)))
    assert [result.status for result in gate(deployment, 1, table="s").results] == ["pass", "warn"]
