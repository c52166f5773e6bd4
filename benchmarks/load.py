"""Sends distinct events over keep-alive connections, cheaply enough to leave the server a core."""

import asyncio
import gzip
import re
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import cycle
from pathlib import Path

RECORDINGS = Path(__file__).parent.parent / "tests/recordings/airflow3"
DEPLOYMENTS = 50
_HOUR = re.compile(rb"2026-12-\d\dT\d\d")
_UUID_START = re.compile(rb'"[0-9a-f]{6}(?=[0-9a-f]{2}-[0-9a-f]{4}-)')


def recorded_events() -> Iterator[bytes]:
    """Every recorded scenario in turn, most with failures: on 50 deployments, with new run ids and times."""
    texts = [gzip.decompress(path.read_bytes()) for path in sorted(RECORDINGS.glob("*.jsonl.gz"))]
    start = datetime.now(UTC) - timedelta(days=2)
    for copy, text in enumerate(cycle(texts)):
        hour = f"{start + timedelta(hours=copy // DEPLOYMENTS):%Y-%m-%dT%H}".encode()
        deployment = b"%d" % (copy % DEPLOYMENTS)
        fresh = _UUID_START.sub(b'"%06x' % copy, _HOUR.sub(hour, text))
        yield from (
            fresh.replace(b"shop-", b"shop" + deployment)
            .replace(b"//warehouse", b"//dwh" + deployment)
            .splitlines()
        )


def requests_for(bodies: list[bytes], path: str) -> list[bytes]:
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
    return [head.encode() % len(body) + body for body in bodies]


async def send_all(port: int, requests: list[bytes], connections: int) -> float:
    """Returns the seconds taken. Any answer but success ends the benchmark."""
    waiting = iter(requests)

    async def sender() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for request in waiting:
            await _exchange(reader, writer, request)
        writer.close()

    started = time.perf_counter()
    await asyncio.gather(*(sender() for _ in range(connections)))
    return time.perf_counter() - started


def batched(bodies: list[bytes], size: int) -> list[bytes]:
    return [b"[%s]" % b",".join(bodies[start : start + size]) for start in range(0, len(bodies), size)]


async def send_paced(port: int, requests: list[bytes], per_second: float) -> list[float]:
    """Each request's seconds, from when it was due, so that a stall cannot hide the queue behind it."""
    idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []

    async def send(request: bytes, due: float) -> float:
        connection = idle.pop() if idle else await asyncio.open_connection("127.0.0.1", port)
        await _exchange(*connection, request)
        idle.append(connection)
        return time.perf_counter() - due

    started, sending = time.perf_counter(), []
    for index, request in enumerate(requests):
        await asyncio.sleep((due := started + index / per_second) - time.perf_counter())
        sending.append(asyncio.create_task(send(request, due)))
    seconds = await asyncio.gather(*sending)
    for _, writer in idle:
        writer.close()
    return seconds


async def _exchange(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, request: bytes) -> None:
    writer.write(request)
    head = await reader.readuntil(b"\r\n\r\n")
    length = re.search(rb"content-length: (\d+)", head)
    body = await reader.readexactly(int(length[1]) if length else 0)
    if not head.startswith(b"HTTP/1.1 20"):
        raise RuntimeError(f"The server answered {head[:12]!r}: {body!r}")
