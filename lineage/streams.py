"""The one place where bytes become text: gzip is unpacked, and UTF-8, UTF-16 and UTF-32 are told apart."""

import gzip
import io
import json
import zlib
from collections.abc import Iterator
from typing import Any, TextIO, TypeAlias

GZIP_ERRORS = (EOFError, zlib.error, gzip.BadGzipFile)

RawStream: TypeAlias = "io.BufferedReader[Any]"
ByteStream: TypeAlias = "RawStream | gzip.GzipFile"


def is_gzip(head: bytes) -> bool:
    return head.startswith(b"\x1f\x8b")


def gunzip(content: bytes) -> Iterator[bytes]:
    """A piece at a time, so that the caller can stop at its limit. Raises one of GZIP_ERRORS."""
    with gzip.GzipFile(fileobj=io.BytesIO(content)) as file:
        while piece := file.read1(1 << 18):
            yield piece


def unpacked(stream: RawStream) -> ByteStream:
    return gzip.GzipFile(fileobj=stream) if is_gzip(stream.peek(2)) else stream


def as_text(content: bytes, errors: str = "strict") -> str:
    return content.decode(json.detect_encoding(content), errors)


def text_stream(stream: ByteStream) -> TextIO:
    """Bytes that are not UTF-8 are kept as escapes, so that only the line that holds them is refused."""
    encoding = json.detect_encoding(stream.peek(4))
    return io.TextIOWrapper(stream, encoding, "surrogateescape" if "utf-8" in encoding else "replace")
