import pytest

from monitors.checks.history import ResultFilter, stored_results
from monitors.gates.queue import list_gates
from monitors.incidents import records
from monitors.incidents.actions import act, find_incident
from monitors.incidents.records import TimelineEntry
from tests.support.airflow import DagRun
from tests.support.contracts import contract_text
from tests.support.events import at, run
from tests.support.gates import gate, open_incidents, task
from tests.support.warehouses import Warehouse

ORDER = {"load": ["gate"], "gate": ["swap"], "swap": []}


def events(messages):
    return [message["event"] for message in messages]


def mapped(deployment, time, run="r1", attempt=1, **asked):
    for index, check in enumerate(("ids", "amounts")):
        gate(deployment, time, checks=[check], run=task(run, map_index=index, try_number=attempt), **asked)
        deployment.sweep(time)


def test_mapped_tasks_and_their_retries_make_one_alert_that_ends_when_all_pass(deployment, orders):
    mapped(deployment, 1)
    mapped(deployment, 1.1, attempt=2)
    (incident,) = open_incidents(deployment)
    assert incident.title == "A gate stopped d (r1): amounts, ids failed on t [ops]"
    orders.execute("UPDATE t SET id = 1 WHERE id IS NULL")
    mapped(deployment, 1.2, attempt=3)
    assert events(deployment.messages()) == ["opened"]
    orders.execute("UPDATE t SET amount = 1")
    mapped(deployment, 1.3, attempt=4)
    assert events(deployment.messages()) == ["opened", "resolved"]
    with deployment.store.read() as connection:
        assert [listed.run.try_number for listed in list_gates(connection).gates] == [4, 4]


def test_a_later_run_resolves_but_an_error_a_backfill_or_a_slice_does_not(deployment, orders):
    orders.table("id int, amount int", [(None, 1)], name="s")
    gate(deployment, 1, table="s", logical_date="2026-10-01", run=task())
    orders.execute("UPDATE s SET id = 1")
    gate(deployment, 2, table="absent", run=task("blind"))
    gate(deployment, 3, table="s", partition={"id": 1}, run=task("slice"))
    assert len(open_incidents(deployment)) == 2
    gate(deployment, 4, table="s", logical_date="2026-09-01", run=task("backfill"))
    assert ["(r1)" in incident.title for incident in open_incidents(deployment)] == [True]
    gate(deployment, 5, table="s", logical_date="2026-10-02", run=task("r2"))
    assert open_incidents(deployment) == []


def test_one_partition_passing_does_not_answer_for_another(deployment, orders):
    for asker in (task(), None):
        gate(deployment, 1, partition={"amount": 1}, run=asker)
        gate(deployment, 1.1, partition={"amount": 7}, run=asker)
    assert len(open_incidents(deployment)) == 2


def test_a_try_that_finishes_late_does_not_overrule_its_retry(deployment, orders):
    orders.table("id int, amount int", [(1, 1)], name="s")
    gate(deployment, 1, table="s", run=task(try_number=2))
    orders.execute("UPDATE s SET id = NULL")
    assert gate(deployment, 2, table="s", run=task(try_number=1)).stop
    assert open_incidents(deployment) == []


def test_the_task_that_a_gate_stopped_is_no_second_alert(deployment, orders):
    orders.table("id int, amount int", [(None, 1)], name="s")
    first = (
        DagRun("d", 0, ORDER).task("load", 0.1, [], ["s"]).task("gate", 0.2).task("swap", 0.3, ["s"], ["t"])
    )
    deployment.send(first.end(0.4, load="success", gate="success", swap="success"))
    second = DagRun("d", 24, ORDER).task("load", 24.1, [], ["s"]).task("gate", 24.2, end="FAIL")
    run = second.facet["dagRun"]["run_id"]
    gate(deployment, 24.2, table="s", run=task(run))
    deployment.send(second.end(24.3, load="success", gate="failed", swap="upstream_failed"))
    assert events(deployment.sweep(24.4)) == ["opened"]
    assert deployment.status("t", 24.4)[0] == "broken"

    orders.execute("UPDATE s SET id = 1")
    again = DagRun("d", 25, ORDER, due=24, cleared=1).task("gate", 25.1, tries=(2, 0))
    deployment.send(again.events[:-1])
    gate(deployment, 25.1, table="s", run=task(run, try_number=2))
    deployment.sweep(25.1)
    deployment.send(again.events)
    deployment.sweep(25.2)
    deployment.sweep(25.3, everything=True)
    assert events(deployment.messages()) == ["opened", "resolved"]


