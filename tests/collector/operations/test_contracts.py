import pytest

from collector.app import App, LiveApp
from collector.operations.contracts import Contracts
from collector.server.scheduler import monitor_supervisor
from monitors.config.sections import Config
from tests.support.ports import wait_for
from tests.support.registry import FAILING, PASSING, contract
from tests.support.warehouses import Warehouse


def rows_rule(least):
    rule = {"name": "enough", "metric": "rowCount", "mustBeGreaterThan": least}
    return contract("rows", more={"schema": [{"name": "orders", "quality": [rule]}]})


@pytest.mark.slow
def test_a_running_server_follows_its_registry_and_its_folder(hopwatch, receiver):
    warehouse, folder = Warehouse(f"sqlite:///{hopwatch.folder}/shop.db"), hopwatch.folder / "contracts"
    warehouse.table("sku text, amount int", [("a", 1), ("b", None)], name="orders")
    folder.mkdir()
    hopwatch.configure(
        sweep_every="1s",
        warehouses={"dwh": {"url": warehouse.url}},
        contracts={"folder": "contracts", "every": "1d"},
        alerts={"group_wait": "0s", "routes": [{"to": receiver.url}]},
    )
    hopwatch.serve()

    def save(text, base):
        return hopwatch.http.post("/api/v1/contracts", json={"text": text, "base_version": base}).status_code

    def statuses():
        return {listed["id"]: listed["status"] for listed in hopwatch.get("contracts")["contracts"]}

    assert [save(PASSING, 0), save(PASSING, 0), save(FAILING, 0), save("x: [", 1)] == [201, 200, 409, 400]
    (folder / "rows.yaml").write_text(rows_rule(1))
    wait_for(lambda: statuses() == {"orders": "pass", "rows": "pass"})
    # The rule keeps its name, and is not due for a day.
    (folder / "rows.yaml").write_text(rows_rule(5))
    assert wait_for(lambda: receiver.taken("opened"))[0]["incident"]["cause"]["check"] == "enough"
    (folder / "rows.yaml").write_text("kind: [")
    wait_for(lambda: "A contract cannot be used: " in hopwatch.log)
    assert hopwatch.run("validate").returncode == 2

    (hopwatch.folder / "next.yaml").write_text(FAILING)
    assert "orders@v2" in hopwatch.run("contract", "publish", "next.yaml", "--url", hopwatch.url).stdout
    diff = hopwatch.run("contract", "diff", "orders@v1", "orders@v2", "--url", hopwatch.url)
    assert (diff.returncode, "orders.amount is now required" in diff.stdout) == (1, True)
    assert hopwatch.get("contracts/orders@v1")["text"] == PASSING
    wait_for(lambda: statuses() == {"orders": "fail", "rows": "fail"})


@pytest.mark.slow
def test_the_monitor_process_goes_on_with_a_new_config(deployment, receiver, tmp_path):
    warehouse = Warehouse(f"sqlite:///{tmp_path}/shop.db")
    warehouse.table("sku text, amount int", [("b", None)], name="orders")
    site = App(deployment.store, Config())
    Contracts(site).save(FAILING)
    done = []
    live = LiveApp(site)
    supervisor = monitor_supervisor(live, done.append, "host:1")
    supervisor.start()
    try:
        wait_for(lambda: any(work.kind == "sweep" for work in done))
        alerts = {"group_wait": "0s", "routes": [{"to": receiver.url}]}
        deployment.configure(sweep_every="1s", warehouses={"dwh": {"url": warehouse.url}}, alerts=alerts)
        live.reconfigure(deployment.config)
        assert "amount" in wait_for(lambda: receiver.taken("opened"))[0]["incident"]["title"]
    finally:
        supervisor.stop()
