import re
import sys
from datetime import timedelta
from html import unescape
from types import SimpleNamespace

import pytest
from sqlalchemy import insert

from collector import clock
from collector.app import App
from collector.demo import billing
from collector.demo.warehouse import create_warehouse
from collector.web.charts import ChartPoint, chart
from collector.web.drawings import draw
from collector.web.rendering import is_web_link, percent
from lineage.explore.catalog import find_run
from lineage.explore.graph import folded_graph
from lineage.graph.lookup import find_dataset
from lineage.names import Name
from lineage.producers.openlineage import run_key
from lineage.runs.history import runs_with_key
from monitors.checks.trends import status_changes
from sql.schema import check_results
from tests.support.events import at, run
from tests.support.ports import wait_for
from tests.support.recordings import recording
from tests.support.slos import external
from tests.support.warehouses import Warehouse

HTML = {"Accept": "text/html"}


@pytest.mark.slow
def test_the_demo_history_fills_every_page(hopwatch, postgres_store_url):
    """The crawl of the demo covers SQLite."""
    now = clock.now()
    site = App.open(postgres_store_url, create_warehouse(hopwatch.folder, now, billing.config(now)))
    billing.live_through(site, hopwatch.folder / "warehouse.db", now)
    billing.gate_batches(site, hopwatch.folder / "warehouse.db")
    site.store.close()
    hopwatch.environment["HOPWATCH_DB"] = postgres_store_url
    hopwatch.serve()
    for path, expected in {
        "/": ["Producers last heard", "billing"],
        "/dataset?name=invoices": [
            "Shaded: expected",
            "Bad rows found",
            "currency was added",
            "8 open rows",
            "validity <b>98.",
        ],
        "/dataset?name=invoices&column=amount": ["Goes into"],
        "/job?name=load_invoices": ["No run started in time", "failed after 20s"],
        "/slos": ["Reminders go out without an amount.", "<b>4</b> of 6 failures left"],
        "/incidents": [
            "load_invoices failed",
            "load_invoices did not start",
            "A gate on invoices did not pass",
        ],
        "/incidents/4": ["A gate on invoices did not pass", "8 rows quarantined"],
        "/incidents/1": ["Record review"],
        "/datasets?q=revenue": ["daily_revenue"],
        "/jobs?namespace=billing": ["sum_revenue"],
        "/contracts": ["1 not enforced", "anomaly", "8 open rows"],
        "/contract?id=invoices": ["matches_the_ledger", "Keep credit notes out.", "batch_6"],
        "/contract?id=invoices@v1": ["Version 1 is not the one in force"],
        "/gates": ["invoices@v2 on invoices_staging"],
        "/quarantine?check=customer_is_numbered": ["2 rows", "unknown"],
        "/api-docs": ["GET /api/v1/trace"],
    }.items():
        answer = hopwatch.http.get(path, headers=HTML)
        assert [text for text in expected if text not in answer.text] == [], path
        assert "default-src 'none'" in answer.headers["Content-Security-Policy"]
    past = [
        incident
        for incident in hopwatch.get("incidents", resolved=True)["incidents"]
        if incident["resolved_at"]
    ]
    assert {incident["cause"]["kind"] for incident in past} == {"missed", "failed", "check_failed"}
    assert [incident["title"] for incident in past if "SLO" in (incident["cause"]["check"] or "")] == []


def test_a_mistake_is_a_page_for_a_browser_and_json_for_a_program(hopwatch):
    hopwatch.serve()
    for path, status in {
        "/dataset?name=x": 404,
        "/dataset": 400,
        "/slos?at=soon": 400,
        "/incidents/7": 404,
        "/a/b": 404,
    }.items():
        answer = hopwatch.http.get(path, headers=HTML)
        assert (answer.status_code, f"Error {status}" in answer.text) == (status, True)
        assert hopwatch.http.get(path).json()["detail"]
    assert hopwatch.http.get("/login?next=//example.net").headers["Location"] == "./example.net"


def test_no_page_looks_well_while_a_fault_is_known(hopwatch):
    hopwatch.configure(
        sweep_every="1s",
        alerts={"group_wait": "0s"},
        jobs=[{"namespace": "n", "name": "late", "schedule": "0 * * * *"}],
    )
    hopwatch.serve()
    then = clock.now() - timedelta(minutes=5)
    hopwatch.post(run(then, "load", outputs=["raw"], end="FAIL"), run(then, "fine", outputs=["sales"]))
    hopwatch.post(run(then - timedelta(hours=9), "late"))

    def failure():
        return [
            incident
            for incident in hopwatch.get("incidents")["incidents"]
            if incident["cause"]["kind"] == "failed"
        ]

    wait_for(failure)
    page = f"/incidents/{failure()[0]['id']}"
    hopwatch.http.post(page, data={"action": "resolve"})
    hopwatch.http.post("/api/v1/incidents", json={"summary": "Totals are doubled", "dataset": "sales"})
    assert "the fault is still there" in hopwatch.http.get("/").text
    assert "the fault is still there" in hopwatch.http.get("/incidents").text
    assert all(
        text in hopwatch.http.get(page).text for text in ("is still there", "Rerun", "hopwatch accept load")
    )
    broken = hopwatch.http.get("/datasets?status=broken").text
    assert (">raw<" in broken, ">sales<" in broken) == (True, False)
    assert "Totals are doubled" in hopwatch.http.get("/dataset?name=sales").text
    assert "Totals are doubled" not in hopwatch.http.get("/dataset?name=raw").text
    later = {"at": (then + timedelta(hours=9)).isoformat()}
    assert hopwatch.http.get("/jobs", params=later).text.count("next missed") == 1


