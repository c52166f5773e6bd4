"""Decodes bodies so that no large one keeps the others waiting."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from msgspec import Raw

from collector.server.ingest_process import Decode, IngestProcess
from lineage.ingest.parse import Entry
from lineage.producers.event import BadEventError

# Larger bodies are decoded in a thread.
INLINE_BYTES = 256 * 1024
PART, PART_BYTES, EVENTS_PER_TURN = 500, 4 * 1024 * 1024, 16

Result = TypeVar("Result")

# One at a time, since a decoded body takes several times its size.
_LARGE_BODIES = ThreadPoolExecutor(1, thread_name_prefix="decode")


async def decode_body(decode: Callable[[bytes], Result], body: bytes) -> Result:
    if len(body) < INLINE_BYTES:
        return decode(body)
    return await asyncio.get_running_loop().run_in_executor(_LARGE_BODIES, decode, body)


def parts_of(events: Sequence[Raw | bytes]) -> Iterator[list[bytes]]:
    """A large batch must neither fill memory nor keep the store from other senders."""
    part: list[bytes] = []
    size = 0
    for event in events:
        part.append(bytes(event))
        size += len(event)
        if len(part) == PART or size >= PART_BYTES:
            yield part
            part, size = [], 0
    yield part


async def decode_part(
    decode: Decode, part: list[bytes], process: IngestProcess | None
) -> list[Entry | BadEventError]:
    """In their order. The process takes as many as it has room for."""

    async def decoded(body: bytes) -> Entry | BadEventError:
        try:
            return await decode_body(decode, body)
        except BadEventError as error:
            return error

    async def turn(bodies: list[bytes]) -> Sequence[Entry | BadEventError]:
        return (process and await process.decode(bodies, decode)) or [await decoded(body) for body in bodies]

    turns = []
    for start in range(0, len(part), EVENTS_PER_TURN):
        turns.append(asyncio.create_task(turn(part[start : start + EVENTS_PER_TURN])))
        await asyncio.sleep(0)
    return [result for results in await asyncio.gather(*turns) for result in results]
