TASK, REPORT = "rank_products.count_views", "reports.popular_products"


def test_a_run_that_times_out_names_the_task_that_hung(shop):
    with shop.warehouse.locked("shop.page_views"):
        assert shop.airflow.run("rank_products") == "failed"
        assert shop.airflow.tasks("rank_products") == {"count_views": "skipped"}
        incident = shop.only_alert(TASK)
    assert "dagrun_timeout" in incident["cause"]["message"]
    assert shop.verdict(REPORT) == ("broken", TASK)
    assert shop.rows_in(REPORT) == []

    shop.rerun_as_printed_by("incident", "show", incident["id"])

    assert shop.rows_in(REPORT) == [("MUG", 2), ("TEE", 1)]
    shop.assert_only_incident_resolves(incident, REPORT)
