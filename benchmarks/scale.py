"""Traces and idle sweeps at ten times the jobs and the history, and the store and memory at the largest."""

import argparse
import asyncio
import shutil
import tempfile
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median

import httpx
from sqlalchemy import select

from benchmarks.deployments import CHAIN, Size, filled, last_full_hour, mart_of
from benchmarks.load import recorded_events, requests_for, send_all
from benchmarks.servers import Server, family, last_sweep, serving
from lineage.explore.graph import Direction, graph_around
from lineage.graph.identity import canonical
from lineage.ingest.changes import due_marks
from lineage.snapshot import open_snapshot
from lineage.status.faults import Status
from lineage.trace.report import trace
from monitors.config.sections import Config
from monitors.config.settings import lineage_settings
from monitors.sweep import sweep
from sql.schema import unpublished
from sql.store import Store
from tests.support.ports import wait_for

SMALL, WIDE, DEEP = (
    Size(deployments=56, days=50),
    Size(deployments=556, days=50),
    Size(deployments=56, days=500),
)
ROUNDS = 15
CONFIG = Config()
SETTINGS = lineage_settings(CONFIG)
MART = mart_of(CHAIN - 1)


def in_turn(work: dict[Size, Callable[[], object]]) -> None:
    """So that whatever else loads the machine slows them alike."""
    seconds: dict[Size, list[float]] = {size: [] for size in work}
    for _ in range(ROUNDS):
        for size, task in work.items():
            started = time.perf_counter()
            task()
            seconds[size].append(time.perf_counter() - started)
    for size, rounds in seconds.items():
        print(
            f"  {size!s:32} {median(rounds) * 1000:7.1f} ms   {median(rounds) / median(seconds[SMALL]):.2f}x"
        )


def trace_mart(store: Store, now: datetime) -> None:
    with open_snapshot(store, SETTINGS, now) as snapshot:
        assert trace(snapshot, canonical(snapshot, MART)).status is Status.HEALTHY


def catch_up(store: Store, now: datetime) -> None:
    while True:
        sweep(store, CONFIG, SETTINGS, now)
        with store.read() as connection:
            if not (due_marks(connection, now).ids or connection.execute(select(unpublished)).first()):
                return


def peak_memory(store: Store) -> None:
    """A server's first sweep looks at every job. Then come events, traces and pages."""
    started = time.time()
    with serving("hopwatch", "serve", "--db", str(store.url)) as server:
        await_sweep(server, started)
        print(f"  first sweep done after {time.time() - started:.0f} s")
        asyncio.run(
            send_all(server.port, requests_for(list(islice(recorded_events(), 3000)), "/api/v1/lineage"), 32)
        )
        # The ingest process ends once it is idle.
        peaks = {process.pid: peak_megabytes(process.pid) for process in family(server.pid)}
        with httpx.Client(base_url=server.url, trust_env=False, timeout=600) as client:
            for deployment in range(CHAIN - 1, WIDE.deployments, 10 * CHAIN):
                mart = mart_of(deployment)
                for path in ("/api/v1/trace", "/dataset"):
                    client.get(
                        path, params={"namespace": mart.namespace, "name": mart.name}
                    ).raise_for_status()
            for path in ("/", "/datasets", "/jobs", "/incidents", "/api/v1/missed"):
                client.get(path).raise_for_status()
        await_sweep(server, time.time())
        peaks |= {process.pid: peak_megabytes(process.pid) for process in family(server.pid)}
        by_process = " + ".join(f"{peak:.0f}" for peak in peaks.values())
        print(f"  peak memory {sum(peaks.values()):.0f} MB ({by_process} by process)")


def await_sweep(server: Server, begun_after: float) -> None:
    wait_for(lambda: time.sleep(1) or last_sweep(server) >= begun_after, seconds=1800)


def peak_megabytes(pid: int) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the stores for another run today")
    with tempfile.TemporaryDirectory() as scratch:
        folder = parser.parse_args().keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        if not (stamp := folder / "last_hour").exists():
            stamp.write_text(last_full_hour().isoformat())
        last_hour = datetime.fromisoformat(stamp.read_text())
        stores = {size: filled(folder, size, last_hour) for size in (SMALL, WIDE, DEEP)}
        now = last_hour + timedelta(hours=1)
        with open_snapshot(stores[SMALL], SETTINGS, now) as snapshot:
            graph = graph_around(snapshot, canonical(snapshot, MART), Direction.UP, 100)
            print(f"Trace of {len(graph.nodes)} nodes")
        in_turn({size: partial(trace_mart, store, now) for size, store in stores.items()})
        print("Idle sweep")
        for size in (SMALL, WIDE):
            catch_up(stores[size], now)
        in_turn({size: partial(sweep, stores[size], CONFIG, SETTINGS, now) for size in (SMALL, WIDE)})
        stores[WIDE].close()
        print(f"At {WIDE}\n  {Path(str(stores[WIDE].path)).stat().st_size / WIDE.events:,.0f} bytes an event")
        copy = shutil.copy(str(stores[WIDE].path), Path(scratch, "copy.db"))
        peak_memory(Store(f"sqlite:///{copy}"))


if __name__ == "__main__":
    main()
