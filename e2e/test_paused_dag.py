from e2e.support.shop import MART, names

STALE = {"analytics.raw.fx_rates", "analytics.intermediate.int_order_lines", MART}
# It reads the mart, and is in the graph only once the lineage gate's scenario has run.
PAYOUTS = "analytics.published.payouts"


def test_a_paused_dag_is_reported_with_the_tables_that_go_stale(shop):
    shop.airflow.pause("load_fx")

    (incident,) = shop.alerts("opened")
    assert "load_fx" in incident["title"]
    assert incident["cause"]["kind"] == "missed"
    assert "analytics.raw.fx_rates" in names(incident["datasets"])
    (missed,) = shop.missed()
    assert missed["job"]["name"] == "load_fx"
    assert names(missed["datasets"]) - {PAYOUTS} == STALE

    shop.follow(incident["rerun"])

    shop.assert_only_incident_resolves(incident)
