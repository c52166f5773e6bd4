import getpass
import json
from datetime import timedelta

import pytest

from collector import clock
from collector.operations.names import dataset_asked_about
from lineage.timestamps import format_timestamp
from sql.errors import NotFoundError
from tests.support.airflow import DagRun
from tests.support.deployment import ALERTS
from tests.support.events import at, run
from tests.support.slos import slo
from tests.support.warehouses import Warehouse


@pytest.fixture
def failed_load(deployment, monkeypatch):
    tables = [f"mart{number}" for number in range(5)]
    deployment.send(run(1, "load", [], ["raw"], "FAIL"), run(2, "build", ["raw"], tables))
    deployment.sweep(3)
    monkeypatch.setattr(clock, "now", lambda: at(3))


def test_an_incident_names_every_affected_table_and_how_to_respond(failed_load, typed):
    lines = typed("incident show 1")[1].splitlines()
    assert {f"  mart{number}" for number in range(5)} < set(lines)
    assert "  hopwatch incident acknowledge 1" in lines
    assert typed(lines[-1].removeprefix("  hopwatch").replace("WHY", "migration"))[0] == 0
    assert "Silenced until" in typed("incidents")[1]
    assert "Silence 1 has ended" in typed("silence end 1")[1]
    assert "Silenced until" not in typed("incidents")[1]
    ended = json.loads(typed("incident show 1 --json")[1])["timeline"][-1]
    assert (ended["action"], ended["by"]) == ("unsilenced", getpass.getuser())


@pytest.mark.parametrize("routes", [[], [ALERTS["routes"][0] | {"owner": "another-team"}]])
def test_a_page_that_no_route_takes_is_plain_until_one_does(deployment, typed, monkeypatch, routes):
    def mentions():
        lines = ("doctor", "incidents", "incident show 1", "incident show 2")
        return [typed(line)[1].count("matches no route") for line in lines]

    monkeypatch.setattr(clock, "now", lambda: at(3))
    paging = [{"table": "raw", "slos": [slo("lineage", 0.999)]}]
    deployment.configure(datasets=paging, alerts={"group_wait": "30m", "routes": routes})
    deployment.send(run(1, "load", [], ["raw"], "FAIL"))
    deployment.sweep(1.1)
    deployment.send(run(1.15, "only_warns", [], ["other"], "FAIL"))
    deployment.sweep(1.2)
    assert mentions() == [0, 0, 0, 0]
    deployment.sweep(2)
    assert mentions() == [1, 1, 1, 0]
    deployment.configure(datasets=paging)
    deployment.sweep(2.1)
    assert mentions() == [0, 0, 0, 0]


def test_a_new_silence_says_what_it_covers(failed_load, typed):
    assert "covers no incident" in typed("silence add --job lod --for 1h --reason typo")[1]
    assert "covers 1 open incident: 1." in typed("silence add --job load --for 1h --reason known")[1]
    code, said = typed("silence add --job load --reason known")
    assert (code, "--for 2h" in said) == (2, True)


def test_resolving_by_hand_does_not_hide_a_fault_that_lasts(failed_load, deployment, typed):
    for line in ("incident resolve 1", "incidents", "incident show 1"):
        assert "the fault is still there" in typed(line)[1], line
    assert "Rerun" in typed("incident show 1")[1]
    deployment.send(
        run(4, "load", [], ["raw"]), run(5, "build", ["raw"], [f"mart{number}" for number in range(5)])
    )
    deployment.sweep(6)
    assert "still there" not in typed("incidents --all")[1]


def test_the_list_says_when_nobody_is_looking_for_faults(failed_load, typed, monkeypatch):
    assert "may lack some" not in typed("incidents")[1]
    monkeypatch.setattr(clock, "now", lambda: at(3) + timedelta(minutes=10))
    assert "may lack some" in typed("incidents")[1]


def test_an_empty_list_is_no_all_clear_while_nobody_is_looking(deployment, typed, monkeypatch):
    assert typed("incidents")[0] == 3
    deployment.sweep(3)
    monkeypatch.setattr(clock, "now", lambda: at(3))
    assert typed("incidents")[0] == 0


def offered(typed, word):
    lines = typed("incident show 1")[1].splitlines()
    (line,) = (line for line in lines if line.startswith(f"  hopwatch {word}"))
    return line.removeprefix("  hopwatch").replace("WHY", "known")


def test_the_offered_acceptance_ends_the_incident_whatever_the_job_is_called(deployment, typed, monkeypatch):
    deployment.send(run(1, "it's $(load)", [], ["raw"], "FAIL"))
    deployment.sweep(2)
    monkeypatch.setattr(clock, "now", lambda: at(3))
    assert typed(offered(typed, "accept"))[0] == 0
    assert [alert["event"] for alert in deployment.sweep(4)] == ["resolved"]
    assert "hopwatch accept" not in typed("incident show 1")[1]


