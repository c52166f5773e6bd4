from e2e.support.shop import MART

CURRENCY = "gate.check[known_currency]"


def assert_gates_store_and_retry_nothing(shop):
    gates = "(task_id LIKE 'gate.%%' OR task_id IN ('check', 'screen', 'upstream_is_sound'))"
    column = shop.airflow.database.column
    assert set(column(f"SELECT task_id FROM xcom WHERE {gates}")) <= {"gate.list"}
    assert column(f"SELECT DISTINCT max_tries FROM task_instance WHERE {gates}") == [0]


def test_a_failing_gate_keeps_the_swap_from_running_and_a_good_load_swaps(shop):
    shop.airflow.set_paused("monitor_orders", False)
    order = shop.place_order()
    shop.warehouse.execute(f"INSERT INTO shop.orders VALUES ({order}, 1, 'paid', 'XXX')")
    before = shop.orders_in("published.orders")

    assert shop.airflow.run("publish_orders") == "failed"
    tasks = shop.airflow.tasks("publish_orders")
    assert (tasks[CURRENCY], tasks["gate.check[has_rows]"]) == ("failed", "success")
    assert list(tasks.values()).count("failed") == 2
    assert (tasks["gate.lineage"], tasks["swap"]) == ("success", "upstream_failed")
    assert shop.orders_in("published.orders") == before
    (incident,) = shop.alerts("opened")
    assert "stopped publish_orders" in incident["title"]

    shop.warehouse.execute("DELETE FROM shop.orders WHERE currency = 'XXX'")
    assert shop.airflow.run("publish_orders") == "success"
    assert order in shop.orders_in("published.orders")
    assert shop.airflow.end_of("monitor_orders", 0) == "success"
    assert shop.airflow.runs("monitor_orders") == ["success"]
    shop.assert_only_incident_resolves(incident)
    assert_gates_store_and_retry_nothing(shop)


def test_failing_rows_reach_quarantine_and_the_rest_are_published(shop):
    shop.warehouse.execute("INSERT INTO shop.customers VALUES (71, 'Cy', NULL), (72, 'Di', 'di@example.com')")

    assert shop.airflow.run("publish_customers") == "success"
    (copy,) = shop.hopwatch.ask("quarantine", "list")["rows"]
    assert copy["row"] == {"customer_id": 71, "name": "Cy", "email": None}
    assert (copy["dag_id"], copy["task_id"], copy["state"]) == ("publish_customers", "screen", "open")
    ids = "SELECT customer_id FROM published.{} WHERE customer_id > 70 ORDER BY 1"
    assert shop.warehouse.column(ids.format("customers_next")) == [71, 72]
    assert shop.warehouse.column(ids.format("customers")) == [72]
    (incident,) = shop.alerts("opened")

    shop.warehouse.execute("DELETE FROM shop.customers WHERE customer_id = 71")
    assert shop.airflow.run("publish_customers") == "success"
    shop.assert_only_incident_resolves(incident)
    assert_gates_store_and_retry_nothing(shop)


def test_the_lineage_gate_stops_on_a_load_that_failed_in_another_dag(shop):
    payouts = "SELECT paid_at FROM published.payouts"
    before = shop.warehouse.column(payouts)
    shop.break_load_of_orders()
    assert shop.airflow.run("load_orders") == "failed"
    assert shop.airflow.run("dbt_shop") == "success"

    assert shop.airflow.run("pay_partners") == "failed"
    assert shop.airflow.tasks("pay_partners") == {"upstream_is_sound": "failed", "pay": "upstream_failed"}
    assert shop.warehouse.column(payouts) == before
    logs = shop.shell.logs.glob("airflow/logs/dag_id=pay_partners/*/task_id=upstream_is_sound/*.log")
    assert any("load_orders.load_raw_orders" in log.read_text() for log in logs)
    (incident,) = shop.alerts("opened")

    shop.mend_load_of_orders()
    shop.rerun_as_printed_by("trace", MART)
    assert shop.airflow.run("pay_partners") == "success"
    shop.assert_only_incident_resolves(incident)
    assert_gates_store_and_retry_nothing(shop)
