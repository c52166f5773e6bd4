"""One project on real dbt, as each of the three modes reported it, where that mode sent anything."""

import copy
import gzip
import json
import os
from datetime import timedelta
from functools import cache

import pytest

from lineage.graph.lookup import find_dataset
from lineage.producers.registry import merged_steps
from lineage.status.writers import writer_records
from tests.support.dbt import MODES, from_artifacts
from tests.support.events import at
from tests.support.recordings import FOLDER

MODELS = ("stg", "dim", "snap", "fct", "revenue", "micro", "after_micro")


@cache
def recorded(mode):
    return json.loads(gzip.decompress((FOLDER / "dbt_modes" / f"{mode}.json.gz").read_bytes()))


class Shop:
    def __init__(self, deployment, folder):
        self.deployment, self.folder = deployment, folder

    def play(self, mode, *names, edit=None):
        """Returns the messages of a sweep after the last. Events arrive in reverse."""
        for name in names:
            found = copy.deepcopy(recorded(mode)[name])
            if edit and name == names[-1]:
                edit(found)
            events = from_artifacts(self.folder, found) if mode == "artifacts" else found
            self.deployment.send(events[::-1])
            self.now = max(at(event["eventTime"]) for event in events) + timedelta(seconds=1)
        return self.deployment.sweep(self.now)

    def trace(self, name):
        return self.deployment.trace(name if "." in name else f"wh.an.{name}", self.now)

    def unhealthy(self):
        return {name for name in MODELS if self.trace(name).status != "healthy"}

    def commands(self, name):
        steps = self.trace(name).rerun
        assert len({step.command for step in steps}) == len(steps)
        return [step.command.removeprefix("OPENLINEAGE_NAMESPACE=dbt ") for step in merged_steps(steps)]


@pytest.fixture
def shop(deployment, tmp_path):
    return Shop(deployment, tmp_path)


@pytest.mark.parametrize("name", ["refused_login", "parse_error"])
def test_an_invocation_that_built_nothing_is_the_cause_until_the_next_builds_all(shop, name):
    assert len(shop.play("logs", "good", name)) == 1
    assert shop.unhealthy() == set(MODELS)
    assert [cause.job.name for cause in shop.trace("revenue").causes] == ["dbt-run-shop"]
    assert shop.commands("revenue") == ["dbt-ol --consume-structured-logs build"]
    shop.play("logs", "repaired")
    assert shop.unhealthy() == set()


@pytest.mark.parametrize("mode", MODES)
def test_a_failed_unit_test_holds_up_its_model_and_what_reads_it(shop, mode):
    assert len(shop.play(mode, "good", "failed_unit_test")) == 1
    assert shop.unhealthy() == {"fct", "revenue"}
    (cause,) = shop.trace("revenue").causes
    assert cause.job.name == ("dbt-run-shop" if mode == "default" else "unit_test.shop.fct.keeps_amount")
    assert cause.dataset.name in ("wh.an.fct", "wh.an.revenue")
    assert "\x1b" not in cause.message
    assert len(shop.commands("revenue")) == 1
    assert len(shop.trace("fct").rerun) == 1
    shop.play(mode, "repaired")
    assert shop.unhealthy() == set()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", ["failed_start_hook", "failed_end_hook"])
def test_a_failed_hook_spares_what_was_built_and_what_was_not_selected(shop, mode, name):
    shop.play(mode, "good", name)
    assert shop.unhealthy() == set()


@pytest.mark.parametrize("mode", MODES)
def test_a_build_with_empty_is_one_incident(shop, mode):
    assert len(shop.play(mode, "good", "empty")) == 1
    assert {shop.trace(name).status for name in ("stg", "fct", "revenue")} == {"broken"}
    assert "--empty" not in " ".join(shop.commands("revenue"))
    shop.play(mode, "repaired")
    assert shop.unhealthy() == set()


@pytest.mark.parametrize("mode", ["logs", "artifacts"])
def test_a_failed_batch_fails_its_model_and_is_rerun_alone(shop, mode):
    shop.play(mode, "good", "failed_batch")
    assert shop.unhealthy() == {"micro", "after_micro"}
    assert [cause.job.name for cause in shop.trace("after_micro").causes] == ["model.shop.micro"]
    first, _ = shop.commands("after_micro")
    assert "micro --event-time-start 2026-12-30T00:00:00 --event-time-end 2026-12-31T00:00:00" in first
    with shop.deployment.snapshot(shop.now) as snapshot:
        (record,) = writer_records(snapshot, find_dataset(snapshot, "an.micro"), snapshot.at)
        batches = sorted(
            (batch.start.day, batch.is_loaded) for batch in record.unsuccessful[0].event.detail.batches
        )
    assert batches == [(29, True), (30, False), (31, True)]


