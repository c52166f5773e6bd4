import os
import resource
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psycopg
import pytest

from monitors.incidents.downtime import HARMLESS
from monitors.incidents.titles import DOWNTIME
from sql.members import RENEW_EVERY
from tests.support.family import family_of, needs_proc
from tests.support.ports import wait_for
from tests.support.postgres import Postgres
from tests.support.traffic import Traffic


def readiness(server):
    return server.http.get("/readyz").status_code


@pytest.fixture
def own_postgres(postgres_binaries):
    server = Postgres(postgres_binaries, durable=True)
    yield server
    with suppress(subprocess.CalledProcessError):
        server.remove()


def test_postgresql_crashing_under_load_loses_nothing_and_counts_as_downtime(
    serve, receiver, settings, own_postgres
):
    def is_declared():
        with psycopg.connect(url) as connection:
            return connection.execute("SELECT 1 FROM declarations").fetchone()

    def misses():
        return [
            message["incident"]
            for message in receiver.taken()
            if message["incident"]["cause"]["kind"] == "missed"
        ]

    server = serve(url := own_postgres.url())
    with Traffic(server) as traffic:
        traffic.flow()
        wait_for(lambda: any(replica["holds"] for replica in server.get("servers")["servers"]))
        server.configure(**settings, jobs=[{"namespace": "n", "name": "due", "max_gap": "8s", "grace": "1s"}])
        server.http.post("/api/v1/reload").raise_for_status()
        wait_for(is_declared)
        traffic.fail(server, "just_acknowledged")
        own_postgres.stop()
        wait_for(lambda: traffic.answers[503, "1"])
        assert (readiness(server), server.http.get("/healthz").status_code) == (503, 200)
        time.sleep((HARMLESS + RENEW_EVERY).total_seconds())
        own_postgres.start()
        traffic.flow()
        traffic.fail(server, "afterwards")
    assert readiness(server) == 200
    traffic.assert_nothing_is_lost(url, receiver)
    assert [incident["title"].endswith(DOWNTIME) for incident in wait_for(misses)] == [True]
    assert "No server could take events" in server.log and "is being restarted" not in server.log


class SmallDisk:
    def __init__(self, folder):
        self.folder = folder

    def fill(self, _):
        with suppress(OSError), (self.folder / "filler").open("wb", buffering=0) as filler:
            while True:
                filler.write(bytes(65536))

    def free(self, _):
        (self.folder / "filler").unlink()


class SizeLimit(SmallDisk):
    """Where nothing can be mounted: no file of the server's may grow. Its log is smaller than the limit."""

    def fill(self, server):
        self._limit(server, (self.folder / "store.db-wal").stat().st_size)

    def free(self, server):
        self._limit(server, resource.RLIM_INFINITY)

    def _limit(self, server, size):
        for pid in family_of(server):
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


@pytest.fixture
def disk():
    with tempfile.TemporaryDirectory() as folder:
        mount = ["mount", "-t", "tmpfs", "-o", "size=96m", "tmpfs", folder]
        if os.geteuid() or subprocess.run(mount, capture_output=True).returncode:
            yield SizeLimit(Path(folder))
        else:
            yield SmallDisk(Path(folder))
            subprocess.run(["umount", "--lazy", folder], check=True)


@needs_proc
def test_a_full_disk_answers_503_and_the_server_recovers_by_itself(disk, serve, receiver):
    server = serve(url := f"sqlite:///{disk.folder}/store.db")
    wait_for(lambda: any(replica["holds"] for replica in server.get("servers")["servers"]))
    with Traffic(server) as traffic:
        traffic.flow()
        traffic.fail(server, "just_acknowledged")
        disk.fill(server)
        wait_for(lambda: traffic.answers[503, "1"] > 20 and readiness(server) == 503)
    assert server.get("trace", name="out_just_acknowledged")["status"] == "broken"
    wait_for(lambda: "Monitoring waits for the store" in server.log)
    # A load balancer has stopped sending by now, so no event can show that there is room again.
    disk.free(server)
    wait_for(lambda: readiness(server) == 200)
    traffic.fail(server, "afterwards")
    traffic.assert_nothing_is_lost(url, receiver)


def test_and_so_does_a_full_disk_under_postgresql(disk, serve, receiver, postgres_binaries):
    if isinstance(disk, SizeLimit):
        pytest.skip("only root can mount a small disk")
    postgres = Postgres(postgres_binaries, durable=True, within=disk.folder)
    try:
        server = serve(postgres.url())
        with Traffic(server) as traffic:
            traffic.flow()
            traffic.fail(server, "just_acknowledged")
            disk.fill(server)
            wait_for(lambda: traffic.answers[503, "1"] > 20 and readiness(server) == 503)
            assert "No space left on device" in server.log
            disk.free(server)
            traffic.flow()
            traffic.fail(server, "afterwards")
        traffic.assert_nothing_is_lost(postgres.url(), receiver)
    finally:
        postgres.stop()
