import asyncio
import os
import re
import shutil
import subprocess
import threading
from datetime import timedelta
from pathlib import Path

import psycopg
import pytest
from prometheus_client.parser import text_string_to_metric_families

from collector import clock
from collector.server import metrics
from collector.server.metrics import gauge
from tests.support.events import run
from tests.support.ports import wait_for
from tests.support.postgres import Postgres
from tests.support.processes import Hopwatch, Receiver
from tests.support.slos import external

PROJECT = Path(__file__).parents[3]
RULES = PROJECT / "examples/prometheus/alerts.yaml"
ODD_TABLE = 'a\\b "c"'


def scrape(server):
    """Each sample by its name without the prefix, followed by its labels' values."""
    families = text_string_to_metric_families(server.http.get("/metrics").raise_for_status().text)
    return {
        " ".join([sample.name.removeprefix("hopwatch_"), *sample.labels.values()]): sample.value
        for family in families
        for sample in family.samples
    }


@pytest.fixture(scope="module")
def database(postgres_binaries):
    server = Postgres(postgres_binaries, throwaway=True)
    yield server
    server.remove()


@pytest.fixture(scope="module")
def server(tmp_path_factory, database):
    """With an open incident, an alert that cannot be sent, a check in error and an overspent SLO."""
    receiver, hopwatch = (
        Receiver(),
        Hopwatch(tmp_path_factory.mktemp("metrics"), database.new_database("store")),
    )
    receiver.status = 503
    checked = {"table": "t", "warehouse": "w", "checks": [{"type": "row_count", "min": 1}]}
    hopwatch.configure(
        sweep_every="1s",
        alerts={"group_wait": "0s", "routes": [{"to": receiver.url}]},
        warehouses={"w": {"url": "sqlite:///absent.db"}},
        datasets=[external("mart", target=0.9), external(ODD_TABLE), checked],
    )
    now = clock.now()
    hopwatch.serve().post(run(now - timedelta(seconds=30), "load", [], ["raw"], "FAIL"))
    hopwatch.http.post("/api/v1/lineage", content="{")
    times = [(now - timedelta(minutes=15 * age)).isoformat() for age in range(10)]
    sent = [
        {"dataset": "mart", "indicator": "freshness", "observed_at": time, "passed": age > 1}
        for age, time in enumerate(times)
    ]
    hopwatch.http.post("/api/v1/observations", json=sent).raise_for_status()
    wait_for(lambda: receiver.requests and scrape(hopwatch)["checks error w"])
    yield hopwatch
    hopwatch.kill()
    receiver.shutdown()


@pytest.fixture
def promtool():
    if not shutil.which("promtool"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("promtool was not found; install Prometheus")

    def check(*arguments, text=""):
        done = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return check


def test_the_collector_reports_what_it_did_and_what_waits(server):
    found = scrape(server)
    assert (found["events_total accepted"], found["events_total refused"]) == (2, 1)
    assert (found["http_responses_total ingest 201"], found["commit_seconds_count"]) == (2, 2)
    assert (found["queued_events"], found["ready"], found["config_last_reload_successful"]) == (0, 1, 1)
    assert found["open_incidents warn"] >= 1
    assert found["deliveries pending"] >= 1
    assert found["oldest_unsent_alert_age_seconds"] > 0
    assert found["last_sweep_timestamp_seconds"] > 0
    assert found["last_poll_timestamp_seconds w"] > 0


def test_an_slo_reads_as_in_the_api_and_one_without_data_has_no_attainment(server):
    found, slo = scrape(server), server.get("slos")["slos"][0]
    assert found["slo_attainment_ratio mart freshness"] == slo["attainment"] == 0.8
    assert found["slo_budget_remaining mart freshness"] == slo["budget_remaining"] == -1
    assert found["slo_burn_rate mart freshness page_long"] == slo["burn"]
    assert found[f"slo_level mart freshness {slo['level']}"] == 1
    assert found[f"slo_level {ODD_TABLE} freshness no_data"] == 1
    assert f"slo_attainment_ratio {ODD_TABLE} freshness" not in found


def test_promtool_accepts_the_metrics_and_the_example_rules(server, promtool):
    promtool("check", "metrics", text=server.http.get("/metrics").text)
    promtool("check", "rules", RULES)


def test_the_manual_lists_every_metric_and_the_rules_use_no_other(server):
    served = set(re.findall(r"# TYPE hopwatch_(\w+)", server.http.get("/metrics").text))
    assert served <= set(re.findall(r"`(\w+)[`{]", (PROJECT / "docs/metrics.md").read_text()))
    assert set(re.findall(r"hopwatch_(\w+)", RULES.read_text())) <= served


def test_a_store_that_cannot_be_written_is_not_ready_until_it_can(server, database):
    with psycopg.connect(database.url(), autocommit=True) as admin:
        admin.execute("ALTER DATABASE store SET default_transaction_read_only = on")
        admin.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = 'store'")
        wait_for(lambda: server.http.get("/api/v1/silences").status_code == 200)
        assert server.http.get("/readyz").status_code == 503
        found = scrape(server)
        assert (found["ready"], found["slo_attainment_ratio mart freshness"]) == (0, 0.8)
        admin.execute("ALTER DATABASE store RESET default_transaction_read_only")
    wait_for(lambda: server.http.get("/readyz").status_code == 200)


def test_a_scrape_without_the_store_leaves_out_what_it_cannot_know(server, database):
    before = scrape(server)
    database.stop()
    try:
        found = scrape(server)
    finally:
        database.start()
    assert (found["ready"], found["store_read_success slos"], found["events_total accepted"]) == (0, 0, 2)
    assert found["last_sweep_timestamp_seconds"] == before["last_sweep_timestamp_seconds"]
    assert not [name for name in found if name.startswith(("slo_", "open_incidents", "oldest_unsent"))]
    wait_for(lambda: scrape(server)["store_read_success slos"])


def test_scrapes_of_a_hung_store_give_up_and_share_one_read(monkeypatch):
    monkeypatch.setattr(metrics, "WAIT_SECONDS", 0.05)
    is_back, reads = threading.Event(), []

    def read():
        reads.append(1)
        is_back.wait(30)
        return [gauge("x", "x", 1)]

    part = metrics.MetricGroup(read)
    assert [asyncio.run(part.text()) for _ in range(3)] == [None] * 3
    assert len(reads) == 1
    is_back.set()
    assert b"hopwatch_x 1.0" in wait_for(lambda: asyncio.run(part.text()))
