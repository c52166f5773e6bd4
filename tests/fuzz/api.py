"""Runs schemathesis on a scratch server with the demo's data: python -m tests.fuzz.api SCHEMATHESIS [ARGS]"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from collector import clock
from collector.app import App
from collector.demo import billing
from collector.demo.warehouse import create_warehouse
from tests.fuzz.mutations import SEED
from tests.support.postgres import Postgres, find_binaries
from tests.support.processes import Hopwatch

NAMES = Path(__file__).absolute().with_name("schemathesis.toml")
# The others expect every request that fits the schema to succeed, and every other to fail. Here names must
# exist and times must parse, and ingest takes all that it can.
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def fill(hopwatch):
    folder, now = hopwatch.folder, clock.now()
    config = create_warehouse(folder, now, billing.config(now))
    site = App.open(hopwatch.environment["HOPWATCH_DB"], config)
    billing.live_through(site, folder / "warehouse.db", now)
    billing.gate_batches(site, folder / "warehouse.db")
    site.store.close()


def main(schemathesis, *arguments):
    # PostgreSQL refuses more than SQLite does, so it is the harder test.
    database = Postgres(find_binaries()) if os.environ.get("FUZZ_STORE") != "sqlite" else None
    with tempfile.TemporaryDirectory(prefix="hopwatch-fuzz-") as scratch:
        hopwatch = Hopwatch(Path(scratch), database and database.url())
        try:
            fill(hopwatch)
            command = [
                Path(schemathesis).absolute(),
                "--config-file",
                NAMES,
                "run",
                f"{hopwatch.serve().url}/openapi.json",
            ]
            options = ["--checks", CHECKS, "--seed", str(SEED), "--continue-on-failure"]
            status = subprocess.run([*command, *options, *arguments], cwd=scratch).returncode
            log = hopwatch.log
        finally:
            hopwatch.kill()
            if database:
                database.remove()
    # Also those of gates and sweeps, which no response shows.
    if has_crashed := "Traceback" in log:
        print(log)
    return status or int(has_crashed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