def test_the_overview_shows_a_missed_run_that_has_no_incident(hopwatch):
    hopwatch.configure(jobs=[{"namespace": "n", "name": "late", "max_gap": "1s", "grace": "1s"}])
    hopwatch.serve("--role", "ingest")
    wait_for(lambda: hopwatch.get("missed")["missed"])
    assert hopwatch.get("incidents")["incidents"] == []
    assert ">late<" in hopwatch.http.get("/").text


def test_a_stuck_alert_shows_though_later_messages_wait_behind_it(hopwatch, receiver):
    receiver.status = 503
    hopwatch.configure(sweep_every="1s", alerts={"group_wait": "0s"})
    hopwatch.serve("--webhook", receiver.url)
    hopwatch.post(run(clock.now() - timedelta(minutes=1), "load", outputs=["raw"], end="FAIL"))
    wait_for(lambda: "alert not delivered" in hopwatch.http.get("/").text)
    hopwatch.http.post("/incidents/1", data={"action": "resolve"})
    assert len(hopwatch.get("incidents/1")["deliveries"]) == 2
    assert "alert not delivered" in hopwatch.http.get("/incidents").text
    assert "people may not know" in hopwatch.http.get("/incidents/1").text
    assert "alerts undelivered" in hopwatch.http.get("/").text


def test_opening_a_fold_again_shows_more(deployment):
    deployment.send(*(run(1, f"reader{n}", inputs=["raw"], outputs=[f"out{n}"]) for n in range(70)))
    with deployment.snapshot(2) as snapshot:
        raw, opened, left = find_dataset(snapshot, "raw"), [], []
        for _ in range(3):
            graph = folded_graph(snapshot, raw, [], opened)
            folds = [fold for fold in graph.folds if fold.node == graph.focus]
            opened += [fold.id for fold in folds]
            left.append(sum(fold.count for fold in folds))
    assert left == [66, 10, 0]


def test_a_pause_and_a_missing_value_are_gaps_in_a_chart():
    values = {0: 1, 1: 2, 2: None, 3: 2, 4: 3, 20: 1, 21: 2}
    drawn = chart(
        [ChartPoint(at(hour), value, "pass", "") for hour, value in values.items()],
        at(21) + timedelta(hours=21),
    )
    assert drawn.line.count("M") == 3
    assert drawn.marks[-1].x == 300


@pytest.mark.parametrize(
    "url", ["javascript:alert(1)", " https://example.com", "data:text/html,x", "//example.com"]
)
def test_only_web_addresses_are_links(url):
    assert not is_web_link(url)


def test_a_share_is_never_rounded_up_to_all():
    assert [percent(share) for share in (1, 0.999999, 0.5, 0)] == ["100%", "99.99%", "50%", "0%"]
    assert (percent(1 - 13 / 2580, 0.995), percent(0.99995, 0.99995)) == ("99.49%", "99.995%")


def test_a_hub_is_folded_and_shows_its_columns_on_request(hopwatch):
    readers = [event for n in range(90) for event in run(1, f"job{n}", ["hub"], [f"t{n}"])]
    hopwatch.serve().http.post("/api/v1/lineage/batch", json=readers).raise_for_status()
    folded = hopwatch.http.get("/dataset?name=hub&at=2026-10-02").text
    assert "+86 more" in folded
    assert "Show them" in folded
    assert "described its columns" in hopwatch.http.get("/dataset?name=hub&columns=1").text


def test_a_run_that_is_stored_under_another_key_is_found_behind_thousands(deployment):
    events = [run(1 + n / 1000, "load")[-1] for n in range(2100)]
    checkpoint = run(0, "load", job_facets={"jobType": {"processingType": "STREAMING"}})[0]
    deployment.send(
        checkpoint | {"eventType": "RUNNING", "outputs": [{"namespace": "n", "name": "t"}]}, events
    )
    with deployment.snapshot(9) as snapshot:
        run_id = checkpoint["run"]["runId"]
        assert runs_with_key(snapshot, run_key(run_id)) == []
        assert find_run(snapshot, [Name("n", "load").key], run_id).run_id == run_id


