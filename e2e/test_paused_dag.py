from e2e.support.shop import MART, names

STALE = {"analytics.raw.fx_rates", "analytics.intermediate.int_order_lines", MART}


def test_a_paused_dag_is_reported_with_the_tables_that_go_stale(shop):
    # Pausing would freeze a run that is under way.
    shop.wait_until_quiet()
    shop.airflow.set_paused("load_fx", True)

    (incident,) = shop.alerts("opened")
    assert "load_fx" in incident["title"]
    assert incident["cause"]["kind"] == "missed"
    assert "analytics.raw.fx_rates" in names(incident["datasets"])
    (missed,) = shop.missed()
    assert missed["job"]["name"] == "load_fx"
    assert names(missed["datasets"]) == STALE

    shop.rerun_as_printed_by("incident", "show", incident["id"])

    shop.assert_only_incident_resolves(incident)
