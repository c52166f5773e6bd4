import gzip
import json
from types import SimpleNamespace

import pytest

from collector.cli.importing import Import
from collector.cli.sinks import LocalSink
from tests.support.exploring import advice, datasets, impact, jobs
from tests.support.recordings import FOLDER, path_of, recording

TARGET, EVENTS = FOLDER / "dbt_target", path_of("airflow3/dbt_model_error")
LATER = "2026-12-25T13:00:00Z"
ERROR = 'invalid input syntax for type integer: "two"'


def ingest(estate, *paths):
    site = SimpleNamespace(
        store=estate.store, settings=estate.settings, snapshot=lambda *_, **__: estate.snapshot(LATER)
    )
    for path in paths:
        work = Import(sink := LocalSink(site), None, None)
        work.read([path])
        assert work.problems == 0
    return work.taken - sink.duplicates


@pytest.fixture
def target(tmp_path):
    """A folder as dbt leaves it. `edit` changes one of its files."""
    folder = tmp_path / "target"
    folder.mkdir()
    for path in TARGET.iterdir():
        (folder / path.stem).write_bytes(gzip.decompress(path.read_bytes()))
    (folder / "graph_summary.json").write_text("{}")
    return folder


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def succeed_an_hour_later(results):
    results["metadata"] |= {"invocation_id": "next", "invocation_started_at": None}
    results["metadata"]["generated_at"] = "2026-12-25T12:50:00Z"
    for each in results["results"]:
        each |= {"status": "success", "timing": []}


def test_artifacts_alone_name_the_model_and_a_second_import_adds_nothing(estate, target):
    assert ingest(estate, target, target) == 0
    answer = estate.trace("fct_order_line", LATER)
    assert [(each.job.name, ERROR in each.message) for each in answer.causes] == [
        ("model.shop.stg_order_items", True)
    ]
    assert answer.rerun[0].command.endswith(" && hopwatch ingest target/")
    assert advice(estate, "dbt_without_parent", LATER) == []


@pytest.mark.parametrize("order", [(TARGET, EVENTS), (EVENTS, TARGET), (TARGET, EVENTS, TARGET)])
def test_artifacts_merge_with_the_events_of_their_invocation(estate, order):
    ingest(estate, *order)
    (cause,) = estate.trace("fct_order_line", LATER).causes
    assert (cause.job.namespace, ERROR in cause.message) == ("shop-dbt", True)
    assert {each.dataset.namespace for each in datasets(estate, LATER)} == {"postgres://warehouse:5432"}
    assert len(jobs(estate, LATER, "stg_order_items")) == len(jobs(estate, LATER, "dbt-run")) == 1
    assert len(jobs(estate, LATER, "int_order_lines")) == 1
    assert advice(estate, "no_schedule", LATER) == []
    commands = {each.command.partition(" && ")[2] for each in estate.trace("fct_order_line", LATER).rerun}
    assert commands == {"OPENLINEAGE_NAMESPACE=shop-dbt dbt-ol send-events"}


@pytest.mark.parametrize("order", [(TARGET, EVENTS), (EVENTS, TARGET)])
def test_a_later_good_run_of_dbt_ol_clears_what_the_artifacts_said(estate, order):
    ingest(estate, *order)
    text = json.dumps(recording("airflow3/all_healthy")).replace("2026-12-25T11", "2026-12-25T12")
    estate.send(json.loads(text))
    assert estate.verdict("fct_order_line", LATER) == ("healthy",)


def test_the_next_import_clears_the_failure(estate, target):
    ingest(estate, target)
    edit(target / "run_results.json", succeed_an_hour_later)
    ingest(estate, target)
    assert estate.verdict("fct_order_line", LATER) == ("healthy",)


def test_compiling_builds_nothing(estate, target):
    ingest(estate, target)
    edit(target / "run_results.json", succeed_an_hour_later)
    edit(target / "run_results.json", lambda results: results["args"].update(which="compile"))
    ingest(estate, target)
    assert estate.trace("fct_order_line", LATER).status == "broken"


def test_a_stale_source_is_a_cause(estate, target):
    edit(target / "sources.json", lambda sources: sources["results"][0].update(status="error"))
    ingest(estate, target)
    assert estate.verdict("fx_rates", LATER) == ("broken", "test_failed source.shop.raw.fx_rates.freshness")


def test_exposures_are_consumers(estate, target):
    board = {"name": "sales", "owner": {"email": "cfo@example.com"}}
    board["depends_on"] = {"nodes": ["model.shop.fct_order_line"]}
    edit(target / "manifest.json", lambda manifest: manifest["exposures"].update(sales=board))
    ingest(estate, target, EVENTS)
    found = impact(estate, "raw.orders", LATER).consumers
    assert [(each.consumer, each.owner) for each in found] == [("sales", "cfo@example.com")]


def test_artifacts_can_be_sent_to_a_running_collector(hopwatch, target):
    hopwatch.serve().post(recording("airflow3/dbt_model_error"))
    assert hopwatch.run("ingest", target, "--url", hopwatch.url, "--db", "unused").returncode == 0
    (cause,) = hopwatch.get("trace", name="fct_order_line", at=LATER)["causes"]
    assert ERROR in cause["message"]
