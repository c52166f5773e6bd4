import shutil

import pytest

from collector.operations.checks import Checks
from collector.operations.gates import Gates
from collector.operations.lineage import Explorer
from monitors.gates.request import GateRequest
from monitors.incidents.causes import REMOVED
from sql.errors import InputError
from tests.support.events import MINUTE, run
from tests.support.registry import FAILING, PASSING, Shop, contract
from tests.support.warehouses import Warehouse


@pytest.fixture
def shop(deployment, tmp_path):
    return Shop(deployment, tmp_path)


def notified(messages):
    return [(sent["event"], sent["incident"]["title"]) for sent in messages]


def test_a_failing_rule_breaks_its_table_and_alerts(shop):
    shop.contracts.save(FAILING)
    [(event, title)] = notified(shop.tick(1))
    assert event == "opened"
    assert "amount" in title
    assert shop.deployment.trace("orders", 1).status == "broken"


def test_a_reported_write_is_checked_before_the_next_cadence(shop):
    shop.write("orders.yaml", PASSING)
    assert shop.tick(1) == []
    shop.warehouse.insert([(None, 3)], "orders")
    assert shop.tick(1 + MINUTE) == []
    shop.deployment.send(run(1 + 2 * MINUTE, "load", outputs=[shop.site.monitors[0].dataset.name]))
    assert [event for event, _ in notified(shop.tick(1 + 3 * MINUTE))] == ["opened"]


@pytest.mark.parametrize("change", ["rule", "file", "status"])
def test_removing_a_failing_rule_ends_its_incident_and_says_so(shop, change):
    path = shop.write("orders.yaml", FAILING)
    shop.tick(1)
    if change == "file":
        path.unlink()
    else:
        path.write_text(PASSING if change == "rule" else FAILING.replace("active", "retired"))
    [(event, title)] = notified(shop.tick(1 + MINUTE))
    assert event == "resolved"
    assert REMOVED.rstrip(".") in title


def test_a_broken_file_alerts_and_its_last_good_version_outlives_a_restart(shop):
    shop.write("orders.yaml", FAILING)
    shop.tick(1)
    shop.write("orders.yaml", "kind: [")
    shop.start()
    [(event, title)] = notified(shop.tick(2))
    assert event == "opened"
    assert title.startswith("A contract cannot be used")
    trace = shop.deployment.trace("orders", 2)
    assert trace.status == "broken"
    assert any("orders.yaml" in gap.message for gap in trace.gaps)
    with pytest.raises(InputError, match=r"orders\.yaml"):
        shop.contracts.find("orders")
    shop.write("orders.yaml", FAILING)
    assert [(event, title[:10]) for event, title in notified(shop.tick(3))] == [("resolved", "A contract")]


def test_a_file_that_never_worked_shows_everywhere_and_stops_no_other(shop):
    shop.write("orders.yaml", PASSING)
    shop.write("stock.yaml", "\0")
    results = Checks(shop.site).check(None, None).results
    assert {(result.check == "contract", result.status) for result in results} == {
        (False, "pass"),
        (True, "error"),
    }
    assert {contract.id: contract.status for contract in shop.contracts.list().contracts} == {
        "orders": "pass",
        "stock": "error",
    }
    assert "stock.yaml" in Explorer(shop.site).doctor(at=None).findings[0].message


def test_a_broken_newest_number_leaves_the_one_before_in_force(shop):
    shop.write("orders/orders.v1.yaml", PASSING)
    shop.write("orders/orders.v2.yaml", "")
    status = shop.contracts.status("orders")
    assert (status.version, status.status, bool(status.rules)) == (1, "error", True)


def test_a_folder_that_is_gone_deletes_no_contract(shop):
    shop.write("orders.yaml", FAILING)
    shop.tick(1)
    shutil.rmtree(shop.folder)
    assert [event for event, _ in notified(shop.tick(2))] == ["opened"]
    assert shop.deployment.trace("orders", 2).status == "broken"


def test_a_copy_with_the_same_id_does_not_displace_the_original(shop):
    shop.write("orders.yaml", FAILING)
    shop.tick(1)
    shop.write("a_copy.yaml", PASSING)
    assert shop.contracts.find("orders").text == FAILING
    assert "a_copy.yaml has the same id" in shop.contracts.list().problems[0].message


