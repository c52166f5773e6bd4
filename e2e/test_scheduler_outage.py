"""The scheduler dies before the nightly runs. To spare the wait, the night is moved to the next minute."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from e2e.support.shop import MART, names
from e2e.support.waiting import wait_until

NIGHTLY = {"load_orders": "loads.py", "dbt_shop": "dbt_shop.py"}
LOADED = {f"analytics.raw.{table}" for table in ("fx_rates", "orders", "order_items", "customers")}


@pytest.fixture
def dag_files(shop):
    """They are put back afterwards."""
    originals = {path: path.read_text() for path in shop.folder.glob("dags/*.py")}
    yield shop.folder / "dags"
    for path, text in originals.items():
        path.write_text(text)
    shop.shell.run("airflow dags reserialize")


def bring_the_night_forward(shop, dag_files):
    """Hopwatch is told in its config, since Airflow reports a new schedule only with a run."""
    night = datetime.now(UTC) + timedelta(seconds=75)
    schedule = f"{night.minute} {night.hour} * * *"
    (mart,) = shop.hopwatch.config["datasets"]
    shop.hopwatch.reconfigure(
        jobs=[{"namespace": "airflow", "name": dag, "schedule": schedule, "grace": "10s"} for dag in NIGHTLY],
        datasets=[mart | {"every": "5s"}],
    )
    for name in NIGHTLY.values():
        (dag_files / name).write_text(re.sub(r"0 \d+ \* \* \*", schedule, (dag_files / name).read_text()))
    shop.shell.run("airflow dags reserialize")


def mart_slo(shop):
    (slo,) = shop.hopwatch.ask("slo")["slos"]
    return slo


def test_one_incident_holds_the_missed_runs_the_stale_mart_and_its_slo_until_a_rerun_by_hand(shop, dag_files):
    airflow = shop.airflow
    shop.wait_until_quiet()
    airflow.kill_scheduler()
    order = shop.place_order()
    tonights = {dag: len(airflow.runs(dag)) for dag in NIGHTLY}
    bring_the_night_forward(shop, dag_files)

    # Nothing sends an event, so only Hopwatch's own clock can find the misses.
    (incident,) = shop.alerts("opened")
    assert (incident["cause"]["kind"], incident["severity"]) == ("missed", "warn")
    wait_until("all DAGs to be missed", lambda: len(shop.missed()) == 3, every=5)
    assert names(miss["job"] for miss in shop.missed()) == {"load_fx", *NIGHTLY}
    assert mart_slo(shop)["level"] == "ok"

    # A day goes by for the mart. Only a poll can find that.
    shop.warehouse.execute(f"UPDATE {MART} SET ordered_at = ordered_at - interval '31 hours'")
    wait_until(
        "a page", lambda: any(message["incident"]["severity"] == "page" for message in shop.receiver.taken())
    )
    shop.allow_time_for_alerts()
    (held,) = shop.incidents()
    assert (held["id"], held["severity"], held["cause"]["kind"]) == (incident["id"], "page", "missed")
    assert "The scheduler of airflow stopped starting runs (3 jobs missed" in held["title"]
    assert names(held["datasets"]) >= {*LOADED, MART}
    (harm,) = held["slos"]
    assert (harm["dataset"], harm["indicator"]) == ("marts.fct_order_line", "freshness")
    assert (mart_slo(shop)["level"], mart_slo(shop)["latest"]["passed"]) == ("page", False)
    assert len(shop.told("opened")) == 1

    # The scheduler starts all that it owes at once, so dbt builds green before the slow load ends.
    with shop.warehouse.locked("shop.orders"):
        airflow.start_scheduler()
        assert airflow.end_of("dbt_shop", tonights["dbt_shop"]) == "success"
    assert airflow.end_of("load_orders", tonights["load_orders"]) == "success"
    shop.wait_until_quiet()
    shop.allow_time_for_alerts()
    assert order not in shop.orders_in(MART)
    assert shop.missed() == []
    assert shop.told("resolved") == []
    assert [(left["id"], left["cause"]["fixed"]) for left in shop.incidents()] == [(incident["id"], True)]

    shop.rerun_as_printed_by("incident", "show", incident["id"])

    assert order in shop.orders_in(MART)
    shop.assert_only_incident_resolves(incident)
    assert mart_slo(shop)["latest"]["passed"]