@pytest.fixture
def doubled_rows(deployment, tmp_path, monkeypatch):
    warehouse = Warehouse(f"sqlite:///{tmp_path}/shop.db")
    warehouse.table("id int", [(1,), (1,)], name="orders")
    config = {
        "warehouses": {"dwh": {"url": warehouse.url}},
        "datasets": [{"table": "orders", "warehouse": "dwh", "checks": [{"type": "unique", "column": "id"}]}],
    }
    (tmp_path / "hopwatch.yaml").write_text(json.dumps(config))
    deployment.configure(**config)
    deployment.poll(1)
    deployment.sweep(2)
    monkeypatch.setattr(clock, "now", lambda: at(3))


def test_a_failing_check_comes_with_commands_that_work(doubled_rows, typed):
    assert typed(offered(typed, "check"))[1].startswith("FAIL")
    assert "orders" in typed("datasets --status broken")[1]
    assert typed(offered(typed, "accept"))[0] == 0


def test_a_table_that_is_no_longer_monitored_says_what_became_of_it(doubled_rows, typed, tmp_path):
    (tmp_path / "hopwatch.yaml").unlink()
    code, said = typed("trace main.orders")
    assert (code, "no longer monitored" in said, "fail for unique(id)" in said) == (2, True, True)
    assert "no longer monitored" not in typed("trace customers")[1]


def test_an_incident_says_why_nobody_has_been_told(deployment, typed, monkeypatch):
    deployment.configure(alerts={"group_wait": "10h"})
    deployment.send(run(1, "load", [], ["raw"], "FAIL"))
    deployment.sweep(2)
    monkeypatch.setattr(clock, "now", lambda: at(3))
    assert f"waits until {format_timestamp(at(12))}" in typed("incident show 1")[1]
    typed("silence add --incident 1 --for 1m --reason known")
    assert "waits for the silence" in typed("incident show 1")[1]
    deployment.sweep(13)
    assert "waits" not in typed("incident show 1")[1]


def test_a_silent_scheduler_is_not_headed_by_one_of_its_jobs(deployment, typed):
    for name in ("a", "b"):
        dag = DagRun(name, 0, due=0, timetable={"expression": "0 * * * *", "interval": 0})
        deployment.send(dag.task("load", 0, [], [name]).end(0.01, load="success"))
    deployment.sweep(1.3)
    assert (
        typed("incident ack 1")[1] == "Incident 1 is acknowledged: The scheduler of n stopped starting runs\n"
    )


def test_a_note_and_a_review_are_confirmed(failed_load, typed):
    assert typed("incident note 1 looking")[1] == "Noted. Incident 1 is open: load failed\n"
    assert typed("incident review 1 right")[1].startswith("The review is recorded.")


def test_a_trial_without_routes_points_to_the_servers_webhook(typed):
    code, said = typed("alerts test")
    assert (code, "--webhook" in said, "--url" in said) == (2, True, True)


@pytest.mark.parametrize(
    "line", ["incidents", "missed", "doctor", "datasets", "jobs", "incident show 7", "incident ack 7"]
)
def test_an_empty_store_is_suspected_of_being_the_wrong_one(typed, line):
    assert "check --db, or ask the server with --url" in typed(line)[1]


def test_tracing_the_job_that_an_alert_names_leads_on(failed_load, typed):
    code, said = typed("trace load")
    assert (code, "load is a job" in said) == (2, True)


def test_a_trace_can_look_back_by_a_span(failed_load, typed):
    assert typed("trace raw --at '30m ago'")[1].startswith("BROKEN")
    assert typed("missed --at '9999999d ago'")[0] == 2
    assert json.loads(typed("trace raw --json --at '2h ago'")[1])["at"].startswith(f"{at(1):%FT%T}")
    assert typed("trace raw --at 'long ago'")[0] == 2


def test_a_dropped_table_that_was_forgotten_says_what_became_of_it(deployment, tmp_path):
    warehouse = Warehouse(f"sqlite:///{tmp_path}/shop.db")
    warehouse.table("id int", [(1,)], name="orders")
    deployment.configure(warehouses={"dwh": {"url": warehouse.url, "watch": {"tables": ["*"]}}})
    deployment.watch(1)
    warehouse.execute("DROP TABLE orders")
    deployment.watch(2)
    deployment.watch(3)
    deployment.sweep(3)
    (table,) = deployment.messages()[0]["incident"]["datasets"]
    deployment.watch(200)
    with deployment.snapshot(200) as snapshot, pytest.raises(NotFoundError, match="no longer monitored"):
        dataset_asked_about(snapshot, table["name"], table["namespace"])
