"""Hopwatch asks Airflow what happened, and has it carry out repairs."""

import time
from signal import SIGTERM

import pytest
from playwright.sync_api import expect

from e2e.support.airflow import PASSWORDS
from e2e.support.schedules import SALES_DAYS
from e2e.support.shop import names
from e2e.support.waiting import wait_until
from tests.collector.web.conftest import browser, page

__all__ = ["browser", "page"]

ORDERS, CUSTOMERS = "load_orders.load_raw_orders", "load_orders.load_raw_customers"


@pytest.fixture
def shop(shop):
    """Without history, which would bring back the failures of other scenarios."""
    entry = {"url": shop.airflow.url, "namespace": "airflow", "history": "0s", "repair": True}
    login = {"username": "hopwatch", "password": PASSWORDS["hopwatch"], "sign_in": True, "writers": ["ada"]}
    shop.hopwatch.reconfigure(airflow=[entry | login])
    wait_until(
        "the first poll",
        lambda: "dbt_visits" in names(row["job"] for row in shop.hopwatch.ask("jobs")["jobs"]),
    )
    return shop


def sign_in(page, name, password=None):
    page.get_by_label("User name").fill(name)
    page.get_by_label("Password").fill(password or PASSWORDS[name])
    page.get_by_role("button", name="Sign in with Airflow").click()


def test_what_failed_and_was_fixed_in_two_minutes_of_downtime_is_known_within_a_minute(shop):
    shop.warehouse.execute("ALTER TABLE raw.customers ADD CONSTRAINT nobody CHECK (false) NOT VALID")
    assert shop.airflow.run("load_orders") == "failed"
    first = shop.only_alert(CUSTOMERS)

    shop.wait_until_quiet()
    shop.hopwatch.stop(SIGTERM)
    stopped_at = time.monotonic()
    shop.warehouse.execute("ALTER TABLE raw.customers DROP CONSTRAINT nobody")
    shop.break_load_of_orders()
    assert shop.airflow.run("load_orders") == "failed"
    time.sleep(max(0, stopped_at + 120 - time.monotonic()))
    shop.hopwatch.resume()
    back_at = time.monotonic()

    def answers():
        return (
            shop.verdict("raw.customers"),
            shop.verdict("raw.orders"),
            shop.verdict("raw.fx_rates"),
            shop.missed(),
        )

    right = ("healthy",), ("broken", ORDERS), ("healthy",), []
    wait_until(
        "right answers, and alerts", lambda: answers() == right and len(shop.told("opened")) > 1, seconds=60
    )
    print(f"  right {time.monotonic() - back_at:.0f} s after {back_at - stopped_at:.0f} s of downtime")
    assert [incident["id"] for incident in shop.alerts("resolved")] == [first["id"]]
    assert [incident["cause"]["job"]["name"] for incident in shop.told("opened")] == [CUSTOMERS, ORDERS]

    runs = shop.hopwatch.ask("runs", ORDERS)["runs"]
    shop.hopwatch.printed("ingest", shop.sent.folder)
    assert answers() == right
    assert [run["run_id"] for run in shop.hopwatch.ask("runs", ORDERS)["runs"]] == [
        run["run_id"] for run in runs
    ]
    assert "shipped" in shop.trace("raw.orders")["causes"][0]["message"]

    shop.mend_load_of_orders()
    assert shop.hopwatch.ask("repair", shop.told("opened")[1]["id"], "--yes")["state"] == "succeeded"
    wait_until("the incident to resolve", lambda: not shop.incidents())
    shop.assert_healthy()


def test_a_pause_is_named_and_a_person_who_signs_in_with_airflow_repairs_it_on_the_page(shop, page):
    shop.wait_until_quiet()
    shop.airflow.set_paused("load_fx", True)
    (incident,) = shop.alerts("opened")
    assert incident["title"].startswith("load_fx did not start (paused;")
    address = f"{shop.hopwatch.url}/incidents/{incident['id']}"

    page.goto(address)
    sign_in(page, "ada", "not her password")
    expect(page.get_by_role("alert")).to_contain_text("does not accept")
    page.faults.clear()
    sign_in(page, "bob")
    expect(page.get_by_text("It is paused in Airflow.")).to_be_visible()
    expect(page.get_by_role("button", name="Repair…")).to_have_count(0)

    page.context.clear_cookies()
    page.goto(address)
    sign_in(page, "ada")
    page.get_by_role("button", name="Repair…").click()
    expect(page.get_by_text("Unpauses load_fx")).to_be_visible()
    page.get_by_role("button", name="Start the repair").click()
    expect(page.locator("#timeline")).to_contain_text("repair by ada")

    shop.assert_only_incident_resolves(incident)
    wait_until(
        "the repair's end", lambda: "Every step" in shop.hopwatch.printed("incident", "show", incident["id"])
    )
    assert PASSWORDS["ada"] not in shop.hopwatch.log


def test_an_import_error_is_named_with_its_text(shop):
    file = shop.folder / "dags/loads.py"
    text = file.read_text()
    shop.wait_until_quiet()
    try:
        file.write_text(f"import no_such_module\n{text}")
        shop.airflow.parse_again("load_fx")
        (incident,) = shop.alerts("opened")
    finally:
        file.write_text(text)
        shop.airflow.parse_again("load_fx")
    assert incident["title"].startswith("load_fx did not start (import error;")
    assert "loads.py: ModuleNotFoundError: No module named 'no_such_module'" in incident["cause"]["message"]
    assert [step["command"] for step in incident["rerun"]] == [None]
    shop.assert_only_incident_resolves(incident)


def test_one_repair_loads_a_missing_partition_and_rebuilds_the_dbt_models_on_it(shop):
    for day in SALES_DAYS:
        shop.warehouse.execute(
            f"INSERT INTO shop.visits VALUES ('{day}', '{'ten' if day == SALES_DAYS[1] else 10}')"
        )
    shop.airflow.set_paused("load_visits", False)
    shop.airflow.end_of("load_visits", len(SALES_DAYS) - 1)
    assert shop.airflow.runs("load_visits") == ["success", "failed", "success", "success"]
    assert shop.airflow.run("dbt_visits") == "success"
    assert shop.rows_in("reports.total_visits") == [(3, 30)]
    incident = shop.only_alert("load_visits.load")
    assert shop.verdict("total_visits") == ("broken", "load_visits.load")
    (shown,) = shop.incidents()
    assert [exposure["consumer"] for exposure in shown["exposures"]] == ["footfall"]

    shop.warehouse.execute("UPDATE shop.visits SET visitors = '10'")
    print(shop.hopwatch.printed("repair", incident["id"]))
    assert shop.rows_in("reports.total_visits") == [(3, 30)]
    done = shop.hopwatch.run("repair", incident["id"], "--yes", "--url", shop.hopwatch.url)
    print(done.stdout)

    assert done.returncode == 0, done.stderr
    assert (
        shop.rows_in("raw.visits")
        == shop.rows_in("reports.daily_visits")
        == [(day, 10) for day in SALES_DAYS]
    )
    assert shop.rows_in("reports.total_visits") == [(4, 40)]
    shop.assert_only_incident_resolves(incident, "raw.visits", "total_visits")
