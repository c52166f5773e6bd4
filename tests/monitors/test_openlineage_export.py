import json
import logging
import socket
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from referencing import Registry
from referencing.jsonschema import DRAFT202012

from lineage.ingest import log
from monitors.checks.runner import run_checks
from monitors.config.loader import parse_config
from monitors.config.sections import OpenLineageConfig
from monitors.config.settings import monitors_of
from monitors.openlineage_export import emit_checks, sender_for
from sql import schema
from sql.errors import InputError
from tests.monitors.alerts.services import Dripper
from tests.support.events import at
from tests.support.ports import wait_for
from tests.support.warehouses import Warehouse

SPEC = Path(__file__).parents[4] / "shared/data/openlineage-spec"
CHECKS = (
    {"type": "not_null", "column": "id"},
    {"type": "row_count"},
    {"type": "max", "column": "id", "max": 1, "severity": "warn"},
    {"type": "min", "column": "id", "min": 0, "where": "id > 1"},
    {"type": "unique", "column": "id"},
)


@pytest.fixture
def check_table(tmp_path):
    warehouse = Warehouse(f"sqlite:///{tmp_path}/w.db")
    warehouse.table("id int, ts timestamp", [(item, None) for item in (1, 2, None)])

    def check_table(*checks):
        sections = warehouse.config(*checks or CHECKS, options={"namespace": "postgres://wh:5432"})
        config = parse_config(json.dumps(sections).encode(), "config", {})
        return run_checks(config.warehouses, monitors_of(config), at(0))

    return check_table


def sent(receiver, judged, **options):
    config = OpenLineageConfig(url=receiver.url, **{"send": ["checks"]} | options)
    emit_checks(config, judged)
    assert sender_for(config).flush(30)
    return [event for _, event in receiver.requests]


def test_results_arrive_as_assertions_and_metrics_on_an_input(receiver, check_table):
    start, end = sent(receiver, check_table())

    assert (start["eventType"], end["eventType"]) == ("START", "COMPLETE")
    assert start["run"]["runId"] == end["run"]["runId"]
    assert not end.get("outputs")
    (table,) = end["inputs"]
    assert table["namespace"] == "postgres://wh:5432"
    keys = ("assertion", "column", "success", "severity", "actual")
    assert [
        tuple(map(assertion.get, keys))
        for assertion in table["inputFacets"]["dataQualityAssertions"]["assertions"]
    ] == [
        ("not_null", "id", False, "error", "1"),
        ("row_count", None, True, "error", "3"),
        ("max", "id", False, "warn", "2"),
        ("min", "id", True, "error", "2"),
        ("unique", "id", True, "error", "0"),
    ]
    # The filtered minimum is not the column's.
    metrics = table["inputFacets"]["dataQualityMetrics"]
    assert metrics["rowCount"] == 3
    assert metrics["columnMetrics"] == {"id": {"nullCount": 1, "max": 2, "quantiles": {}}}


def test_a_count_of_new_rows_is_not_sent_as_the_size_of_the_table(receiver, check_table):
    judged = check_table({"type": "row_count", "since_interval": True})
    assert judged[0].result.value == 0
    assert "dataQualityMetrics" not in sent(receiver, judged)[-1]["inputs"][0]["inputFacets"]


@pytest.mark.skipif(not SPEC.exists(), reason="the spec's facet schemas are not beside the repository")
@pytest.mark.parametrize(
    ("key", "name"),
    [
        ("dataQualityAssertions", "DataQualityAssertionsDatasetFacet"),
        ("dataQualityMetrics", "DataQualityMetricsInputDatasetFacet"),
    ],
)
def test_the_facets_meet_the_specs_schemas(receiver, check_table, key, name):
    facet = sent(receiver, check_table())[-1]["inputs"][0]["inputFacets"][key]
    core = DRAFT202012.create_resource(
        {"$defs": {"InputDatasetFacet": {"required": ["_producer", "_schemaURL"]}}}
    )
    rules = json.loads((SPEC / f"{name}.json").read_text()) | {"$ref": f"#/$defs/{name}"}

    jsonschema.validate(facet, rules, registry=Registry(retrieve=lambda _: core))
    assert facet["_schemaURL"].endswith(f"{name}.json#/$defs/{name}")


def test_a_check_that_cannot_measure_is_no_success_and_fails_the_run(receiver, check_table):
    end = sent(receiver, check_table({"type": "not_null", "column": "absent"}))[-1]

    (facet,) = end["inputs"][0]["inputFacets"].values()
    assert end["eventType"] == "FAIL"
    assert [(assertion["success"], assertion["status"]) for assertion in facet["assertions"]] == [
        (False, "error")
    ]


