"""Ingest latency at half load: on a quiet server, and while sweeps, polls, pages and retention run."""

import argparse
import asyncio
import json
import shutil
import sqlite3
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import cycle, islice
from pathlib import Path
from statistics import median, quantiles

import httpx

from benchmarks.deployments import CHAIN, Size, filled, last_full_hour, mart_of
from benchmarks.load import recorded_events, requests_for, send_all, send_paced
from benchmarks.servers import Server, last_sweep, serving
from lineage.ingest.log import count_events
from sql.store import Store
from tests.support.ports import wait_for

SIZE, TABLES = Size(deployments=6, days=150), 20
PAGE_PAUSE = 0.5


def busy_config(folder: str) -> dict[str, object]:
    with closing(sqlite3.connect(f"{folder}/warehouse.db")) as warehouse, warehouse:
        for table in range(TABLES):
            warehouse.execute(f"CREATE TABLE t{table} (id INTEGER)")
            warehouse.executemany(f"INSERT INTO t{table} VALUES (?)", zip(range(10_000)))
    checks = [{"type": "not_null", "column": "id"}, {"type": "row_count", "min": 1}]
    return {
        "sweep_every": "5s",
        "retention": {"events": "7d"},
        "warehouses": {"dwh": {"url": f"sqlite:///{folder}/warehouse.db"}},
        "datasets": [
            {"table": f"t{table}", "warehouse": "dwh", "every": "5s", "checks": checks}
            for table in range(TABLES)
        ],
    }


@contextmanager
def browsing(server: Server) -> Iterator[list[float]]:
    """Gives the seconds that each page took."""
    mart, done, seconds = mart_of(CHAIN - 1), threading.Event(), []
    query = f"namespace={mart.namespace}&name={mart.name}"
    pages = cycle(["/", f"/dataset?{query}", f"/calendar?{query}", "/datasets", "/jobs"])

    def browse() -> None:
        with httpx.Client(base_url=server.url, trust_env=False, timeout=60) as client:
            while not done.wait(PAGE_PAUSE):
                seconds.append(client.get(next(pages)).raise_for_status().elapsed.total_seconds())

    (reader := threading.Thread(target=browse)).start()
    try:
        yield seconds
    finally:
        done.set()
        reader.join()


def report(name: str, seconds: list[float]) -> float:
    cuts = quantiles([taken * 1000 for taken in seconds], n=100)
    print(f"{name:6} p50 {cuts[49]:6.1f} ms   p99 {cuts[98]:6.1f} ms   most {max(seconds) * 1000:6.0f} ms")
    return cuts[98]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=40, help="per side")
    seconds, events = parser.parse_args().seconds, recorded_events()

    def requests(count: float) -> list[bytes]:
        return requests_for(list(islice(events, int(count))), "/api/v1/lineage")

    with tempfile.TemporaryDirectory() as folder:
        (seed := filled(Path(folder), SIZE, last_full_hour())).close()

        def command(name: str, config: dict[str, object]) -> tuple[str, ...]:
            Path(folder, f"{name}.yaml").write_text(json.dumps(config))
            store = shutil.copy(str(seed.path), f"{folder}/{name}.db")
            return "hopwatch", "serve", "--db", f"sqlite:///{store}", "--config", f"{folder}/{name}.yaml"

        with serving(*command("quiet", {"sweep_every": "1d"})) as server:
            wait_for(lambda: last_sweep(server), seconds=300)
            rate = 4000 / asyncio.run(send_all(server.port, requests(4000), 32)) / 2
            print(f"{rate:,.0f} events a second for {seconds} s")
            quiet = report("Quiet", asyncio.run(send_paced(server.port, requests(rate * seconds), rate)))
        sent = requests(rate * seconds)
        with serving(*command("busy", busy_config(folder))) as server:
            store = Store(f"sqlite:///{folder}/busy.db")
            # Retention reads for a while before it deletes.
            wait_for(lambda: time.sleep(1) or count_events(store) < SIZE.events, seconds=600)
            before = count_events(store)
            with browsing(server) as pages:
                busy = report("Busy", asyncio.run(send_paced(server.port, sent, rate)))
            pruned = before + len(sent) - count_events(store)
    print(f"{busy / quiet:.1f}x, beside {len(pages)} pages and the deletion of {pruned:,} events")
    print(f"Pages  p50 {median(pages):6.1f} s    most {max(pages):.1f} s")


if __name__ == "__main__":
    main()
