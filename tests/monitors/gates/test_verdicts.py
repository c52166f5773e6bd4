import pytest

from sql.errors import InputError
from tests.support.gates import gate, task
from tests.support.registry import contract

DAYS = [(1, "2026-09-01 10:00:00", "eu"), (None, "2026-09-02 00:00:00", "o''us")]
FIRST_DAY = {"data_interval_start": "2026-09-01", "data_interval_end": "2026-09-02"}
SECOND_DAY = {"data_interval_start": "2026-09-02", "data_interval_end": "2026-09-03"}


@pytest.mark.parametrize(("mode", "stops"), [("fail", True), ("warn", False), ("quarantine", False)])
def test_bad_data_and_a_warehouse_fault_stop_only_a_fail_gate(estate, orders, mode, stops):
    bad, blind = gate(estate, 1, mode=mode), gate(estate, 1, mode=mode, table="absent")
    assert (bad.status, bad.stop, blind.status, blind.stop) == ("fail", stops, "error", stops)
    assert bad.summary == "2 of 2 checks on t failed: ids, amounts."


def test_a_misspelt_check_is_refused_with_the_nearest_first(estate, orders):
    with pytest.raises(InputError, match="Choose from: amounts, ids"):
        gate(estate, 1, checks=["amount"])


def test_a_scope_replaces_the_checks_own_window(estate, warehouse):
    warehouse.table("id int, ts timestamp, region text", DAYS)
    estate.configure(**warehouse.config({"type": "validity", "invalid_when": "id IS NULL", "max_ratio": 0}))
    scopes = [
        FIRST_DAY | {"scope_to_interval": True},
        SECOND_DAY | {"interval_column": "TS"},
        {"partition": {"Region": "eu"}},
        {"partition": {"region": "o'us"}},
        {"partition": {"nowhere": 1}},
    ]
    assert [gate(estate, 1, **each).status for each in scopes] == ["pass", "fail", "pass", "fail", "error"]


def test_an_interval_alone_only_fills_the_rules_own_parameters(estate, warehouse):
    warehouse.table("id int, ts timestamp, region text", DAYS)
    where = "ts >= '{{ data_interval_start }}' AND ts < '{{ data_interval_end }}'"
    check = {"type": "not_null", "column": "id"}
    estate.configure(**warehouse.config(check | {"where": where}, check))
    assert [each.status for each in gate(estate, 1, **FIRST_DAY).results] == ["pass", "fail"]


def test_an_empty_interval_is_refused(estate, orders):
    with pytest.raises(ValueError, match="interval is empty"):
        gate(estate, 1, **FIRST_DAY | {"data_interval_end": "2026-09-01", "scope_to_interval": True})


def test_only_a_gate_on_the_whole_published_table_speaks_for_it(estate, orders):
    orders.table("id int, amount int", [(1, 1)], name="good")
    orders.table("id int, amount int", [(None, 1)], name="bad")
    assert gate(estate, 1, table="bad").stop
    assert gate(estate, 1, partition={"amount": 1}).stop
    assert estate.verdict("t", 1.1) == ("unknown",)
    gate(estate, 2)
    assert not gate(estate, 3, table="good").stop
    assert not gate(estate, 3, partition={"id": 3}).stop
    assert estate.verdict("t", 3.1) == ("broken", "check_failed amounts", "check_failed ids")


def test_a_jump_in_failing_rows_is_an_anomaly_and_retries_are_no_history(estate, orders):
    def run(name, time):
        return gate(estate, time, checks=["ids"], run=task(name)).results[0].anomaly

    assert [run("first", hour) for hour in range(6)] == [None] * 6
    orders.insert([(None, 1, None)] * 40)
    assert run("first", 6) is None
    orders.execute("DELETE FROM t WHERE rowid > 3")
    assert [run(f"r{hour}", hour) for hour in range(7, 12)] == [None] * 5
    orders.insert([(None, 1, None)] * 40)
    assert run("last", 12).startswith("41 failing rows, where 1 is usual")


def test_a_query_can_compare_the_staging_table_with_the_published_one(estate, warehouse):
    warehouse.table("id int", [1, 2, 3])
    warehouse.table("id int", [1], name="s")
    lost = "SELECT (SELECT count(*) FROM t) - (SELECT count(*) FROM {object})"
    estate.configure(**warehouse.config({"type": "query", "query": lost, "max": 0}))
    (result,) = gate(estate, 1, table="s").results
    assert (result.status, result.value) == ("fail", 2)


def test_a_column_that_is_named_with_its_schema_follows_the_staging_table(estate, lite):
    lite.table("id int", [1])
    lite.table("id int", [7], name="s")
    estate.configure(**lite.config({"type": "query", "query": "SELECT max(main.t.id) FROM main.t"}))
    assert gate(estate, 1, table="s").results[0].value == 7


def test_a_gate_names_the_rules_that_it_did_not_enforce(estate, orders):
    rule = {"name": "by soda", "type": "custom", "engine": "soda", "implementation": "x"}
    answer = gate(estate, 1, contract_text=contract(table="t", amount={"required": True, "quality": [rule]}))
    assert (answer.stop, answer.not_enforced) == (False, ["by soda"])
    assert "passed. Not enforced: by soda;" in answer.summary


def test_a_staging_table_that_sqlite_takes_for_the_published_one_is_an_error(estate, orders):
    orders.execute("UPDATE t SET id = 1, amount = 1")
    answer = gate(estate, 1, table="staging.t")
    assert (answer.status, answer.stop) == ("error", True)
    assert "staging.t is t itself" in answer.results[0].message
