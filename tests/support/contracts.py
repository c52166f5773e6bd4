"""Small contracts, and a way to run one on a scratch warehouse."""

import json
from dataclasses import replace

import duckdb

from monitors.checks.runner import run_checks
from monitors.config.sections import Config
from monitors.contracts.binding import bind, unsaved
from monitors.warehouses.registry import WarehouseConfig
from tests.support.warehouses import Warehouse

HEAD = {"apiVersion": "v3.1.0", "kind": "DataContract", "id": "c", "version": "1.0.0", "status": "active"}


class DuckWarehouse(Warehouse):
    def __init__(self, path):
        self.path, self.url = str(path), f"duckdb:///{path}"

    def execute(self, *statements):
        with duckdb.connect(self.path) as connection:
            for statement in statements:
                connection.execute(statement)


def contract_text(*properties, quality=(), table="t", **top):
    schema = [{"name": table, "properties": list(properties), "quality": list(quality)}]
    return json.dumps(HEAD | {"schema": schema} | top, indent=1)


def custom(**properties):
    return [{"property": key, "value": value} for key, value in properties.items()]


def dq(rule, severity="blocking", **params):
    implementation = {"rule": rule, "params": params}
    return {"type": "custom", "engine": "airflow-dq", "severity": severity, "implementation": implementation}


def judged(warehouse, text, at, parameters=None, keep_rows=0, **changes):
    """By rule name. The changes are made to each monitor, as a gate makes them."""
    warehouses = {"w": WarehouseConfig(url=warehouse.url)}
    monitors = [
        replace(monitor, **changes)
        for monitor in bind(unsaved(text, "c.yaml"), Config(warehouses=warehouses)).monitors
    ]
    return {
        result.monitor.name: result
        for result in run_checks(warehouses, monitors, at, None, parameters, keep_rows)
    }
