import pytest

from e2e.support.shop import MART
from e2e.support.waiting import wait_until

CURRENCY = "gate.check[known_currency]"


@pytest.fixture(scope="module", autouse=True)
def first_runs(running_shop):
    airflow = running_shop.airflow
    airflow.shell.run("airflow dags unpause monitor_orders")
    for dag in ("publish_orders", "publish_customers", "pay_partners"):
        assert airflow.unpause(dag) == "success", f"the first run of {dag} failed"
    wait_until("the asset's monitor", lambda: airflow.runs("monitor_orders") == ["success"])


def published(shop):
    return shop.warehouse.column("SELECT order_id FROM published.orders")


def test_a_failing_gate_keeps_the_swap_from_running_and_a_good_load_swaps(shop):
    shop.warehouse.execute("INSERT INTO shop.orders VALUES (70, 1, 'paid', 'XXX'), (70, 1, 'paid', 'EUR')")
    before = published(shop)

    assert shop.airflow.trigger("publish_orders") == "failed"
    tasks = shop.airflow.tasks("publish_orders")
    assert (tasks[CURRENCY], tasks["gate.check[has_rows]"]) == ("failed", "success")
    assert list(tasks.values()).count("failed") == 2
    assert (tasks["gate.lineage"], tasks["swap"]) == ("success", "upstream_failed")
    assert published(shop) == before
    (incident,) = shop.alerts("opened")
    assert "stopped publish_orders" in incident["title"]

    shop.warehouse.execute("DELETE FROM shop.orders WHERE currency = 'XXX'")
    assert shop.airflow.trigger("publish_orders") == "success"
    assert 70 in published(shop)
    wait_until("the asset's monitor", lambda: shop.airflow.runs("monitor_orders") == ["success"] * 2)
    shop.assert_only_incident_resolves(incident)


def test_failing_rows_reach_quarantine_and_the_rest_are_published(shop):
    shop.warehouse.execute("INSERT INTO shop.customers VALUES (71, 'Cy', NULL), (72, 'Di', 'di@example.com')")

    assert shop.airflow.trigger("publish_customers") == "success"
    (copy,) = shop.ask("quarantine", "list")["rows"]
    assert copy["row"] == {"customer_id": 71, "name": "Cy", "email": None}
    assert (copy["dag_id"], copy["task_id"], copy["state"]) == ("publish_customers", "screen", "open")
    ids = "SELECT customer_id FROM published.{} WHERE customer_id > 70 ORDER BY 1"
    assert shop.warehouse.column(ids.format("customers_next")) == [71, 72]
    assert shop.warehouse.column(ids.format("customers")) == [72]
    (incident,) = shop.alerts("opened")

    shop.warehouse.execute("DELETE FROM shop.customers WHERE customer_id = 71")
    assert shop.airflow.trigger("publish_customers") == "success"
    shop.assert_only_incident_resolves(incident)


def test_the_lineage_gate_stops_on_a_load_that_failed_in_another_dag(shop):
    payouts = "SELECT paid_at FROM published.payouts"
    before = shop.warehouse.column(payouts)
    shop.warehouse.execute("ALTER TABLE shop.orders RENAME status TO state")
    assert shop.airflow.trigger("load_orders") == "failed"
    assert shop.airflow.trigger("dbt_shop") == "success"

    assert shop.airflow.trigger("pay_partners") == "failed"
    assert shop.airflow.tasks("pay_partners") == {"upstream_is_sound": "failed", "pay": "upstream_failed"}
    assert shop.warehouse.column(payouts) == before
    logs = shop.shell.logs.glob("airflow/logs/dag_id=pay_partners/*/task_id=upstream_is_sound/*.log")
    assert any("load_orders.load_raw_orders" in each.read_text() for each in logs)
    opened = shop.alerts("opened")
    assert len(opened) == 1

    shop.warehouse.execute("ALTER TABLE shop.orders RENAME state TO status")
    shop.follow(shop.trace(MART)["rerun"])
    assert shop.airflow.trigger("pay_partners") == "success"
    assert {each["id"] for each in shop.alerts("resolved")} == {each["id"] for each in opened}


def test_only_the_list_of_checks_is_an_xcom_and_nothing_is_retried(shop):
    gates = "(task_id LIKE 'gate.%%' OR task_id IN ('check', 'screen', 'upstream_is_sound'))"
    column = shop.airflow.database.column

    assert column(f"SELECT DISTINCT task_id FROM xcom WHERE {gates}") == ["gate.list"]
    assert column(f"SELECT DISTINCT max_tries FROM task_instance WHERE {gates}") == [0]


def test_the_navigation_entry_points_at_our_pages(shop):
    plugins = {each["name"]: each for each in shop.airflow.api("GET", "/api/v2/plugins")["plugins"]}

    (view,) = plugins["hopwatch"]["external_views"]
    assert (view["name"], view["href"], view["destination"]) == ("Hopwatch", shop.hopwatch.url, "nav")
    assert view["category"] == "browse"


def test_the_connection_type_has_a_form_and_a_test(shop):
    def tried(token):
        fields = {"connection_id": "trial", "conn_type": "hopwatch", "host": shop.hopwatch.url}
        return shop.airflow.api("POST", "/api/v2/connections/test", json=fields | {"password": token})

    forms = {each["connection_type"]: each for each in shop.airflow.api("GET", "/ui/connections/hook_meta")}
    assert forms["hopwatch"]["standard_fields"]["password"]["title"] == "Token"
    assert tried(shop.hopwatch.environment["HOPWATCH_TOKEN"])["status"]
    refusal = tried("not-the-token")
    assert not refusal["status"]
    assert "401" in refusal["message"]
