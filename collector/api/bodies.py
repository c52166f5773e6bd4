"""Reads a request's body within the size limit, however it is compressed or chunked."""

import gzip
import io
import zlib

from fastapi import HTTPException, Request
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from lineage.decoding import MAX_BYTES

TOO_LARGE = (
    "The body is larger than 32 MiB once decompressed. Send smaller batches, or turn off the largest facet."
)
# Closing on a client that is still sending would hide the 413 from it, so this much is read and dropped.
MOST_DRAINED = 8 * MAX_BYTES
INLINE_GZIP_BYTES = 16 * 1024


async def read_body(request: Request) -> bytes:
    encoding = request.headers.get("content-encoding", "identity").strip().lower()
    if encoding not in ("identity", "", "gzip", "x-gzip"):
        raise HTTPException(415, f"Content-Encoding {encoding[:40]} is not supported. Use gzip, or none.")
    chunks, size = [], 0
    try:
        async for chunk in request.stream():
            size += len(chunk)
            if size <= MAX_BYTES:
                chunks.append(chunk)
            elif size > MOST_DRAINED:
                break
    except ClientDisconnect:
        raise HTTPException(400, "The connection closed before the body ended.") from None
    if size > MAX_BYTES:
        raise HTTPException(413, TOO_LARGE)
    body = b"".join(chunks)
    # The first bytes decide: proxies sometimes drop the header, or unpack the body and leave it.
    if not body.startswith(b"\x1f\x8b") and ("gzip" not in encoding or body.lstrip()[:1] in (b"{", b"[")):
        return body
    return _gunzip(body) if size < INLINE_GZIP_BYTES else await run_in_threadpool(_gunzip, body)


def _gunzip(body: bytes) -> bytes:
    parts, size = [], 0
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(body)) as file:
            while part := file.read1(1 << 18):
                parts.append(part)
                if (size := size + len(part)) > MAX_BYTES:
                    raise HTTPException(413, TOO_LARGE)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise HTTPException(400, f"The body is not valid gzip: {error}. Check Content-Encoding.") from None
    return b"".join(parts)
