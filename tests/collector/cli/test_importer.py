import gzip
import json
from types import SimpleNamespace

import pytest

from collector.cli.importer import Import
from collector.cli.source import Source
from tests.support.exploring import advice, datasets, impact, jobs
from tests.support.recordings import FOLDER, path_of, recording

TARGET, EVENTS = FOLDER / "dbt_target", path_of("airflow3/dbt_model_error")
LATER = "2026-12-25T13:00:00Z"
ERROR = 'invalid input syntax for type integer: "two"'


def ingest(deployment, *paths):
    source = Source()
    vars(source)["app"] = SimpleNamespace(
        store=deployment.store,
        settings=deployment.settings,
        snapshot=lambda *_, **__: deployment.snapshot(LATER),
    )
    for path in paths:
        work = Import(source, None, None)
        work.read([path])
        assert work.problems == 0
    return work.taken - work.duplicates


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
    for result in results["results"]:
        result |= {"status": "success", "timing": []}


def test_artifacts_alone_name_the_model_and_a_second_import_adds_nothing(deployment, target):
    assert ingest(deployment, target, target) == 0
    answer = deployment.trace("fct_order_line", LATER)
    assert [(cause.job.name, ERROR in cause.message) for cause in answer.causes] == [
        ("model.shop.stg_order_items", True)
    ]
    assert answer.rerun[0].command.endswith("; hopwatch ingest target/")
    assert advice(deployment, "dbt_without_parent", LATER) == []


@pytest.mark.parametrize("order", [(TARGET, EVENTS), (EVENTS, TARGET), (TARGET, EVENTS, TARGET)])
def test_artifacts_merge_with_the_events_of_their_invocation(deployment, order):
    ingest(deployment, *order)
    (cause,) = deployment.trace("fct_order_line", LATER).causes
    assert (cause.job.namespace, ERROR in cause.message) == ("shop-dbt", True)
    assert {dataset.dataset.namespace for dataset in datasets(deployment, LATER)} == {
        "postgres://warehouse:5432"
    }
    assert len(jobs(deployment, LATER, "stg_order_items")) == len(jobs(deployment, LATER, "dbt-run")) == 1
    assert len(jobs(deployment, LATER, "int_order_lines")) == 1
    assert advice(deployment, "no_schedule", LATER) == []
    (step,) = deployment.trace("fct_order_line", LATER).rerun
    assert step.command.startswith("airflow tasks clear dbt_shop -t dbt_build ")


@pytest.mark.parametrize("order", [(TARGET, EVENTS), (EVENTS, TARGET)])
def test_a_later_good_run_of_dbt_ol_clears_what_the_artifacts_said(deployment, order):
    ingest(deployment, *order)
    text = json.dumps(recording("airflow3/all_healthy")).replace("2026-12-25T11", "2026-12-25T12")
    deployment.send(json.loads(text))
    assert deployment.status("fct_order_line", LATER) == ("healthy",)


def test_the_next_import_clears_the_failure(deployment, target):
    ingest(deployment, target)
    edit(target / "run_results.json", succeed_an_hour_later)
    ingest(deployment, target)
    assert deployment.status("fct_order_line", LATER) == ("healthy",)


def test_compiling_builds_nothing(deployment, target):
    ingest(deployment, target)
    edit(target / "run_results.json", succeed_an_hour_later)
    edit(target / "run_results.json", lambda results: results["args"].update(which="compile"))
    ingest(deployment, target)
    assert deployment.trace("fct_order_line", LATER).status == "broken"


def test_a_stale_source_is_a_cause(deployment, target):
    edit(target / "sources.json", lambda sources: sources["results"][0].update(status="error"))
    ingest(deployment, target)
    assert deployment.status("fx_rates", LATER) == (
        "broken",
        "test_failed source.shop.raw.fx_rates.freshness",
    )


def test_exposures_are_consumers(deployment, target):
    board = {"name": "sales", "owner": {"email": "cfo@example.com"}}
    board["depends_on"] = {"nodes": ["model.shop.fct_order_line"]}
    edit(target / "manifest.json", lambda manifest: manifest["exposures"].update(sales=board))
    ingest(deployment, target, EVENTS)
    found = impact(deployment, "raw.orders", LATER).consumers
    assert [(draft.consumer, draft.owner) for draft in found] == [("sales", "cfo@example.com")]


def test_artifacts_can_be_sent_to_a_running_collector(hopwatch, target):
    hopwatch.serve().post(recording("airflow3/dbt_model_error"))
    assert hopwatch.run("ingest", target, "--url", hopwatch.url, "--db", "unused").returncode == 0
    (cause,) = hopwatch.get("trace", name="fct_order_line", at=LATER)["causes"]
    assert ERROR in cause["message"]


@pytest.mark.parametrize(("form", "encoding"), [("{0}\n{1}", "utf-8"), ("[{0},\n{1}", "utf-16")])
def test_a_file_that_was_cut_short_keeps_its_whole_events(hopwatch, form, encoding):
    whole, last = map(json.dumps, recording("airflow3/dbt_model_error")[:2])
    (hopwatch.folder / "cut.json").write_text(form.format(whole, last[:200]), encoding)
    done = hopwatch.run("ingest", "cut.json")
    assert (done.returncode, len(hopwatch.exported())) == (2, 1)
    assert "cut.json:2: not valid JSON" in done.stderr
