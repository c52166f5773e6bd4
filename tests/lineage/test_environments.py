import json

import pytest

from lineage.ingest.parse import EnvironmentFilter, entry_from_bytes
from tests.support.dbt import Invocation, job_type
from tests.support.deployment import ALERTS
from tests.support.events import at, dataset, event, run
from tests.support.exploring import datasets, impact, jobs

DEV = [{"name": "dev", "schema": "dbt_*"}, {"name": "dev", "namespace": "postgres://localhost*"}]
PLACES = [("postgres://dwh", "dbt_ann"), ("postgres://localhost:5432", "marts")]


def build(time, end="COMPLETE", host="postgres://dwh", schema="marts"):
    """As in structured logs, where the job's name says nothing of the target."""
    node = {"unique_id": "model.shop.t", "database": "db", "schema": schema, "alias": "t"}
    tables = [dataset("db.raw.a", host)], [dataset(f"db.{schema}.t", host)]
    return run(time, "model.shop.t", *tables, end, job_facets=job_type("MODEL") | {"dbt_node": node})


def status(deployment, time):
    return deployment.trace("db.marts.t", time, "postgres://dwh").status


@pytest.mark.parametrize("rules", [DEV, []], ids=["configured", "unconfigured"])
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("bare", [False, True])
def test_a_laptop_neither_fails_nor_clears_production(deployment, rules, place, bare):
    deployment.configure(environments=rules)
    failure = [event | {"outputs": []} if bare else event for event in build(2, "FAIL", *place)]
    deployment.send(build(1), failure, build(3, "FAIL"), build(4, "COMPLETE", *place))
    assert (status(deployment, 2.5), status(deployment, 5)) == ("healthy", "broken")


def test_a_laptops_failed_invocation_blocks_nothing_in_production(deployment):
    deployment.configure(environments=DEV)
    deployment.send(Invocation(1).model("db.stg.a", ["db.raw.a"]).model("db.marts.t", ["db.stg.a"]).end())
    deployment.send(Invocation(2).model("db.dbt_ann.a", ["db.raw.a"], "FAIL").end())
    assert (deployment.status("db.marts.t", 2.5), deployment.sweep(2.5)) == (("healthy",), [])


@pytest.mark.parametrize("place", PLACES)
def test_only_production_alerts_unless_the_config_says_more(deployment, place):
    deployment.configure(environments=DEV)
    deployment.send(build(1), build(2, "FAIL", *place))
    assert deployment.sweep(2.1) == []
    deployment.configure(environments=DEV, alerts=ALERTS | {"environments": ["production", "dev"]})
    deployment.send(build(3, "FAIL", *place))
    assert len(deployment.sweep(3.1)) == 1


def test_a_laptops_run_fills_no_slot_of_production(deployment):
    deployment.configure(environments=DEV, jobs=[{"namespace": "n", "name": "load", "schedule": "0 * * * *"}])
    deployment.send(run(1, "load", [], ["db.marts.t"]), run(2, "load", [], ["db.dbt_ann.t"]))
    assert deployment.missed(2.5)["load"].due_at == at(2)


def test_questions_mean_production_and_lists_name_the_environment(deployment):
    deployment.configure(environments=DEV)
    deployment.send(run(1, "load", ["a"], ["db.marts.t"]), run(2, "load", ["a"], ["db.dbt_ann.t"], "FAIL"))
    assert deployment.status("t", 3) == ("healthy",)
    assert [row.environment for row in datasets(deployment, q=".t")] == ["dev", "production"]
    assert [hit.dataset.name for hit in impact(deployment, "a").datasets] == ["db.marts.t"]
    assert [(row.environment, row.last_run.outcome) for row in jobs(deployment)] == [
        ("production", "succeeded")
    ]


def test_an_ignored_run_is_dropped_with_its_bare_ending(deployment):
    deployment.configure(environments=[{"name": "ci", "database": "pr_*", "ignore": True}])
    events = [event("START", 1, "load", "ci", [], ["pr_7.s.t"]), event("FAIL", 2, "load", "ci")]
    events += [event("FAIL", 3, "load", "mixed", [], ["pr_7.s.t", "db.s.t"]), event("FAIL", 4, "load", "r")]
    entries = [entry_from_bytes(json.dumps(event).encode(), at(5)) for event in events]
    assert EnvironmentFilter(deployment.settings.environments).kept(entries) == entries[2:]
