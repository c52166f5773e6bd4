"""Ingest rate beside a FastAPI handler that stores nothing, and batches beside single events."""

import argparse
import asyncio
import os
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from itertools import islice
from statistics import median

from benchmarks.load import batched, recorded_events, requests_for, send_all
from benchmarks.servers import running_postgres, serving
from lineage.ingest.log import count_events
from sql.store import Store

BASELINE = "FastAPI, no storage"
CONNECTIONS, BATCH_CONNECTIONS, BATCH = 32, 4, 500
WARM_UP = 1500


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=4000, help="per round")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--role", default="ingest", help="with `all`, both servers also sweep throughout")
    options = parser.parse_args()
    events, rates = recorded_events(), defaultdict(list)
    with ExitStack() as stack:
        stores = {
            "SQLite": f"sqlite:///{stack.enter_context(tempfile.TemporaryDirectory())}/store.db",
            "PostgreSQL": stack.enter_context(running_postgres(durable=True)).new_database(),
        }
        commands = {BASELINE: ("uvicorn", "benchmarks.no_storage:app", "--no-access-log")}
        commands |= {
            name: ("hopwatch", "serve", "--db", url, "--config", os.devnull, "--role", options.role)
            for name, url in stores.items()
        }
        ports = {name: stack.enter_context(serving(*command)).port for name, command in commands.items()}
        # Rounds alternate between the servers, so that a busy moment on the machine hits them alike.
        for size in (WARM_UP, *[options.events] * options.rounds):
            singles = requests_for(list(islice(events, size)), "/api/v1/lineage")
            batches = requests_for(batched(list(islice(events, size)), BATCH), "/api/v1/lineage/batch")
            for name, port in ports.items():
                rates[name].append(size / asyncio.run(send_all(port, singles, CONNECTIONS)))
                if name in stores:
                    rates[name, BATCH].append(size / asyncio.run(send_all(port, batches, BATCH_CONNECTIONS)))
        for url in stores.values():
            assert count_events(Store(url)) == 2 * (WARM_UP + options.events * options.rounds)
    rate = {name: median(rounds[1:]) for name, rounds in rates.items()}
    print(f"Events a second, median of {options.rounds} x {options.events:,}")
    print(f"{BASELINE:20} {rate[BASELINE]:7,.0f}")
    for name in stores:
        print(
            f"{name:20} {rate[name]:7,.0f}, {rate[name] / rate[BASELINE]:.2f} of that; "
            f"in batches of {BATCH} {rate[name, BATCH]:7,.0f}, {rate[name, BATCH] / rate[name]:.1f}x"
        )


if __name__ == "__main__":
    main()
