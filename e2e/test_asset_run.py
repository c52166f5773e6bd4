TASK, REPORT = "rate_products.average", "reports.ratings"


def test_a_run_without_a_logical_date_is_cleared_by_its_id(shop):
    shop.warehouse.execute("ALTER TABLE reports.ratings ADD CONSTRAINT flattering CHECK (stars > 3)")
    shop.airflow.set_paused("rate_products", False)
    assert shop.airflow.run("load_reviews") == "success"
    assert shop.airflow.end_of("rate_products", 0) == "failed"

    incident = shop.only_alert(TASK)
    assert shop.verdict(REPORT) == ("broken", TASK)

    shop.warehouse.execute("ALTER TABLE reports.ratings DROP CONSTRAINT flattering")
    (command,) = shop.rerun_as_printed_by("incident", "show", incident["id"])

    assert command.startswith("airflow dags clear rate_products --run-id ")
    assert shop.airflow.runs("rate_products") == ["success"]
    assert shop.rows_in(REPORT) == [("MUG", 5), ("TEE", 2)]
    assert shop.rows_in("reports.review_counts", "reviews") == [(2,)], "the task that succeeded ran again"
    shop.assert_only_incident_resolves(incident, REPORT)