@pytest.mark.parametrize("mode", MODES)
def test_a_relationships_test_blames_the_table_that_it_tests(shop, mode):
    shop.play(mode, "good", "failed_relationship")
    assert shop.trace("raw.orders").status == "broken"
    assert shop.trace("raw.people").causes == shop.trace("dim").causes == []
    shop.play(mode, "repaired")
    assert shop.trace("raw.orders").causes == []


@pytest.mark.parametrize("mode", MODES)
def test_a_developers_failure_stays_out_of_production(shop, mode):
    assert shop.play(mode, "good", "developer") == []
    assert (shop.unhealthy(), shop.trace("wh.dbt_alex.stg").environment) == (set(), "dev")


def test_a_source_that_dbt_left_out_of_its_results_is_a_gap(shop):
    shop.play("artifacts", "good", "missing_source")
    assert "source_freshness_people has no result" in shop.trace("dim").gaps[0].message
    assert shop.trace("stg").gaps == []


def test_a_source_that_is_reported_as_not_queried_is_a_gap(shop):
    error = {"unique_id": "source.shop.raw.people", "status": "runtime error", "error": "no such table"}
    shop.play(
        "artifacts", "good", "missing_source", edit=lambda files: files["sources"]["results"].append(error)
    )
    assert "no such table" in shop.trace("dim").gaps[0].message


def test_a_stale_source_is_measured_again(shop):
    shop.play(
        "artifacts",
        "missing_source",
        edit=lambda files: files["sources"]["results"][0].update(status="error"),
    )
    assert shop.commands("raw.orders") == [
        "dbt source freshness --select source:raw.orders; hopwatch ingest target/"
    ]


@pytest.mark.parametrize(("given", "kept"), [({"k": 2}, """ --vars '{"k": 2}'"""), ({"api_token": "x"}, "")])
def test_a_rerun_keeps_the_target_and_harmless_vars(shop, given, kept):
    shop.play(
        "artifacts", "failed_unit_test", edit=lambda files: files["run_results"]["args"].update(vars=given)
    )
    assert shop.commands("revenue") == [
        f"dbt build --select fct revenue --target prod{kept}; hopwatch ingest target/"
    ]


def test_structured_logs_name_the_target_and_the_default_mode_asks_for_it(shop):
    shop.play("default", "good", "failed_relationship")
    assert "--target" in shop.trace("fct").rerun[0].note
    shop.play("logs", "empty")
    assert all(step.command.endswith("--target prod") and not step.note for step in shop.trace("snap").rerun)


LOG = """
==================== 19:05:57.527332 | 81eda30c-154c-46f9-b13b-c3638dd983d0 ====================
\x1b[0m19:05:57.541892 [debug] [MainThread]: running dbt with arguments {'invocation_command': 'dbt %s'}
\x1b[0m19:06:08.564791 [error] [MainThread]: Encountered an error:
Database Error
  role "nobody" does not exist
\x1b[0m19:06:08.575408 [debug] [MainThread]: Command `dbt %s` failed at 19:06:08.575232 after 11.32 seconds
"""


@pytest.mark.parametrize(
    ("command", "written_at", "unhealthy"),
    [
        ("build --target prod", "19:06:08", set(MODELS)),
        ("build --target prod", "18:00:00", set()),
        ("compile --target prod", "19:06:08", set()),
        ("build", "19:06:08", set()),
    ],
    ids=["production", "older", "builds nothing", "developer"],
)
def test_the_log_beside_the_artifacts_tells_of_a_refused_login(
    shop, tmp_path, command, written_at, unhealthy
):
    shop.folder, log = tmp_path / "target", tmp_path / "logs" / "dbt.log"
    shop.folder.mkdir()
    shop.play("artifacts", "good", "developer")
    log.parent.mkdir()
    log.write_text(LOG % (command, command.split()[0]))
    os.utime(log, (at(f"2026-12-31T{written_at}Z").timestamp(),) * 2)
    shop.play("artifacts", "repaired")
    assert shop.unhealthy() == unhealthy
    if unhealthy:
        assert 'role "nobody" does not exist' in shop.trace("revenue").causes[0].message
        assert shop.commands("revenue") == ["dbt build --target prod; hopwatch ingest target/"]


@pytest.mark.parametrize("odd", [None, 7, "text", [None], {"name": []}])
def test_one_odd_field_loses_no_other_result(shop, odd):
    def spoil(files):
        for node in files["manifest"]["nodes"].values():
            node |= dict.fromkeys(("test_metadata", "columns", "meta"), odd)
        for result in files["run_results"]["results"]:
            result |= dict.fromkeys(("adapter_response", "failures", "batch_results"), odd)
        files["run_results"]["results"].append(odd)

    shop.play("artifacts", "good", "failed_unit_test", edit=spoil)
    assert shop.unhealthy() == {"fct", "revenue"}
