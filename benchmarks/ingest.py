"""Ingest rate beside a FastAPI handler that stores nothing: `python -m benchmarks.ingest`."""

import argparse
import asyncio
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from statistics import median

import httpx

from benchmarks.load import recorded_events, requests_for, send_all
from lineage.log import count_events
from sql.store import Store
from tests.support.ports import free_port, wait_for
from tests.support.postgres import Postgres, find_binaries

BASELINE = "FastAPI, no storage"
CONNECTIONS = 32
WARM_UP = 500


@contextmanager
def serving(*command: str) -> Iterator[int]:
    port = free_port()

    def is_ready() -> bool:
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/readyz", trust_env=False).is_success
        return False

    program = str(Path(sys.executable).with_name(command[0]))
    with subprocess.Popen([program, *command[1:], "--port", str(port)], stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(is_ready)
            yield port
        finally:
            process.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=8000, help="per round")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    events = recorded_events()
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        stores = {"Hopwatch on SQLite": f"sqlite:///{folder}/store.db"}
        if binaries := find_binaries():
            postgres = Postgres(binaries, durable=True)
            stack.callback(postgres.remove)
            stores["Hopwatch on PostgreSQL"] = postgres.new_database()
        commands = {BASELINE: ("uvicorn", "benchmarks.no_storage:app", "--no-access-log")}
        commands |= {
            name: ("hopwatch", "serve", "--db", url, "--config", os.devnull) for name, url in stores.items()
        }
        ports = {name: stack.enter_context(serving(*command)) for name, command in commands.items()}
        rates: dict[str, list[float]] = {name: [] for name in ports}
        # Rounds alternate between the servers, so that a busy moment on the machine hits them alike.
        for size in (WARM_UP, *[options.events] * options.rounds):
            requests = requests_for(list(islice(events, size)), "/api/v1/lineage")
            for name, port in ports.items():
                rates[name].append(size / asyncio.run(send_all(port, requests, CONNECTIONS)))
        for url in stores.values():
            assert count_events(Store(url)) == WARM_UP + options.events * options.rounds
    print(f"One event per POST, {CONNECTIONS} connections, median of {options.rounds} x {options.events:,}")
    medians = {name: median(each[1:]) for name, each in rates.items()}
    for name, rate in medians.items():
        print(f"{name:24} {rate:7,.0f} events/s   {rate / medians[BASELINE]:.2f}")


if __name__ == "__main__":
    main()
