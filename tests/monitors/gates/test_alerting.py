import pytest

from monitors.gates.history import list_gates
from monitors.incidents import records
from monitors.incidents.actions import act
from monitors.incidents.timeline import TimelineEntry
from tests.support.airflow import DagRun
from tests.support.contracts import contract_text
from tests.support.events import at, run
from tests.support.gates import gate, open_incidents, task
from tests.support.warehouses import Warehouse

ORDER = {"load": ["gate"], "gate": ["swap"], "swap": []}


def events(messages):
    return [each["event"] for each in messages]


def mapped(estate, time, run="r1", attempt=1, **asked):
    for index, check in enumerate(("ids", "amounts")):
        gate(estate, time, checks=[check], run=task(run, map_index=index, try_number=attempt), **asked)
        estate.sweep(time)


def test_mapped_tasks_and_their_retries_make_one_alert_that_ends_when_all_pass(estate, orders):
    mapped(estate, 1)
    mapped(estate, 1.1, attempt=2)
    (incident,) = open_incidents(estate)
    assert incident.title == "A gate stopped d (r1): amounts, ids failed on t [ops]"
    orders.execute("UPDATE t SET id = 1 WHERE id IS NULL")
    mapped(estate, 1.2, attempt=3)
    assert events(estate.messages()) == ["opened"]
    orders.execute("UPDATE t SET amount = 1")
    mapped(estate, 1.3, attempt=4)
    assert events(estate.messages()) == ["opened", "resolved"]
    with estate.store.read() as connection:
        assert [each.run.try_number for each in list_gates(connection).gates] == [4, 4]


def test_a_later_run_resolves_but_an_error_a_backfill_or_a_slice_does_not(estate, orders):
    orders.table("id int, amount int", [(None, 1)], name="s")
    gate(estate, 1, table="s", logical_date="2026-10-01", run=task())
    orders.execute("UPDATE s SET id = 1")
    gate(estate, 2, table="absent", run=task("blind"))
    gate(estate, 3, table="s", partition={"id": 1}, run=task("slice"))
    assert len(open_incidents(estate)) == 2
    gate(estate, 4, table="s", logical_date="2026-09-01", run=task("backfill"))
    assert ["(r1)" in each.title for each in open_incidents(estate)] == [True]
    gate(estate, 5, table="s", logical_date="2026-10-02", run=task("r2"))
    assert open_incidents(estate) == []


def test_one_partition_passing_does_not_answer_for_another(estate, orders):
    for asker in (task(), None):
        gate(estate, 1, partition={"amount": 1}, run=asker)
        gate(estate, 1.1, partition={"amount": 7}, run=asker)
    assert len(open_incidents(estate)) == 2


def test_a_try_that_finishes_late_does_not_overrule_its_retry(estate, orders):
    orders.table("id int, amount int", [(1, 1)], name="s")
    gate(estate, 1, table="s", run=task(try_number=2))
    orders.execute("UPDATE s SET id = NULL")
    assert gate(estate, 2, table="s", run=task(try_number=1)).stop
    assert open_incidents(estate) == []


def test_the_task_that_a_gate_stopped_is_no_second_alert(estate, orders):
    orders.table("id int, amount int", [(None, 1)], name="s")
    first = (
        DagRun("d", 0, ORDER).task("load", 0.1, [], ["s"]).task("gate", 0.2).task("swap", 0.3, ["s"], ["t"])
    )
    estate.send(first.end(0.4, load="success", gate="success", swap="success"))
    second = DagRun("d", 24, ORDER).task("load", 24.1, [], ["s"]).task("gate", 24.2, end="FAIL")
    run = second.facet["dagRun"]["run_id"]
    gate(estate, 24.2, table="s", run=task(run))
    estate.send(second.end(24.3, load="success", gate="failed", swap="upstream_failed"))
    assert events(estate.sweep(24.4)) == ["opened"]
    assert estate.verdict("t", 24.4)[0] == "broken"

    orders.execute("UPDATE s SET id = 1")
    again = DagRun("d", 25, ORDER, due=24, cleared=1).task("gate", 25.1, tries=(2, 0))
    estate.send(again.events[:-1])
    gate(estate, 25.1, table="s", run=task(run, try_number=2))
    estate.sweep(25.1)
    estate.send(again.events)
    estate.sweep(25.2)
    estate.sweep(25.3, everything=True)
    assert events(estate.messages()) == ["opened", "resolved"]


