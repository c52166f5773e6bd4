"""An empty database on each engine, and how its SQL spells the types that the suite loads."""

import sqlite3
from collections.abc import Callable
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, date, datetime

import psycopg

from monitors.warehouses.quoting import quote_name, quote_value
from monitors.warehouses.registry import WarehouseConfig
from monitors.warehouses.session import Session
from tests.monitors.warehouses import servers
from tests.support.warehouses import Warehouse

TYPES = {
    "int": "INTEGER",
    "money": "DECIMAL(10, 2)",
    "text": "VARCHAR(40)",
    "date": "DATE",
    "naive": "TIMESTAMP",
    "aware": "TIMESTAMP WITH TIME ZONE",
}


@dataclass
class ScratchWarehouse(Warehouse):
    url: str
    # `field()`, or the inherited method would be its default.
    execute: Callable = field()
    types: dict = field(default_factory=dict)
    # Ends CREATE TABLE.
    storage: str = ""

    def session(self, **options):
        return closing(Session("w", WarehouseConfig(url=self.url, **options)))

    @property
    def dialect(self):
        return WarehouseConfig(url=self.url).engine.dialect

    def quote(self, name):
        # Snowflake folds the bare names in the checks' own SQL to upper case.
        is_folded = self.dialect == "snowflake" and name.isidentifier()
        return quote_name([name.upper() if is_folded else name], self.dialect)

    def load(self, name, columns, rows):
        listed = ", ".join(f"{self.quote(key)} {(TYPES | self.types)[kind]}" for key, kind in columns.items())
        self.execute(f"CREATE TABLE {self.quote(name)} ({listed}) {self.storage}")
        self.add(name, rows)

    def add(self, name, rows):
        dialect = self.dialect
        if values := ", ".join(f"({', '.join(literal(cell, dialect) for cell in row)})" for row in rows):
            self.execute(f"INSERT INTO {self.quote(name)} VALUES {values}")


def literal(value, dialect):
    if isinstance(value, datetime) and value.tzinfo and dialect in ("mysql", "clickhouse"):
        value = value.astimezone(UTC).replace(tzinfo=None)
    if isinstance(value, date) and dialect == "trino":
        return f"{'TIMESTAMP' if isinstance(value, datetime) else 'DATE'} '{value}'"
    return "NULL" if value is None else quote_value(value, dialect)


def on_file(connect, path):
    def execute(sql):
        with closing(connect(str(path))) as connection:
            connection.execute(sql)
            connection.commit()

    return execute


@contextmanager
def sqlite(folder, request):
    yield ScratchWarehouse(f"sqlite:///{folder}/shop.db", on_file(sqlite3.connect, folder / "shop.db"))


@contextmanager
def postgresql(folder, request):
    url = request.getfixturevalue("postgres").new_database()
    with psycopg.connect(url, autocommit=True) as connection:
        yield ScratchWarehouse(url, connection.execute)


@contextmanager
def duckdb(folder, request):
    from duckdb import connect

    yield ScratchWarehouse(f"duckdb:///{folder}/shop.duckdb", on_file(connect, folder / "shop.duckdb"))


@contextmanager
def mysql(folder, request, flavour="mysql"):
    with servers.mysql(folder, flavour) as (port, connection):
        execute = connection.cursor().execute
        for sql in ("CREATE DATABASE shop", "USE shop", "SET time_zone = '+00:00'"):
            execute(sql)
        types = {"naive": "DATETIME", "aware": "TIMESTAMP NULL"}
        yield ScratchWarehouse(f"{flavour}://root@127.0.0.1:{port}/shop", execute, types)


def mariadb(folder, request):
    return mysql(folder, request, "mariadb")


@contextmanager
def clickhouse(folder, request):
    with servers.clickhouse(folder) as (port, connection):
        types = {kind: f"Nullable({TYPES[kind]})" for kind in ("int", "money", "text")}
        types |= {"naive": "DateTime('UTC')", "aware": "DateTime64(3, 'UTC')"}
        url = f"clickhouse://default@127.0.0.1:{port}/default"
        yield ScratchWarehouse(url, connection.query, types, "ENGINE = MergeTree ORDER BY tuple()")


@contextmanager
def trino(folder, request):
    with servers.trino(folder) as (port, connection):
        url = f"trino://reader@127.0.0.1:{port}/memory/default"
        yield ScratchWarehouse(url, lambda sql: connection.cursor().execute(sql).fetchall())


@contextmanager
def snowflake(folder, request):
    with servers.snowflake(folder) as (port, connection):
        types = {"naive": "TIMESTAMP_NTZ", "aware": "TIMESTAMP_TZ"}
        url = f"snowflake://reader:secret@acme-test/shop?host=127.0.0.1&port={port}&protocol=http"
        yield ScratchWarehouse(url, connection.cursor().execute, types)
