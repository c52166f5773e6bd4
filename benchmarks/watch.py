"""Counts the statements that PostgreSQL logs for one poll of 10, 100 and 1,000 watched tables."""

import json
import re
import tempfile
import time
from contextlib import closing

import psycopg
from sqlalchemy import func, select

from benchmarks.servers import running_postgres
from monitors.anomaly.automatic import WatchedWarehouse
from monitors.anomaly.catalog_poll import poll_catalog
from monitors.config.loader import parse_config
from monitors.config.settings import lineage_settings
from sql.schema import check_results
from sql.store import open_store
from tests.support.events import at

COLUMNS = ", ".join(f"g AS c{number}" for number in range(10))
STATEMENT = re.compile(r"LOG: +(?:statement|execute [^:]*): *(.*)")
SCANS = "SELECT sum(seq_scan + coalesce(idx_scan, 0)) FROM pg_stat_user_tables"


def measure(server, tables, folder):
    url, log = server.new_database(), server.folder / "log"
    logged = {"url": f"{url}?options=-clog_statement%3Dall", "watch": ["public.*"]}
    config = parse_config(json.dumps({"warehouses": {"w": logged}}).encode(), "config", {})
    with (
        psycopg.connect(url, autocommit=True) as loader,
        closing(open_store(f"sqlite:///{folder}/s.db")) as store,
    ):

        def poll(hour):
            for number in range(tables):
                loader.execute(f"INSERT INTO t{number} (c0) VALUES (1)")
            loader.execute("SELECT pg_stat_force_next_flush()")
            offset, started = len(log.read_text()), time.perf_counter()
            found = poll_catalog(
                store,
                lineage_settings(config),
                WatchedWarehouse("w", config.warehouses["w"], []),
                lambda: at(hour),
            )
            seconds = time.perf_counter() - started
            assert len(found.evaluations) == 3 * tables, found.error
            with store.read() as connection:
                rows = connection.scalar(select(func.count()).select_from(check_results))
            return len(STATEMENT.findall(log.read_text()[offset:])), rows, seconds

        for number in range(tables):
            loader.execute(f"CREATE TABLE t{number} AS SELECT {COLUMNS} FROM generate_series(1, 20) g")
        first, settled, later = poll(0), poll(0.25), poll(0.5)
        (scans,) = loader.execute(SCANS).fetchone()
    print(
        f"| {tables:,} | {later[0]} | {scans} | {first[1]:,} | {later[1] - settled[1]} | {later[2]:.2f} s |"
    )


def main():
    print("| Tables | Statements | Table scans | Results, first poll | Results, third | Third poll |")
    with running_postgres() as server:
        for tables in (10, 100, 1000):
            with tempfile.TemporaryDirectory() as folder:
                measure(server, tables, folder)


if __name__ == "__main__":
    main()
