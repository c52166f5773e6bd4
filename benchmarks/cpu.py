"""CPU per event, server plus database, beside Data.Rentgen on the same PostgreSQL."""

import argparse
import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from statistics import median

from benchmarks.ingest import BATCH, BATCH_CONNECTIONS, CONNECTIONS
from benchmarks.load import batched, recorded_events, requests_for, send_all
from benchmarks.servers import cpu_seconds, pid_of, running_postgres, serving

RELEASE = "data-rentgen[consumer,http2kafka,postgres]==0.7.2"
ENVIRONMENT = Path(".engines/rentgen")
DRIVER = Path(__file__).with_name("rentgen_driver.py")
RENTGEN = f"Data.Rentgen, batches of {BATCH}"


def rentgen_python() -> Path:
    python, stamp = ENVIRONMENT / "bin/python", ENVIRONMENT / "installed.txt"
    if not stamp.exists():
        newer = shutil.which("python3.12")
        # A version manager's shim is on the PATH even when it has no such Python.
        if newer and subprocess.run([newer, "-V"], capture_output=True).returncode == 0:
            subprocess.run([newer, "-m", "venv", ENVIRONMENT], check=True)
        elif shutil.which("micromamba"):
            create = ["micromamba", "create", "-qy", "-p", ENVIRONMENT.resolve(), "-c", "conda-forge"]
            subprocess.run([*create, "python=3.12", "pip"], check=True)
        else:
            sys.exit("Data.Rentgen needs Python 3.12. Put python3.12 or micromamba on the PATH.")
        subprocess.run([python, "-m", "pip", "install", "-q", RELEASE], check=True)
        stamp.write_text(RELEASE)
    return python


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=4000, help="per round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--python", type=Path, help="one that has Data.Rentgen; default: install it")
    options = parser.parse_args()
    python, costs = options.python or rentgen_python(), defaultdict(list)
    # Data.Rentgen refuses the DAG runs that have no data interval.
    events = (
        event for event in recorded_events() if b'"dagRun"' not in event or b"data_interval_end" in event
    )
    with tempfile.TemporaryDirectory() as folder, running_postgres(durable=True) as postgres:
        # Data.Rentgen monitors nothing, so our sweep is left out too.
        ours = ("hopwatch", "serve", "--config", os.devnull, "--role", "ingest", "--db")
        theirs = [python, DRIVER, postgres.new_database(), str(BATCH)]
        with (
            serving(*ours, postgres.new_database()) as single,
            serving(*ours, postgres.new_database()) as batch,
            subprocess.Popen(theirs, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as rentgen,
        ):

            def measure(name: str, pid: int, work: Callable[[], object]) -> None:
                before = cpu_seconds(pid, pid_of(postgres))
                work()
                costs[name].append((cpu_seconds(pid, pid_of(postgres)) - before) / options.events)

            def feed_rentgen() -> None:
                assert rentgen.stdin and rentgen.stdout
                print(file, file=rentgen.stdin, flush=True)
                assert int(rentgen.stdout.readline()) == options.events

            def post(port: int, requests: list[bytes], connections: int) -> Callable[[], object]:
                return lambda: asyncio.run(send_all(port, requests, connections))

            # The first round, in which both create the graph, is not counted.
            for _ in range(options.rounds + 1):
                bodies = list(islice(events, options.events))
                (file := Path(folder, "events.jsonl")).write_bytes(b"\n".join(bodies))
                singles = requests_for(bodies, "/api/v1/lineage")
                batches = requests_for(batched(bodies, BATCH), "/api/v1/lineage/batch")
                measure(RENTGEN, rentgen.pid, feed_rentgen)
                measure("Hopwatch, one event per POST", single.pid, post(single.port, singles, CONNECTIONS))
                measure(
                    f"Hopwatch, batches of {BATCH}", batch.pid, post(batch.port, batches, BATCH_CONNECTIONS)
                )
    cost = {name: median(rounds[1:]) for name, rounds in costs.items()}
    print(f"CPU per event, median of {options.rounds} x {options.events:,}")
    for name, seconds in cost.items():
        print(f"{name:32} {seconds * 1000:5.2f} ms   {cost[RENTGEN] / seconds:.1f}x less")


if __name__ == "__main__":
    main()
