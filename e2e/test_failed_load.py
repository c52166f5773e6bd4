from e2e.support.shop import MART

LOAD = "load_orders.load_raw_orders"


def test_a_failed_load_under_a_green_dbt_build_is_named_once_and_its_rerun_mends_the_mart(shop):
    order = shop.place_order()
    shop.break_load_of_orders()
    assert shop.airflow.run("load_orders") == "failed"
    assert shop.airflow.run("dbt_shop") == "success"
    assert order not in shop.orders_in(MART)

    (incident,) = shop.alerts("opened")
    assert LOAD in incident["title"]
    trace = shop.trace(MART)
    assert trace["status"] == "broken"
    (cause,) = trace["causes"]
    assert (cause["kind"], cause["job"]["name"], cause["owner"]) == ("failed", LOAD, "ingest-team")
    assert 'violates check constraint "shipped"' in cause["message"]

    shop.mend_load_of_orders()
    shop.rerun_as_printed_by("trace", MART)

    assert set(shop.airflow.tasks("load_orders").values()) == {"success"}
    assert order in shop.orders_in(MART)
    shop.assert_only_incident_resolves(incident)
