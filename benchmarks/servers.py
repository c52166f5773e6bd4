"""Starts the servers that are measured, and reads what they cost."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from tests.support.ports import free_port, wait_for
from tests.support.postgres import Postgres, find_binaries


@dataclass(frozen=True)
class Server:
    port: int
    pid: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"


def program(name: str) -> str:
    return str(Path(sys.executable).with_name(name))


@contextmanager
def serving(name: str, *arguments: str) -> Iterator[Server]:
    port = free_port()

    def is_ready() -> bool:
        with suppress(httpx.TransportError):
            return client.get(f"http://127.0.0.1:{port}/readyz").is_success
        return False

    command = [program(name), *arguments, "--port", str(port)]
    with (
        httpx.Client(trust_env=False) as client,
        subprocess.Popen(command, stderr=subprocess.DEVNULL) as process,
    ):
        try:
            wait_for(is_ready)
            yield Server(port, process.pid)
        finally:
            process.terminate()


@contextmanager
def running_postgres(*, durable: bool = False) -> Iterator[Postgres]:
    binaries = find_binaries()
    if binaries is None:
        sys.exit("This benchmark needs PostgreSQL's initdb. Install the postgresql package.")
    postgres = Postgres(binaries, durable=durable)
    try:
        yield postgres
    finally:
        postgres.remove()


def pid_of(postgres: Postgres) -> int:
    return int((postgres.folder / "data/postmaster.pid").read_text().split()[0])


def family(pid: int) -> list[psutil.Process]:
    return [head := psutil.Process(pid), *head.children(recursive=True)]


def cpu_seconds(*pids: int) -> float:
    """Of these processes and all their children, also those that have ended."""
    total = 0.0
    for process in (member for pid in pids for member in family(pid)):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def last_sweep(server: Server) -> float:
    lines = httpx.get(f"{server.url}/metrics", trust_env=False, timeout=60).text.splitlines()
    return next(float(line.split()[1]) for line in lines if line.startswith("hopwatch_last_sweep_timestamp"))