def test_scheduled_checks_are_sent_only_if_asked_for(receiver, check_table):
    assert sent(receiver, check_table(), send=["gates"]) == []


def test_the_environment_cannot_divert_or_disable_sending(receiver, check_table, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENLINEAGE_DISABLED", "true")
    monkeypatch.setenv("OPENLINEAGE__TRANSPORT__TYPE", "file")
    monkeypatch.setenv("OPENLINEAGE__TRANSPORT__LOG_FILE_PATH", str(tmp_path / "diverted"))

    assert len(sent(receiver, check_table())) == 2
    assert not list(tmp_path.glob("diverted*"))


def test_a_receiver_that_never_answers_holds_nothing_up(check_table):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        config = OpenLineageConfig(url=url, send=["checks"], timeout="1h")
        emit_checks(config, check_table())
        assert not sender_for(config).flush(0)


def test_a_receiver_that_drips_is_given_up_on(check_table, caplog, monkeypatch):
    monkeypatch.setattr("monitors.openlineage_export.SECONDS_BEFORE_RETRIES", ())
    with Dripper(b"HTTP/1.1 200 OK\r\nX: ") as dripper:
        config = OpenLineageConfig(url=f"http://{dripper.place}", send=["checks"], timeout="1s")
        emit_checks(config, check_table())
        assert sender_for(config).flush(30)
        wait_for(lambda: dripper.hung_up == 1)
        dripper.shutdown()
    assert "did not finish answering within 1 s" in caplog.text


def test_a_busy_receiver_is_tried_three_times(receiver, check_table):
    receiver.status = 503
    assert [event["eventType"] for event in sent(receiver, check_table())] == ["START"] * 3


def test_a_refusal_is_logged_once_without_the_address_and_sending_resumes(receiver, check_table, caplog):
    caplog.set_level(logging.DEBUG)
    receiver.status = 401
    sent(receiver, check_table())
    sent(receiver, check_table())
    receiver.status = 200
    sent(receiver, check_table())

    assert [status for status, _ in receiver.requests] == [401, 401, 200, 200]
    assert caplog.text.count("answered 401") == caplog.text.count("again") == 1
    assert "s3cret" not in caplog.text


@pytest.mark.parametrize(
    "proxy",
    [
        lambda event: event,
        lambda event: event | {"producer": "https://proxy.example.com"},
        lambda event: event | {"run": {"runId": event["run"]["runId"]}},
    ],
    ids=["directly", "signed by a proxy", "stripped by a proxy"],
)
def test_our_own_events_are_kept_but_say_nothing_when_they_come_back(
    receiver, check_table, deployment, proxy
):
    assert deployment.send([proxy(event) for event in sent(receiver, check_table())]) == 2
    log.rebuild(deployment.store)

    with deployment.store.read() as connection:
        assert [table.name for table in schema.DERIVED if connection.execute(table.select()).first()] == []


@pytest.mark.parametrize(
    ("url", "endpoint"),
    [
        ("http://marquez:5000", "http://marquez:5000/api/v1/lineage"),
        ("https://hub/openlineage/api/v1/lineage?a=b", "https://hub/openlineage/api/v1/lineage?a=b"),
    ],
)
def test_only_a_bare_address_gains_the_usual_path(url, endpoint):
    assert OpenLineageConfig(url=url).endpoint == endpoint


def test_a_bad_address_is_refused_without_being_shown():
    with pytest.raises(InputError, match="starts with https://") as refusal:
        parse_config(b"openlineage: {url: 'marquez/s3cret'}", "config", {})
    assert "s3cret" not in str(refusal.value)


@pytest.mark.slow
def test_a_command_sends_its_gate_before_it_exits(hopwatch, receiver, tmp_path):
    hopwatch.uses_real_processes = True
    warehouse = Warehouse(f"sqlite:///{tmp_path}/w.db")
    warehouse.table("id int", [None])
    hopwatch.configure(**warehouse.config(CHECKS[0]), openlineage={"url": receiver.url})

    assert hopwatch.run("gate", "t").returncode == 1
    assert [event["eventType"] for _, event in receiver.requests] == ["START", "COMPLETE"]


def test_the_client_library_is_not_imported_until_something_is_sent():
    code = "import sys, monitors.openlineage_export; sys.exit('openlineage' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
