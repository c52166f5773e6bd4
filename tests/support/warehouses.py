"""A scratch warehouse, and a quick way to run one check on it."""

import json

from sqlalchemy import NullPool, create_engine

from monitors.checks.runner import run_checks
from monitors.config.loader import parse_config
from monitors.config.settings import monitors_of
from tests.support.events import at


class Warehouse:
    def __init__(self, url):
        self.url = url
        self.engine = create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=NullPool)

    def execute(self, *statements):
        with self.engine.begin() as connection:
            for statement in statements:
                connection.exec_driver_sql(statement)

    def table(self, columns, rows=(), name="t"):
        self.execute(f"CREATE TABLE {name} ({columns})")
        self.insert(rows, name)

    def insert(self, rows, name="t"):
        def literal(value):
            return (
                "NULL" if value is None else repr(value) if isinstance(value, int | float) else f"'{value}'"
            )

        tuples = [", ".join(map(literal, row if isinstance(row, tuple) else (row,))) for row in rows]
        if tuples:
            self.execute(f"INSERT INTO {name} VALUES " + ", ".join(f"({row})" for row in tuples))

    def config(self, *checks, options=None, **dataset):
        entry = {"table": "t", "warehouse": "w", "time_column": "ts", "checks": checks} | dataset
        return {"warehouses": {"w": {"url": self.url} | (options or {})}, "datasets": [entry]}

    def evaluate(self, check, time, **dataset):
        return self.evaluate_all([check], time, **dataset)[0]

    def evaluate_all(self, checks, time, others=None, **dataset):
        sections = self.config(*checks, **dataset)
        sections["warehouses"] |= {name: {"url": other.url} for name, other in (others or {}).items()}
        config = parse_config(json.dumps(sections).encode(), "config", {})
        return [result.result for result in run_checks(config.warehouses, monitors_of(config), at(time))]
