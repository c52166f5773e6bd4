"""Small contracts, and a folder of them beside a warehouse."""

import json

from collector.app import App, LiveApp
from collector.operations.contracts import Contracts
from monitors.checks.scheduling import poll
from monitors.config.loader import parse_config
from monitors.sweep import sweep
from tests.support.deployment import ALERTS
from tests.support.events import at
from tests.support.warehouses import Warehouse


def contract(id="orders", table="orders", more=None, **columns):
    """Each keyword is a column, with its ODCS fields."""
    properties = [{"name": name} | fields for name, fields in (columns or {"id": {}}).items()]
    head = {"apiVersion": "v3.1.0", "kind": "DataContract", "id": id, "version": "1.0.0", "status": "active"}
    return (
        json.dumps(head | {"schema": [{"name": table, "properties": properties}]} | (more or {}), indent=1)
        + "\n"
    )


PASSING = contract(id="orders", amount={}, sku={"required": True})
FAILING = contract(id="orders", amount={"required": True}, sku={"required": True})


class Shop:
    """Does what the server's timers do, at whatever time a test names. One order has no amount."""

    def __init__(self, deployment, path):
        self.deployment, self.folder = deployment, path / "contracts"
        self.folder.mkdir()
        self.warehouse = Warehouse(f"sqlite:///{path}/shop.db")
        self.warehouse.table("sku text, amount int", [("a", 1), ("b", None)], name="orders")
        self.start()

    def start(self, **sections):
        warehouses = {"dwh": {"url": self.warehouse.url, "namespace": "n"}}
        defaults = {"alerts": ALERTS, "warehouses": warehouses, "contracts": {"folder": str(self.folder)}}
        config = parse_config(json.dumps(defaults | sections).encode(), "config", {})
        self.live, self.swept = LiveApp(App(self.deployment.store, config)), None

    @property
    def site(self):
        site = self.live.current()
        self.deployment.config, self.deployment.settings = site.config, site.settings
        return site

    @property
    def contracts(self):
        return Contracts(self.site)

    def write(self, name, text):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(text)
        return self.folder / name

    def tick(self, time):
        """Returns the messages that it queued."""
        site, before = self.site, len(self.deployment.messages())
        site.record_contracts()
        poll(site.store, site.settings, site.config.warehouses, site.monitors, lambda: at(time))
        is_first, self.swept = site is not self.swept, site
        sweep(
            site.store,
            site.config,
            site.settings,
            at(time),
            everything=is_first,
            unusable=site.catalog.problems,
        )
        return self.deployment.messages()[before:]
