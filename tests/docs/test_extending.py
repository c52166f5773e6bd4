"""Runs the examples of docs/extending.md."""

from dataclasses import replace
from types import SimpleNamespace

from lineage.producers.registry import PRODUCERS
from monitors.alerts.channels.registry import CHANNELS
from monitors.alerts.delivery import TITLE, send_test_alerts
from monitors.alerts.routes import AlertRoute
from monitors.checks.runner import run_checks
from monitors.config.sections import Config
from monitors.config.settings import monitors_of
from monitors.warehouses.registry import ENGINES
from tests.docs.pages import PAGES
from tests.support.events import at, run
from tests.support.warehouses import Warehouse

BLOCKS = PAGES["docs/extending.md"].blocks


def example(heading):
    (block,) = (each for each in BLOCKS if each.heading == heading)
    exec(compile(block.text, block.place, "exec"), names := {"__name__": __name__})
    return SimpleNamespace(**names)


def test_the_page_has_no_example_but_these():
    assert [each.heading for each in BLOCKS] == ["A check", "A warehouse", "A channel", "A producer"]


def test_the_check_counts_and_samples_bad_rows(tmp_path):
    warehouse = Warehouse(f"sqlite:///{tmp_path}/w.db")
    warehouse.table("name TEXT", ["a", " b", None])
    config = Config.model_validate(warehouse.config({"type": "not_null", "column": "name"}))
    check = example("A check").Trimmed(type="trimmed", column="name")

    (judged,) = run_checks(config.warehouses, [replace(monitors_of(config)[0], check=check)], at(0))

    assert (judged.result.status, judged.result.sample) == ("fail", [{"name": " b"}])
    assert judged.result.message.endswith("have spaces around name.")


def test_the_warehouse_is_polled_under_its_own_namespace(postgres, monkeypatch):
    monkeypatch.setitem(ENGINES, "greenplum", example("A warehouse").Greenplum)
    warehouse = Warehouse(postgres.new_database())
    warehouse.table("id INT", [1, 2])
    warehouse.url = warehouse.url.replace("postgresql:", "greenplum:")

    assert warehouse.evaluate({"type": "row_count"}, 0).value == 2
    table = Config.model_validate(warehouse.config()).warehouses["w"].dataset_name("t")
    assert table.namespace.startswith("greenplum://")


def test_the_channel_delivers_a_trial(receiver, monkeypatch):
    monkeypatch.setitem(CHANNELS, "webhook", example("A channel").Chat())

    (result,) = send_test_alerts([AlertRoute(to=receiver.url)], None, at(0)).results

    ((_, message),) = receiver.requests
    assert result.error is None
    assert message["text"].startswith(TITLE)


def test_the_producer_gives_a_command_and_overwrites(deployment, monkeypatch):
    monkeypatch.setitem(PRODUCERS, "loader", example("A producer"))
    loader = {"job_facets": {"jobType": {"integration": "LOADER"}}}
    deployment.send(run(1, "load", [], ["t"], **loader), run(2, "load", [], ["t"], "FAIL", **loader))
    deployment.send(run(4, "reload", [], ["t"], **loader))

    assert [step.command for step in deployment.trace("t", 3).rerun] == ["loader run load"]
    assert deployment.status("t", 5) == ("healthy",)