def test_a_removed_check_does_not_keep_the_incident_open(estate, orders):
    gate(estate, 1, checks=["amounts"], run=task())
    gate(estate, 2, checks=["amounts"], run=task(try_number=2), alert=False)
    estate.configure(**orders.config({"type": "not_null", "column": "amount"}))
    gate(estate, 3, run=task("r2", task_id="another"))
    assert len(open_incidents(estate)) == 1
    gate(estate, 4, run=task("r2"))
    assert open_incidents(estate) == []


def test_a_pass_on_another_warehouse_clears_nothing(estate, orders, tmp_path):
    copy = Warehouse(f"sqlite:///{tmp_path}/copy.db")
    copy.table("id int", [(1,)])
    estate.configure(warehouses={"w": {"url": orders.url}, "copy": {"url": copy.url}})
    contract = contract_text({"name": "id", "required": True})
    assert gate(estate, 1, contract_text=contract, warehouse="w", run=task("r1")).stop
    assert not gate(estate, 2, contract_text=contract, warehouse="copy", run=task("r2")).stop
    estate.sweep(2)
    assert len(open_incidents(estate)) == 1


@pytest.mark.parametrize("mode", ["fail", "warn"])
def test_a_later_runs_partition_does_not_answer_for_an_earlier_one(estate, orders, mode):
    asked = {"checks": ["ids"], "mode": mode}
    gate(estate, 1, partition={"amount": 1}, run=task("monday"), **asked)
    assert gate(estate, 2, partition={"amount": 7}, run=task("tuesday"), **asked).status == "pass"
    assert len(open_incidents(estate)) == 1
    orders.execute("UPDATE t SET id = 1")
    gate(estate, 3, partition={"amount": "1"}, run=task("monday_again"), **asked)
    assert open_incidents(estate) == []


def test_a_check_that_picks_its_own_day_does_not_answer_for_another(estate, lite):
    lite.table("id int, day text", [(None, "2026-10-01"), (1, "2026-10-02")])
    estate.configure(**lite.config({"type": "not_null", "column": "id", "where": "day = '{{ ds }}'"}))
    assert gate(estate, 1, logical_date="2026-10-01", run=task("r1")).stop
    assert not gate(estate, 2, logical_date="2026-10-02", run=task("r2")).stop
    assert len(open_incidents(estate)) == 1


def test_an_error_that_stopped_nothing_ends_with_the_next_partitions_pass(estate, orders):
    orders.execute("ALTER TABLE t RENAME TO away")
    gate(estate, 1, partition={"amount": 1}, mode="warn", run=task("monday"))
    assert len(open_incidents(estate)) == 1
    orders.execute("ALTER TABLE away RENAME TO t")
    gate(estate, 2, partition={"amount": 7}, mode="warn", run=task("tuesday"))
    assert open_incidents(estate) == []


def test_a_partition_that_was_resolved_by_hand_is_forgotten_at_the_next_pass(estate, orders):
    gate(estate, 1, partition={"amount": 1}, run=task("monday"))
    act(estate.store, estate.config, 1, TimelineEntry(at(1.5), "resolve", "kim"))
    gate(estate, 2, partition={"amount": 7}, run=task("tuesday"))
    with estate.store.read() as connection:
        assert records.open_incidents(connection) == {}


def test_a_table_that_passes_stays_out_of_the_incident_of_one_that_fails_the_same_check(estate, orders):
    orders.table("id int", [], name="refunds")
    schema = [{"name": each, "properties": [{"name": "id"}]} for each in ("t", "refunds")]
    estate.send(run(0, "load", [], ["t"]), run(0, "load refunds", [], ["refunds"], "FAIL"))
    gate(estate, 1, contract_text=contract_text(schema=schema), lineage=True, allow_empty=True, run=task())
    with estate.store.read() as connection:
        (incident,) = records.open_incidents(connection).values()
    assert incident.report.gate.checks == ["lineage"]
    assert [each.name for each in incident.report.datasets] == ["refunds"]