def test_changes_of_status_come_from_every_result_and_not_from_the_chart(store):
    failing = {*range(24, 28), 36, 37}
    rows = [
        {
            "check_key": 1,
            "warehouse": "w",
            "dataset": "t",
            "check_name": "c",
            "check_type": "not_null",
            "message": "",
            "status": "fail" if step - 2000 in failing else "pass",
            "evaluated_at": at(step / 4),
        }
        for step in range(27 * 96)
    ]
    with store.write() as connection:
        connection.execute(insert(check_results), rows)
        changes = status_changes(connection, SimpleNamespace(key=1), at(27 * 24))
    assert [change.evaluated_at for change in changes] == [at(hour) for hour in (0, 506, 507, 509, 509.5)]


def words_on(hopwatch, path):
    answer = hopwatch.http.get(path, headers=HTML)
    assert answer.status_code == 200, path
    return " ".join(unescape(re.sub(r"<[^>]+>", "", answer.text)).split())


def test_a_blocked_task_is_shown_so_everywhere(hopwatch):
    hopwatch.serve().http.post("/api/v1/lineage/batch", json=recording("airflow3/load_fails_mart_green"))
    at, task = "at=2026-12-25T11:47:30Z", "load_orders.load_raw_order_items"
    assert "blocked It did not run in its last turn" in words_on(hopwatch, f"/job?name={task}&{at}")
    assert "load_raw_order_items ✓ ⊘" in words_on(hopwatch, f"/job?name=load_orders&{at}")
    assert task in words_on(hopwatch, f"/jobs?status=blocked&{at}")
    assert f"job {task}: blocked" in hopwatch.http.get(f"/dataset?name=raw.order_items&{at}").text


def test_no_page_looks_well_while_the_warehouse_is_down(hopwatch):
    warehouse = Warehouse(f"sqlite:///{hopwatch.folder}/warehouse.db")
    warehouse.table("ts timestamp", [clock.now()])
    objective = {"indicator": "freshness", "target": 0.9, "consumer": "ops", "consequence": "late"}
    hopwatch.configure(
        sweep_every="1s", **warehouse.config({"type": "freshness", "max_age": "1d"}, slos=[objective])
    )
    hopwatch.serve()
    wait_for(lambda: hopwatch.get("slos")["slos"][0]["level"] == "ok")
    (hopwatch.folder / "warehouse.db").unlink()
    hopwatch.http.post("/api/v1/check", json={})
    wait_for(lambda: hopwatch.get("incidents")["incidents"])
    reason = hopwatch.get("incidents")["incidents"][0]["cause"]["message"].rstrip(".").replace("`", "")
    for path in (
        "/",
        "/dataset?name=t",
        "/slos",
        "/slo?dataset=t&indicator=freshness",
        "/doctor",
        "/incidents/1",
    ):
        text = words_on(hopwatch, path)
        assert reason[:40] in text, path
        assert not re.search("✓ healthy|freshness ✓ (ok|pass)|No dataset is known", text), path


def test_an_slo_of_a_table_that_nothing_names_has_a_page_and_no_negative_budget(hopwatch):
    hopwatch.configure(datasets=[external(every="1m")])
    sent = [
        {"dataset": "mart", "indicator": "freshness", "passed": False, "observed_at": time.isoformat()}
        for time in (clock.now() - timedelta(minutes=back) for back in (1, 0))
    ]
    hopwatch.serve().http.post("/api/v1/observations", json=sent).raise_for_status()
    for path in ("/", "/slos", "/slo?dataset=mart&indicator=freshness"):
        assert "2 failures, of 0 allowed" in words_on(hopwatch, path)
    assert "To page 200\u00d7 in 1h 200\u00d7 in 5m" in words_on(
        hopwatch, "/slo?dataset=mart&indicator=freshness"
    )
    assert "dataset?name" not in hopwatch.http.get("/slo?dataset=mart&indicator=freshness").text


def test_watched_tables_are_listed_found_and_show_what_changed(hopwatch):
    warehouse = Warehouse(f"sqlite:///{hopwatch.folder}/warehouse.db")
    warehouse.table("id int, postcode text, fax text", name="people")
    hopwatch.configure(warehouses={"w": {"url": warehouse.url, "watch": ["peo*", "nothing_*"]}})
    hopwatch.run("check")
    warehouse.execute("ALTER TABLE people DROP COLUMN fax")
    hopwatch.run("check")
    hopwatch.serve()
    assert "people learning auto_freshness" in words_on(hopwatch, "/datasets?status=at_risk")
    assert "people.postcode" in words_on(hopwatch, "/search?q=postcode")
    assert "Schema changes The column fax was removed." in words_on(
        hopwatch, "/dataset?name=people&column=postcode"
    )
    for path in ("/watched", "/doctor"):
        assert "The pattern nothing_* matches no table" in words_on(hopwatch, path)


def test_a_chart_has_its_limit_in_view_and_a_lone_point_in_the_middle():
    drawn = chart([ChartPoint(at(1), 10, "pass", "")], at(3), limit=40)
    assert (drawn.marks[0].x, drawn.marks[0].y, drawn.limit) == (300, 90, (0, "40"))


def test_a_host_without_graphvizs_libraries_gets_pages_that_say_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    drawing = draw(None)
    assert (drawing.boxes, "install libglib" in drawing.problem) == ([], True)
