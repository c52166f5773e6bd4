TASK, REPORT = "load_stock.copy_feed", "reports.low_stock"


def test_a_task_without_lineage_alerts_and_breaks_its_tables_once_the_config_names_them(shop):
    feed = shop.folder / "feeds/stock.csv"
    late = feed.rename(feed.with_suffix(".late"))
    assert shop.airflow.run("load_stock") == "failed"
    assert shop.airflow.run("report_stock") == "success"
    assert shop.rows_in(REPORT) == [("TEE", 4)]

    incident = shop.only_alert(TASK)
    assert "stock.csv" in incident["cause"]["message"]
    assert shop.verdict("--job", TASK) == ("broken", TASK)
    assert "analytics.raw.stock" in [gap["dataset"]["name"] for gap in shop.trace(REPORT)["gaps"]]
    assert f"{TASK}, inputs: [], outputs: []" in shop.hopwatch.printed("doctor").replace('"', "")

    shop.hopwatch.reconfigure(jobs=[{"namespace": "airflow", "name": TASK, "outputs": ["raw.stock"]}])
    assert shop.verdict(REPORT) == ("broken", TASK)
    assert TASK not in shop.hopwatch.printed("doctor")

    late.rename(feed)
    shop.rerun_as_printed_by("trace", REPORT)

    assert shop.rows_in("raw.stock") == [("MUG", 3), ("TEE", 40)]
    assert shop.rows_in(REPORT) == [("MUG", 3)]
    shop.assert_only_incident_resolves(incident, "raw.stock", REPORT)
