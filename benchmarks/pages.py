"""Times each page in a small deployment and in one ten times its size: python -m benchmarks.pages

Both servers run at once and are asked in turn, so that whatever else loads the machine slows both.
"""

import json
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

import httpx

from benchmarks.servers import serving
from lineage.ingest import log
from lineage.ingest.parse import Entry, entry_from_bytes
from sql.store import open_store
from tests.support.ports import wait_for

SIZES, CHAIN, FAILING, ROUNDS = (1_000, 10_000), 10, 5, 15
PAGES = (
    "/",
    "/dataset?name=c0.t9&namespace=db",
    "/job?name=c0.j5&namespace=bench",
    "/run?job=c0.j5&namespace=bench&id=5-0",
    "/slos",
    "/incidents",
    "/incidents/1",
    "/datasets",
    "/datasets?q=c7.",
    *(f"/datasets?status={status}" for status in ("broken", "at_risk", "healthy")),
    "/jobs",
    *(f"/jobs?status={status}" for status in ("failed", "missed", "succeeded")),
    "/setup",
    "/doctor",
    "/api/v1/doctor",
    "/dataset?name=calendar&namespace=db",
)
SLO = {"indicator": "lineage", "target": 0.99, "consumer": "Finance", "consequence": "A report is wrong."}


def events(number: int, now: datetime) -> Iterator[Entry]:
    """Chains of jobs, each of which starts from the one calendar table. Every job has run twice."""
    chain, step = divmod(number, CHAIN)
    for day in (1, 0):
        start = now - timedelta(days=day, minutes=20 - step)
        end = "FAIL" if (day, step) == (0, 0) and chain < FAILING else "COMPLETE"
        for kind, timestamp in (("START", start), (end, start + timedelta(seconds=30))):
            event = {
                "eventType": kind,
                "eventTime": timestamp.isoformat(),
                "run": {"runId": f"{number}-{day}"},
                "job": {"namespace": "bench", "name": f"c{chain}.j{step}"},
                "inputs": [{"namespace": "db", "name": f"c{chain}.t{step - 1}" if step else "calendar"}],
                "outputs": [{"namespace": "db", "name": f"c{chain}.t{step}"}],
            }
            yield entry_from_bytes(json.dumps(event).encode(), timestamp)


@contextmanager
def client_of(jobs: int) -> Iterator[httpx.Client]:
    with tempfile.TemporaryDirectory() as folder:
        url, now = f"sqlite:///{folder}/store.db", datetime.now(UTC)
        store = open_store(url)
        for first in range(0, jobs, 250):
            log.append(
                store, [entry for number in range(first, first + 250) for entry in events(number, now)]
            )
        store.close()
        config = Path(folder, "hopwatch.yaml")
        config.write_text(json.dumps({"datasets": [{"table": "c0.t9", "slos": [SLO]}]}))
        with (
            serving("hopwatch", "serve", "--db", url, "--config", str(config)) as server,
            httpx.Client(base_url=server.url, trust_env=False, timeout=120) as client,
        ):
            # The first sweep opens it.
            wait_for(lambda: client.get("/api/v1/incidents/1").is_success, seconds=1800)
            yield client


def seconds(client: httpx.Client, page: str) -> float:
    started = time.perf_counter()
    client.get(page).raise_for_status()
    return time.perf_counter() - started


def main() -> None:
    with ExitStack() as stack:
        clients = [stack.enter_context(client_of(jobs)) for jobs in SIZES]
        print(f"{'page':40}{SIZES[0]:>8,} jobs{SIZES[1]:>8,} jobs   ratio")
        for page in PAGES:
            rounds = [[seconds(client, page) for client in clients] for _ in range(ROUNDS)]
            small, large = (median(times) * 1000 for times in zip(*rounds, strict=True))
            print(f"{page:40}{small:10.0f} ms{large:10.0f} ms{large / small:8.2f}", flush=True)


if __name__ == "__main__":
    main()
