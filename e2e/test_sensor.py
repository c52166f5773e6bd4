LOAD, SENSOR = "load_payments.load", "close_books.wait_for_payments"


def test_a_sensor_is_not_blamed_for_its_upstream_and_is_rerun_after_it(shop):
    shop.warehouse.execute("INSERT INTO shop.payments VALUES (3, 'eight')")
    assert shop.airflow.run("load_payments") == "failed"
    assert shop.airflow.run("close_books") == "failed"
    assert shop.airflow.tasks("close_books") == {"wait_for_payments": "failed", "close": "upstream_failed"}

    incident = shop.only_alert(LOAD)
    assert shop.verdict("--job", SENSOR) == ("broken", LOAD)

    shop.warehouse.execute("UPDATE shop.payments SET amount = '8' WHERE payment_id = 3")
    shop.rerun_as_printed_by("incident", "show", incident["id"])

    assert shop.rows_in("raw.payments") == [(1, 30), (2, 12), (3, 8)]
    assert shop.rows_in("reports.balances", "amount") == [(50,)]
    shop.assert_only_incident_resolves(incident, "raw.payments", "reports.balances")
