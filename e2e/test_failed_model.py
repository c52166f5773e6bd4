from e2e.support.shop import MART


def test_a_model_that_errors_is_named_and_not_the_mart_or_the_wrapper(shop):
    model = shop.folder / "dbt/models/staging/stg_order_items.sql"
    sound = model.read_text()
    model.write_text(sound.replace("quantity::int", "no_such_column::int"))
    assert shop.airflow.run("dbt_shop") == "failed"

    (incident,) = shop.alerts("opened")
    assert "stg_order_items" in incident["title"]
    trace = shop.trace(MART)
    assert trace["status"] == "broken"
    (cause,) = trace["causes"]
    assert cause["job"] == incident["cause"]["job"]
    assert "stg_order_items" in cause["job"]["name"]
    assert (cause["kind"], cause["dataset"]["name"]) == ("failed", "analytics.staging.stg_order_items")
    # Only the Airflow task knows these, so they show that the parent settings work.
    assert cause["owner"] == "analytics-team"
    assert "dbt_build" in cause["log_url"]

    model.write_text(sound)
    shop.rerun_as_printed_by("trace", MART)

    # Running dbt by hand would mend the tables and leave the task failed.
    assert shop.airflow.tasks("dbt_shop") == {"dbt_build": "success"}
    shop.assert_only_incident_resolves(incident)
