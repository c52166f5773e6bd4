from e2e.support.shop import MART

LOAD = "load_orders.load_raw_orders"


def test_a_failed_load_under_a_green_dbt_build_is_named_once_and_its_rerun_mends_the_mart(shop):
    shop.warehouse.execute("""
        INSERT INTO shop.orders VALUES (3, 1, 'paid', 'EUR');
        INSERT INTO shop.order_items VALUES (4, 3, 'TEE', '1');
        ALTER TABLE shop.orders RENAME status TO state
    """)
    assert shop.airflow.trigger("load_orders") == "failed"
    assert shop.airflow.trigger("dbt_shop") == "success"
    assert 3 not in shop.warehouse.column(f"SELECT order_id FROM {MART}")

    (incident,) = shop.alerts("opened")
    assert LOAD in incident["title"]
    trace = shop.trace(MART)
    assert trace["status"] == "broken"
    (cause,) = trace["causes"]
    assert (cause["kind"], cause["job"]["name"], cause["owner"]) == ("failed", LOAD, "ingest-team")
    assert 'column "status" does not exist' in cause["message"]

    shop.warehouse.execute("ALTER TABLE shop.orders RENAME state TO status")
    shop.follow(trace["rerun"])

    assert 3 in shop.warehouse.column(f"SELECT order_id FROM {MART}")
    shop.assert_only_incident_resolves(incident)