def test_the_configs_checks_and_two_contracts_share_a_table_and_no_history(shop):
    shop.write("orders.yaml", FAILING)
    taken = shop.site.monitors[-1].name
    shop.write("finance.yaml", FAILING.replace('"id": "orders"', '"id": "finance"'))
    check = {"type": "validity", "name": taken, "invalid_when": "amount < 0", "window": "all"}
    shop.start(datasets=[{"table": "orders", "warehouse": "dwh", "checks": [check]}])
    monitors = shop.site.monitors
    assert (
        len({monitor.key for monitor in monitors})
        == len(monitors)
        == len(Checks(shop.site).check("orders", None).results)
    )
    assert {taken, f"finance/{taken}", f"orders/{taken}"} <= {monitor.name for monitor in monitors}
    assert {monitor.key for monitor in shop.contracts.bound("orders").monitors} < {
        monitor.key for monitor in monitors
    }


def test_the_default_warehouse_serves_only_contracts_that_name_none(shop):
    shop.write("orders.yaml", PASSING)
    shop.write(
        "typo.yaml", contract("typo", more={"customProperties": [{"property": "warehouse", "value": "c"}]})
    )
    shop.start(
        warehouses={name: {"url": shop.warehouse.url} for name in "ab"},
        contracts={"folder": str(shop.folder), "warehouse": "b", "every": "2h"},
    )
    assert {(monitor.warehouse, monitor.every.seconds) for monitor in shop.site.monitors} == {("b", 7200)}
    assert [problem.id for problem in shop.contracts.list().problems] == ["typo"]


def test_a_preview_keeps_nothing(shop):
    shop.contracts.save(FAILING)
    assert "fail" in {result.status for result in shop.contracts.preview(FAILING).results}
    assert shop.contracts.status("orders").status == "pending"


def test_a_misspelt_rule_in_a_new_file_is_a_gap_in_its_tables_trace(shop):
    shop.write(
        "new.yaml", contract(sku={"required": True, "quality": [{"metric": "nullValues", "mustBee": 0}]})
    )
    shop.deployment.send(run(1, "load", outputs=["orders"]))
    assert shop.contracts.status("orders").status == "error"
    assert any("mustBee" in gap.message for gap in shop.deployment.trace("orders", 2).gaps)


def test_an_slo_in_the_config_is_measured_by_the_contracts_check(shop):
    rule = {"slaProperties": [{"property": "latency", "value": 1, "unit": "h", "element": "orders.amount"}]}
    shop.write("orders.yaml", contract(more=rule, amount={}))
    slo = {"indicator": "freshness", "target": 0.99, "consumer": "planner", "consequence": "late"}
    shop.start(datasets=[{"table": "orders", "warehouse": "dwh", "slos": [slo]}])
    assert shop.site.objectives[0].threshold == 60


def test_testing_a_file_uses_the_same_default_warehouse_as_monitoring(hopwatch):
    warehouse = Warehouse(f"sqlite:///{hopwatch.folder}/w.db")
    warehouse.table("sku text, amount int", [("a", 1)], name="orders")
    warehouses = {"other": {"url": "sqlite:///absent.db"}, "dwh": {"url": warehouse.url}}
    hopwatch.configure(warehouses=warehouses, contracts={"warehouse": "dwh"})
    (file := hopwatch.folder / "orders.yaml").write_text(PASSING)
    assert hopwatch.run("contract", "test", str(file)).returncode == 0


def test_a_table_whose_contract_never_parsed_does_not_pass_on_its_other_checks(deployment, tmp_path):
    shop = Shop(deployment, tmp_path)
    shop.write("sales.yaml", PASSING[:-5])
    shop.start(datasets=[{"table": "orders", "warehouse": "dwh", "checks": [{"type": "row_count"}]}])
    assert {result.status for result in Checks(shop.site).check("orders", None).results} == {"pass", "error"}
    with pytest.raises(InputError, match=r"A contract on orders cannot be used.*sales\.yaml"):
        Gates(shop.site).run(GateRequest(dataset="orders"))
    shop.deployment.send(run(0, "load", [], ["orders"]))
    gaps = str(shop.deployment.trace("orders", 1).gaps)
    assert ("sales.yaml" in gaps, "contract None" in gaps) == (True, False)


def test_each_problem_is_shown_once_beside_its_contract_or_before_the_list(deployment, tmp_path):
    shop = Shop(deployment, tmp_path)
    for name, text in (("a.yaml", PASSING), ("copy.yaml", PASSING), ("sales.yaml", "[")):
        shop.write(name, text)
    listing = shop.contracts.list()
    assert [(contract.id, bool(contract.problem)) for contract in listing.contracts] == [
        ("orders", False),
        ("sales", True),
    ]
    assert ["has the same id" in problem.message for problem in listing.other_problems] == [True]
