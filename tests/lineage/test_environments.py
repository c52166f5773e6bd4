import json

import pytest

from lineage.ingest.parse import Sieve, entry_from_bytes
from tests.support.dbt import Invocation, job_type
from tests.support.estate import ALERTS
from tests.support.events import at, dataset, event, run
from tests.support.exploring import datasets, impact, jobs

DEV = [{"name": "dev", "schema": "dbt_*"}, {"name": "dev", "namespace": "postgres://localhost*"}]
PLACES = [("postgres://dwh", "dbt_ann"), ("postgres://localhost:5432", "marts")]


def build(time, end="COMPLETE", host="postgres://dwh", schema="marts"):
    """As in structured logs, where the job's name says nothing of the target."""
    node = {"unique_id": "model.shop.t", "database": "db", "schema": schema, "alias": "t"}
    tables = [dataset("db.raw.a", host)], [dataset(f"db.{schema}.t", host)]
    return run(time, "model.shop.t", *tables, end, job_facets=job_type("MODEL") | {"dbt_node": node})


def status(estate, time):
    return estate.trace("db.marts.t", time, "postgres://dwh").status


@pytest.mark.parametrize("rules", [DEV, []], ids=["configured", "unconfigured"])
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("bare", [False, True])
def test_a_laptop_neither_fails_nor_clears_production(estate, rules, place, bare):
    estate.configure(environments=rules)
    failure = [each | {"outputs": []} if bare else each for each in build(2, "FAIL", *place)]
    estate.send(build(1), failure, build(3, "FAIL"), build(4, "COMPLETE", *place))
    assert (status(estate, 2.5), status(estate, 5)) == ("healthy", "broken")


def test_a_laptops_failed_invocation_blocks_nothing_in_production(estate):
    estate.configure(environments=DEV)
    estate.send(Invocation(1).model("db.stg.a", ["db.raw.a"]).model("db.marts.t", ["db.stg.a"]).end())
    estate.send(Invocation(2).model("db.dbt_ann.a", ["db.raw.a"], "FAIL").end())
    assert (estate.verdict("db.marts.t", 2.5), estate.sweep(2.5)) == (("healthy",), [])


@pytest.mark.parametrize("place", PLACES)
def test_only_production_alerts_unless_the_config_says_more(estate, place):
    estate.configure(environments=DEV)
    estate.send(build(1), build(2, "FAIL", *place))
    assert estate.sweep(2.1) == []
    estate.configure(environments=DEV, alerts=ALERTS | {"environments": ["production", "dev"]})
    estate.send(build(3, "FAIL", *place))
    assert len(estate.sweep(3.1)) == 1


def test_a_laptops_run_fills_no_slot_of_production(estate):
    estate.configure(environments=DEV, jobs=[{"namespace": "n", "name": "load", "schedule": "0 * * * *"}])
    estate.send(run(1, "load", [], ["db.marts.t"]), run(2, "load", [], ["db.dbt_ann.t"]))
    assert estate.missed(2.5)["load"].due_at == at(2)


def test_questions_mean_production_and_lists_name_the_environment(estate):
    estate.configure(environments=DEV)
    estate.send(run(1, "load", ["a"], ["db.marts.t"]), run(2, "load", ["a"], ["db.dbt_ann.t"], "FAIL"))
    assert estate.verdict("t", 3) == ("healthy",)
    assert [each.environment for each in datasets(estate, q=".t")] == ["dev", "production"]
    assert [each.dataset.name for each in impact(estate, "a").datasets] == ["db.marts.t"]
    assert [(each.environment, each.last_run.outcome) for each in jobs(estate)] == [
        ("production", "succeeded")
    ]


def test_an_ignored_run_is_dropped_with_its_bare_ending(estate):
    estate.configure(environments=[{"name": "ci", "database": "pr_*", "ignore": True}])
    events = [event("START", 1, "load", "ci", [], ["pr_7.s.t"]), event("FAIL", 2, "load", "ci")]
    events += [event("FAIL", 3, "load", "mixed", [], ["pr_7.s.t", "db.s.t"]), event("FAIL", 4, "load", "r")]
    entries = [entry_from_bytes(json.dumps(each).encode(), at(5)) for each in events]
    assert Sieve(estate.settings.environments).kept(entries) == entries[2:]
