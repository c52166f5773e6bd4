"""`hopwatch dbt` around the real dbt, with no Airflow."""

from signal import SIGTERM

from e2e.support.waiting import wait_until

BUILD = "cd ../dbt_visits && hopwatch dbt build"
INVOCATION = "dbt-run-visits"


def test_a_refused_login_is_alerted_and_its_fix_is_heard_although_hopwatch_was_down(shop):
    assert "Completed successfully" in shop.shell.run(BUILD)
    assert shop.verdict("total_visits") == ("healthy",)
    assert (
        "already stored"
        in shop.hopwatch.run("ingest", "dbt_visits/target", "--url", shop.hopwatch.url).stderr
    )

    assert shop.shell.run(f"(export PGUSER=nobody; {BUILD}); echo $?").split()[-1] == "2"
    incident = shop.only_alert(INVOCATION)
    assert 'role "nobody" does not exist' in incident["cause"]["message"]
    assert shop.verdict("total_visits") == ("broken", INVOCATION)
    (step,) = incident["rerun"]
    assert step["command"] == "hopwatch dbt build --target prod"

    shop.wait_until_quiet()
    shop.hopwatch.stop(SIGTERM)
    assert "goes out with the next one" in shop.shell.run(BUILD)
    shop.hopwatch.resume()
    shop.shell.run("hopwatch run --job tidy_up -- true")
    shop.assert_only_incident_resolves(incident, "total_visits")


def test_the_manifest_gives_a_freshness_check_and_an_owner(shop):
    shop.shell.run(BUILD)
    (result,) = [
        result
        for result in shop.hopwatch.ask("check", "fx_rates")["results"]
        if result["check"] == "dbt_freshness"
    ]
    assert (result["status"], "12h" in result["message"]) == ("pass", True)
    found = wait_until(
        "the listing", lambda: shop.hopwatch.ask("datasets", "--owner", "growth-team")["datasets"]
    )
    assert [row["dataset"]["name"] for row in found] == ["analytics.reports.total_visits"]
