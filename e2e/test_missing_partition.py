from datetime import datetime

from e2e.support.schedules import SALES_DAYS, SALES_RUNS

LOAD = "load_sales.load"
FAILED_RUN, MISSING_DAY = SALES_RUNS[1], SALES_DAYS[1]
AMOUNTS = {"raw.sales": 200, "reports.daily_sales": 200, "reports.commissions": 20}


def assert_tables_hold(shop, days):
    for table, amount in AMOUNTS.items():
        assert shop.rows_in(table, "day, amount") == [(day, amount) for day in days], table


def test_a_failed_day_stays_open_through_good_days_and_only_that_day_is_rerun(shop):
    for day in SALES_DAYS:
        amount = "200 EUR" if day == MISSING_DAY else "200"
        shop.warehouse.execute(f"INSERT INTO shop.sales VALUES ('{day}', 'oslo', '{amount}')")
    for dag in ("load_sales", "commissions"):
        shop.airflow.set_paused(dag, False)
        shop.airflow.end_of(dag, len(SALES_RUNS) - 1)
    assert shop.airflow.runs("load_sales") == ["success", "failed", "success", "success"]
    assert shop.airflow.runs("commissions") == ["success"] * 4
    assert_tables_hold(shop, [day for day in SALES_DAYS if day != MISSING_DAY])

    incident = shop.only_alert(LOAD)
    assert shop.told("resolved") == []
    for table in AMOUNTS:
        assert shop.verdict(table) == ("broken", LOAD), table
    (still_open,) = shop.incidents()
    for cause in (still_open["cause"], *shop.trace("reports.commissions")["causes"]):
        assert [datetime.fromisoformat(interval["start"]) for interval in cause["intervals"]] == [FAILED_RUN]

    shop.warehouse.execute("UPDATE shop.sales SET amount = '200'")
    commands = shop.rerun_as_printed_by("incident", "show", incident["id"])

    assert all(f"--start-date {FAILED_RUN.date()}" in command for command in commands), commands
    assert_tables_hold(shop, SALES_DAYS)
    shop.assert_only_incident_resolves(incident, *AMOUNTS)
