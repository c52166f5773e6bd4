LOAD, REPORT = "load_returns.append", "reports.returns_by_sku"


def test_one_failed_map_index_is_rerun_alone_and_no_row_is_loaded_twice(shop):
    shop.warehouse.execute("UPDATE shop.lisbon_returns SET sku = NULL")
    assert shop.airflow.run("load_returns") == "failed"
    assert shop.rows_in("raw.returns", "return_id") == [(101,), (102,), (301,)]

    incident = shop.only_alert(LOAD)
    assert 'null value in column "sku"' in incident["cause"]["message"]
    assert shop.verdict("raw.returns") == ("broken", LOAD)

    shop.warehouse.execute("UPDATE shop.lisbon_returns SET sku = 'TEE'")
    shop.rerun_as_printed_by("incident", "show", incident["id"])

    assert shop.rows_in("raw.returns", "return_id") == [(101,), (102,), (201,), (301,)]
    assert shop.rows_in(REPORT) == [("MUG", 2), ("TEE", 2)]
    shop.assert_only_incident_resolves(incident, "raw.returns", REPORT)