def test_a_removed_check_does_not_keep_the_incident_open(deployment, orders):
    gate(deployment, 1, checks=["amounts"], run=task())
    gate(deployment, 2, checks=["amounts"], run=task(try_number=2), alert=False)
    deployment.configure(**orders.config({"type": "not_null", "column": "amount"}))
    gate(deployment, 3, run=task("r2", task_id="another"))
    assert len(open_incidents(deployment)) == 1
    gate(deployment, 4, run=task("r2"))
    assert open_incidents(deployment) == []


def test_a_pass_on_another_warehouse_clears_nothing(deployment, orders, tmp_path):
    copy = Warehouse(f"sqlite:///{tmp_path}/copy.db")
    copy.table("id int", [(1,)])
    deployment.configure(warehouses={"w": {"url": orders.url}, "copy": {"url": copy.url}})
    contract = contract_text({"name": "id", "required": True})
    assert gate(deployment, 1, contract_text=contract, warehouse="w", run=task("r1")).stop
    assert not gate(deployment, 2, contract_text=contract, warehouse="copy", run=task("r2")).stop
    deployment.sweep(2)
    assert len(open_incidents(deployment)) == 1


@pytest.mark.parametrize("mode", ["fail", "warn"])
def test_a_later_runs_partition_does_not_answer_for_an_earlier_one(deployment, orders, mode):
    asked = {"checks": ["ids"], "mode": mode}
    gate(deployment, 1, partition={"amount": 1}, run=task("monday"), **asked)
    assert gate(deployment, 2, partition={"amount": 7}, run=task("tuesday"), **asked).status == "pass"
    assert len(open_incidents(deployment)) == 1
    orders.execute("UPDATE t SET id = 1")
    gate(deployment, 3, partition={"amount": "1"}, run=task("monday_again"), **asked)
    assert open_incidents(deployment) == []


def test_a_check_that_picks_its_own_day_does_not_answer_for_another(deployment, lite):
    lite.table("id int, day text", [(None, "2026-10-01"), (1, "2026-10-02")])
    deployment.configure(**lite.config({"type": "not_null", "column": "id", "where": "day = '{{ ds }}'"}))
    assert gate(deployment, 1, logical_date="2026-10-01", run=task("r1")).stop
    assert not gate(deployment, 2, logical_date="2026-10-02", run=task("r2")).stop
    assert len(open_incidents(deployment)) == 1


def test_an_error_that_stopped_nothing_ends_with_the_next_partitions_pass(deployment, orders):
    orders.execute("ALTER TABLE t RENAME TO away")
    gate(deployment, 1, partition={"amount": 1}, mode="warn", run=task("monday"))
    assert len(open_incidents(deployment)) == 1
    orders.execute("ALTER TABLE away RENAME TO t")
    gate(deployment, 2, partition={"amount": 7}, mode="warn", run=task("tuesday"))
    assert open_incidents(deployment) == []


def test_a_partition_that_was_resolved_by_hand_is_forgotten_at_the_next_pass(deployment, orders):
    gate(deployment, 1, partition={"amount": 1}, run=task("monday"))
    act(deployment.store, deployment.config, 1, TimelineEntry(at(1.5), "resolve", "kim"))
    gate(deployment, 2, partition={"amount": 7}, run=task("tuesday"))
    with deployment.store.read() as connection:
        assert records.open_incidents(connection) == {}


def test_a_table_that_passes_stays_out_of_the_incident_of_one_that_fails_the_same_check(deployment, orders):
    orders.table("id int", [], name="refunds")
    schema = [{"name": table, "properties": [{"name": "id"}]} for table in ("t", "refunds")]
    deployment.send(run(0, "load", [], ["t"]), run(0, "load refunds", [], ["refunds"], "FAIL"))
    gate(
        deployment, 1, contract_text=contract_text(schema=schema), lineage=True, allow_empty=True, run=task()
    )
    with deployment.store.read() as connection:
        (incident,) = records.open_incidents(connection).values()
    assert incident.report.gate.checks == ["lineage"]
    assert [dataset.name for dataset in incident.report.datasets] == ["refunds"]


def told(deployment):
    return [(message["event"], message["incident"]["id"]) for message in deployment.messages()]


def stop(deployment, time, **asked):
    asked = {"checks": [], "lineage": True, "run": task()} | asked
    return gate(deployment, time, **asked).stop


