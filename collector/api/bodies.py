"""Reads a request's body within the size limit, however it is compressed or chunked."""

import asyncio
import gzip
import io
import zlib
from collections.abc import Iterator

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from collector.api.intake import Claim
from lineage.ingest.parse import MAX_BYTES
from sql.errors import StoreUnavailableError

TOO_LARGE = (
    "The body is larger than 32 MiB once decompressed. Send smaller batches, or turn off the largest facet."
)
# Closing on a client that is still sending would hide the refusal from it, so this much is read and dropped.
MOST_DRAINED = 8 * MAX_BYTES


async def read_body(request: Request, claim: Claim) -> bytes:
    encoding = request.headers.get("content-encoding", "identity").strip().lower()
    if encoding not in ("identity", "", "gzip", "x-gzip"):
        raise HTTPException(415, f"Content-Encoding {encoding[:40]} is not supported. Use gzip, or none.")
    body = await _received(request, claim)
    # The first bytes decide: proxies sometimes drop the header, or unpack the body and leave it.
    if not body.startswith(b"\x1f\x8b") and ("gzip" not in encoding or body.lstrip()[:1] in (b"{", b"[")):
        return body
    parts = []
    for part in _gunzip(body):
        claim(len(part))
        parts.append(part)
        if len(parts) > 1:
            await asyncio.sleep(0)
    return b"".join(parts)


async def _received(request: Request, claim: Claim) -> bytes:
    chunks: list[bytes] = []
    size, refusal = 0, None
    try:
        async for chunk in request.stream():
            size += len(chunk)
            if size > MOST_DRAINED:
                break
            if size <= MAX_BYTES and refusal is None:
                try:
                    claim(len(chunk))
                    chunks.append(chunk)
                except StoreUnavailableError as error:
                    chunks, refusal = [], error
    except ClientDisconnect:
        raise HTTPException(
            400, "The connection closed, or ran out of time, before the body ended."
        ) from None
    if size > MAX_BYTES:
        raise HTTPException(413, TOO_LARGE)
    if refusal:
        raise refusal
    return b"".join(chunks)


def _gunzip(body: bytes) -> Iterator[bytes]:
    size = 0
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(body)) as file:
            while part := file.read1(1 << 18):
                if (size := size + len(part)) > MAX_BYTES:
                    raise HTTPException(413, TOO_LARGE)
                yield part
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise HTTPException(400, f"The body is not valid gzip: {error}. Check Content-Encoding.") from None
