"""Hopwatch goes down while a DAG runs, and the senders have only their default retries."""

import json
import time
from signal import SIGKILL, SIGTERM

import pytest

from e2e.support.waiting import wait_until


def restart_under_a_sender(shop, signal):
    """The server comes back only once an event has found it gone."""
    assert shop.airflow.runs("dbt_shop")[-1] == "running"
    stopped_at = time.monotonic()
    shop.hopwatch.stop(signal)
    wait_until("an event that cannot be delivered", shop.has_undelivered_events, every=0.1)
    refused_at = time.monotonic()
    shop.hopwatch.resume()
    now = time.monotonic()
    print(f"  down for {now - stopped_at:.1f} s, of which a sender waited {now - refused_at:.1f} s")


def wait_for_event(shop, since, part_of_job):
    def is_sent():
        return any(part_of_job in event["job"]["name"] for event in shop.sent.events(since))

    wait_until(f"an event of {part_of_job}", is_sent, every=0.05)


def reported(events, job):
    return sorted(event["eventType"] for event in events if event["job"]["name"] == job)


def built_by_dbt(shop):
    """The jobs of the models that dbt itself says it built, named as dbt-ol names them."""
    results = json.loads((shop.folder / "dbt/target/run_results.json").read_text())["results"]
    tables = [result["relation_name"] for result in results if result["unique_id"].startswith("model.")]
    assert len(tables) == 6
    return ["{}.{}.shop.{}.build.run".format(*table.replace('"', "").split(".")) for table in tables]


def in_order(events):
    return sorted(json.dumps(event, sort_keys=True) for event in events)


@pytest.mark.parametrize("signal", [SIGTERM, SIGKILL], ids=lambda signal: signal.name)
def test_a_restart_in_the_middle_of_a_run_loses_no_event_and_raises_no_alert(shop, signal):
    shop.wait_until_quiet()
    earlier = shop.sent.events()
    run = shop.airflow.begin("dbt_shop")

    # Once under Airflow's task as it starts, and once in the burst in which dbt-ol reports its models.
    for job in ("dbt_shop", "stg_"):
        wait_for_event(shop, len(earlier), job)
        restart_under_a_sender(shop, signal)
    assert shop.airflow.end_of("dbt_shop", run) == "success"
    shop.wait_until_quiet()

    sent = shop.sent.events()
    stored = shop.hopwatch.exported()
    assert in_order(event for event in stored if event in sent) == in_order(sent)
    new = [event for event in stored if event not in earlier]
    print(f"  {len(new)} events were sent and stored")
    for job in ("dbt_shop", "dbt_shop.dbt_build"):
        assert reported(new, job) == ["COMPLETE", "START"], job
    for model in built_by_dbt(shop):
        assert reported(new, model) == ["COMPLETE", "START"], model

    shop.allow_time_for_alerts()
    assert shop.hopwatch.ask("incidents", "--all")["incidents"] == []
    assert shop.receiver.taken() == []
    shop.assert_healthy()
