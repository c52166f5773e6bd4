"""The backup file: a signature, then a header, blocks of rows and an end.

Each of those is MessagePack under zstd, after its length and a CRC-32 of all the parts so far. So damage is
found before a part is used, and parts that are missing or out of order are found too.
"""

import struct
import zlib
from collections.abc import Iterator
from datetime import datetime
from typing import IO, Any

import msgspec
import zstandard

from sql.errors import InputError

SIGNATURE = b"Hopwatch backup "
LAYOUT = b"1\n"
# The length comes twice, so that a damaged one is never taken for the size of a read.
_PREFIX = struct.Struct(">III")


class Header(msgspec.Struct, tag="header"):
    # The store's format: its newest migration.
    revision: str
    release: str
    taken_at: datetime


class Block(msgspec.Struct, tag="block"):
    table: str
    columns: list[str]
    rows: list[Any]


class End(msgspec.Struct, tag="end"):
    rows: dict[str, int]
    # The highest id that each table has given out, which may be that of a deleted row.
    last_ids: dict[str, int]


Part = Header | Block | End


class Writer:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._checksum = file, 0
        self._compressor = zstandard.ZstdCompressor(write_checksum=True)
        file.write(SIGNATURE + LAYOUT)

    def write(self, part: Part) -> None:
        packed = self._compressor.compress(msgspec.msgpack.encode(part))
        self._checksum = zlib.crc32(packed, self._checksum)
        self._file.write(_PREFIX.pack(len(packed), len(packed), self._checksum))
        self._file.write(packed)


class Reader:
    """`end` is there once `blocks` has been read through."""

    end: End

    def __init__(self, file: IO[bytes], name: str) -> None:
        self._file, self._checksum, self.name = file, 0, name
        signature = file.read(len(SIGNATURE))
        if not signature:
            raise InputError(f"{name} is empty. Name a file that `hopwatch backup` wrote.")
        if not SIGNATURE.startswith(signature):
            raise InputError(
                f"{name} is not a file that `hopwatch backup` wrote. "
                "Unpack it if it is compressed, or read an export with `hopwatch ingest`."
            )
        if self._exactly(len(LAYOUT)) != LAYOUT:
            raise InputError(f"{name} was written by a newer Hopwatch, or is damaged. Upgrade this one.")
        if not isinstance(header := self._part(), Header):
            raise self._damaged("it has no header")
        self.header = header

    def blocks(self) -> Iterator[Block]:
        while isinstance(part := self._part(), Block):
            yield part
        if not isinstance(part, End) or self._file.read(1):
            raise self._damaged("it goes on after its end")
        self.end = part

    def _part(self) -> Part:
        length, again, checksum = _PREFIX.unpack(self._exactly(_PREFIX.size))
        packed = self._exactly(length) if length == again else b""
        self._checksum = zlib.crc32(packed, self._checksum)
        if not packed or self._checksum != checksum:
            raise self._damaged("a checksum does not match")
        try:
            part: Part = msgspec.msgpack.decode(zstandard.decompress(packed), type=Part)
        except (zstandard.ZstdError, msgspec.DecodeError):
            raise self._damaged("a part of it cannot be read") from None
        return part

    def _exactly(self, count: int) -> bytes:
        if len(found := self._file.read(count)) < count:
            raise InputError(f"{self.name} is cut short. Copy it again, or use another backup.")
        return found

    def _damaged(self, how: str) -> InputError:
        return InputError(f"{self.name} is damaged: {how}. Copy it again, or use another backup.")
