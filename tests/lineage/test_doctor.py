import pytest
from ruamel.yaml import YAML

from lineage.ingest.notices import Notice, note
from tests.support.dbt import Invocation
from tests.support.events import at, dataset, run
from tests.support.exploring import advice, explorer
from tests.support.recordings import SCENARIOS, recording


def paste(deployment, found, **sections):
    deployment.configure(**sections, **YAML(typ="safe").load(found.config))


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (("db.s.t", "postgres://dwh"), ("db.s.t", "postgres://dwh.internal:5432")),
        (("db.s.t", "postgres://dwh"), ("s.t", "postgres://dwh")),
        (("db.s.t", "postgres://dwh"), ("db.t", "postgres://dwh")),
        (("db.s.t", "snowflake://org-acct"), ("DB.S.T", "snowflake://xy123")),
        (("d.s.t", "duckdb:///srv/shop.duckdb"), ("d.s.t", "duckdb://shop.duckdb")),
        (("p.d.T", "bigquery"), ("p.d.t", "bigquery")),
        (("db.s.T", "mysql://dwh"), ("db.s.t", "mysql://dwh.internal")),
        (("db.s.t\U0001f577", "n"), ("s.t\U0001f577", "n")),
        (("db.s.t", "postgres://dwh"), ("db.s.t", "postgres://${HOST}")),
    ],
)
def test_the_printed_alias_joins_the_graph(deployment, written, read):
    deployment.send(
        run(1, "load", [], [dataset(*written)], "FAIL"), run(2, "build", [dataset(*read)], ["mart"])
    )
    (found,) = advice(deployment, "near_identical_names")
    paste(deployment, found)
    assert deployment.status("mart", 3) == ("broken", "failed load")
    assert advice(deployment, "near_identical_names") == []


def test_a_copy_and_a_namesake_are_no_split(deployment):
    source, copy = dataset("db.s.t", "postgres://app"), dataset("db.s.t", "snowflake://a-b")
    deployment.send(run(1, "copy", [source], [copy]), run(2, "stage", ["db.raw.u"], ["db.stg.u"]))
    assert advice(deployment, "near_identical_names") == []


def test_a_monitored_table_that_matches_no_node_gets_an_alias(deployment):
    config = {
        "warehouses": {"dwh": {"url": "postgresql://pool/db"}},
        "datasets": [{"table": "s.t", "warehouse": "dwh", "owner": "ann"}],
    }
    deployment.configure(**config)
    deployment.send(run(1, "load", [], [dataset("db.s.t", "postgres://dwh")], "FAIL"))
    paste(deployment, *advice(deployment, "unmatched_table"), **config)
    assert (advice(deployment, "unmatched_table"), deployment.trace("s.t", 2).causes[0].owner) == ([], "ann")


def test_a_declared_job_that_no_event_names(deployment):
    deployment.configure(
        jobs=[{"namespace": "n", "name": name, "max_gap": "1d"} for name in ("load", "lode")]
    )
    deployment.send(run(1, "load"))
    assert ["lode" in found.message for found in advice(deployment, "unmatched_job")] == [True]


def test_dbt_without_a_parent_until_it_has_one(deployment):
    task = run(3, "task")
    deployment.send(Invocation(1).model("t").end(), task, Invocation(3, task[0]).model("t").end())
    assert [len(advice(deployment, "dbt_without_parent", time)) for time in (2, 4)] == [1, 0]


def test_the_printed_schedule_watches_the_job(deployment):
    deployment.send(run(1, "load\U0001f577", [], ["t"]))
    paste(deployment, *advice(deployment, "no_schedule"))
    assert advice(deployment, "no_schedule") == advice(deployment, "unmatched_job") == []
    assert list(deployment.missed(30)) == ["load\U0001f577"]


def test_a_quiet_producer_until_it_sends_or_is_retired(deployment):
    deployment.send(*(run(hour, "load", [], ["t"]) for hour in (1, 2, 4, 60)))
    assert [len(advice(deployment, "quiet_producer", time)) for time in (9, 50, 61)] == [0, 1, 0]
    deployment.retire("load", 62)
    assert advice(deployment, "quiet_producer", 900) == []


@pytest.mark.parametrize("facet", ["parent", "errorMessage", "nominalTime"])
def test_an_ignored_facet_is_reported_for_a_week(deployment, facet):
    deployment.send(run(1, "load", run_facets={facet: "text"}))
    assert [f"`{facet}`" in found.message for found in advice(deployment, "ignored_facet")] == [True]
    assert advice(deployment, "ignored_facet", 200) == []


def test_refused_events_are_reported_for_a_week(deployment):
    note(deployment.store, Notice.REFUSED_EVENTS, "401", at(1))
    assert [len(advice(deployment, "refused_events", time)) for time in (2, 200)] == [1, 0]


def test_a_well_connected_deployment_needs_no_advice(deployment):
    deployment.send(recording("airflow3/all_healthy"))
    time = SCENARIOS["airflow3/all_healthy"]["checkpoints"][-1]["at"]
    assert explorer(deployment, time).doctor(at=None).findings == []


def test_a_split_is_found_among_many_tables_with_one_last_name(deployment):
    tenants = [dataset(f"db.tenant{n}.orders", "postgres://dwh") for n in range(40)]
    deployment.send(run(1, "load", [], tenants), run(2, "count", [dataset("orders", "postgres://dwh")]))
    assert advice(deployment, "near_identical_names") == []
    deployment.send(run(3, "build", [dataset("tenant7.orders", "postgres://dwh")], ["mart"]))
    (found,) = advice(deployment, "near_identical_names")
    assert "db.tenant7.orders" in found.config


def test_a_quiet_producer_is_found_behind_many_retired_jobs(deployment):
    deployment.send(run(1, "load"), *(run(2, f"old{n}x") for n in range(12)))
    for n in range(12):
        deployment.retire(f"old{n}x", 3)
    assert len(advice(deployment, "quiet_producer", 50)) == 1


def test_a_job_that_ran_once_long_ago_does_not_make_a_weekly_producer_quiet(deployment):
    deployment.send(run(0, "once"), *(run(hour, "weekly") for hour in (1, 169, 337)))
    assert [len(advice(deployment, "quiet_producer", time)) for time in (480, 900)] == [0, 1]


def test_the_schedules_to_paste_say_how_many_are_left_out(deployment, monkeypatch):
    monkeypatch.setattr("lineage.doctor.jobs.JOBS_TO_PASTE", 6)
    deployment.send(*(run(1, f"load{n}", [], [f"t{n}"]) for n in range(8)))
    (found,) = advice(deployment, "no_schedule")
    assert ("load4 and 3 more" in found.message, "# 2 more" in found.config) == (True, True)
    paste(deployment, found)
    assert "load6, load7, so" in advice(deployment, "no_schedule")[0].message
