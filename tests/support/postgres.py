"""A scratch PostgreSQL server, started from whatever binaries the machine has."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.support.folders import memory_if_roomy
from tests.support.ports import free_port

# For hundreds of databases that each live for a moment.
THROWAWAY = (
    "autovacuum=off",
    "full_page_writes=off",
    "wal_level=minimal",
    "max_wal_senders=0",
    # Or each abrupt stop leaves a segment behind in /dev/shm.
    "dynamic_shared_memory_type=mmap",
)


def find_binaries():
    on_path = shutil.which("initdb")
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    return Path(on_path).resolve().parent if on_path else debian[-1].parent if debian else None


class Postgres:
    def __init__(self, binaries, durable=False, throwaway=False, within=None):
        self.binaries, self.port = binaries, free_port()
        self.folder = Path(
            tempfile.mkdtemp(prefix="hopwatch-pg-", dir=memory_if_roomy() if throwaway else within)
        )
        # PostgreSQL refuses to run as root.
        self.user = "nobody" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.folder, self.user)
        self.options = f"-p {self.port} -h 127.0.0.1 -k '' -c fsync={'on' if durable else 'off'}"
        self.options += "".join(f" -c {setting}" for setting in THROWAWAY if throwaway)
        self._run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        self.start()

    def start(self):
        self._run("pg_ctl", "start", "-w", "-l", self.folder / "log", "-o", self.options)

    def stop(self):
        self._run("pg_ctl", "stop", "-w", "-m", "immediate")

    def remove(self):
        self.stop()
        shutil.rmtree(self.folder)

    def url(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def new_database(self, name=None, template="template1"):
        name = name or f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            # The default since 15 also writes every page to the log, which takes twice as long.
            strategy = "STRATEGY file_copy" if connection.info.server_version >= 150_000 else ""
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template} {strategy}")
        return self.url(name)

    @contextmanager
    def scratch_database(self, template="template1"):
        """Dropped at once, because a suite's would fill gigabytes."""
        yield (url := self.new_database(template=template))
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def _run(self, program, *arguments):
        command = [self.binaries / program, "-D", self.folder / "data", *arguments]
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)
