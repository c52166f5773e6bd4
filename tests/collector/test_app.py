"""Reading never writes, and its answers are right all the same."""

import pytest

from collector import clock
from collector.app import App
from collector.operations.checks import Checks, Slos
from collector.operations.contracts import Contracts
from collector.operations.gates import Gates
from collector.operations.incidents import OnCall
from collector.operations.lineage import Explorer, Tracer
from lineage.graph.sql_inputs import link_parsed_inputs
from monitors.checks.history import ResultFilter
from monitors.config.sections import Config
from monitors.gates.quarantine import RowFilter
from monitors.gates.request import GateRequest
from sql.store import Store
from tests.support.events import at, run
from tests.support.registry import PASSING, Shop, contract
from tests.support.slos import external

SECRET = "078-05-1120"


@pytest.fixture
def forbid_writes(monkeypatch):
    return lambda: monkeypatch.setattr(Store, "write", lambda _: pytest.fail("It wrote to the store."))


@pytest.fixture
def set_time(monkeypatch):
    return lambda hours: monkeypatch.setattr(clock, "now", lambda: at(hours))


def scheduled(cron):
    return Config(jobs=[{"namespace": "n", "name": "load", "schedule": cron}])


def test_no_question_writes(deployment, tmp_path, forbid_writes):
    shop = Shop(deployment, tmp_path)
    shop.write("orders.yaml", contract(sku={"classification": "restricted"}))
    deployment.send(run(1, "load", [], ["orders"]))
    forbid_writes()
    shop.start(jobs=[{"namespace": "n", "name": "load", "schedule": "0 * * * *"}], datasets=[external()])
    app = shop.live.current()

    assert Tracer(app).trace("orders").built_by.name == "load"
    assert [job.job.name for job in Tracer(app).missed(at(5)).missed] == ["load"]
    assert Explorer(app).impact(job="load").datasets
    assert Explorer(app).datasets().datasets
    assert Slos(app).review().slos
    assert Contracts(app).list().contracts
    assert Contracts(app).diff(PASSING).changes
    assert Checks(app).check("orders", at(2)).results
    assert OnCall(app).incidents().incidents == []


def test_a_job_that_never_ran_is_late_from_when_its_schedule_was_read(deployment, set_time):
    set_time(0.5)
    (missed,) = Tracer(App(deployment.store, scheduled("0 * * * *"))).missed(at(1.5)).missed
    assert missed.due_at == at(1)


def test_a_changed_schedule_does_not_reach_into_the_past(deployment, set_time):
    set_time(0)
    App(deployment.store, scheduled("0 0 * * *")).record()
    deployment.send(run(0, "load", [], ["orders"]))
    set_time(5.5)
    tracer = Tracer(App(deployment.store, scheduled("0 * * * *")))
    assert tracer.missed().missed == []
    assert [job.due_at for job in tracer.missed(at(6.5)).missed] == [at(6)]


def test_a_lowered_target_does_not_reach_into_the_past(deployment, set_time):
    set_time(0)
    App(deployment.store, Config(datasets=[external(target=0.99)])).record()
    set_time(5)
    slos = Slos(App(deployment.store, Config(datasets=[external(target=0.5)])))
    assert slos.review(at(3)).slos[0].target == 0.99
    assert [change.target for change in slos.review().slos[0].targets] == [0.99, 0.5]


def test_edges_that_only_sql_shows_lead_downstream_before_any_sweep(deployment):
    facets = {
        "sql": {"query": "SELECT * FROM db.raw.orders"},
        "jobType": {"integration": "DBT", "jobType": "MODEL", "processingType": "BATCH"},
    }
    deployment.send(
        run(1, "load", [], ["db.raw.orders"]), run(2, "model", [], ["db.marts.sales"], job_facets=facets)
    )
    explorer = Explorer(App(deployment.store, Config()))
    before = explorer.impact(name="orders", at=at(3)), explorer.graph(name="sales", at=at(3))
    assert [hit.dataset.name for hit in before[0].datasets] == ["db.marts.sales"]
    link_parsed_inputs(deployment.store)
    assert before == (explorer.impact(name="orders", at=at(3)), explorer.graph(name="sales", at=at(3)))


def test_a_column_that_a_file_classifies_is_masked_before_any_write(deployment, tmp_path, forbid_writes):
    shop = Shop(deployment, tmp_path)
    shop.warehouse.table("nick text", [SECRET], name="people")
    allowed = {"type": "accepted_values", "column": "nick", "values": ["x"]}
    checks = [allowed, {"type": "max", "column": "nick", "equals": "x"}]
    shop.start(datasets=[{"table": "people", "warehouse": "dwh", "checks": checks}])
    Checks(shop.live.current()).check()
    gate = Gates(shop.live.current()).run(GateRequest(dataset="people", mode="quarantine"))

    def leaks():
        app = shop.live.current()
        answers = (
            Checks(app).results(ResultFilter()),
            Gates(app).rows(RowFilter()),
            Gates(app).gate(gate.id),
            Gates(app).gates(),
            Tracer(app).trace("people"),
        )
        return {SECRET in str(answer) for answer in answers}

    assert leaks() == {True}
    shop.write("people.yaml", contract("people", "people", nick={"classification": "restricted"}))
    forbid_writes()
    assert leaks() == {False}
