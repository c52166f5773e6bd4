import pytest
from ruamel.yaml import YAML

from lineage.ingest.notices import Notice, note
from tests.support.dbt import Invocation
from tests.support.events import at, dataset, run
from tests.support.exploring import advice, explorer
from tests.support.recordings import SCENARIOS, recording


def paste(estate, finding, **sections):
    estate.configure(**sections, **YAML(typ="safe").load(finding.config))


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
def test_the_printed_alias_joins_the_graph(estate, written, read):
    estate.send(run(1, "load", [], [dataset(*written)], "FAIL"), run(2, "build", [dataset(*read)], ["mart"]))
    (finding,) = advice(estate, "near_identical_names")
    paste(estate, finding)
    assert estate.verdict("mart", 3) == ("broken", "failed load")
    assert advice(estate, "near_identical_names") == []


def test_a_copy_and_a_namesake_are_no_split(estate):
    source, copy = dataset("db.s.t", "postgres://app"), dataset("db.s.t", "snowflake://a-b")
    estate.send(run(1, "copy", [source], [copy]), run(2, "stage", ["db.raw.u"], ["db.stg.u"]))
    assert advice(estate, "near_identical_names") == []


def test_a_monitored_table_that_matches_no_node_gets_an_alias(estate):
    config = {
        "warehouses": {"dwh": {"url": "postgresql://pool/db"}},
        "datasets": [{"table": "s.t", "warehouse": "dwh", "owner": "ann"}],
    }
    estate.configure(**config)
    estate.send(run(1, "load", [], [dataset("db.s.t", "postgres://dwh")], "FAIL"))
    paste(estate, *advice(estate, "unmatched_table"), **config)
    assert (advice(estate, "unmatched_table"), estate.trace("s.t", 2).causes[0].owner) == ([], "ann")


def test_a_declared_job_that_no_event_names(estate):
    estate.configure(jobs=[{"namespace": "n", "name": name, "max_gap": "1d"} for name in ("load", "lode")])
    estate.send(run(1, "load"))
    assert ["lode" in each.message for each in advice(estate, "unmatched_job")] == [True]


def test_dbt_without_a_parent_until_it_has_one(estate):
    task = run(3, "task")
    estate.send(Invocation(1).model("t").end(), task, Invocation(3, task[0]).model("t").end())
    assert [len(advice(estate, "dbt_without_parent", time)) for time in (2, 4)] == [1, 0]


def test_the_printed_schedule_watches_the_job(estate):
    estate.send(run(1, "load\U0001f577", [], ["t"]))
    paste(estate, *advice(estate, "no_schedule"))
    assert advice(estate, "no_schedule") == advice(estate, "unmatched_job") == []
    assert list(estate.missed(30)) == ["load\U0001f577"]


def test_a_quiet_producer_until_it_speaks_or_is_retired(estate):
    estate.send(*(run(hour, "load", [], ["t"]) for hour in (1, 2, 4, 60)))
    assert [len(advice(estate, "quiet_producer", time)) for time in (9, 50, 61)] == [0, 1, 0]
    estate.retire("load", 62)
    assert advice(estate, "quiet_producer", 900) == []


@pytest.mark.parametrize("facet", ["parent", "errorMessage", "nominalTime"])
def test_an_ignored_facet_is_reported_for_a_week(estate, facet):
    estate.send(run(1, "load", run_facets={facet: "text"}))
    assert [f"`{facet}`" in each.message for each in advice(estate, "ignored_facet")] == [True]
    assert advice(estate, "ignored_facet", 200) == []


def test_refused_events_are_reported_for_a_week(estate):
    note(estate.store, Notice.REFUSED_EVENTS, "401", at(1))
    assert [len(advice(estate, "refused_events", time)) for time in (2, 200)] == [1, 0]


def test_a_well_connected_estate_has_no_findings(estate):
    estate.send(recording("airflow3/all_healthy"))
    time = SCENARIOS["airflow3/all_healthy"]["checkpoints"][-1]["at"]
    assert explorer(estate, time).doctor(at=None).findings == []