@pytest.mark.parametrize("is_notified_first", [True, False])
def test_a_stop_for_a_failed_load_is_that_loads_incident_until_the_gate_passes(deployment, is_notified_first):
    deployment.send(run(0, "load", [], ["t"]), run(24, "load", [], ["t"], end="FAIL"))
    if is_notified_first:
        deployment.sweep(24.1)
    for attempt in (1, 2):
        assert stop(deployment, 24.1 + attempt / 10, run=task(try_number=attempt))
        deployment.sweep(24.1 + attempt / 10)
    (incident,) = open_incidents(deployment)
    assert incident.title.startswith("load failed")
    assert incident.title.endswith("A gate stopped d (r1).")
    assert [entry.action for entry in incident.timeline].count("merged") == 1

    deployment.send(run(25, "load", [], ["t"]))
    deployment.sweep(25.1)
    assert open_incidents(deployment)[0].title.startswith("Fixed, waiting")
    assert not stop(deployment, 25.2, run=task(try_number=3))
    deployment.sweep(25.3)
    assert told(deployment) == [(event, incident.id) for event in ("opened", "updated", "resolved")]


def test_the_stopped_task_and_its_empty_table_join_too(deployment, orders):
    orders.table("id int, amount int", name="s")
    first = DagRun("d", 0, ORDER).task("load", 0.1, ["raw"], ["s"]).task("gate", 0.2)
    first.task("swap", 0.3, ["s"], ["t"]).end(0.4, load="success", gate="success", swap="success")
    deployment.send(
        run(-1, "extract", [], ["raw"]), first.events, run(23.9, "extract", [], ["raw"], end="FAIL")
    )
    deployment.sweep(24)
    today = DagRun("d", 24, ORDER).task("load", 24.1, ["raw"], ["s"])
    deployment.send(today.events)
    assert stop(deployment, 24.2, checks=None, table="s", run=task(today.facet["dagRun"]["run_id"]))
    deployment.sweep(24.2)
    today.task("gate", 24.2, end="FAIL")
    deployment.send(today.end(24.3, load="success", gate="failed", swap="upstream_failed"))
    deployment.sweep(24.4)
    deployment.sweep(24.5, everything=True)
    assert told(deployment) == [("opened", 1)]


def test_a_stop_alerts_if_nobody_was_notified_of_its_cause(deployment):
    deployment.send(run(-48, "load", [], ["t"], end="FAIL"), arrived=24)
    assert deployment.sweep(24.1) == []
    assert stop(deployment, 24.2)
    (message,) = deployment.sweep(24.3)
    assert message["incident"]["title"].startswith("A gate stopped d (r1): lineage failed")


def test_bad_rows_found_by_a_later_task_are_an_alert_of_their_own(deployment, orders):
    orders.table("id int, amount int", [(None, 1)], name="s")
    deployment.send(run(24, "load", [], ["s"], end="FAIL"))
    assert stop(deployment, 24.1, table="s")
    assert len(deployment.sweep(24.2)) == 1
    assert gate(deployment, 24.3, table="s", run=task(task_id="check")).stop
    (message,) = deployment.sweep(24.4)
    assert message["incident"]["title"].startswith("A gate stopped d (r1): ids, lineage failed")


def test_beside_a_server_a_gate_leaves_its_incident_to_the_sweep(deployment, orders):
    deployment.sweep(1)
    assert gate(deployment, 1.001, run=task()).stop
    assert open_incidents(deployment) == []
    assert events(deployment.sweep(1.002)) == ["opened"]

    orders.execute("UPDATE t SET id = 1, amount = 1")
    gate(deployment, 1.003, run=task("r2"))
    assert events(deployment.sweep(1.004)) == ["resolved"]
    with deployment.store.read() as connection:
        assert find_incident(connection, 1).timeline[-1].note == "No check fails any more in r2."


def test_a_gate_that_stopped_nothing_does_not_alert_once_its_cause_is_fixed(deployment):
    deployment.send(run(24, "load", [], ["t"], end="FAIL"))
    stop(deployment, 24.1, mode="warn")
    deployment.sweep(24.2)
    deployment.send(run(25, "load", [], ["t"]))
    deployment.sweep(25.1)
    deployment.sweep(25.2, everything=True)
    assert events(deployment.messages()) == ["opened", "resolved"]


def test_after_a_resolution_by_hand_a_retry_stays_quiet_and_a_new_call_does_not(deployment, orders):
    for number, asker in enumerate((task(), None), 1):
        gate(deployment, number, run=asker)
        act(deployment.store, deployment.config, number, TimelineEntry(at(number + 0.1), "resolve", "kim"))
        gate(deployment, number + 0.2, run=asker and task(try_number=2))
    assert [incident.id for incident in open_incidents(deployment)] == [3]


def test_a_staging_tables_results_are_not_the_published_tables(deployment, orders):
    orders.table("id int, amount int", [(None, 1)], name="s")
    assert gate(deployment, 1, table="s", run=task()).stop
    with deployment.store.read() as connection:
        assert stored_results(connection, ResultFilter()).results == []
        assert connection.exec_driver_sql("SELECT * FROM check_result").all() == []
